package upsert

import (
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

// idsSignature begins the signature of an index that holds the ids of lakemill.dedupe-by.
const idsSignature = "ids "

// ForgetIDs deletes the ids of a table that no longer drops duplicates. It leaves any other index as it is.
func ForgetIDs(indexes *index.Store, table string) error {
	if !indexes.MayHoldAny() {
		return nil
	}
	stored, err := openIndex(indexes, table)
	if err != nil || !strings.HasPrefix(stored.state.Signature, idsSignature) {
		return err
	}
	return stored.index.Remove()
}

// DropDuplicates returns the outcome of appending only those rows whose id neither the table nor an earlier row has.
// They keep their order. It does not change the index.
func (t *Table) DropDuplicates(rows *row.Buffer) (*Outcome, error) {
	o := &Outcome{table: t, At: time.Now()}
	events := o.groupByKey(rows, 0)
	if err := o.lookUpSlots(); err != nil {
		return nil, err
	}

	o.Rows = make([][]byte, 0, len(o.slots))
	for _, e := range events {
		s := e.slot
		if s.live {
			continue
		}
		s.tuple = e.tuple
		s.live = true
		s.changed = true
		o.Rows = append(o.Rows, e.row)
	}
	o.LiveRows = t.state.Rows + int64(len(o.Rows))
	return o, nil
}
