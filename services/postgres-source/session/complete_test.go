package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAMirrorReachesAMomentOnceAllBelowItsPointHasLanded(t *testing.T) {
	first := time.Unix(1000, 0)
	second := first.Add(3 * time.Second)
	all := moments{}.with(moment{first, 100}, 100).with(moment{second, 124}, 110)
	require.Zero(t, all.lastBefore(99))
	require.Equal(t, first, all.lastBefore(123))
	require.Equal(t, second, all.lastBefore(124))

	// The log after 110 stays unflushed, so no reader gets there.
	require.Equal(t, first, all.with(moment{second.Add(time.Second), 124}, 110).lastBefore(110))
	require.Equal(t, second, all.with(moment{second.Add(time.Minute), 124}, 110).lastBefore(110))
}
