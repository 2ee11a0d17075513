package failuremonitor

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

// play sends the steps as events. "again" repeats the first of them, as it was.
func play(t *testing.T, words, steps string) job.State {
	policy := settingstest.Resolve(t, words).Failure
	var state job.State
	var first func()
	for i, step := range strings.Fields(steps) {
		verb, name, _ := strings.Cut(step, ":")
		table, origin, shard := events.Table("default."+name), events.OriginWriter, 0
		if rest, ok := strings.CutPrefix(verb, "upkeep-"); ok {
			verb, origin = rest, events.OriginUpkeep
		} else if rest, ok := strings.CutPrefix(verb, "shard-"); ok {
			verb, shard = rest, 1
		}
		var kind events.Kind
		var body any
		switch run := state.Phase.Run; verb {
		case "resume":
			state = resumed(state)
			continue
		case "again":
			first()
			continue
		case "commit":
			kind, body = events.KindCommit, events.Commit{Origin: origin, Run: run, Shard: shard}
		case "recover":
			kind, body = events.KindRecovered, events.Recovered{Origin: origin, Run: run}
		default:
			kind, body = events.KindFailure, events.Failure{Origin: origin, Final: verb == "fail", Run: run, Shard: shard, At: time.Unix(int64(i), 0), Error: "broken"}
		}
		data, err := json.Marshal(body)
		require.NoError(t, err)
		send := func() { state = judged(applied(state, kind.Subject(table), data), policy) }
		if send(); first == nil {
			first = send
		}
	}
	return state
}

func TestFailurePolicyCases(t *testing.T) {
	const critical, limit = "hoodie.streamer.table.t1.criticalTable=true", "hoodie.streamer.failed_table_limit_enabled=true hoodie.streamer.failed_table_limit=1"
	for _, c := range append(settingstest.Cases(t, "failure-policy.tsv"),
		[]string{critical, "fail:t1 resume again", "running"},
		[]string{limit, "fail:t1 again again", "running"},
		[]string{limit, "fail:t1 commit:t1 again fail:t2", "running"},
		[]string{limit, "fail:t1 commit:t1 fail:t1 fail:t2", "halted"},
		[]string{limit, "fail:t1 retry:t1 fail:t2", "halted"},
		[]string{limit, "fail:t1 recover:t1 fail:t2", "running"},
		[]string{limit, "fail:t1 upkeep-recover:t1 fail:t2", "halted"},
		[]string{limit, "fail:t1 shard-fail:t1", "running"},
		[]string{limit, "fail:t1 shard-commit:t1 fail:t2", "halted"},
		[]string{limit, "fail:t1 fail:t2 resume fail:t3", "running"},
		[]string{"hoodie.streamer.table.default.t1.criticalTable=true", "fail:t1", "halted"},
		[]string{"hoodie.streamer.table.other.t1.criticalTable=true", "fail:t1", "running"},
	) {
		require.Equal(t, c[2] == "halted", play(t, c[0], c[1]).Phase.Halted, "%q under %q", c[1], c[0])
	}
	phase := play(t, limit, "fail:t1 fail:t2").Phase
	require.Equal(t, []events.Table{"default.t1", "default.t2"}, phase.Tables)
	require.Equal(t, "more tables failed than the limit of 1 (default.t1, default.t2), the last with: broken", phase.Reason)
}
