package send

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
	"github.com/lakemill/lakemill/services/lakemill/dryrun"
)

// print ends with the counts, where a long output leaves them in sight.
func (d *dryRun) print(outcomes []*dryrun.Outcome) error {
	for _, o := range outcomes {
		var err error
		if d.JSON {
			err = terminal.PrintJSON(o)
		} else if d.mostShown > 0 {
			err = printDetails(o, len(outcomes) > 1)
		}
		if err != nil {
			return err
		}
	}
	if d.JSON {
		return nil
	}
	for _, o := range outcomes {
		terminal.Say("%s", summary(o))
	}
	terminal.Say("Nothing was sent.")
	return nil
}

func printDetails(o *dryrun.Outcome, withName bool) error {
	if withName && o.RowCount+o.RejectCount > 0 {
		terminal.Say("# %s", o.Table)
		terminal.Say("")
	}
	var grids []terminal.Grid
	if o.RowCount > 0 {
		grids = append(grids, columnGrid(o))
	}
	if len(o.Rows) > 0 {
		grids = append(grids, rowGrid(o))
	}
	if len(o.Rejects) > 0 {
		grids = append(grids, rejectGrid(o))
	}
	for _, grid := range grids {
		if err := grid.Flush(); err != nil {
			return err
		}
		terminal.Say("")
	}
	return nil
}

// summary is as in "shop.orders, as a new table: 2 rows, 1 reject, 5 filtered".
func summary(o *dryrun.Outcome) string {
	counts := []string{terminal.Counted(o.RowCount, "row"), terminal.Counted(o.RejectCount, "reject")}
	if o.Filtered > 0 {
		counts = append(counts, humanize.Comma(o.Filtered)+" filtered")
	}
	if o.Duplicates > 0 {
		counts = append(counts, terminal.Counted(o.Duplicates, "duplicate"))
	}
	if o.Routed > 0 {
		counts = append(counts, humanize.Comma(o.Routed)+" routed to other tables")
	}
	if o.Rescued > 0 {
		counts = append(counts, terminal.Counted(o.Rescued, "value")+" rescued")
	}
	name := string(o.Table)
	if !o.Exists {
		name += ", as a new table"
	}
	return name + ": " + strings.Join(counts, ", ")
}

func columnGrid(o *dryrun.Outcome) terminal.Grid {
	grid := terminal.NewGrid("COLUMN", "TYPE", "")
	for _, column := range o.Columns {
		if !o.Exists {
			column.Change = ""
		}
		grid.Add(column.Name, column.Type, column.Change)
	}
	return grid
}

// rowGrid begins each row of a keyed table with what its event does.
func rowGrid(o *dryrun.Outcome) terminal.Grid {
	const longestCell = 48
	keyed := len(o.Settings.RecordKey) > 0
	var headings []string
	if keyed {
		headings = append(headings, "")
	}
	for _, column := range o.Schema.Children {
		headings = append(headings, column.Name)
	}
	grid := terminal.NewGrid(headings...)
	for _, row := range o.Rows {
		var cells []string
		if keyed {
			cells = append(cells, row.Op)
		}
		for _, cell := range row.Cells {
			cells = append(cells, terminal.Shorten(cell, longestCell))
		}
		grid.Add(cells...)
	}
	return grid
}

func rejectGrid(o *dryrun.Outcome) terminal.Grid {
	grid := terminal.NewGrid("REJECT", "REASON")
	for _, reject := range o.Rejects {
		grid.Add(reject.Place, reject.Reason)
	}
	if more := o.RejectCount - int64(len(o.Rejects)); more > 0 {
		grid.Add(fmt.Sprintf("and %s more", humanize.Comma(more)), "")
	}
	return grid
}
