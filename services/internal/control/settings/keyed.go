package settings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func keyedKeys() []*Key {
	columns := func(field func(*Table) *[]string) kind {
		return list("columns, separated by commas", field, checkKeyColumns)
	}
	return []*Key{{
		Name: keyRecordKey, Doc: "Makes the table keyed: one row per key. It cannot change on a table that has rows.",
		kind: columns(func(t *Table) *[]string { return &t.RecordKey }),
	}, {
		Name: keyOrdering, Aliases: []string{"hoodie.table.ordering.fields"},
		Doc:  "Of two events with one key, that with the greater value wins. Ties, and tables without it, go by stream order.",
		kind: columns(func(t *Table) *[]string { return &t.Ordering }),
	}, {
		Name: keyIndexType, Default: "SIMPLE",
		Doc: "Under `" + keyPartitionPath + "` a key is unique within its partition, " +
			"and in the whole table with `GLOBAL_…`, `RECORD_INDEX`, `HBASE` or `FLINK_STATE`. " +
			"Under `" + keyPartitionBy + "` it is always unique in the whole table.",
		kind: oneOf(func(t *Table) *string { return &t.hudi.index },
			"SIMPLE", "BLOOM", "BUCKET", "INMEMORY",
			"GLOBAL_SIMPLE", "GLOBAL_BLOOM", "GLOBAL_RECORD_LEVEL_INDEX", "RECORD_LEVEL_INDEX", "RECORD_INDEX", "HBASE", "FLINK_STATE"),
	}, {
		Name: "lakemill.delete.keep", Default: "7d", Doc: "How long a delete is remembered, so that a late, older event loses to it.",
		kind: duration(func(t *Table) *time.Duration { return &t.DeleteKeep }, 0),
	}}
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
