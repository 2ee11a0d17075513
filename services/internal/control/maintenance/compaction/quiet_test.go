package compaction

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

func TestAQuietPartitionIsMergedBesideABusyOne(t *testing.T) {
	r := newRig(t)
	s := settingstest.Resolve(t, r.byTens()+"self-optimizing.minor.trigger.file-count=4").Table
	compactor := New(r.options)
	for _, id := range []int64{1, 2, 3, 11, 12} {
		r.Append(id)
	}
	require.NoError(t, compactor.Compact(t.Context(), s, nil))
	require.Len(t, r.Files(), 5)

	// An hour passes, in which only the second partition gets a file. The table's last minor run stays recent.
	compactor.quiet.newer.at = time.Now().Add(-time.Hour)
	r.Append(13)
	require.NoError(t, compactor.Compact(t.Context(), s, nil))
	require.Len(t, r.Files(), 1+3)
	require.Equal(t, []int64{1, 2, 3, 11, 12, 13}, r.IDs())
}

func TestQuietClock(t *testing.T) {
	var clock quietClock
	began := time.Now()
	// quietAt notes a commit for each minute so far, and asks about a file of the tenth.
	quietAt := func(tableID string, minute int64, interval time.Duration) time.Duration {
		now := began.Add(time.Duration(minute) * time.Minute)
		clock.note(tableID, sighting{sequence: minute, at: now}, interval)
		return clock.quietFor(10, now)
	}
	require.Zero(t, quietAt("first", 5, time.Hour))
	require.Zero(t, quietAt("first", 65, time.Hour), "the file is 55 minutes old")
	require.Zero(t, quietAt("first", 124, time.Hour), "no sighting after the file is an hour old")
	require.Equal(t, time.Hour, quietAt("first", 125, time.Hour))

	require.Zero(t, quietAt("made again", 126, time.Hour))
	require.Zero(t, quietAt("made again", 999, -1))
}
