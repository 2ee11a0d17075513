package digest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// rescueAdvice tells what to do about the values that the table's last commits have rescued. Each notice ends with
// one of the commands.
func rescueAdvice(head *catalog.Table) (notices, commands []string) {
	const often = 2
	misfits, rescuedKeys := recentRescues(head)
	for _, name := range slices.Sorted(maps.Keys(misfits)) {
		if misfits[name] >= often {
			retype := advice.Command("retype", head.Name, name, "string")
			notices = append(notices, fmt.Sprintf("values of %s keep being rescued; give it a type that holds them, as in: %s",
				name, retype))
			commands = append(commands, retype)
		}
	}
	leaves, widest := shapeOf(head.Columns())
	if rescuedKeys && leaves >= schema.MaxColumns {
		retype := advice.Command("retype", head.Name, cmp.Or(widest, "COLUMN"), "map<string,json>")
		notices = append(notices, fmt.Sprintf("it has reached the limit of %d columns, so further keys are rescued; "+
			"make an object that is keyed by data a map, as in: %s", schema.MaxColumns, retype))
		commands = append(commands, retype)
	}
	return notices, commands
}

// recentRescues counts, by column, the last commits that rescued values which did not fit it. It also reports
// whether one of them rescued keys that have no column.
func recentRescues(head *catalog.Table) (misfits map[string]int, rescuedKeys bool) {
	const recent = 20
	misfits = map[string]int{}
	for _, snapshot := range head.Snapshots[max(len(head.Snapshots)-recent, 0):] {
		summary := snapshot.Summary()
		name := summary[commit.SummaryMisfit]
		if name == "" {
			rescuedKeys = rescuedKeys || summary.Int(commit.SummaryRescued) > 0
			continue
		}
		// What did not fit a column's old type says nothing about its new one.
		then := head.SchemaByID(snapshot.SchemaID).Root.Find(name)
		now := head.Columns().Find(name)
		if then != nil && now != nil && then.Last().Equal(now.Last()) {
			misfits[name]++
		}
	}
	return misfits, rescuedKeys
}

// shapeOf counts a schema's primitive columns, and names the nested column with the most children.
func shapeOf(root *schema.Field) (leaves int, widest string) {
	mostChildren := 0
	for path := range root.All() {
		field := path.Last()
		if field.Kind.IsPrimitive() {
			leaves++
		} else if len(field.Children) > mostChildren {
			widest = path.Name()
			mostChildren = len(field.Children)
		}
	}
	return leaves, widest
}
