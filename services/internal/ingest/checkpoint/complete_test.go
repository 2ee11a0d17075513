package checkpoint

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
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
		"a mirror that has caught up": {mirror: &jetstream.StreamSourceInfo{Active: time.Second}, last: ago(100), want: ago(1)},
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
	through, err := locator.CompleteThrough(t.Context(), w.state, reach)
	require.NoError(t, err)
	require.True(t, through.After(last.Time))

	require.NoError(t, w.bus.JS.DeleteStream(t.Context(), "S"))
	_, err = w.bus.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}})
	require.NoError(t, err)
	first := w.publish("s.a", 1)
	through, err = locator.CompleteThrough(t.Context(), w.state, reach)
	require.NoError(t, err)
	require.Equal(t, JustBefore(first.Time), through)
}

func TestATableWithShardsIsNotCompleteWhileASubjectIsNobodys(t *testing.T) {
	s := newShardedTable(t, 2)
	s.publish("*")
	through, err := Locator{Bus: s.bus, Table: table, Source: Source{Shards: 2}}.CompleteThrough(t.Context(), s.state)
	require.NoError(t, err)
	require.Zero(t, through)
}
