package checkpoint

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

func TestAStreamIsSettledOnlyAsFarAsNoMessageCanStillShow(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	ago := func(seconds time.Duration) time.Time { return now.Add(-seconds * time.Second) }
	for name, c := range map[string]struct {
		replicas   int
		mirror     *jetstream.StreamSourceInfo
		last, want time.Time
	}{
		"one server":                  {replicas: 1, last: ago(100), want: now},
		"an idle cluster":             {replicas: 3, last: ago(100), want: ago(30)},
		"a busy cluster":              {replicas: 3, last: ago(2), want: ago(2)},
		"a mirror that has caught up": {mirror: &jetstream.StreamSourceInfo{Active: time.Second}, last: ago(100), want: ago(31)},
		"a mirror that lags":          {mirror: &jetstream.StreamSourceInfo{Lag: 5}, last: ago(100), want: ago(100)},
		"a mirror with no contact":    {mirror: &jetstream.StreamSourceInfo{Active: -1}},
	} {
		info := &jetstream.StreamInfo{TimeStamp: now, Mirror: c.mirror}
		info.Config.Replicas = c.replicas
		info.State.LastTime = c.last
		require.Equal(t, JustBefore(c.want), Settled(info), name)
	}
}

func TestAWritersOwnPositionDoesNotCountOnAStreamThatWasMadeAgain(t *testing.T) {
	w := newWorld(t)
	source := reading(false, "s.a")
	start := w.resume(source)
	last := w.publish("s.a", 3)
	reach := Reach{Start: start, Sequence: last.Sequence, Identity: StreamIdentity{Created: start.Info.Created, Point: last}}
	locator := Locator{Bus: w.bus, Files: w.files, Table: table, Source: source}
	extent, err := locator.CompleteThrough(t.Context(), w.state, reach)
	require.NoError(t, err)
	require.True(t, extent.Through.After(last.Time))

	require.NoError(t, w.bus.JS.DeleteStream(t.Context(), "S"))
	_, err = w.bus.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}})
	require.NoError(t, err)
	first := w.publish("s.a", 1)
	extent, err = locator.CompleteThrough(t.Context(), w.state, reach)
	require.NoError(t, err)
	require.Equal(t, JustBefore(first.Time), extent.Through)
}

func TestATableWithShardsIsNotCompleteWhileASubjectIsNobodys(t *testing.T) {
	s := newShardedTable(t, 2)
	s.publish("*")
	extent, err := Locator{Bus: s.bus, Table: table, Source: Source{Shards: 2}}.CompleteThrough(t.Context(), s.state)
	require.NoError(t, err)
	require.Zero(t, extent.Through)
}

func TestAMessageOnAFilterThatWasAlreadyAskedIsNotPassedOver(t *testing.T) {
	w := newWorld(t)
	start := w.resume(reading(false, "s.a", "s.b"))
	missed := w.publish("s.a", 1)
	found := w.publish("s.b", 1)
	oldest := bus.Stored{Subject: "s.b", Sequence: found.Sequence, Time: found.Time}
	extent, err := Locator{Bus: w.bus}.startThrough(t.Context(), start, oldest)
	require.NoError(t, err)
	require.True(t, extent.Through.Before(missed.Time))
}

func TestAMirrorThatHasJustConnectedIsNotTakenToHaveCaughtUp(t *testing.T) {
	w := newWorld(t)
	stream := w.bus.Stream("S")
	info, err := stream.Info(t.Context())
	require.NoError(t, err)
	info.Mirror = &jetstream.StreamSourceInfo{Active: time.Millisecond}
	require.NotZero(t, Settled(info))

	w.publish("s.a", 1) // the first of its backlog
	settled, err := confirmSettled(t.Context(), stream, info)
	require.NoError(t, err)
	require.Zero(t, settled)
}

func TestNewFiltersSetTheTimeBackOnlyToAMessageThatTheTableLacks(t *testing.T) {
	for _, filters := range [][]string{{"s.a", "s.b"}, {"s.*"}} {
		w := newWorld(t)
		w.resume(reading(false, "s.a"))
		committed := w.publish("s.a", 3)
		w.commit("s.a", committed)
		source := reading(false, filters...)
		w.resume(source)
		locator := Locator{Bus: w.bus, Files: w.files, Table: table, Source: source}
		extent, err := locator.CompleteThrough(t.Context(), w.state)
		require.NoError(t, err)
		require.True(t, extent.Through.After(committed.Time), filters)
		require.False(t, extent.Waiting, filters)

		lacking := w.publish("s.b", 1)
		w.commit("s.a", w.publish("s.a", 1))
		extent, err = locator.CompleteThrough(t.Context(), w.state)
		require.NoError(t, err)
		require.Equal(t, JustBefore(lacking.Time), extent.Through, filters)
		require.True(t, extent.Waiting, filters)
	}
}

// completeOnCommit returns what a shard's commit finds, and how many requests that takes.
func (s *shardedTable) completeOnCommit(shard int, recent *RecentShards) (through time.Time, requests uint64) {
	run := s.run(shard)
	reach := Reach{Start: run.start, Sequence: run.position, Identity: run.start.StreamIdentity()}
	locator := Locator{Bus: s.bus, Table: table, Source: Source{Shards: s.shards}, Shards: recent}
	before := s.bus.Conn.Stats().OutMsgs
	extent, err := locator.CompleteThrough(s.Context(), s.state, reach)
	require.NoError(s, err)
	return extent.Through, s.bus.Conn.Stats().OutMsgs - before
}

func TestACommitAsksLittleHoweverManyShardsItsTableHas(t *testing.T) {
	s := newShardedTable(t, 256)
	for shard := range s.shards {
		s.publish(shard)
	}
	before := time.Now()
	s.drain()
	s.publish(7)
	after := time.Now()

	recent := &RecentShards{}
	first, forAll := s.completeOnCommit(1, recent)
	s.completeOnCommit(2, recent)
	later, requests := s.completeOnCommit(3, recent)
	t.Logf("%d requests for the first commit, and %d for a later one", forAll, requests)
	require.WithinRange(t, first, before, after)
	require.Equal(t, first, later)
	require.Less(t, requests, uint64(10))

	// A rewind takes the shards back to where they were.
	s.state = commit.State{Undone: commit.Spans{{Through: 1}}}
	rewound, _ := s.completeOnCommit(3, recent)
	require.True(t, rewound.Before(before))
}

func TestACommitAsksLittleHoweverManyLastTokensItsTableHas(t *testing.T) {
	s := newShardedTable(t, 2)
	s.publishTokens(0, 200)
	s.drain()
	_, requests := s.completeOnCommit(0, nil)
	require.Less(t, requests, uint64(10))

	s.publish(1)
	s.commit(1, 1)
	before := time.Now()
	s.publish("device150")
	after := time.Now()
	through, _ := s.completeOnCommit(0, nil)
	require.WithinRange(t, through, before, after)
}
