package eraser

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/predicate"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/erasure"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// target is the rows to erase: those that match the condition, and on a keyed table every row with the key of one.
// It implements erasure.Finder.
type target struct {
	table     *catalog.Table
	condition *predicate.Predicate
	pins      map[string]schema.Pin
	former    []commit.FormerID
	// rewound is set if a rewind has undone commits, whose files may have _rescued under another id.
	rewound bool

	// columns has what it takes to judge a row, all of it optional. The paths below are of it.
	columns *schema.Field
	// read are the condition's columns, and rescued is _rescued or nil.
	read    []schema.Path
	rescued schema.Path
	// readsRetyped is set if the condition reads _rescued, into which a change of type may have moved values that older
	// files have in their columns.
	readsRetyped bool
	// key is empty unless the table is keyed. scope has no fields unless a key is unique only within its partition.
	key   []schema.Path
	scope partition.Spec
	keys  *keySet

	// undecided counts the stored rows that have, for a column of the condition, a value of another type.
	undecided atomic.Int64
	// foreignDeletes counts the equality delete files by other columns than the key or the condition's.
	foreignDeletes atomic.Int64
}

func newTarget(table *catalog.Table, state commit.State, s *settings.Table, where string) (*target, error) {
	all := table.Columns()
	condition, err := predicate.Parse(where, all)
	if err != nil {
		return nil, fault.New(fault.Permanent, err, "")
	}
	t := &target{table: table, condition: condition, pins: s.Pins, rewound: state.LastRewind() > 0, keys: newKeySet()}
	t.former, err = commit.FormerIDs(table.Metadata)
	if err != nil {
		return nil, err
	}

	var key []schema.Path
	for _, name := range s.RecordKey {
		path := all.Find(name)
		if path == nil || !path.Sortable() {
			// No event has become a row yet, or the table has failed for a renamed key.
			key = nil
			break
		}
		key = append(key, path)
	}
	needed := slices.Concat(condition.Columns(), key)
	if s.KeyPerPartition && !state.Drift.TableWideKey && len(key) > 0 {
		t.scope = table.Spec(table.DefaultSpecID)
	}
	for _, field := range t.scope.Fields {
		needed = append(needed, all.FindID(field.SourceID))
	}
	if rescued := all.Find(schema.RescuedColumn); rescued != nil && rescued.Last().Kind == schema.String {
		needed = append(needed, rescued)
		isRescued := func(column schema.Path) bool { return column.Last().ID == rescued.Last().ID }
		t.readsRetyped = len(t.former) > 0 && slices.ContainsFunc(condition.Columns(), isRescued)
	}
	for i := 0; t.readsRetyped && i < len(t.former); i++ {
		needed = append(needed, outermostRepeated(t.former[i].Column))
	}

	t.columns = optional(all.Select(needed...))
	t.read = t.pathsOf(condition.Columns())
	t.key = t.pathsOf(key)
	t.rescued = t.columns.Find(schema.RescuedColumn)
	return t, nil
}

// outermostRepeated cuts a path after its first list or map.
func outermostRepeated(path schema.Path) schema.Path {
	at := slices.IndexFunc(path, func(f *schema.Field) bool { return f.Kind != schema.Struct })
	if at < 0 {
		return path
	}
	return path[:at+1]
}

// optional returns a copy of a schema in which only a map's key is required.
func optional(root *schema.Field) *schema.Field {
	root = root.Clone()
	for path := range root.All() {
		path.Last().Required = path.Last().Required && path.Repeated()
	}
	return root
}

// pathsOf finds columns of the table in t.columns, each once.
func (t *target) pathsOf(columns []schema.Path) (paths []schema.Path) {
	for _, column := range columns {
		isSame := func(path schema.Path) bool { return path.Last().ID == column.Last().ID }
		if !slices.ContainsFunc(paths, isSame) {
			paths = append(paths, t.columns.FindID(column.Last().ID))
		}
	}
	return paths
}

func (t *target) isKeyed() bool { return len(t.key) > 0 }

// MayHold implements erasure.Finder.
func (t *target) MayHold(file catalog.File) bool {
	if file.ContentType() == iceberg.EntryContentPosDeletes {
		// It has no statistics of the table's columns, so only its partition tells.
		return t.condition.MayMatch(t.table.Metadata, file)
	}
	return t.mayMatch(file) || t.isKeyed() && t.keys.overlap(file.Range(t.key[0].Last()))
}

// mayMatch allows for values in _rescued, of which the statistics of their columns say nothing.
func (t *target) mayMatch(file catalog.File) bool {
	if t.readsRetyped || t.condition.MayMatch(t.table.Metadata, file) {
		return true
	}
	if t.rescued == nil || !file.IsData() {
		return false
	}
	nulls := file.NullValueCounts()
	withoutRescued, counted := nulls[t.rescued.Last().ID]
	// lakemill counts the nulls of every column that a file has.
	lacksColumn := !counted && !t.rewound && commit.WriteOf(file.FilePath()) != ""
	if lacksColumn || counted && withoutRescued == file.Count() {
		return false
	}
	mayBeNull := func(column schema.Path) bool {
		count, counted := nulls[column.Last().ID]
		return !counted || count > 0
	}
	return slices.ContainsFunc(t.read, mayBeNull)
}

// Find implements erasure.Finder.
func (t *target) Find(ctx context.Context, file erasure.Stored) (positions []int64, err error) {
	j, err := t.judgeOfFile(file)
	if err != nil {
		return nil, err
	}
	position := int64(-1)
	err = scan.File(ctx, t.table, file.File, j.from, func(r []byte) error {
		position++
		v, err := j.judge(r)
		if t.erases(v) {
			positions = append(positions, position)
		} else if v.undecided {
			t.undecided.Add(1)
		}
		if len(positions) > erasure.MostRows {
			return erasure.TooMany(t.table.Name)
		}
		return err
	})
	if !file.IsData() && !j.seesKey && !j.seesCondition {
		t.foreignDeletes.Add(1)
	}
	return positions, err
}

// gatherKeys notes the keys of a file's rows that match the condition.
func (t *target) gatherKeys(ctx context.Context, file erasure.Stored) error {
	if !t.mayMatch(file.File) {
		return nil
	}
	j, err := t.judgeOfFile(file)
	if err != nil {
		return err
	}
	return scan.File(ctx, t.table, file.File, j.from, func(r []byte) error {
		v, err := j.judge(r)
		if err != nil {
			return err
		}
		return t.gather(v)
	})
}

// gather notes the key of a row that matches the condition.
func (t *target) gather(v verdict) error {
	if !v.matches || v.key == nil || t.keys.add(v.key) {
		return nil
	}
	return fault.Permanentf("erase them in parts, or use `lakemill delete`",
		"the condition matches over %d keys of %s", mostKeys, t.table.Name)
}

// erases reports whether a row goes. All keys must have been gathered.
func (t *target) erases(v verdict) bool { return v.matches || v.key != nil && t.keys.has(v.key) }
