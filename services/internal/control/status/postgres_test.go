package status

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

func TestWithNoBusAMirrorIsUnknown(t *testing.T) {
	g := &gatherer{Report: Report{Tables: []Table{{State: OK, isMirror: true}}}}
	g.markMirrors()
	assert.Equal(t, Unknown, g.Tables[0].State)
	assert.Contains(t, g.Tables[0].Hint, "--nats")
	assert.Empty(t, g.Missing)
}

func TestARejectingMirrorIsNotToldToReplay(t *testing.T) {
	g := &gatherer{bus: &bus.Bus{}}
	table := &Table{Table: "a.b", State: OK, Rows: new(int64(0)), Rejects: new(int64(1)), rejectedInARow: 1, isMirror: true}
	g.markDoubtful(table)
	assert.Equal(t, Rejecting, table.State)
	assert.Contains(t, table.Hint, "lakemill resync a.b")
	assert.NotContains(t, table.Hint, "replay")
}

func TestDuringAHaltOneReplicaOfEachSlotIsNoSpare(t *testing.T) {
	waiting := func(slot string) pgsource.Report { return pgsource.Report{Slot: slot, Spare: true} }
	g := &gatherer{Report: Report{Halted: true, Postgres: sourcesOf([]pgsource.Report{waiting("a"), waiting("b"), waiting("b")})}}
	g.countHaltedAsSources()
	assert.False(t, g.Postgres[0].Spare)
	assert.Zero(t, g.Postgres[0].Spares)
	assert.Equal(t, 1, g.Postgres[1].Spares)
}
