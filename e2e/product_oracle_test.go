package e2e

// The oracle: it holds the tables, their rejects and their commit events against the model.

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// settle commits all that a table owes, and requires that it equals its model. It returns the version that it read,
// or nil if the table does not exist yet.
func (r *productRun) settle(table *productTable) *lakeTable {
	r.requireNotAhead(table)
	r.drain(table)
	table.settledAt = time.Now()
	table.noteOwed()
	r.requireComplete(table)
	return r.check(table, table.takeOwed())
}

func (r *productRun) settleAll() {
	for _, table := range r.tables {
		r.settle(table)
	}
}

// check brings the model up to date with the events that the table has just taken, and compares the two.
func (r *productRun) check(table *productTable, taken []*productEvent) *lakeTable {
	stored := r.readTable(table)
	var rows []productRow
	var rejects []string
	if stored != nil {
		for _, row := range stored.rows {
			rows = append(rows, stored.named(row))
		}
		rejects = r.readRejects(table)
	}
	differences := table.account(taken, rejects)
	differences = append(differences, table.compareRows(rows)...)
	r.requireNone(differences, table.name+" differs from its model")

	table.onMismatch = []string{table.mismatchNow()}
	table.storeFaulted = false
	if stored != nil {
		table.checkpoints = append(table.checkpoints, productCheckpoint{stored.CurrentSnapshotID, table.clone()})
		r.checkView(table, stored)
		r.checkFollowers(table)
	}
	return stored
}

func (r *productRun) requireNone(differences []string, what string) {
	if len(differences) == 0 {
		return
	}
	// A row may hold a text of half a megabyte.
	var shortened strings.Builder
	for line := range strings.SplitSeq(strings.Join(differences, "\n"), "\n") {
		fmt.Fprintf(&shortened, "\n%.1000s", line)
	}
	r.t.Fatalf("%s:%s", what, shortened.String())
}

// loadMetadata asks the gateway, as an engine does. It returns nil if there is no such table.
func (r *productRun) loadMetadata(table *productTable) *lakeTable {
	reply := r.gateway().do("GET "+tableRoute(table.name), "")
	if reply.status == http.StatusNotFound {
		return nil
	}
	require.Equal(r.t, http.StatusOK, reply.status, reply.text)
	stored, err := parseLakeTable(reply.text)
	require.NoError(r.t, err)
	return stored
}

// readTable tries again only if upkeep has replaced the snapshot meanwhile, since cleaning may then take its files.
func (r *productRun) readTable(table *productTable) *lakeTable {
	stored := r.loadMetadata(table)
	for stored != nil {
		err := stored.load(r.bucket)
		if err == nil {
			break
		}
		newer := r.loadMetadata(table)
		if newer.CurrentSnapshotID == stored.CurrentSnapshotID {
			r.t.Fatalf("an outside reader fails on %s: %v", table.name, err)
		}
		stored = newer
	}
	return stored
}

func (r *productRun) readRejects(table *productTable) []string {
	var bodies []string
	bodyless := map[string]int{}
	for _, reject := range read[productReject](r.job, "rejects", "list", table.name) {
		bodies = append(bodies, r.textOf(reject, bodyless))
	}
	return bodies
}

// account lands each taken event that is not among the table's rejects, and returns what is wrong with those.
// Whether a flawed event is rejected can depend on when it was read, so the rejects decide, within what its flaw allows.
func (t *productTable) account(taken []*productEvent, rejects []string) (differences []string) {
	times := map[string]int{}
	for _, body := range rejects {
		times[body]++
	}
	for _, event := range taken {
		rejected := times[event.text] > 0
		switch {
		case event.flaw == flawFiltered:
			t.filtered++
		case event.flaw == flawDuplicate:
			t.duplicates++
		case rejected && t.mayReject(event), !rejected && !t.mayLand(event):
			t.rejects = append(t.rejects, event)
		default:
			t.land(event)
		}
	}
	for _, event := range t.rejects {
		if times[event.text] != 1 {
			differences = append(differences, fmt.Sprintf("is %d times among the rejects, and not once: %s", times[event.text], event.text))
		}
		delete(times, event.text)
	}
	for _, body := range slices.Sorted(maps.Keys(times)) {
		differences = append(differences, "is rejected for no cause: "+body)
	}
	return differences
}

// compareRows returns each way in which a reader's rows differ from the model's.
func (t *productTable) compareRows(rows []productRow) (differences []string) {
	wanted := map[string]string{}
	for _, event := range t.rows {
		wanted[fmt.Sprint(event.row["id"])] = t.spell(event.row)
	}
	seen := map[string]bool{}
	for _, row := range rows {
		id := fmt.Sprint(row["id"])
		found := t.spell(row)
		switch {
		case seen[id]:
			differences = append(differences, "is there twice: "+found)
		case wanted[id] == "":
			differences = append(differences, "should not be there: "+found)
		case wanted[id] != found:
			differences = append(differences, "has other values: "+found+"\n       in place of: "+wanted[id])
		}
		seen[id] = true
	}
	for id, row := range wanted {
		if !seen[id] {
			differences = append(differences, "is missing: "+row)
		}
	}
	slices.Sort(differences)
	return differences
}

// spell writes a row so that equal rows give equal text. A rescued value counts as its column's, so one that is in
// both places shows twice.
func (t *productTable) spell(row productRow) string {
	var values []string
	for column, value := range row {
		if column != "_rescued" {
			values = append(values, t.spellValue(column, value))
			continue
		}
		var rescued productRow
		err := json.Unmarshal([]byte(fmt.Sprint(value)), &rescued)
		if err != nil {
			values = append(values, t.spellValue(column, value))
		}
		for path, each := range rescued {
			values = append(values, t.spellValue(path, each))
		}
	}
	slices.Sort(values)
	return strings.Join(values, " ")
}

func (t *productTable) spellValue(column string, value any) string {
	_, isText := value.(string)
	number, err := strconv.ParseFloat(fmt.Sprint(value), 64)
	if err != nil || isText && !t.textColumns[column] {
		return fmt.Sprintf("%s=%q", column, fmt.Sprint(value))
	}
	return column + "=" + strconv.FormatFloat(number, 'f', -1, 64)
}

// finish is the end of every run: the last check, and those that are made only once.
func (r *productRun) finish() {
	for _, table := range r.tables {
		// With a grace, no file is cleaned away under a command that reads it.
		r.set(table, "lakemill.clean.grace=1h")
		stored := r.settle(table)
		if stored == nil {
			continue
		}
		r.requireCommitEvents(table)
		r.requireEventsNotAhead(table)
		r.requireOwnView(table)
		r.requireViewCatchesUp(table)
	}
	r.requireHub()
	r.requireMirror()
	r.requirePostgres()
}

// hearCommits reads a table's commit events as a subscriber does, and requires that they come in order with no gap.
// A bus that loses its tail loses events too, so what was heard before counts, and may be said again.
func (r *productRun) hearCommits(table *productTable) {
	for _, commit := range announced[events.Commit](r.job, events.KindCommit, table.name) {
		var last int64
		if len(table.heard) > 0 {
			last = table.heard[len(table.heard)-1].SequenceNumber
		}
		if commit.SequenceNumber <= last {
			require.Contains(r.t, table.heard, commit, "a repeated commit event of %s", table.name)
			continue
		}
		require.Equal(r.t, last, commit.PreviousSequenceNumber, "the commit event of %s before number %d", table.name, commit.SequenceNumber)
		table.heard = append(table.heard, commit)
	}
}

// requireCommitEvents requires an event for each snapshot in the table's log and each that a check has read, and that
// the events add up to what the table took in.
func (r *productRun) requireCommitEvents(table *productTable) {
	log := read[events.Commit](r.job, "log", table.name)
	eventually(r.t, "the event of the last commit of "+table.name, func() bool {
		r.hearCommits(table)
		return len(table.heard) >= len(log)
	})
	require.Equal(r.t, log, table.heard[:len(log)])

	snapshots := map[string]bool{}
	landed := 0
	filtered := 0
	duplicates := 0
	messages := 0
	for _, commit := range table.heard {
		snapshots[commit.SnapshotID] = true
		if commit.Origin == events.OriginWriter {
			landed += int(commit.AddedRows)
			filtered += int(commit.Filtered)
			duplicates += int(commit.Duplicates)
		}
		if commit.Source != nil {
			require.NotNil(r.t, commit.Source.Messages, "source.messages in commit %d of %s", commit.SequenceNumber, table.name)
			messages += int(*commit.Source.Messages)
		}
	}
	for _, checkpoint := range table.checkpoints {
		require.Contains(r.t, snapshots, fmt.Sprint(checkpoint.snapshotID), "a snapshot of %s has no commit event", table.name)
	}
	require.Equal(r.t, table.landed, landed, "the sum of addedRows in the commit events of %s", table.name)
	require.Equal(r.t, table.filtered, filtered, "the sum of filtered in the commit events of %s", table.name)
	require.Equal(r.t, table.duplicates, duplicates, "the sum of duplicates in the commit events of %s", table.name)
	// Routed events come by notices, whose number depends on the hub's commits.
	if table.tookRouted {
		require.Greater(r.t, messages, table.taken, "the sum of source.messages in the commit events of %s", table.name)
		return
	}
	require.Equal(r.t, table.taken, messages, "the sum of source.messages in the commit events of %s", table.name)
}

// requireOwnView holds what lakemill itself says of a table against the model.
func (r *productRun) requireOwnView(table *productTable) {
	for _, command := range []string{"verify", "audit"} {
		verdict := r.try(command, table.name, "--json")
		require.Zero(r.t, verdict.status, "`lakemill %s %s`: %s%s", command, table.name, verdict.stdout, verdict.stderr)
	}
	var rows []productRow
	for _, scanned := range read[object](r.job, "scan", table.name) {
		rows = append(rows, flattenRow(scanned))
	}
	r.requireNone(table.compareRows(rows), "`lakemill scan "+table.name+"` differs from the model")

	// The count is an upper bound while an engine's delete files are part of the table.
	described := r.describe(table.name)
	if described.DeleteFiles == 0 || !table.engineDeleted {
		require.Equal(r.t, len(table.rows), described.Rows, "the rows of %s in `lakemill describe`", table.name)
	}
}

// flattenRow gives nested values their dotted names, and leaves out nulls.
func flattenRow(nested object) productRow {
	row := productRow{}
	for name, value := range nested {
		switch value := value.(type) {
		case nil:
		case object:
			for child, each := range flattenRow(value) {
				row[name+"."+child] = each
			}
		default:
			row[name] = value
		}
	}
	return row
}

func TestTheProductOracleSeesEachKindOfDifference(t *testing.T) {
	good := &productEvent{text: "good", key: "1", row: productRow{"id": 1, "price": 2.5}}
	broken := &productEvent{text: "broken", flaw: flawUnusable}
	right := productRow{"id": int64(1), "price": 2.5}
	for name, c := range map[string]struct {
		rows    []productRow
		rejects []string
		words   string
	}{
		"none":                  {[]productRow{right}, []string{"broken"}, ""},
		"none, though rescued":  {[]productRow{{"id": 1, "_rescued": `{"price":2.5}`}}, []string{"broken"}, ""},
		"a lost row":            {nil, []string{"broken"}, "is missing"},
		"a repeated row":        {[]productRow{right, right}, []string{"broken"}, "is there twice"},
		"a stray row":           {[]productRow{right, {"id": 2}}, []string{"broken"}, "should not be there"},
		"a lost value":          {[]productRow{{"id": 1}}, []string{"broken"}, "has other values"},
		"a rounded value":       {[]productRow{{"id": 1, "price": 2}}, []string{"broken"}, "has other values"},
		"a number as text":      {[]productRow{{"id": 1, "price": "2.5"}}, []string{"broken"}, "has other values"},
		"a value in two places": {[]productRow{{"id": 1, "price": 2.5, "_rescued": `{"price":2.5}`}}, []string{"broken"}, "has other values"},
		"a lost reject":         {[]productRow{right}, nil, "is 0 times among the rejects"},
		"a repeated reject":     {[]productRow{right}, []string{"broken", "broken"}, "is 2 times among the rejects"},
		"a good event rejected": {nil, []string{"broken", "good"}, "is rejected for no cause"},
	} {
		table := newProductTable("a.b")
		differences := table.account([]*productEvent{good, broken}, c.rejects)
		differences = append(differences, table.compareRows(c.rows)...)
		if c.words == "" {
			require.Empty(t, differences, name)
		} else {
			require.Contains(t, strings.Join(differences, "\n"), c.words, name)
		}
	}
}
