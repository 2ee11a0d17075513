package job_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

func TestPhasesOnlyMoveForward(t *testing.T) {
	phases := []job.Phase{{Run: 0}, {Run: 0, Halted: true}, {Run: 1}, {Run: 1, Halted: true}}
	for i, a := range phases {
		for j, b := range phases {
			assert.Equal(t, i > j, a.After(b), "%v after %v", a, b)
		}
	}
}

func newGate(t *testing.T) *job.Gate {
	return &job.Gate{Bus: bustest.Connect(t, bustest.Server(t)), Store: storetest.Dir(t), Log: slog.New(slog.DiscardHandler)}
}

func halt(t *testing.T, gate *job.Gate) {
	body, err := json.Marshal(events.Job{Reason: "the disk is full"})
	require.NoError(t, err)
	_, err = gate.Bus.JS.Publish(t.Context(), events.HaltedSubject, body)
	require.NoError(t, err)
}

func TestAHaltEndsTheWorkWithItsReason(t *testing.T) {
	gate := newGate(t)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	err := gate.Guard(ctx, func() {}, func(ctx context.Context) error {
		halt(t, gate)
		<-ctx.Done()
		return nil
	})
	assert.ErrorIs(t, err, job.ErrHalted)
	assert.ErrorContains(t, err, "the disk is full")
}

func TestNoWorkBeginsWhileTheJobIsHalted(t *testing.T) {
	gate := newGate(t)
	halt(t, gate)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	require.NoError(t, gate.Guard(ctx, stop, func(context.Context) error {
		t.Error("the work began")
		return nil
	}))
}

func TestARequestJustAfterAResumeIsNotRefused(t *testing.T) {
	gate := newGate(t)
	halt(t, gate)
	ctx, stop := context.WithCancel(t.Context())
	require.NoError(t, gate.Guard(ctx, stop, nil))
	require.True(t, gate.Confirmed(t.Context()).Halted)

	// The gate no longer follows the events, as if this one were still on its way.
	_, err := gate.Bus.JS.Publish(t.Context(), events.ResumedSubject, []byte(`{"run":1}`))
	require.NoError(t, err)
	require.True(t, gate.Phase().Halted)
	require.False(t, gate.Confirmed(t.Context()).Halted)
}

func TestAHaltThatWasOnlyStoredEndsTheWork(t *testing.T) {
	files := storetest.Dir(t)
	gate := newGate(t)
	gate.Store = files
	gate.StoreInterval = time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	err := gate.Guard(ctx, func() {}, func(ctx context.Context) error {
		require.NoError(t, job.Stored.Save(ctx, files, 0, &job.State{Phase: job.Phase{Halted: true}}))
		<-ctx.Done()
		return nil
	})
	assert.ErrorIs(t, err, job.ErrHalted)
}
