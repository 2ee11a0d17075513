package audit

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

const bare = "lakemill.ingest.a.b"

// fixture is a table whose commits say what the test tells them to.
type fixture struct {
	*testing.T
	bus   *bus.Bus
	table *committest.Table
}

func newFixture(t *testing.T) *fixture {
	return &fixture{T: t, bus: bustest.Connect(t, bustest.Server(t)), table: committest.Open(t, storetest.Dir(t))}
}

// publish sends a message of so many events to each subject.
func (f *fixture) publish(events int, subjects ...string) {
	for _, subject := range subjects {
		_, err := f.bus.JS.Publish(f.Context(), subject, bytes.Repeat([]byte("{}\n"), events))
		require.NoError(f, err)
	}
}

// taking is what a commit says. With events it has no count of messages, as in the first release.
type taking struct {
	first, last, messages uint64
	events                int64
	shard                 int
	filters               []string
}

func (f *fixture) commit(took taking) {
	input := checkpoint.Ingest(committest.Name)
	if took.filters != nil {
		input.Filters = took.filters
	}
	state, err := commit.StateOf(f.table.Newest())
	require.NoError(f, err)
	start, err := checkpoint.Find(f.Context(), f.bus, input, state)
	require.NoError(f, err)
	last, err := f.bus.Stream(input.Stream).At(f.Context(), took.last)
	require.NoError(f, err)

	change := f.table.Stage(1)
	change.Rows, change.Shard, change.Checkpoints = took.events, took.shard, state.Checkpoints
	change.Moves = start.Moves(state, checkpoint.Point{Sequence: took.last, Time: last.Time})
	change.Source = &events.Source{Stream: input.Stream, FirstSequence: took.first, LastSequence: took.last}
	if took.events == 0 {
		change.Source.Messages, change.Filters = &took.messages, took.filters
	}
	require.NoError(f, f.table.Finish(change))
}

// audit gives the report in short.
func (f *fixture) audit() string {
	lines := func(m *nats.Msg) uint64 { return uint64(bytes.Count(m.Data, []byte("\n"))) }
	report, err := Auditor{Bus: f.bus, Table: f.table.Newest(), CountEvents: lines}.Run(f.Context())
	require.NoError(f, err)
	parts := []string{fmt.Sprintf("%d held, %d missing", report.Messages, report.Missing)}
	for _, r := range report.Differences {
		parts = append(parts, fmt.Sprintf("%d-%d lacks %d", r.FirstSequence, r.LastSequence, r.Missing))
	}
	for _, r := range report.Unjudged {
		parts = append(parts, fmt.Sprintf("%d-%d unjudged", r.FirstSequence, r.LastSequence))
	}
	return strings.Join(parts, "; ")
}

func TestMessagesWithinAndBetweenCommitsAreAccountedFor(t *testing.T) {
	f := newFixture(t)
	f.publish(1, bare, "lakemill.ingest.a.other", bare+".x", bare, bare, bare, bare, bare, bare)
	f.commit(taking{first: 1, last: 3, messages: 2})
	require.Equal(t, "2 held, 0 missing", f.audit())
	f.commit(taking{first: 5, last: 8, messages: 3})
	require.Equal(t, "7 held, 2 missing; 4-8 lacks 2", f.audit())
}

func TestACommitWithNoCountIsJudgedByItsEvents(t *testing.T) {
	f := newFixture(t)
	f.publish(10, bare, bare, bare, bare, bare, bare)
	f.commit(taking{first: 1, last: 2, events: 20})
	f.commit(taking{first: 3, last: 6, events: 20})
	require.Equal(t, "6 held, 2 missing; 3-6 lacks 2", f.audit())
}

func TestRemovedMessagesAreNoDifferenceAndHideNone(t *testing.T) {
	f := newFixture(t)
	f.publish(1, bare, bare, bare, bare, bare, bare, bare)
	f.commit(taking{first: 1, last: 4, events: 4})
	f.commit(taking{first: 5, last: 7, events: 2})
	require.NoError(t, f.bus.Stream(events.IngestStream).Purge(t.Context(), "", 4))
	require.Equal(t, "4 held, 1 missing; 5-7 lacks 1; 4-4 unjudged", f.audit())
}

func TestShardsAreJudgedEachByItself(t *testing.T) {
	zero, one := []string{bare, bare + ".*.>", bare + ".0"}, []string{bare + ".1"}
	for name, commits := range map[string][]taking{
		"with counts": {{first: 1, last: 5, messages: 2, filters: zero}, {first: 2, last: 6, messages: 3, shard: 1, filters: one}},
		"without":     {{first: 1, last: 5, events: 2, filters: zero}, {first: 2, last: 6, events: 3, shard: 1, filters: one}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.publish(1, bare, bare+".1", bare+".0", bare+".1", bare, bare+".1")
			f.commit(commits[0])
			f.commit(commits[1])
			require.Equal(t, "6 held, 1 missing; 1-5 lacks 1", f.audit())
		})
	}
}

func TestASubjectThatShardZeroFoundLateIsNoLoss(t *testing.T) {
	for name, c := range map[string]struct {
		commits []taking
		want    string
	}{
		"with counts": {[]taking{{first: 1, last: 3, messages: 2}, {first: 2, last: 4, messages: 2}}, "4 held, 0 missing"},
		"without":     {[]taking{{first: 1, last: 3, events: 2}, {first: 2, last: 4, events: 2}}, "4 held, 0 missing; 1-3 unjudged"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.publish(1, bare, bare+".eu", bare, bare)
			c.commits[0].filters, c.commits[1].filters = []string{bare}, []string{bare, bare + ".eu"}
			f.commit(c.commits[0])
			f.commit(c.commits[1])
			require.Equal(t, c.want, f.audit())
		})
	}
}

func TestTheMessagesOfADroppedTableAreNotJudged(t *testing.T) {
	f := newFixture(t)
	f.publish(1, bare, bare, bare, bare)
	f.commit(taking{first: 1, last: 2, messages: 2})
	require.NoError(t, f.table.Drop(t.Context(), file.New(f.table.Store), nil, true))
	f.commit(taking{first: 3, last: 4, messages: 2})
	require.Equal(t, "4 held, 0 missing; 1-2 unjudged", f.audit())
}

func TestCommitsOnAnEarlierStreamOfTheNameHideNothing(t *testing.T) {
	f := newFixture(t)
	f.publish(1, bare, bare, bare, bare)
	f.commit(taking{first: 1, last: 4, messages: 4})
	require.NoError(t, f.bus.JS.DeleteStream(t.Context(), events.IngestStream))
	require.Equal(t, "0 held, 0 missing; 0-0 unjudged", f.audit())

	_, err := f.bus.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: events.IngestStream, Subjects: []string{bare}})
	require.NoError(t, err)
	f.publish(1, bare, bare, bare)
	f.commit(taking{first: 1, last: 3, messages: 2})
	require.Equal(t, "3 held, 1 missing; 1-3 lacks 1", f.audit())
}
