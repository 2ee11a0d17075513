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
		return data.Sequence < deletes.Sequence && (t.Global(deletes) || t.samePartition(deletes, data)) && t.overlap(deletes, data)
	}
	if data.Sequence > deletes.Sequence {
		return false
	}
	if only := deletes.OnlyTarget(); only != "" {
		return only == data.FilePath()
	}
	lower := deletes.LowerBoundValues()[datafile.DeletePathID]
	upper := deletes.UpperBoundValues()[datafile.DeletePathID]
	inBounds := string(lower) <= data.FilePath() && (upper == nil || data.FilePath() <= string(upper))
	return inBounds && t.samePartition(deletes, data)
}

func (t *Table) samePartition(a, b File) bool { return t.PartitionKey(a) == t.PartitionKey(b) }

// overlap is false if the bounds show that no row of a data file has a deleted key.
func (t *Table) overlap(deletes, data File) bool {
	for _, id := range deletes.EqualityFieldIDs() {
		path := t.Columns().FindID(id)
		nulls, counted := deletes.NullValueCounts()[id]
		if path == nil || !counted || nulls > 0 {
			// Bounds say nothing of nulls, so this column cannot rule the file out.
			continue
		}
		low, high := deletes.Range(path.Last())
		dataLow, dataHigh := data.Range(path.Last())
		allBelow := high != nil && bytes.Compare(high, dataLow) < 0
		allAbove := dataHigh != nil && bytes.Compare(dataHigh, low) < 0
		if allBelow || allAbove {
			return false
		}
	}
	return true
}

// Range gives a column's bounds as sort keys, in the encoding of row.AppendSortKey. A bound that is unknown is nil.
// So are those of floats and UUIDs, whose order engines do not agree on.
func (f File) Range(column *schema.Field) (low, high []byte) {
	kind := column.Kind
	if kind == schema.Float || kind == schema.Double || kind == schema.UUID || !kind.IsPrimitive() {
		return nil, nil
	}
	sortKey := func(bound []byte) []byte {
		if bound == nil {
			return nil
		}
		return row.AppendSortValue(nil, kind, datafile.BoundValue(kind, bound))
	}
	return sortKey(f.LowerBoundValues()[column.ID]), sortKey(f.UpperBoundValues()[column.ID])
}
