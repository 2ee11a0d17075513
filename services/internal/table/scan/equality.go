package scan

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// mostKeys is how many deleted keys are held at once, in about 64 MiB. If there are more, they are taken in rounds,
// and the data files' key columns are read once in each round.
const mostKeys = 1_500_000

// keySet has, for each key of the equality delete files that were read, the highest sequence number
// that deletes it. A key is held as a hash of 128 bits under a seed that nobody knows.
type keySet struct {
	limit     int
	seed      uint64
	sequences map[xxh3.Uint128]int64
	// whole has the paths of the delete files whose keys are all in the set.
	whole map[string]bool
	// matchers are those that were needed so far, by name.
	matchers map[string]matcher
}

// matcher says how to read the keys of an equality delete file, from that file or from a data file.
type matcher struct {
	// name is the same for the delete files that have the same columns and reach the same partitions.
	name string
	// root has only the key's columns, and columns are their paths in it.
	root    *schema.Field
	columns []schema.Path
}

func (d *Deletes) matcherOf(ctx context.Context, deletes catalog.File) (matcher, error) {
	m := matcher{name: fmt.Sprint(deletes.EqualityFieldIDs())}
	if !d.table.Global(deletes) {
		m.name += d.table.PartitionKey(deletes)
	}
	if known, ok := d.keys.matchers[m.name]; ok {
		return known, nil
	}

	all, err := keyColumnsOf(ctx, d.table, deletes)
	if err != nil {
		return m, err
	}
	for _, id := range deletes.EqualityFieldIDs() {
		path := all.FindID(id)
		if path == nil {
			return m, damagedf(deletes, "it deletes by the column with id %d, and has no such column", id)
		}
		m.columns = append(m.columns, path)
	}
	m.root = all.Select(m.columns...)
	for i, id := range deletes.EqualityFieldIDs() {
		m.columns[i] = m.root.FindID(id)
	}
	d.keys.matchers[m.name] = m
	return m, nil
}

// hashes calls each with the hash of every row's key in a file.
func (d *Deletes) hashes(ctx context.Context, m matcher, file catalog.File, each func(xxh3.Uint128) error) error {
	seed := xxh3.HashStringSeed(m.name, d.keys.seed)
	var key []byte
	return File(ctx, d.table, file, m.root, func(r []byte) error {
		key = key[:0]
		for _, path := range m.columns {
			key = row.AppendBytes(key, row.Value(m.root, r, path))
		}
		return each(xxh3.Hash128Seed(key, seed))
	})
}

// match fills in byEquality for a data file. If the keys of its delete files do not fit the set together, it does
// so in the same rounds for all other data files that those apply to.
func (d *Deletes) match(ctx context.Context, data catalog.File) error {
	deletes := d.Equalities(data)
	var allKeys, unreadKeys int64
	for _, file := range deletes {
		allKeys += file.Count()
		if !d.keys.whole[file.FilePath()] {
			unreadKeys += file.Count()
		}
	}

	targets := []catalog.File{data}
	if allKeys > int64(d.keys.limit) {
		targets, deletes = d.widen(deletes)
	}
	if d.keys.sequences == nil || unreadKeys+int64(len(d.keys.sequences)) > int64(d.keys.limit) {
		d.keys = keySet{
			limit: d.keys.limit, seed: rand.Uint64(),
			sequences: map[xxh3.Uint128]int64{}, whole: map[string]bool{}, matchers: map[string]matcher{},
		}
	}

	found, err := d.matchInRounds(ctx, deletes, targets)
	if err != nil {
		return err
	}
	for i, target := range targets {
		d.byEquality[target.FilePath()] = found[i]
	}
	return nil
}

// matchInRounds returns for each target the rows that the delete files delete. It reads their keys into the set. Each
// time that is full, it marks the rows that the set deletes, and empties it.
func (d *Deletes) matchInRounds(ctx context.Context, deletes, targets []catalog.File) ([]Bitmap, error) {
	found := make([]Bitmap, len(targets))
	firstOfRound := 0
	for i, file := range deletes {
		if d.keys.whole[file.FilePath()] {
			continue
		}
		m, err := d.matcherOf(ctx, file)
		if err != nil {
			return nil, err
		}

		whole := true
		err = d.hashes(ctx, m, file, func(hash xxh3.Uint128) error {
			if len(d.keys.sequences) >= d.keys.limit {
				if err := d.mark(ctx, deletes[firstOfRound:i+1], targets, found); err != nil {
					return err
				}
				clear(d.keys.sequences)
				clear(d.keys.whole)
				firstOfRound = i
				whole = false
			}
			d.keys.sequences[hash] = max(d.keys.sequences[hash], file.Sequence)
			return nil
		})
		if err != nil {
			return nil, err
		}
		d.keys.whole[file.FilePath()] = whole
	}
	return found, d.mark(ctx, deletes[firstOfRound:], targets, found)
}

// widen returns the data files not yet worked out that some delete files apply to, and all the delete files of those.
func (d *Deletes) widen(deletes []catalog.File) (targets, all []catalog.File) {
	for path, data := range d.data {
		if _, done := d.byEquality[path]; done {
			continue
		}
		if slices.ContainsFunc(deletes, func(f catalog.File) bool { return d.table.MayApply(f, data) }) {
			targets = append(targets, data)
		}
	}
	for _, f := range d.equality {
		if slices.ContainsFunc(targets, func(target catalog.File) bool { return d.table.MayApply(f, target) }) {
			all = append(all, f)
		}
	}
	return targets, all
}

// mark adds to found the rows of the targets that the set deletes. deletes are the files in the set.
func (d *Deletes) mark(ctx context.Context, deletes, targets []catalog.File, found []Bitmap) error {
	for i, target := range targets {
		// A target is read once for each matcher, however many delete files share that.
		read := map[string]bool{}
		for _, file := range deletes {
			if !d.table.MayApply(file, target) {
				continue
			}
			m, err := d.matcherOf(ctx, file)
			if err != nil {
				return err
			}
			if read[m.name] {
				continue
			}
			read[m.name] = true

			var position int64
			err = d.hashes(ctx, m, target, func(hash xxh3.Uint128) error {
				if d.keys.sequences[hash] > target.Sequence {
					found[i] = found[i].With(position, target.Count())
				}
				position++
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}
