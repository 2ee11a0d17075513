package e2e

// The model: what the manual promises of a table, in maps and lists. It knows nothing of batches, positions, files,
// field ids or column types.

import (
	"maps"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
)

// productRow has a row's values by dotted column name, without its nulls.
type productRow map[string]any

// eventFlaw says what may keep an event from becoming a row.
type eventFlaw int

const (
	flawless eventFlaw = iota
	// flawUnusable is an event that every setting rejects: it is not JSON, or lacks its key.
	flawUnusable
	// flawMisfit has text in a column that is pinned as a number.
	flawMisfit
	// flawFraction has a fraction among whole numbers. It fits only if the column can be widened.
	flawFraction
	// flawFiltered is left out by the table's filter, and flawForbidden fails its requirement.
	flawFiltered
	flawForbidden
	// flawDuplicate has the id of a row, in a table that drops duplicates.
	flawDuplicate
)

type productEvent struct {
	text string
	row  productRow
	flaw eventFlaw
	// key, rev and deletes matter to a keyed table.
	key     string
	rev     int64
	deletes bool
}

// productMessage is a message that JetStream acknowledged.
type productMessage struct {
	subject  string
	sequence uint64
	sentAt   time.Time
	events   []*productEvent
	// storedBy is when the acknowledgement came. wasRead is set if the writer was then known to read the subject.
	storedBy time.Time
	wasRead  bool
	// ingest is false for a message on the user's stream, and trimmed is set once that stream has dropped it.
	ingest  bool
	trimmed bool
	// routed is set for a message to the hub.
	routed bool
}

// productContent is the part of a table that a rollback takes back.
type productContent struct {
	// rows are by key. In a table without a record key, each event has a key of its own.
	rows map[string]*productEvent
	// deletedAt has the ordering value of each key's last delete.
	deletedAt map[string]int64
}

func (c productContent) clone() productContent {
	return productContent{rows: maps.Clone(c.rows), deletedAt: maps.Clone(c.deletedAt)}
}

// productCheckpoint is a snapshot, and what the table held in it.
type productCheckpoint struct {
	snapshotID int64
	content    productContent
}

// productTable is the model of one table.
type productTable struct {
	name    string
	keyed   bool
	ordered bool

	productContent
	rejects []*productEvent
	// waiting are the messages for the table that it has not been seen to take, oldest first.
	waiting []*productMessage
	// reading has each subject of the user's stream that the table has ever read, and whether it does now.
	reading map[string]bool
	// hasTaken has the subjects of the messages that the table has taken.
	hasTaken map[string]bool

	// landed counts the events that came in as a row or a delete, and taken the messages.
	landed int
	taken  int
	// filtered and duplicates count the events that were left out. tookRouted is set once the table has had events from the hub.
	filtered   int
	duplicates int
	tookRouted bool
	// checkpoints has one entry for each time that the table was checked.
	checkpoints []productCheckpoint
	// viewedThrough is the last sequence number in the table's read-optimized view, when that was last read.
	viewedThrough int64
	// settledAt is when the table was last drained. owed are the messages that it had to take by then.
	settledAt time.Time
	owed      []*productMessage
	// heard are the table's commit events, each once.
	heard []events.Commit
	// textColumns were retyped to string at some time, so their numbers may have become text.
	textColumns map[string]bool

	productCauses
}

func newProductTable(name string) *productTable {
	return &productTable{
		name:           name,
		productContent: productContent{rows: map[string]*productEvent{}, deletedAt: map[string]int64{}},
		reading:        map[string]bool{},
		hasTaken:       map[string]bool{},
		textColumns:    map[string]bool{},
		productCauses:  productCauses{onMismatch: []string{"rescue"}, changedType: map[string]bool{}, sortedBy: map[string]bool{}},
	}
}

// land applies one event. Of two events with one key the greater ordering value wins, also against a delete, and
// otherwise the later one.
func (t *productTable) land(event *productEvent) {
	t.landed++
	standing, known := t.deletedAt[event.key]
	if row := t.rows[event.key]; row != nil {
		standing = row.rev
		known = true
	}
	switch {
	case t.ordered && known && event.rev < standing:
	case event.deletes:
		delete(t.rows, event.key)
		t.deletedAt[event.key] = event.rev
	default:
		t.rows[event.key] = event
	}
}

// owes reports whether the table must take a waiting message under today's settings.
func (t *productTable) owes(message *productMessage) bool {
	return message.ingest || t.reading[message.subject]
}

// takeOwed removes the messages that the table must take from those that wait, and returns their events in order.
func (t *productTable) takeOwed() []*productEvent {
	var taken []*productEvent
	for _, message := range t.waiting {
		if !t.owes(message) {
			continue
		}
		if message.routed {
			t.tookRouted = true
		} else {
			t.taken++
		}
		t.hasTaken[message.subject] = true
		taken = append(taken, message.events...)
		if !message.ingest && message.sentAt.After(t.filtersChangedAt) {
			t.passed = max(t.passed, message.sequence)
		}
	}
	t.forget(t.owes)
	return taken
}

// forget removes messages that the table will never take.
func (t *productTable) forget(gone func(*productMessage) bool) {
	t.waiting = slices.DeleteFunc(t.waiting, gone)
}

// read turns a subject of the user's stream on or off. The first time that it is on, it starts with what the stream
// holds from start on. Ever after it goes on from where it was.
func (t *productTable) read(subject string, on bool, start time.Time) {
	_, started := t.reading[subject]
	if !started && !on {
		return
	}
	if !started {
		t.forget(func(m *productMessage) bool { return m.subject == subject && (m.trimmed || m.sentAt.Before(start)) })
	}
	t.reading[subject] = on
}
