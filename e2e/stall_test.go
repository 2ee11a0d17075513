package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/hook"
)

// hangingHook gives tables a hook that answers only once release is called.
func (j *job) hangingHook(tables ...string) (settings []string, calls func() []hook.Request, release func()) {
	released := make(chan struct{})
	calls = j.serveHook("hang", func(context.Context, hook.Request) (map[string]string, error) {
		select {
		case <-released:
		case <-j.t.Context().Done():
		}
		return nil, nil
	})
	for _, table := range tables {
		settings = append(settings, "table."+table+".qbeast.preCommitHook.h=hang", "table."+table+".lakemill.hook.h.timeout=10m")
	}
	return settings, calls, func() { close(released) }
}

func TestALongCommitShowsAsAStallAndHaltsNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	settings, _, release := j.hangingHook("a.b")
	up := j.up(append(settings, "lakemill.commit.interval=20ms", "lakemill.retry.timeout=1s", "hoodie.streamer.table.b.criticalTable=true")...)
	j.commit("a.quiet", `{}`)
	j.send("a.b", numbered(0, 3)...)

	var stalled tableStatus
	eventually(t, "the writer to name the stage", func() bool {
		stalled = j.awaitState("a.b", "retrying")
		return strings.Contains(stalled.Error, "in the stage hooks")
	})
	require.Contains(t, stalled.Hint, "hook")
	failure := announced[events.Failure](j, events.KindFailure, "a.b")[0]
	require.Equal(t, "hooks", failure.Stage)
	require.False(t, failure.Final)
	_, metrics := httpGet(t, up.httpURL()+"/metrics")
	require.Contains(t, metrics, `lakemill_table_state{origin="writer",shard="0",table="a.b"} 1`)
	j.requireNoFailure("a.quiet")

	release()
	j.awaitState("a.b", "ok")
	j.requireIDs("a.b", 3)
	require.False(t, j.status().Halted)
}

func TestATableWithNoWriterIsNotOKForLong(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("config-resolver", j.config("lakemill.commit.interval=20ms"))
	j.send("a.b", `{}`)
	require.Contains(t, j.awaitState("a.b", "retrying").Hint, "no table-writer runs")
}

func TestTablesWhoseHooksHangLeaveMemoryForOthers(t *testing.T) {
	t.Parallel()
	// Four batches are the whole budget. Each backlog is larger than a batch, and the first than the budget.
	backlogs := []int{3000, 1500, 1500, 1000, 1000}
	bodies := make([]string, backlogs[0])
	for id := range bodies {
		bodies[id] = fmt.Sprintf(`{"id":%d,"pad":"%08000d"}`, id, id)
	}
	for name, key := range map[string]string{"plain": "", "keyed": "id"} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t)
			var stuck []string
			for i := range backlogs {
				stuck = append(stuck, fmt.Sprint("a.stuck", i))
			}
			settings, calls, release := j.hangingHook(stuck...)
			j.start("up", "--memory", "64MiB", j.config(append(settings, neverByTime, recordKey+key)...))
			for i, table := range stuck {
				j.send(table, bodies[:backlogs[i]]...)
				eventually(t, table+" to come to its hook", func() bool { return len(calls()) > i })
			}
			j.commit("a.b", numbered(0, 3)...)
			j.requireIDs("a.b", 3)
			release()
			for i, table := range stuck {
				j.flush(table)
				require.Equal(t, backlogs[i], j.describe(table).Rows)
			}
		})
	}
}
