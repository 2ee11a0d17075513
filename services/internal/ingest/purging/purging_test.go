package purging

import (
	"context"
	"errors"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

var (
	created = time.Unix(1700000000, 5)
	claim   = Claim{StreamCreated: created, Head: 5, Tables: map[events.Table]uint64{"a.far": 9}}
)

func begunRound(t *testing.T, files store.Store) *Round {
	round := NewRound(files)
	_, err := round.Holds(t.Context())
	require.NoError(t, err)
	return round
}

func claimed(t *testing.T, files store.Store, table events.Table) int {
	below, err := ClaimedBelow(t.Context(), files, created, table)
	require.NoError(t, err)
	return int(below)
}

func TestARoundDuringWhichARewindBeganPurgesNothing(t *testing.T) {
	files := storetest.Dir(t)
	purges := 0
	purge := func() error { purges++; return nil }
	for range 2 {
		round := begunRound(t, files)
		require.NoError(t, StopRounds(t.Context(), files))
		require.NoError(t, round.Purge(t.Context(), claim, purge))
		require.Zero(t, purges)
		require.Zero(t, claimed(t, files, "a.b"))
	}
	require.NoError(t, begunRound(t, files).Purge(t.Context(), claim, purge))
	require.Equal(t, 1, purges)
}

func TestARewindSeesWhatARoundThatStandsStillMayPurge(t *testing.T) {
	files := storetest.Dir(t)
	require.NoError(t, begunRound(t, files).Purge(t.Context(), claim, func() error {
		require.Equal(t, 5, claimed(t, files, "a.b"))
		require.Equal(t, 9, claimed(t, files, "a.far"))
		ofAnotherStream, err := ClaimedBelow(t.Context(), files, created.Add(time.Second), "a.b")
		require.Zero(t, ofAnotherStream)
		return err
	}))
	require.Zero(t, claimed(t, files, "a.far"))
}

func TestTheClaimOfAnUnansweredPurgeStaysWhileItsMessagesDo(t *testing.T) {
	files := storetest.Dir(t)
	require.Error(t, begunRound(t, files).Purge(t.Context(), claim, func() error { return errors.New("no answer") }))
	claimedOnceHeadIsAt := func(first uint64) int {
		stream := &jetstream.StreamInfo{Created: created, State: jetstream.StreamState{FirstSeq: first}}
		require.NoError(t, DeleteSpentClaims(t.Context(), files, stream))
		return claimed(t, files, "a.far")
	}
	require.Equal(t, 9, claimedOnceHeadIsAt(8))
	require.Zero(t, claimedOnceHeadIsAt(9))
}

// fullStore takes only empty objects.
type fullStore struct{ store.Store }

func (s fullStore) Put(ctx context.Context, key string, body *io.SectionReader) error {
	if body.Size() > 0 {
		return syscall.ENOSPC
	}
	return s.Store.Put(ctx, key, body)
}

func TestARoundOnAFullDiskClaimsForEveryTable(t *testing.T) {
	files := fullStore{storetest.Dir(t)}
	during := 0
	require.NoError(t, begunRound(t, files).Purge(t.Context(), claim, func() error {
		during = claimed(t, files, "a.b")
		return nil
	}))
	require.Equal(t, 9, during)
}
