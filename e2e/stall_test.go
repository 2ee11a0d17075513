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
	j := newJob(t)
	stuck := []string{"a.stuck1", "a.stuck2", "a.stuck3"}
	settings, _, release := j.hangingHook(stuck...)
	j.start("up", "--memory", "64MiB", j.config(append(settings, "lakemill.commit.interval=100ms")...))
	j.commit("a.b", numbered(0, 1)...)
	const backlog = 2500
	for _, table := range stuck {
		bodies := make([]string, backlog)
		for id := range bodies {
			bodies[id] = fmt.Sprintf(`{"id":%d,"pad":"%08000d"}`, id, id)
		}
		j.send(table, bodies...)
	}
	for id := 1; id < 4; id++ {
		j.commit("a.b", numbered(id, id+1)...)
	}
	j.requireIDs("a.b", 4)
	release()
	for _, table := range stuck {
		j.flush(table)
		require.Equal(t, backlog, j.describe(table).Rows)
	}
}
