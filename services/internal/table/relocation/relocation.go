// Package relocation makes a warehouse that was copied or moved name its new place.
//
// Iceberg's files name each other by absolute URL. A relocation rewrites those that do, in place and under the same keys. It
// reaches only the new place. It goes from the leaves up, since each level has the sizes of the one below:
//
//	position delete files (deletes.go) ─▶ manifests ─▶ manifest lists (manifests.go) ─▶ metadata (metadata.go)
//
// Each step leaves alone what is right already, and a table's newest metadata comes last. So after a kill the table still
// says where it came from, and another run finishes the work.
package relocation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// markerKey exists from a relocation's first write to its end. Meanwhile the sizes in a table's manifests may be wrong.
const markerKey = "_lakemill/relocating.json"

// tablesAtOnce is how many tables are relocated side by side.
const tablesAtOnce = 16

// CheckFinished returns an error if a relocation of the warehouse has begun, and has not ended.
func CheckFinished(ctx context.Context, files store.Reader) error {
	_, err := files.Stat(ctx, markerKey)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return fault.Permanentf("run `lakemill relocate` on it again", "the relocation of %s has not finished", files.URL(""))
}

// Outcome is what became of one table, and of the dropped tables of its name.
type Outcome struct {
	Table events.Table `json:"table"`
	// From are the other warehouses that its metadata named.
	From []string `json:"from"`
	// Rewritten counts the files that had to change.
	Rewritten int64 `json:"rewritten"`
	// Missing are the files of its branches and tags that the warehouse lacks.
	Missing []string `json:"missing"`
	// Outside is set for a table of an outside catalog, whose files are not in the warehouse.
	Outside bool `json:"outside,omitempty"`
	// Error is why the table could not be relocated whole.
	Error string `json:"error,omitempty"`
}

// Relocation is of one warehouse, which no service may be using.
type Relocation struct {
	files   store.Store
	tables  []*table
	outside []events.Table
	// mark stores the marker the first time that it is called.
	mark func() error
}

// Plan finds the tables and where they came from. It changes nothing.
func Plan(ctx context.Context, files store.Store) (*Relocation, error) {
	r := &Relocation{files: files}
	names, err := file.OnceDropped(ctx, files)
	if err != nil {
		return nil, err
	}
	listed, err := file.NewReader(files).Tables(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range listed {
		names[name] = true
	}
	r.outside, err = catalog.Claimed(ctx, files)
	if err != nil {
		return nil, err
	}

	for _, name := range slices.Sorted(maps.Keys(names)) {
		if !slices.Contains(r.outside, name) {
			r.tables = append(r.tables, &table{Relocation: r, name: name})
		}
	}
	err = r.eachTable(ctx, func(ctx context.Context, t *table) error { return t.findVersions(ctx) })
	r.tables = slices.DeleteFunc(r.tables, func(t *table) bool { return len(t.versions) == 0 })
	return r, err
}

// From returns the other warehouses that the tables name.
func (r *Relocation) From() (roots []string) {
	for _, t := range r.tables {
		roots = append(roots, t.oldRoots...)
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// Run relocates every table. A table with a damaged file is reported, and does not stop the others.
func (r *Relocation) Run(ctx context.Context) ([]Outcome, error) {
	r.mark = sync.OnceValue(func() error {
		data, err := store.EncodeRecord(struct{}{})
		if err != nil {
			return err
		}
		return r.files.Put(ctx, markerKey, store.Bytes(data))
	})
	var mu sync.Mutex
	var outcomes []Outcome
	err := r.eachTable(ctx, func(ctx context.Context, t *table) error {
		outcome, err := t.relocate(ctx)
		if _, isDamage := errors.AsType[damage](err); isDamage {
			outcome.Error = fault.Describe(err)
		} else if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		outcomes = append(outcomes, outcome)
		return nil
	})
	if err != nil {
		return nil, err
	}

	for _, name := range r.outside {
		outcomes = append(outcomes, Outcome{Table: name, From: []string{}, Missing: []string{}, Outside: true})
	}
	slices.SortFunc(outcomes, func(a, b Outcome) int { return strings.Compare(string(a.Table), string(b.Table)) })
	if slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Error != "" }) {
		return outcomes, nil
	}
	return outcomes, r.files.Delete(ctx, markerKey)
}

func (r *Relocation) eachTable(ctx context.Context, work func(context.Context, *table) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(tablesAtOnce)
	for _, t := range r.tables {
		group.Go(func() error {
			if err := work(ctx, t); err != nil {
				return fmt.Errorf("%s: %w", t.name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// damage is the error of a file that cannot be decoded.
type damage struct{ error }

func (d damage) Unwrap() error { return d.error }

func damaged(url string, err error) damage {
	return damage{fault.Permanentf("copy it again, or delete it if it is of an old snapshot", "%s is damaged: %w", url, err)}
}
