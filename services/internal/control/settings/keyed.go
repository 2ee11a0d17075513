package settings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

const keyDedupeBy = "lakemill.dedupe-by"

func keyedKeys() []*Key {
	columns := func(field func(*Table) *[]string) kind {
		return list("columns, separated by commas", field, checkKeyColumns)
	}
	return []*Key{{
		Name: keyRecordKey, Doc: "Makes the table keyed: one row per key. It cannot change on a table that has rows.",
		kind: columns(func(t *Table) *[]string { return &t.RecordKey }),
	}, {
		Name: keyOrdering, Aliases: []string{"hoodie.table.ordering.fields"},
		Doc:  "Of two events with one key, the one with the greater value wins. Ties, and tables without it, go by stream order.",
		kind: columns(func(t *Table) *[]string { return &t.Ordering }),
	}, {
		Name: keyIndexType, Default: "SIMPLE",
		Doc: "Under `" + keyPartitionPath + "` a key is unique within its partition, " +
			"and in the whole table with `GLOBAL_…`, `RECORD_INDEX`, `HBASE` or `FLINK_STATE`. " +
			"Under `" + keyPartitionBy + "`, and in a new table of Debezium's events, it is always unique in the whole table.",
		kind: oneOf(func(t *Table) *string { return &t.hudi.index },
			"SIMPLE", "BLOOM", "BUCKET", "INMEMORY",
			"GLOBAL_SIMPLE", "GLOBAL_BLOOM", "GLOBAL_RECORD_LEVEL_INDEX", "RECORD_LEVEL_INDEX", "RECORD_INDEX", "HBASE", "FLINK_STATE"),
	}, {
		Name: "lakemill.delete.keep", Default: "7d", Doc: "How long a delete is remembered, so that a late, older event loses to it.",
		kind: duration(func(t *Table) *time.Duration { return &t.DeleteKeep }, 0),
	}, {
		Name: keyDedupeBy,
		Doc: "The columns of an event's id. An event whose id has a row is [dropped](keyed-tables.md#dropping-duplicates), " +
			"and counted in `duplicates`. It is for a table with no record key.",
		kind: columns(func(t *Table) *[]string { return &t.DedupeBy }),
	}}
}

// checkDedupe refuses the settings under which a table cannot drop duplicates. To ignore either side would give the
// table other rows than the user has asked for.
func (t *Table) checkDedupe() error {
	if len(t.DedupeBy) == 0 {
		return nil
	}
	const wayOut = "; remove one of the two. To exempt one table from a wider value, set table.NS.NAME." + keyDedupeBy + " to nothing"
	switch {
	case len(t.RecordKey) > 0:
		return &conflict{keyDedupeBy, "it keeps an id's first event, and " + keyRecordKey + " a key's last" + wayOut}
	case t.Debezium():
		return &conflict{keyDedupeBy, "it only appends, and Debezium's events update and delete rows" + wayOut}
	case t.Shards > 1:
		return &conflict{keyDedupeBy, "it needs one writer that sees every id, and " + keyShards + " makes several" + wayOut}
	}

	for _, name := range t.DedupeBy {
		for _, path := range t.Transforms.Drop {
			if path.Holds(name) {
				return &conflict{keyDrop, "the table needs " + name + " for " + keyDedupeBy + "; hash it instead"}
			}
		}
		pin, pinned := t.Pins[strings.ToLower(name)]
		if pinned && (pin.Map || !canBeID(pin.Type.Kind)) {
			return &conflict{keyDedupeBy, name + " is pinned as a type that cannot be an id; pin it as a long, a decimal or a string"}
		}
	}
	return nil
}

// CheckDedupeColumns returns an error if a column of DedupeBy is among a table's columns, and cannot hold an id.
func (t *Table) CheckDedupeColumns(columns *schema.Field) error {
	for _, name := range t.DedupeBy {
		path := columns.Find(name)
		if path != nil && (path.Repeated() || !canBeID(path.Last().Kind)) {
			return fmt.Errorf("%s is an id of %s, so it must be a single value, and no float or double", name, keyDedupeBy)
		}
	}
	return nil
}

func canBeID(kind schema.Kind) bool {
	return kind.IsPrimitive() && kind != schema.Float && kind != schema.Double
}

// checkKeyColumns refuses a list that cannot make a record key or an ordering.
func checkKeyColumns(names []string) error {
	for i, name := range names {
		repeated := slices.ContainsFunc(names[:i], func(earlier string) bool { return strings.EqualFold(name, earlier) })
		if repeated || strings.EqualFold(name, schema.RescuedColumn) {
			return fmt.Errorf("%s comes twice, or is lakemill's own column", name)
		}
	}
	return nil
}
