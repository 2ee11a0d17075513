package gateway

import (
	"net/http"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/preview"
)

// shownValueBytes is how much of one value the page gets.
const shownValueBytes = 1000

// rowsView is a table's latest rows, newest first.
type rowsView struct {
	// Commit is the table's last sequence number when they were read.
	Commit  int64    `json:"commit"`
	Columns []string `json:"columns"`
	// Rows have a cell for each column, which is nil for a null.
	Rows [][]*cell `json:"rows"`
	// FromStart is as in preview.Rows.
	FromStart bool `json:"fromStart"`
}

// cell has a value as text, since a browser rounds large numbers. A nested value is JSON.
type cell struct {
	Text string `json:"text"`
	// Cut is set if the value goes on.
	Cut bool `json:"cut,omitempty"`
}

func showRows(r *http.Request, head *catalog.Table) (any, error) {
	limits := preview.Limits{Rows: shownItems, RowBytes: 8 << 20, Files: 2 * shownItems, FileBytes: 32 << 20}
	latest, err := preview.Latest(r.Context(), head, limits)
	if err != nil {
		return nil, err
	}
	view := rowsView{Commit: head.LastSequence, Columns: []string{}, Rows: [][]*cell{}, FromStart: latest.FromStart}
	for _, column := range head.Columns().Children {
		view.Columns = append(view.Columns, column.Name)
	}
	for _, found := range latest.Rows {
		view.Rows = append(view.Rows, cellsOf(head.Columns(), found))
	}
	return view, nil
}

func cellsOf(root *schema.Field, r []byte) []*cell {
	cells := make([]*cell, len(root.Children))
	for index, text := range row.Cells(root, r) {
		isNull := text == "" && row.Seek(root, r, schema.Path{root.Children[index]}) < 0
		switch {
		case isNull:
		case len(text) > shownValueBytes:
			cells[index] = &cell{Text: strings.ToValidUTF8(text[:shownValueBytes], ""), Cut: true}
		default:
			cells[index] = &cell{Text: text}
		}
	}
	return cells
}
