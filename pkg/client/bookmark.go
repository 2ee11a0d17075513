package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
)

// ErrNameTaken means that another process has subscribed under the same name since. The later one goes on.
var ErrNameTaken = errors.New("another process has taken over the subscription")

// bookmark is how far a subscription has come. A named one is kept in the bucket events.SubscriptionBucket:
// its cursor under the name, and a mark for each table under the name and the table's.
type bookmark struct {
	name   string
	bucket jetstream.KeyValue
	cursor cursor
	// revision is that of the stored cursor.
	revision uint64
	marks    map[events.Table]mark
}

// cursor is the last event that was handled, on one life of the stream.
type cursor struct {
	Created  time.Time `json:"created"`
	Sequence uint64    `json:"sequence"`
	// Holder tells one process's writes from another's.
	Holder string `json:"holder"`
}

// mark is a table's last commit and last file that were handled.
type mark struct {
	TableID    string `json:"tableId"`
	Commit     int64  `json:"commit"`
	FileCommit int64  `json:"fileCommit"`
	File       int    `json:"file"`
}

// step is what handling one event does to the bookmark.
type step struct {
	sequence uint64
	repeat   bool
	// table is "" if no mark moves.
	table events.Table
	mark  mark
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func openBookmark(ctx context.Context, js jetstream.JetStream, filter Filter, stream *jetstream.StreamInfo) (b *bookmark, err error) {
	b = &bookmark{name: filter.Name, marks: map[events.Table]mark{}, cursor: cursor{Created: stream.Created}}
	if !filter.FromStart {
		b.cursor.Sequence = stream.State.LastSeq
	}
	if b.name == "" {
		return b, nil
	} else if !validName.MatchString(b.name) {
		return nil, fmt.Errorf("%q is not a subscription's name: use 1 to 64 of a-z, A-Z, 0-9, _ and -", b.name)
	}
	b.bucket, err = openBucket(ctx, js, stream.Config.Replicas)
	if err != nil {
		return nil, err
	}
	if err := b.loadCursor(ctx); err != nil {
		return nil, err
	}
	if err := b.loadMarks(ctx); err != nil {
		return nil, err
	}
	// On a stream that was made again, or lost its tail, everything may be new. The marks hide what is not.
	if !b.cursor.Created.Equal(stream.Created) || b.cursor.Sequence > stream.State.LastSeq {
		b.cursor = cursor{Created: stream.Created}
	}
	b.cursor.Holder = rand.Text()
	data, err := json.Marshal(b.cursor)
	if err == nil {
		b.revision, err = b.bucket.Put(ctx, b.name, data)
	}
	return b, err
}

// loadCursor is apart from loadMarks because one watch for both would have two filters, of which some
// servers pass over one.
func (b *bookmark) loadCursor(ctx context.Context) error {
	entry, err := b.bucket.Get(ctx, b.name)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return decodeEntry(entry, &b.cursor)
}

func decodeEntry(entry jetstream.KeyValueEntry, into any) error {
	if err := json.Unmarshal(entry.Value(), into); err != nil {
		return fmt.Errorf("the key %s of the bucket %s is damaged: %w", entry.Key(), events.SubscriptionBucket, err)
	}
	return nil
}

func (b *bookmark) loadMarks(ctx context.Context) error {
	watcher, err := b.bucket.Watch(ctx, b.name+".>", jetstream.IgnoreDeletes())
	if err != nil {
		return err
	}
	defer func() { _ = watcher.Stop() }()
	for entry := range watcher.Updates() {
		if entry == nil {
			return nil
		}
		var m mark
		if err := decodeEntry(entry, &m); err != nil {
			return err
		}
		b.marks[events.Table(strings.TrimPrefix(entry.Key(), b.name+"."))] = m
	}
	return cmp.Or(ctx.Err(), errors.New("the bus went away while the subscription was read"))
}

// place works out whether an event is a repeat, and sets its Gap.
func (b *bookmark) place(event *Event, sequence uint64) *step {
	var body struct {
		TableID                                string
		SequenceNumber, PreviousSequenceNumber int64
		Index                                  int
	}
	s := &step{sequence: sequence}
	isOfCommit := event.Kind == events.KindCommit || event.Kind == events.KindFileAdded
	if !isOfCommit || event.Table == "" {
		return s
	}
	err := json.Unmarshal(event.Body, &body)
	if err != nil || body.TableID == "" {
		return s
	}

	s.table = event.Table
	s.mark = b.marks[event.Table]
	if s.mark.TableID != body.TableID {
		s.mark = mark{TableID: body.TableID}
	}
	n := body.SequenceNumber
	if event.Kind == events.KindCommit {
		s.repeat = n <= s.mark.Commit
		event.Gap = s.mark.Commit != 0 && body.PreviousSequenceNumber > s.mark.Commit
		s.mark.Commit = n
	} else {
		s.repeat = n <= s.mark.Commit || n < s.mark.FileCommit || n == s.mark.FileCommit && body.Index <= s.mark.File
		s.mark.FileCommit = n
		s.mark.File = body.Index
	}
	if s.repeat {
		s.table = ""
	}
	return s
}

// advance stores the mark first. If a crash then leaves the cursor behind, the mark hides the event.
func (b *bookmark) advance(ctx context.Context, s *step) error {
	b.cursor.Sequence = s.sequence
	if s.table != "" {
		b.marks[s.table] = s.mark
	}
	if b.bucket == nil {
		return nil
	}
	if s.table != "" {
		data, err := json.Marshal(s.mark)
		if err == nil {
			_, err = b.bucket.Put(ctx, b.name+"."+string(s.table), data)
		}
		if err != nil {
			return err
		}
	}
	return b.saveCursor(ctx)
}

func (b *bookmark) saveCursor(ctx context.Context) error {
	data, err := json.Marshal(b.cursor)
	if err != nil {
		return err
	}
	revision, err := b.bucket.Update(ctx, b.name, data, b.revision)
	if errors.Is(err, jetstream.ErrKeyExists) {
		// The reply to an earlier write of this process may have been lost.
		entry, getErr := b.bucket.Get(ctx, b.name)
		if getErr != nil {
			return getErr
		} else if !bytes.Contains(entry.Value(), []byte(b.cursor.Holder)) {
			return fmt.Errorf("%w %s", ErrNameTaken, b.name)
		}
		revision, err = b.bucket.Update(ctx, b.name, data, entry.Revision())
	}
	if err == nil {
		b.revision = revision
	}
	return err
}
