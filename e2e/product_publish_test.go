package e2e

// The model test's events, and the steps that publish them.

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// productNumbers are the columns that begin as whole numbers, for a widening or a retype to change.
var productNumbers = []string{"price", "tax", "size.width"}

// productTarget is a subject, and the table that its messages are for.
type productTarget struct {
	table   *productTable
	subject string
	// region is the column that a route makes of the subject, or "".
	region string
	// routed is set if the subject is the hub's.
	routed bool
}

func (target productTarget) ingest() bool { return strings.HasPrefix(target.subject, "lakemill.") }

func ingestTarget(table *productTable, suffix string) productTarget {
	return productTarget{table: table, subject: "lakemill.ingest." + table.name + suffix}
}

// anyIngestTarget draws among a table's shards, and subjects that are no shard's.
func (r *productRun) anyIngestTarget(table *productTable) productTarget {
	return ingestTarget(table, r.oneOf("", "", ".0", ".1", ".1", ".2", ".web", ".web.eu"))
}

func (r *productRun) anyTarget() productTarget {
	if r.readsStream() && !r.oneIn(3) {
		return r.anySourceTarget()
	}
	if r.oneIn(4) {
		return hubTarget(r.anyTable())
	}
	return r.anyIngestTarget(r.anyTable())
}

// eventChange turns the fields of a good event into those of another.
type eventChange func(fields object, event *productEvent)

// newEvent draws an event that fits the table. In a keyed table it may be a delete.
func (r *productRun) newEvent(target productTarget, changes ...eventChange) *productEvent {
	r.lastID++
	event := &productEvent{key: fmt.Sprint(r.lastID)}
	fields := object{
		"id": r.lastID, "part": r.oneOf("a", "b", "c"), "qty": r.IntN(10),
		"price": r.IntN(100), "tax": r.IntN(10), "size": object{"width": r.IntN(50)},
	}
	if r.oneIn(8) {
		fields[fmt.Sprint("wish", r.IntN(4))] = r.oneOf("red", "green")
	}
	if r.masks {
		addPrivateFields(fields)
	}
	if target.table.keyed {
		event.key = r.drawKey(target)
		event.rev = int64(r.IntN(10))
		fields["key"] = event.key
		fields["rev"] = event.rev
	}
	if target.table.keyed && len(changes) == 0 && r.oneIn(4) {
		asDelete(fields, event)
	}
	for _, change := range changes {
		change(fields, event)
	}
	text, err := json.Marshal(fields)
	require.NoError(r.t, err)
	event.text = string(text)
	r.texts[fmt.Sprint(r.lastID)] = event.text
	event.row = r.transformed(flattenRow(fields))
	if target.region != "" {
		event.row["region"] = target.region
	}
	return event
}

// drawKey gives the hub, and each subject of the user's stream, keys of its own. There is no order between two ways into
// a table, nor between a subject that was added later and the others.
func (r *productRun) drawKey(target productTarget) string {
	if target.ingest() && !target.routed {
		return fmt.Sprint("k", r.IntN(6))
	}
	return fmt.Sprint(target.subject, "/", r.IntN(3))
}

// asUpsert keeps an event from being a delete.
func asUpsert(object, *productEvent) {}

func asDelete(fields object, event *productEvent) {
	fields["_hoodie_is_deleted"] = true
	event.deletes = true
}

func withKey(key string, rev int64) eventChange {
	return func(fields object, event *productEvent) {
		fields["key"] = key
		fields["rev"] = rev
		event.key = key
		event.rev = rev
	}
}

func withoutKey(fields object, event *productEvent) {
	delete(fields, "key")
	event.flaw = flawUnusable
}

func withMisfit(fields object, event *productEvent) {
	fields["qty"] = "many"
	event.flaw = flawMisfit
}

// withNewColumn gives the event a column that no other has. Its name sorts last among the event's fields.
func withNewColumn(fields object, _ *productEvent) {
	fields[fmt.Sprint("zone", fields["id"])] = "north"
}

func withFraction(table *productTable, column string) eventChange {
	return func(fields object, event *productEvent) {
		name := column
		if parent, child, nested := strings.Cut(column, "."); nested {
			fields = fields[parent].(object)
			name = child
		}
		fields[name] = float64(fields[name].(int)) + 0.5
		event.flaw = flawFraction
		table.changedType[column] = true
	}
}

// publish sends the events as one message of JSON Lines, and tells the model once JetStream has acknowledged it.
func (r *productRun) publish(target productTarget, batch ...*productEvent) {
	var lines []string
	for _, event := range batch {
		lines = append(lines, event.text)
	}
	message := &productMessage{subject: target.subject, sentAt: time.Now(), events: batch, ingest: target.ingest(), routed: target.routed}
	sent := &nats.Msg{Subject: target.subject, Data: []byte(strings.Join(lines, "\n")), Header: nats.Header{}}
	if target.routed {
		sent.Data = []byte(r.hubMessage(target.table, lines))
	}
	if len(batch) > 1 && r.lastID%32 == 0 {
		r.makeHeavy(sent)
	}
	eventually(r.t, "an acknowledgement on "+target.subject, func() bool {
		ctx, cancel := context.WithTimeout(r.t.Context(), 5*time.Second)
		defer cancel()
		ack, err := r.js.PublishMsg(ctx, sent, jetstream.WithMsgID(fmt.Sprint(message.sentAt.UnixNano())))
		if err == nil {
			message.sequence = ack.Sequence
		}
		return err == nil
	})
	message.storedBy = time.Now()
	message.wasRead = target.table.owes(message) && target.table.settledAt.After(target.table.filtersChangedAt)
	r.note("%s #%d %.1000s", target.subject, message.sequence, strings.Join(lines, " "))
	if batch[0].row == nil {
		place := fmt.Sprint(target.subject, message.sequence)
		r.unparsable[place] = append(r.unparsable[place], batch[0].text)
	}
	target.table.waiting = append(target.table.waiting, message)
	if !message.ingest {
		r.source.messages = append(r.source.messages, message)
	}
}

// makeHeavy gives a message so many spaces that it needs more memory than a batch has, and packs it.
func (r *productRun) makeHeavy(m *nats.Msg) {
	r.note("the next message is heavy")
	r.outcome("a message was heavy")
	m.Data = r.gzipped(append(m.Data, bytes.Repeat([]byte(" "), 11<<20)...))
	m.Header.Set(events.EncodingHeader, "gzip")
}

func (r *productRun) gzipped(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(data)
	require.NoError(r.t, err)
	require.NoError(r.t, w.Close())
	return packed.Bytes()
}

// publishTo sends messages of good events.
func (r *productRun) publishTo(target productTarget, messages int) {
	for range messages {
		batch := []*productEvent{r.newEvent(target)}
		if r.oneIn(4) {
			batch = append(batch, r.newEvent(target))
		}
		r.publish(target, batch...)
	}
}

// publishOne sends one event to a table's ingest subject.
func (r *productRun) publishOne(table *productTable, changes ...eventChange) {
	target := ingestTarget(table, "")
	r.publish(target, r.newEvent(target, changes...))
}

func (r *productRun) publishGood() {
	for range r.between(1, 4) {
		r.publishTo(r.anyTarget(), r.between(1, 2))
	}
}

// publishBad sends events that cannot land as they are, alone or between good ones.
func (r *productRun) publishBad() {
	for range r.between(1, 3) {
		target := r.anyTarget()
		switch kind := r.IntN(4); {
		case kind == 0 && !target.routed:
			r.lastID++
			r.publish(target, &productEvent{text: fmt.Sprint("not JSON ", r.lastID), flaw: flawUnusable})
		case kind == 1 && target.table.keyed:
			r.publish(target, r.newEvent(target), r.newEvent(target, withoutKey))
		case kind == 2:
			r.publish(target, r.newEvent(target), r.newEvent(target, withMisfit), r.newEvent(target))
		default:
			r.publish(target, r.newEvent(target, withMisfit))
		}
	}
}

// wholeColumn prefers a column that has had only whole numbers.
func (r *productRun) wholeColumn(table *productTable) string {
	column := r.oneOf(productNumbers...)
	for _, other := range productNumbers {
		if table.changedType[column] {
			column = other
		}
	}
	return column
}

func (r *productRun) publishWidening() {
	target := r.anyTarget()
	if r.oneIn(2) {
		r.withRows(target.table)
	}
	changes := []eventChange{withFraction(target.table, r.wholeColumn(target.table))}
	if r.oneIn(2) {
		changes = append(changes, withNewColumn)
	}
	r.publish(target, r.newEvent(target, changes...))
}

// withRows settles a table that has taken at least one good event, and so has the usual columns.
func (r *productRun) withRows(table *productTable) *lakeTable {
	r.publishOne(table, asUpsert)
	return r.settle(table)
}

// widenOnTwoShards has two shards plan the same widening, one of them with a further column, before either commits.
func (r *productRun) widenOnTwoShards() {
	r.set(r.main, "lakemill.shards=2")
	r.withRows(r.main)
	fraction := withFraction(r.main, r.wholeColumn(r.main))
	first := ingestTarget(r.main, "")
	second := ingestTarget(r.main, ".1")
	r.publish(first, r.newEvent(first, fraction, withNewColumn))
	r.publish(second, r.newEvent(second, fraction))
	r.letWriterRead()

	// Only the order of the commits rests on the reply, so a lost or a failed one is no error.
	r.note("shard 0 commits")
	_, _ = r.conn.Request(events.FlushSubject(productMain)+".0", nil, 2*time.Second)
}

// letWriterRead makes it likely that what was just published is in an open batch.
func (r *productRun) letWriterRead() { time.Sleep(50 * time.Millisecond) }

// askForCommit does not wait for the commit.
func (r *productRun) askForCommit(table *productTable) {
	require.NoError(r.t, r.conn.PublishRequest(events.FlushSubject(events.Table(table.name)), r.conn.NewInbox(), nil))
}
