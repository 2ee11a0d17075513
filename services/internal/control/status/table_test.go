package status

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

func TestOnlyAWritersFailureCountsAgainstATable(t *testing.T) {
	table := &Table{State: OK}
	table.addFailure(events.Failure{Origin: events.OriginHook, Error: "hook", Final: true})
	table.addFailure(events.Failure{Origin: events.OriginUpkeep, Error: "compaction", Final: true})
	assert.Equal(t, OK, table.State)
	assert.Len(t, table.Notices, 1)
	assert.Contains(t, table.Upkeep, "compaction")

	table.addFailure(events.Failure{Origin: events.OriginWriter, Error: "slow"})
	assert.Equal(t, Retrying, table.State)
	table.addFailure(events.Failure{Origin: events.OriginWriter, Error: "broken", Final: true})
	table.addFailure(events.Failure{Origin: events.OriginWriter, Error: "another shard is slow"})
	assert.Equal(t, Failed, table.State)
	assert.Equal(t, "broken", table.Error)
}

func TestMessagesThatWaitLongWithNoCommitAreNotOK(t *testing.T) {
	g := &gatherer{}
	s := &settings.Table{CommitInterval: time.Second}
	stalled := &Table{State: OK}
	g.markStalled(t.Context(), stalled, s, time.Hour)
	assert.Equal(t, Retrying, stalled.State)
	assert.Contains(t, stalled.Hint, "no table-writer runs")

	workingOffABacklog := &Table{State: OK, LastCommit: new(time.Now())}
	g.markStalled(t.Context(), workingOffABacklog, s, time.Hour)
	assert.Equal(t, OK, workingOffABacklog.State)
}
