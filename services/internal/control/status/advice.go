package status

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// advice looks at what the table's last commits have rescued.
func advice(head *catalog.Table) (notices []string) {
	const recent, often = 20, 2
	misfits, unplaced := map[string]int{}, false
	for _, snapshot := range head.Snapshots[max(len(head.Snapshots)-recent, 0):] {
		summary := snapshot.Summary()
		// What did not fit a column's old type says nothing about its new one.
		if name, written := summary[commit.SummaryMisfit], head.SchemaByID(snapshot.SchemaID); name == "" {
			unplaced = unplaced || summary.Int(commit.SummaryRescued) > 0
		} else if then, now := written.Root.Find(name), head.Columns().Find(name); then != nil && now != nil && then.Last().Equal(now.Last()) {
			misfits[name]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(misfits)) {
		if misfits[name] >= often {
			notices = append(notices, fmt.Sprintf("values of %s keep being rescued; give it a type that holds them, as in: lakemill retype %s %s string", name, head.Name, shellWord(name)))
		}
	}
	leaves, widest, most := 0, "", 0
	for path := range head.Columns().All() {
		if f := path.Last(); f.Kind.IsPrimitive() {
			leaves++
		} else if len(f.Children) > most {
			widest, most = path.Name(), len(f.Children)
		}
	}
	if unplaced && leaves >= schema.MaxColumns {
		notices = append(notices, fmt.Sprintf("it has reached the limit of %d columns, so further keys are rescued; make an object that is keyed by data a map, as in: "+
			"lakemill retype %s %s 'map<string,json>'", schema.MaxColumns, head.Name, shellWord(cmp.Or(widest, "COLUMN"))))
	}
	return notices
}

var plainWord = regexp.MustCompile(`^\w[\w.-]*$`)

// shellWord keeps a column's name, which comes from events, one word in a command that a user may paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
