package pipeline

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

var oneSubject = []checkpoint.Input{{Stream: "S", Filters: []string{"a"}}}

func through(sequence uint64) map[string]uint64 { return map[string]uint64{"S": sequence} }

// startedAt is the progress of a run that reads oneSubject.
func startedAt(sequence uint64) *Progress {
	p := NewProgress()
	p.BeginRun()
	p.SetInputs(oneSubject, nil)
	p.StartAt(map[string]Position{"S": {Sequence: sequence}})
	return p
}

func TestAFlushIsDoneOnceItsMessagesAreCommitted(t *testing.T) {
	p := startedAt(3)
	require.False(t, p.CheckFlush(oneSubject, through(5)).Done)

	identity := checkpoint.StreamIdentity{Point: checkpoint.Point{Sequence: 5}}
	p.Advance("S", Position{Sequence: 5, Identity: identity})
	status := p.CheckFlush(oneSubject, through(5))
	require.True(t, status.Done)
	require.Equal(t, identity, status.Identities["S"])
}

func TestAFlushTrustsNoPositionOfAnEarlierRunOrOfOtherSubjects(t *testing.T) {
	p := startedAt(3)
	status := p.CheckFlush([]checkpoint.Input{{Stream: "S", Filters: []string{"a", "b"}}}, through(1))
	require.Equal(t, FlushStatus{LacksInputs: true}, status)

	p.BeginRun()
	require.False(t, p.CheckFlush(oneSubject, through(0)).Done)
}

func TestTheNearestFlushIsServedFirst(t *testing.T) {
	p := startedAt(0)
	for _, sequence := range []uint64{9, 4} {
		p.RequestFlush(through(sequence), true)
		p.CheckFlush(oneSubject, through(sequence))
	}
	require.False(t, p.flushNeedsSeal("S", 1, 3))
	require.True(t, p.flushNeedsSeal("S", 1, 4))

	p.Advance("S", Position{Sequence: 4})
	p.CheckFlush(oneSubject, through(9))
	require.True(t, p.flushNeedsSeal("S", 5, 9))
}

func TestAFlushReportsOnlyAFailureThatCameAfterIt(t *testing.T) {
	p := startedAt(0)
	require.False(t, p.RequestFlush(through(1), true), "a run that has not failed needs no retry")
	p.RunFailed()
	require.False(t, p.RequestFlush(through(1), false), "a repeat of a request starts no run")
	require.True(t, p.CheckFlush(oneSubject, through(1)).RunFailed)

	require.True(t, p.RequestFlush(through(1), true))
	require.False(t, p.CheckFlush(oneSubject, through(1)).RunFailed)
	p.BeginRun()
	require.False(t, p.CheckFlush(oneSubject, through(1)).RunFailed)
	p.RunFailed()
	require.True(t, p.CheckFlush(oneSubject, through(1)).RunFailed)
}

func TestAScanIsSavedOnlyIfAllBeforeItIsCommitted(t *testing.T) {
	scans := []emptyRange{{input: inputOf("S"), after: 5, through: checkpoint.Point{Sequence: 20}}}
	require.Empty(t, worthSaving(scans, startedAt(4)), "the table would pass over message 5")
	require.Len(t, worthSaving(scans, startedAt(5)), 1)

	scans[0].input.scanned = 20
	require.Empty(t, worthSaving(scans, startedAt(5)), "that much is stored already")
}
