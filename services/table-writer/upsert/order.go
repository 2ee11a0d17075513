package upsert

import (
	"bytes"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
)

// compareOrdering compares two key tuples by their ordering columns. A null is below any value.
func (o *Outcome) compareOrdering(a, b []byte) int {
	t := o.table
	for i, path := range t.ordering {
		if order, ok := o.compareText(path, a, b); ok {
			if order != 0 {
				return order
			}
			continue
		}
		column := t.ordering[i : i+1]
		t.keyBuffer = row.AppendSortKey(t.keyBuffer[:0], t.TupleSchema, column, a)
		t.valueBuffer = row.AppendSortKey(t.valueBuffer[:0], t.TupleSchema, column, b)
		if order := bytes.Compare(t.keyBuffer, t.valueBuffer); order != 0 {
			return order
		}
	}
	return 0
}

// compareText compares two texts from Debezium as what they stand for. It reports false for any other values.
func (o *Outcome) compareText(path schema.Path, a, b []byte) (order int, ok bool) {
	if !o.fromDebezium || path.Last().Kind != schema.String {
		return 0, false
	}
	atA := row.Seek(o.table.TupleSchema, a, path)
	atB := row.Seek(o.table.TupleSchema, b, path)
	if atA < 0 || atB < 0 {
		return 0, false
	}
	textA, _ := row.Bytes(a, atA)
	textB, _ := row.Bytes(b, atB)
	return debezium.CompareText(textA, textB), true
}
