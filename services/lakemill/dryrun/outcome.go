package dryrun

import (
	"cmp"
	"encoding/json"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/table/describe"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// Outcome is what one table would get.
type Outcome struct {
	Table events.Table `json:"table"`
	// Exists is set if the dry run began from the table's columns.
	Exists  bool     `json:"exists"`
	Columns []Column `json:"columns"`

	// Each event is in one of these counts. Those of a keyed table are not merged.
	RowCount    int64 `json:"rowCount"`
	RejectCount int64 `json:"rejectCount"`
	Filtered    int64 `json:"filtered"`
	Duplicates  int64 `json:"duplicates"`
	Routed      int64 `json:"routed"`
	// Rescued counts the values that would go into _rescued.
	Rescued int64 `json:"rescued"`

	// Rows and Rejects are the first few.
	Rows    []Row    `json:"rows"`
	Rejects []Reject `json:"rejects"`

	// Schema has the columns after the last event, and Settings are the table's.
	Schema   *schema.Field   `json:"-"`
	Settings *settings.Table `json:"-"`
}

// HasField reports whether a field with this path may have come. A map or a column of JSON may hold any.
func (o *Outcome) HasField(field transform.Path) bool { return hasFieldIn(o.Schema, "", field) }

func hasFieldIn(parent *schema.Field, prefix string, field transform.Path) bool {
	for _, child := range parent.Children {
		name := prefix + child.Name
		if field.Holds(name) {
			return true
		}
		for child.Kind == schema.List {
			child = child.Children[0]
		}
		if transform.Path(name).Holds(string(field)) && (child.Kind != schema.Struct || hasFieldIn(child, name+".", field)) {
			return true
		}
	}
	return false
}

// Column is a column as the table would have it. Change is "new", "widened", or empty for one that stays as it is.
type Column struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Change string `json:"change,omitempty"`
}

// Row is what one event would do. Op is "insert", or in a keyed table "upsert", "delete" or "truncate".
type Row struct {
	Op     string          `json:"op"`
	Values json.RawMessage `json:"values"`
	// Cells has the text of each column that the table had by then.
	Cells []string `json:"-"`
}

// Reject is an event that would be refused.
type Reject struct {
	Place  string `json:"place"`
	Reason string `json:"reason"`
}

// table is one table of a run.
type table struct {
	Outcome
	rehearsal *pipeline.Rehearsal
	// typesBefore has the columns that the table had before the run, by name.
	typesBefore map[string]string
	// ids are those that the run has given a table with lakemill.dedupe-by.
	ids map[string]bool
}

func newTable(head *catalog.Table, s *settings.Table, rehearsal *pipeline.Rehearsal) *table {
	t := &table{
		Outcome:     Outcome{Table: head.Name, Exists: head.Exists(), Rows: []Row{}, Rejects: []Reject{}, Settings: s},
		rehearsal:   rehearsal,
		typesBefore: map[string]string{},
		ids:         map[string]bool{},
	}
	for _, column := range describe.Columns(head.Columns()) {
		t.typesBefore[column.Name] = column.Type
	}
	return t
}

// add takes a batch into the outcome. originOf gives the origin of one of the batch's messages.
func (t *table) add(sealed decode.Batch, mostShown int, originOf func(sequence uint64) origin) {
	t.RowCount += sealed.Rows.Events
	t.RejectCount += int64(len(sealed.Rejects))
	t.Filtered += sealed.Filtered
	t.Routed += sealed.Routed.Events
	t.Rescued += sealed.Rows.Rescued
	t.setColumns(sealed.Rows.Schema)
	t.addRows(sealed.Rows, mostShown)
	for _, reject := range sealed.Rejects {
		if len(t.Rejects) < mostShown {
			from := originOf(reject.Sequence)
			t.Rejects = append(t.Rejects, Reject{Place: from.place, Reason: cmp.Or(from.problem, reject.Reason)})
		}
	}
	sealed.Rows.Rows.Release()
}

func (t *table) setColumns(root *schema.Field) {
	t.Schema = root
	t.Columns = []Column{}
	for _, described := range describe.Columns(root) {
		column := Column{Name: described.Name, Type: described.Type}
		before, had := t.typesBefore[column.Name]
		if !had {
			column.Change = "new"
		} else if before != column.Type {
			column.Change = "widened"
		}
		t.Columns = append(t.Columns, column)
	}
}

// opNames lacks the old key of an update that stays, since that changes no row.
var opNames = map[rowbuild.Op]string{
	rowbuild.Upsert:     "upsert",
	rowbuild.Delete:     "delete",
	rowbuild.DeleteNow:  "delete",
	rowbuild.OldKeyGone: "delete",
	rowbuild.Truncate:   "truncate",
}

func (t *table) addRows(batch rowbuild.Batch, mostShown int) {
	var idColumns []schema.Path
	for _, name := range t.Settings.DedupeBy {
		idColumns = append(idColumns, batch.Schema.Find(name))
	}
	index := 0
	for r := range batch.Rows.All() {
		op := "insert"
		if len(t.Settings.RecordKey) > 0 {
			op = opNames[batch.Ops[index]]
		}
		index++
		if len(idColumns) > 0 && !t.claim(row.AppendSortKey(nil, batch.Schema, idColumns, r)) {
			t.RowCount--
			t.Duplicates++
			continue
		}
		if op != "" && len(t.Rows) < mostShown {
			values, _ := row.AppendJSON(nil, batch.Schema, r, 0)
			t.Rows = append(t.Rows, Row{Op: op, Values: values, Cells: row.Cells(batch.Schema, r)})
		}
	}
}

// claim reports whether an id is new to the run.
func (t *table) claim(id []byte) bool {
	if t.ids[string(id)] {
		return false
	}
	t.ids[string(id)] = true
	return true
}
