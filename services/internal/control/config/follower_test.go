package config_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

const intervalKey = "lakemill.commit.interval"

// resolver answers as config-resolver does. It fails for tables while away is set.
type resolver struct {
	interval atomic.Value
	away     atomic.Bool
}

func (r *resolver) get(_ context.Context, _ string, query config.Query) (config.Effective, error) {
	if query.Table != "" && r.away.Load() {
		return config.Effective{}, errors.New("away")
	}
	interval := r.interval.Load().(string)
	effective := config.Effective{Digest: interval, Values: map[string]string{intervalKey: interval}, Namespaces: []events.Table{"slow.*"}}
	if query.Table.Namespace() == "slow" {
		effective.Values[intervalKey] = "1h"
	}
	return effective, nil
}

func follow(t *testing.T) (*config.Follower, *resolver) {
	b := bustest.Connect(t, bustest.Server(t))
	endpoints, err := b.Register(t.Context(), "resolver", "1.0.0", "")
	require.NoError(t, err)
	t.Cleanup(endpoints.Stop)
	r := &resolver{}
	r.interval.Store("1s")
	require.NoError(t, bus.Serve(endpoints, bus.Endpoint{Name: "get", Subject: config.GetSubject}, r.get))
	follower := config.NewFollower(b, slog.New(slog.DiscardHandler))
	require.NoError(t, follower.Refresh(t.Context()))
	return follower, r
}

func TestATableKeepsItsLastSettingsWhileTheResolverIsAway(t *testing.T) {
	follower, resolver := follow(t)
	first, err := follower.Table(t.Context(), "a.b")
	require.NoError(t, err)

	resolver.interval.Store("2s")
	require.NoError(t, follower.Refresh(t.Context()))
	resolver.away.Store(true)
	kept, err := follower.Table(t.Context(), "a.b")
	require.NoError(t, err)
	require.Same(t, first, kept)

	// The table missed the change, so the resolver's return must count as another.
	resolver.away.Store(false)
	changed := follower.Changed.Next()
	require.NoError(t, follower.Refresh(t.Context()))
	select {
	case <-changed:
	default:
		t.Fatal("nobody was told to ask again")
	}
	current, err := follower.Table(t.Context(), "a.b")
	require.NoError(t, err)
	require.False(t, current.Equal(first))
}

func TestATableThatNeverHadSettingsWaitsForThem(t *testing.T) {
	follower, resolver := follow(t)
	resolver.away.Store(true)
	_, err := follower.Table(t.Context(), "a.b")
	require.ErrorContains(t, err, "away")

	time.AfterFunc(50*time.Millisecond, func() { resolver.away.Store(false) })
	found, err := follower.Await(t.Context(), "a.b")
	require.NoError(t, err)
	require.Same(t, follower.Job().Common, found)
}

func TestTheTablesOfANamespaceShareItsSettings(t *testing.T) {
	follower, _ := follow(t)
	first, err := follower.Table(t.Context(), "slow.first")
	require.NoError(t, err)
	require.Equal(t, time.Hour, first.CommitInterval)
	second, err := follower.Table(t.Context(), "slow.second")
	require.NoError(t, err)
	require.Same(t, first, second)

	job := follower.Job()
	third, err := job.Of(t.Context(), follower, "slow.third")
	require.NoError(t, err)
	require.Same(t, first, third)
	other, err := job.Of(t.Context(), follower, "a.b")
	require.NoError(t, err)
	require.Same(t, job.Common, other)
}
