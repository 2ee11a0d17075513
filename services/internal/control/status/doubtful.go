package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/kv"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// No service reports a failure for the tables that this file is about, and yet they are not OK.

// markDoubtful changes the state of a table that is OK only because nothing has failed.
func (g *gatherer) markDoubtful(t *Table) {
	if t.State != OK {
		if t.unreadable != nil && t.Error == "" {
			t.Notices = append(t.Notices, "cannot be read: "+fault.Describe(t.unreadable))
		}
		return
	}
	switch {
	case t.unreadable != nil:
		t.State = Unknown
		t.Error = "cannot be read: " + t.unreadable.Error()
		t.Hint = cmp.Or(fault.Hint(t.unreadable), "check that the store and the catalog can be reached")
	case t.Rows == nil || g.bus == nil:
		// The cause is the same for every table, so it is among the report's warnings.
		t.State = Unknown
	case t.rejectsEverything():
		t.State = Rejecting
		t.Error = "its last commits rejected every event"
		why := "`" + advice.Command("rejects list", t.Table) + "` says why"
		t.Hint = why + "; mend that, and replay them: " + advice.Command("rejects replay", t.Table)
		if t.isMirror {
			// A mirror refuses a replay.
			t.Hint = why + "; a mirror takes rows only from PostgreSQL, so mend that and load it again: " + advice.Command("resync", t.Table)
		}
	case t.leftBehind != nil:
		t.State = Detached
		t.Error = t.leftBehind.Text
		t.Hint = t.leftBehind.Hint
	}
}

// rejectsEverything is true after many rejects in a row, or after a few if the table has nothing else. One stray event in a
// commit of its own says little about a table that has rows.
func (t *Table) rejectsEverything() bool {
	const many = 10
	if t.mirrorsBucket {
		// A rejected value also deletes its key, which its commit counts as a row.
		return *t.Rows == 0 && *t.Rejects > 0
	}
	// A replay or an erasure may have taken away the rejects that the commits counted.
	inARow := min(t.rejectedInARow, *t.Rejects)
	return inARow >= many || inARow > 0 && *t.Rows == 0 && len(t.sent) == 0
}

// unread tells of a checkpoint that the table's settings no longer lead to, and that has messages after it.
type unread struct{ Text, Hint string }

// reattachHint says how a table that reads no stream of the user's goes on with one that it has checkpoints on.
func reattachHint(table events.Table, source checkpoint.Source, stream string, state commit.State) string {
	const meant = "if it was meant to stop, nothing needs doing. "
	if strings.HasPrefix(stream, kv.Stream("")) {
		return meant + "A mirror that has ended cannot begin again, so mirror the bucket into a new table"
	}
	var filters []string
	for _, c := range state.Checkpoints {
		if c.Stream == stream && !slices.Contains(filters, c.Filter) {
			filters = append(filters, c.Filter)
		}
	}
	assignments := []string{"lakemill.source.stream=" + stream, "lakemill.source.subjects=" + strings.Join(filters, ",")}
	if source.FromNew || !source.FromTime.IsZero() {
		assignments = append(assignments, "lakemill.source.start=all")
	}
	return meant + "It goes on where it stopped if you set its route again; or, with no columns from the subject, " +
		"give it that stream as its own: " + advice.Set(table, assignments...)
}

// findLeftBehind looks for unread messages where the table once read. If the table has another input by now, they are a notice.
func (g *gatherer) findLeftBehind(ctx context.Context, t *Table, s *settings.Table, state commit.State) {
	// Without the settings, nobody knows what the table reads.
	if g.common == nil || !slices.ContainsFunc(state.Checkpoints, commit.Checkpoint.IsOnUsersStream) {
		return
	}
	inputs, err := checkpoint.Inputs(ctx, g.bus, t.Table, s.Source(), 0)
	if err != nil {
		return // the lag is unknown for the same reason
	}
	for _, former := range state.Checkpoints {
		if !former.IsOnUsersStream() || reads(inputs, former) {
			continue
		}
		hasUnread, err := g.hasMessagesAfter(ctx, former)
		if err != nil {
			t.Notices = append(t.Notices, fmt.Sprintf("whether it left messages unread on the stream %s is not known: %v", former.Stream, err))
			return
		}
		if !hasUnread {
			continue
		}
		isNewer := func(c commit.Checkpoint) bool { return c.Stream == events.IngestStream && c.Time.After(former.Time) }
		text := fmt.Sprintf("it no longer reads %s on the stream %s, which has messages that it never took", former.Filter, former.Stream)
		if s.Source().Feeds(t.Table) || slices.ContainsFunc(state.Checkpoints, isNewer) {
			t.Notices = append(t.Notices, text)
		} else {
			t.leftBehind = &unread{Text: text, Hint: reattachHint(t.Table, s.Source(), former.Stream, state)}
		}
		return
	}
}

// reads reports whether an input takes any of the subjects of a checkpoint.
func reads(inputs []checkpoint.Input, c commit.Checkpoint) bool {
	overlaps := func(filter string) bool { return subject.Overlap(filter, c.Filter) }
	return slices.ContainsFunc(inputs, func(in checkpoint.Input) bool {
		return in.Stream == c.Stream && slices.ContainsFunc(in.Filters, overlaps)
	})
}

// hasMessagesAfter is false if the checkpoint's stream is gone, or was made again.
func (g *gatherer) hasMessagesAfter(ctx context.Context, c commit.Checkpoint) (bool, error) {
	// The permission to read the stream may have gone with the route, and NATS then gives no answer.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	stream := g.bus.Stream(c.Stream)
	info, err := stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return false, nil
	}
	if err != nil || !info.Created.Equal(c.Created) {
		return false, err
	}
	next, err := stream.Next(ctx, c.Sequence, c.Filter)
	return next.Sequence != 0, err
}
