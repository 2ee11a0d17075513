package status

import (
	"fmt"

	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
)

// showDifferences tells why a mirror may not have PostgreSQL's rows.
func (t *Table) showDifferences() {
	resync := "load it again: " + advice.Command("resync", t.Table)
	show := func(why, hint string) {
		problem := pgsource.Problem{Text: "it may differ from PostgreSQL, since " + why, Hint: hint}
		if t.State != OK {
			t.Notices = append(t.Notices, worded(problem))
			t.noteCommands(hint)
		}
		t.hold(Differs, problem)
	}

	d := t.differences
	if d.Rekeyed {
		show("the hashing of its key has changed, so that updates and deletes miss the earlier rows", resync)
	}
	if d.Edited {
		show("an engine has changed its rows", resync)
	}
	if d.ColumnReturned {
		show("it has got back a column that its earlier rows lack", resync)
	}
	if d.Rejected > 0 {
		show(fmt.Sprintf("it has rejected rows (%d)", d.Rejected),
			fmt.Sprintf("mend what `lakemill rejects list %s` names, and %s", t.Table, resync))
	}
	if d.Unavailable > 0 {
		show(fmt.Sprintf("updates have left out large values (%d) of rows that it did not have", d.Unavailable),
			"give the table REPLICA IDENTITY FULL in PostgreSQL, and "+resync)
	}
}
