package send

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
	"github.com/lakemill/lakemill/services/lakemill/dryrun"
)

func printOutcomes(outcomes []*dryrun.Outcome, asJSON bool) error {
	show := printOutcome
	if asJSON {
		show = func(o *dryrun.Outcome) error { return terminal.PrintJSON(o) }
	}
	for _, o := range outcomes {
		if err := show(o); err != nil {
			return err
		}
	}
	if !asJSON {
		terminal.Say("Nothing was sent.")
	}
	return nil
}

func printOutcome(o *dryrun.Outcome) error {
	terminal.Say("%s", summary(o))
	terminal.Say("")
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
