package supervisor

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

func TestTheSubjectOfAFlushNamesATableOrAShard(t *testing.T) {
	target, err := parseFlushSubject(events.FlushSubject("a.b"))
	require.NoError(t, err)
	require.Equal(t, flushTarget{name: "a.b"}, target)

	target, err = parseFlushSubject(shardFlushSubject("a.b", "2"))
	require.NoError(t, err)
	require.Equal(t, flushTarget{name: "a.b", shard: 2, oneShard: true}, target)

	for _, shard := range []string{"-1", "x"} {
		_, err = parseFlushSubject(shardFlushSubject("a.b", shard))
		require.ErrorContains(t, err, "names no table")
	}
}

func TestAFlushFailsOnlyForAFinalFailureOfAFreshRun(t *testing.T) {
	retrying := events.Failure{Attempt: 1, Error: "no store", Hint: "start it"}
	const told = "no store; start it"
	final := retrying
	final.Final = true
	for name, c := range map[string]struct {
		status  pipeline.FlushStatus
		failure events.Failure
		want    events.FlushReply
	}{
		"done":     {pipeline.FlushStatus{Done: true, RunFailed: true}, final, events.FlushReply{State: events.FlushDone}},
		"healthy":  {pipeline.FlushStatus{}, events.Failure{}, events.FlushReply{State: events.FlushPending}},
		"retrying": {pipeline.FlushStatus{RunFailed: true}, retrying, events.FlushReply{State: events.FlushPending, Error: told}},
		"old":      {pipeline.FlushStatus{}, final, events.FlushReply{State: events.FlushPending, Error: told}},
		"fresh":    {pipeline.FlushStatus{RunFailed: true}, final, events.FlushReply{State: events.FlushFailed, Error: told}},
	} {
		require.Equal(t, c.want, flushReply(c.status, c.failure, nil), name)
	}
}

func TestATablesFlushIsAsBadAsItsWorstShardAndKeepsEachOnesSequences(t *testing.T) {
	reply := combineReplies([]events.FlushReply{
		{State: events.FlushDone, Through: map[string]uint64{"S": 4}},
		{State: events.FlushPending, Through: map[string]uint64{"S": 7}, Error: "slow"},
		{State: events.FlushUnknown},
	})
	require.Equal(t, events.FlushPending, reply.State)
	require.Equal(t, "slow", reply.Error)
	require.Equal(t, map[string]uint64{"S": 7}, sequencesAfter(reply.Through, shardPrefix(1)))
	require.Nil(t, sequencesAfter(reply.Through, shardPrefix(2)))
}
