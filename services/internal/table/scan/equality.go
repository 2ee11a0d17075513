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
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// mostKeys is how many deleted keys are held at once, in about 64 MiB. With more, the data files' key
// columns are read once for each so many.
const mostKeys = 1_500_000

// keySet has, for each key of the equality delete files that were read, the highest sequence number
// that deletes it. A key is held as a hash of 128 bits under a seed that nobody knows.
type keySet struct {
	limit     int
	seed      uint64
	sequences map[xxh3.Uint128]int64
	// whole are the paths of the files that are in the set whole.
	whole map[string]bool
}

// matcher is the delete files that have the same columns and reach the same partitions.
type matcher struct {
	name    string
	root    *schema.Field
	columns []schema.Path
}

func (d *Deletes) matcherOf(deletes catalog.File) (matcher, error) {
	m, all := matcher{name: fmt.Sprint(deletes.EqualityFieldIDs())}, d.table.Columns()
	if !d.table.Global(deletes) {
		m.name += d.table.PartitionKey(deletes)
	}
	for _, id := range deletes.EqualityFieldIDs() {
		path := all.FindID(id)
		if path == nil {
			return m, fault.Permanentf("read the table with an engine that can", "%s deletes by the column with id %d, which the table no longer has", deletes.FilePath(), id)
		}
		m.columns = append(m.columns, path)
	}
	m.root = all.Select(m.columns...)
	for i, id := range deletes.EqualityFieldIDs() {
		m.columns[i] = m.root.FindID(id)
	}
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

// match fills in byEquality for a data file. If its delete files do not fit the set together, it does
// so for all other files that they apply to in the same go.
func (d *Deletes) match(ctx context.Context, data catalog.File) error {
	deletes := d.Equalities(data)
	var all, missing int64
	for _, file := range deletes {
		if all += file.Count(); !d.keys.whole[file.FilePath()] {
			missing += file.Count()
		}
	}
	targets := []catalog.File{data}
	if all > int64(d.keys.limit) {
		targets, deletes = d.widen(deletes)
	}
	if d.keys.sequences == nil || missing+int64(len(d.keys.sequences)) > int64(d.keys.limit) {
		d.keys = keySet{limit: d.keys.limit, seed: rand.Uint64(), sequences: map[xxh3.Uint128]int64{}, whole: map[string]bool{}}
	}
	found := make([]Bitmap, len(targets))
	first := 0
	for i, file := range deletes {
		if d.keys.whole[file.FilePath()] {
			continue
		}
		m, err := d.matcherOf(file)
		if err != nil {
			return err
		}
		split := false
		if err := d.hashes(ctx, m, file, func(hash xxh3.Uint128) error {
			if len(d.keys.sequences) >= d.keys.limit {
				if err := d.mark(ctx, deletes[first:i+1], targets, found); err != nil {
					return err
				}
				clear(d.keys.sequences)
				clear(d.keys.whole)
				first, split = i, true
			}
			d.keys.sequences[hash] = max(d.keys.sequences[hash], file.Sequence)
			return nil
		}); err != nil {
			return err
		}
		d.keys.whole[file.FilePath()] = !split
	}
	if err := d.mark(ctx, deletes[first:], targets, found); err != nil {
		return err
	}
	for i, target := range targets {
		d.byEquality[target.FilePath()] = found[i]
	}
	return nil
}

// widen returns the data files that some delete files apply to, and all the delete files of those.
func (d *Deletes) widen(deletes []catalog.File) (targets, all []catalog.File) {
	for path, file := range d.data {
		if _, done := d.byEquality[path]; !done && slices.ContainsFunc(deletes, func(f catalog.File) bool { return d.table.MayApply(f, file) }) {
			targets = append(targets, file)
		}
	}
	return targets, slices.DeleteFunc(slices.Clone(d.equality), func(f catalog.File) bool {
		return !slices.ContainsFunc(targets, func(target catalog.File) bool { return d.table.MayApply(f, target) })
	})
}

// mark adds to found the rows of the targets that the set deletes. deletes are the files in the set.
func (d *Deletes) mark(ctx context.Context, deletes, targets []catalog.File, found []Bitmap) error {
	for i, target := range targets {
		done := map[string]bool{}
		for _, file := range deletes {
			if !d.table.MayApply(file, target) {
				continue
			}
			m, err := d.matcherOf(file)
			if position := int64(-1); err == nil && !done[m.name] {
				done[m.name] = true
				err = d.hashes(ctx, m, target, func(hash xxh3.Uint128) error {
					if position++; d.keys.sequences[hash] > target.Sequence {
						found[i] = found[i].with(position, target.Count())
					}
					return nil
				})
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
