package e2e

// The model test's transforms, and the table that routes events to the model's two.

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

// productHub keeps no event of its own. It unnests each message, leaves out the noise, and routes the rest.
const productHub = "hub.all"

// privateWord is in each value that a run with masks must keep out of its tables and rejects.
const privateWord = "private"

const requirement = "table.shop.*.lakemill.transform.require.allowed="

// transformSettings gives both tables the same transforms. The hub's filter is for another field than theirs.
func transformSettings(shape productShape) []string {
	settings := []string{
		"table." + productHub + ".lakemill.transform.unnest=events",
		"table." + productHub + ".lakemill.transform.filter=!has(event.noise)",
		"table." + productHub + ".lakemill.route-by=parent.to",
	}
	if shape.transforms {
		settings = append(settings,
			"table.shop.*.lakemill.transform.filter=!has(event.spam)",
			requirement+"!has(event.forbidden)",
			"table.shop.*.lakemill.transform.set.label=event.part.upperAscii()")
	}
	if shape.dedupes {
		settings = append(settings, "table."+productSide+".lakemill.dedupe-by=id")
	}
	if shape.masks {
		settings = append(settings, "table.shop.*.lakemill.transform.hash=email", "table.shop.*.lakemill.transform.drop=size.note")
	}
	return settings
}

// addPrivateFields gives an event the fields that a run with masks hashes and drops.
func addPrivateFields(fields object) {
	fields["email"] = fmt.Sprint(privateWord, fields["id"])
	fields["size"].(object)["note"] = privateWord
}

// transformed is the model of the transforms: it turns an event's fields into its row.
func (s productShape) transformed(row productRow) productRow {
	if s.transforms {
		row["label"] = strings.ToUpper(row["part"].(string))
	}
	if s.masks {
		row["email"] = hashOf(row["email"].(string))
		delete(row, "size.note")
	}
	return row
}

func hubTarget(table *productTable) productTarget {
	return productTarget{table: table, subject: "lakemill.ingest." + productHub, routed: true}
}

// hubMessage wraps events for the hub, and mixes in some that its filter must leave out.
func (r *productRun) hubMessage(table *productTable, lines []string) string {
	r.hubRouted += len(lines)
	if r.oneIn(3) {
		r.hubFiltered++
		lines = append([]string{`{"noise":true}`}, lines...)
	}
	return fmt.Sprintf(`{"to":%q,"events":[%s]}`, strings.ToUpper(table.name), strings.Join(lines, ","))
}

func (r *productRun) publishThroughHub() {
	for range r.between(1, 3) {
		r.publishTo(hubTarget(r.anyTable()), r.between(1, 3))
	}
}

func withFlag(name string, flaw eventFlaw) eventChange {
	return func(fields object, event *productEvent) {
		fields[name] = "yes"
		event.flaw = flaw
	}
}

// publishUnwanted sends an event that the filter leaves out and one that fails the requirement, between good ones.
func (r *productRun) publishUnwanted() {
	target := r.anyTarget()
	spam := flawFiltered
	if target.routed {
		spam = flawless // a routed event is not filtered again
	}
	r.publish(target, r.newEvent(target), r.newEvent(target, withFlag("spam", spam)),
		r.newEvent(target, withFlag("forbidden", flawForbidden)), r.newEvent(target))
}

// replayForbidden lifts the requirement for as long as it takes to replay the rejects.
func (r *productRun) replayForbidden() {
	table := r.anyTable()
	for _, target := range []productTarget{ingestTarget(table, ""), hubTarget(table)} {
		r.publish(target, r.newEvent(target, withFlag("forbidden", flawForbidden)))
	}
	r.setOnMismatch(table, "rescue")
	r.settleAll()
	r.setAll(requirement + "true")
	table.allowsForbidden = true
	r.replayRejects(table)
	table.allowsForbidden = false
	r.setAll(requirement + "!has(event.forbidden)")
	// A flush hands the writer the new setting.
	r.settleAll()
}

func (r *productRun) dropsDuplicatesIn(table *productTable) bool { return r.dedupes && table == r.side }

// publishDuplicates sends other events with the ids of some rows, and may kill lakemill while they commit. It settles the
// table before and after, since an engine's delete or a rollback would free those ids.
func (r *productRun) publishDuplicates() {
	r.withRows(r.side)
	keys := slices.Sorted(maps.Keys(r.side.rows))
	publish := func() {
		for _, target := range []productTarget{r.anyIngestTarget(r.side), hubTarget(r.side)} {
			first := r.side.rows[keys[r.IntN(len(keys))]]
			fresh := r.newEvent(target)
			r.publish(target, r.newEvent(target, withIDOf(first)), fresh, r.newEvent(target, withIDOf(fresh)))
		}
	}
	if r.oneIn(2) {
		publish()
	} else {
		r.killAt(r.anyWrite(r.side), func(seen func() bool) bool {
			publish()
			return r.askUntil(r.side, seen)
		})
	}
	r.settle(r.side)
}

func withIDOf(first *productEvent) eventChange {
	return func(fields object, event *productEvent) {
		fields["id"] = first.row["id"]
		event.flaw = flawDuplicate
	}
}

// killWhileRouting kills lakemill at a write of the hub's commit, or of the commit that takes its events.
func (r *productRun) killWhileRouting() {
	table := r.anyTable()
	write := productWrite{r.hub, r.oneOf(metadataWrite, metadataWrite, ".parcel")}
	if r.oneIn(3) {
		write = r.anyWrite(table)
	}
	r.killAt(write, func(seen func() bool) bool {
		r.publishTo(hubTarget(table), r.between(1, 2))
		return r.askUntil(r.hub, seen)
	})
}

// flushHub commits the hub, and with it each table that has not failed. It reports whether a table has all of its events.
func (r *productRun) flushHub(table *productTable) (delivered bool) {
	err := r.client.Flush(r.ctx(), productHub)
	if err == nil || errors.Is(err, client.ErrNoTable) {
		return true
	}
	require.ErrorIs(r.t, err, client.ErrTableFailed, "the flush of the hub")
	require.ErrorContains(r.t, err, "its events for shop.", "the hub has failed by itself")
	r.outcome("a table held back its routed events")
	return !strings.Contains(err.Error(), "its events for "+table.name)
}

// requireHub requires that the hub has counted each event once, and keeps none.
func (r *productRun) requireHub() {
	if r.hubRouted == 0 {
		return
	}
	var routed, filtered, kept int64
	for _, commit := range read[events.Commit](r.job, "log", productHub) {
		routed += commit.Routed
		filtered += commit.Filtered
		kept += commit.AddedRows + commit.Rejected
	}
	require.EqualValues(r.t, []int64{int64(r.hubRouted), int64(r.hubFiltered), 0}, []int64{routed, filtered, kept},
		"the events that the hub has routed, filtered and kept")
	r.run("audit", productHub)
}

// productReject is a reject as `rejects list` gives it.
type productReject struct {
	Subject, Form, Reason string
	Sequence              uint64
	Body                  []byte
}

// textOf returns the text of the event that a reject stands for. The body of one that was masked, or routed, is another.
func (r *productRun) textOf(reject productReject, bodyless map[string]int) string {
	if r.masks {
		require.NotContains(r.t, string(reject.Body)+reject.Form+reject.Reason, privateWord)
	}
	if reject.Form == "" {
		return strings.TrimSpace(string(reject.Body))
	}
	if len(reject.Body) == 0 {
		// After a lost tail, several messages can have had one sequence.
		place := fmt.Sprint(reject.Subject, reject.Sequence)
		texts := r.unparsable[place]
		require.Less(r.t, bodyless[place], len(texts), "a reject with no body: %+v", reject)
		bodyless[place]++
		return texts[bodyless[place]-1]
	}
	body := parseLines[object](r.t, string(reject.Body))[0]
	if event, bundled := body["event"].(object); bundled {
		body = event
	}
	return r.texts[fmt.Sprint(body["id"])]
}
