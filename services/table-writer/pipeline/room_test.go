package pipeline

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/source"
)

// smallStages have a usual room of 1 MiB, and 4 MiB for a heavy message.
func smallStages(t *testing.T) *bareStages {
	stages := newBareStages(t, bareOptions{memory: 12 << 20, buffer: 4})
	stages.memory.heavyRoom = 4 << 20
	return stages
}

// eventOf needs about six times as much room as it has bytes.
func eventOf(bytes int) string { return fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", bytes)) }

// addInBackground decodes the bodies as the first messages of a stream, until the stages wait.
func (b *bareStages) addInBackground(t *testing.T, bodies ...string) {
	var messages []source.Message
	for i, body := range bodies {
		messages = append(messages, message(uint64(i+1), body))
	}
	go func() { assert.NoError(t, b.decoding.add(t.Context(), ingestInput(), messages, 0)) }()
	synctest.Wait()
}

// commitNext takes the one batch that is sealed, and lets the stages go on.
func (b *bareStages) commitNext(t *testing.T) *batch {
	require.Len(t, b.sealed, 1)
	next := <-b.sealed
	b.inFlight.end(next)
	synctest.Wait()
	return next
}

func TestAHeavyMessageCommitsAloneAndOneTooHeavyIsOneReject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stages := smallStages(t)
		tooHeavy := `{"id":3,"other":true}` + eventOf(1<<20)
		stages.addInBackground(t, `{"id":1}`, `{"id":2}`+eventOf(400<<10), tooHeavy)
		require.EqualValues(t, 1, stages.commitNext(t).last.Sequence)
		heavy := stages.commitNext(t)
		require.Equal(t, []uint64{2, 2}, []uint64{heavy.first, heavy.last.Sequence})
		require.EqualValues(t, 1, heavy.tally.after)
		require.EqualValues(t, 2, heavy.rows.Events)

		last := <-stages.sealed
		require.EqualValues(t, 1, last.tally.taken)
		require.Zero(t, last.rows.Events)
		require.Nil(t, last.rows.Schema.Find("other"))
		require.Len(t, last.rejects, 1)
		require.Equal(t, tooHeavy, string(last.rejects[0].Body))
		require.Contains(t, last.rejects[0].Reason, "limit of 4 MiB")
		require.Empty(t, stages.memory.heavy)
	})
}

func TestTablesTakeTurnsWithHeavyMessagesAndAHangingCommitKeepsNoTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		heavy := eventOf(400 << 10)
		hanging := smallStages(t)
		first := smallStages(t)
		second := smallStages(t)
		first.memory.heavy = hanging.memory.heavy
		second.memory.heavy = hanging.memory.heavy

		hanging.addInBackground(t, `{"id":1}`, heavy)
		first.addInBackground(t, heavy)
		second.addInBackground(t, heavy)
		require.Empty(t, second.sealed)
		first.commitNext(t)
		second.commitNext(t)
		hanging.commitNext(t)
		hanging.commitNext(t)
	})
}

func TestTheUsualRoomShrinksWhileTheBudgetIsFarOverdrawn(t *testing.T) {
	memory := NewMemory(256 << 20)
	memory.Budget.Add(memory.Budget.Limit)
	require.Equal(t, memory.fullBatch(), memory.usualRoom(1000))
	memory.Budget.Add(memory.Budget.Limit / 2)
	require.Less(t, memory.usualRoom(1000), int64(1<<20))
}
