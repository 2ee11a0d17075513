package compaction

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const copyOnWrite = " hoodie.datasource.write.recordkey.field=id "

// loseOneRace replaces the table's file while the compactor first reads it.
func (r *rig) loseOneRace(path string, spy func(op, key string)) {
	var once sync.Once
	r.spy = func(op, key string) {
		if op == "readat" {
			once.Do(func() {
				change := r.Stage(1)
				change.Remove = []string{path}
				require.NoError(r.T, r.Finish(change))
			})
		}
		spy(op, key)
	}
}

// writerGetsItsTurn does what the writer of a copy-on-write table does around a commit.
func (r *rig) writerGetsItsTurn(patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(r.T.Context(), patience)
	defer cancel()
	if !r.options.Committer.Rewriting.LockUnlessDone(ctx) {
		return false
	}
	r.options.Committer.Rewriting.Unlock()
	return true
}

func TestARewriteThatLostARaceMakesTheWriterWait(t *testing.T) {
	r := newRig(t)
	var writerWaits []bool
	r.loseOneRace(r.Append(1, 2), func(op, _ string) {
		if op == "readat" {
			writerWaits = append(writerWaits, !r.writerGetsItsTurn(100*time.Millisecond))
		}
	})
	require.NoError(t, r.compact(convert+copyOnWrite, nil))
	require.Equal(t, []bool{false, true}, writerWaits)
	require.Equal(t, []int64{1}, r.IDs())
	require.Empty(t, r.options.Slots)
}

func TestATablesWriterDoesNotWaitForAnotherTablesRewrite(t *testing.T) {
	r := newRig(t)
	// Another table queues for the only slot during the first rewrite, and so gets it next.
	queue := sync.OnceFunc(func() { go func() { r.options.Slots <- struct{}{} }() })
	lost := make(chan struct{})
	signalLost := sync.OnceFunc(func() { close(lost) })
	r.loseOneRace(r.Append(1, 2), func(op, key string) {
		if op == "readat" {
			queue()
		}
		if op == "delete" && strings.HasSuffix(key, "marker.json") {
			signalLost()
		}
	})
	done := make(chan error)
	go func() { done <- r.compact(convert+copyOnWrite, nil) }()
	<-lost
	for range 50 {
		require.True(t, r.writerGetsItsTurn(time.Minute))
		time.Sleep(time.Millisecond)
	}

	<-r.options.Slots
	require.NoError(t, <-done)
	require.Equal(t, []int64{1}, r.IDs())
}

func TestARewriteHoldsNoSlotWhileItsHooksRun(t *testing.T) {
	r := newRig(t)
	r.Append(1, 2)
	s := settingstest.Resolve(t, convert).Table
	c := &run{Compactor: New(r.options), settings: s, policy: r.Policy}
	p, err := c.plan(t.Context(), r.Newest())
	require.NoError(t, err)
	slotsInUse := -1
	c.policy.Hooks = func(context.Context, *catalog.Table, *commit.Change) (map[string]string, error) {
		slotsInUse = len(r.options.Slots)
		return nil, nil
	}
	require.NoError(t, c.execute(t.Context(), p))
	require.Zero(t, slotsInUse)
}

func TestARewriteHoldsNoSlotWhileItsWriterIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Options{Slots: make(Slots, 1), Committer: &commit.Committer{}})
		c.Committer.Rewriting.Lock()
		paused := make(chan error)
		go func() { paused <- c.pauseWriter(t.Context()) }()
		time.Sleep(time.Minute)
		require.Empty(t, c.Slots)

		c.Committer.Rewriting.Unlock()
		require.NoError(t, <-paused)
		require.Len(t, c.Slots, 1)
	})
}
