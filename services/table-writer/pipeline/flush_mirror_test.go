package pipeline

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFlushOfAMirrorWaitsOnlyForAComparisonThatBeganAfterItArrived(t *testing.T) {
	p := NewProgress()
	p.compared(p.ticketsSoFar(), 5)
	first := p.TicketOf(nil)
	require.False(t, p.CheckComparison(first, 5))

	began := p.ticketsSoFar()
	second := p.TicketOf(nil)
	p.compared(began, 5)
	carried := map[string]uint64{first.Name: first.Number}
	require.True(t, p.CheckComparison(p.TicketOf(carried), 5), "a later flush does not hold it up")
	require.False(t, p.CheckComparison(first, 6))
	require.False(t, p.CheckComparison(second, 5))

	other := NewProgress()
	other.TicketOf(nil)
	other.compared(other.ticketsSoFar(), 5)
	require.False(t, other.CheckComparison(other.TicketOf(carried), 5), "another replica does not know when it arrived")
}
