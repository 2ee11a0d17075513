package catalog

import (
	"bytes"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Global reports whether an equality delete file reaches every partition.
func (t *Table) Global(deletes File) bool { return len(t.Spec(int(deletes.SpecID())).Fields) == 0 }

// OnlyTarget is the path of the one data file that a position delete file names, or "" if it may name more.
func (f File) OnlyTarget() string {
	if named := f.ReferencedDataFile(); named != nil {
		return *named
	}
	if lower := f.LowerBoundValues()[datafile.DeletePathID]; bytes.Equal(lower, f.UpperBoundValues()[datafile.DeletePathID]) {
		return string(lower)
	}
	return ""
}

// MayApply reports whether a delete file can hold deletes for a data file, by the rules of the
// Iceberg specification's scan planning.
func (t *Table) MayApply(deletes, data File) bool {
	if deletes.ContentType() == iceberg.EntryContentEqDeletes {
		return data.Sequence < deletes.Sequence && (t.Global(deletes) || t.PartitionKey(deletes) == t.PartitionKey(data)) && t.overlap(deletes, data)
	}
	if only := deletes.OnlyTarget(); only != "" || data.Sequence > deletes.Sequence {
		return only == data.FilePath() && data.Sequence <= deletes.Sequence
	}
	lower, upper := deletes.LowerBoundValues()[datafile.DeletePathID], deletes.UpperBoundValues()[datafile.DeletePathID]
	return string(lower) <= data.FilePath() && (upper == nil || data.FilePath() <= string(upper)) && t.PartitionKey(deletes) == t.PartitionKey(data)
}

// overlap is false if the bounds show that no row of a data file has a deleted key.
func (t *Table) overlap(deletes, data File) bool {
	for _, id := range deletes.EqualityFieldIDs() {
		path := t.Columns().FindID(id)
		if nulls, counted := deletes.NullValueCounts()[id]; path == nil || !counted || nulls > 0 {
			continue
		}
		low, high := deletes.Range(path.Last())
		if dataLow, dataHigh := data.Range(path.Last()); high != nil && bytes.Compare(high, dataLow) < 0 || dataHigh != nil && bytes.Compare(dataHigh, low) < 0 {
			return false
		}
	}
	return true
}

// Range gives a column's bounds as row.AppendSortKey spells values. One that is unknown is nil. So are
// those of floats and UUIDs, whose order engines do not agree on.
func (f File) Range(column *schema.Field) (low, high []byte) {
	spell := func(bound []byte) []byte {
		if k := column.Kind; bound == nil || k == schema.Float || k == schema.Double || k == schema.UUID || !k.IsPrimitive() {
			return nil
		}
		return row.AppendSortValue(nil, column.Kind, datafile.BoundValue(column.Kind, bound))
	}
	return spell(f.LowerBoundValues()[column.ID]), spell(f.UpperBoundValues()[column.ID])
}
