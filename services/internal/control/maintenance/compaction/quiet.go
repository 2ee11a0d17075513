package compaction

import "time"

// quietClock tells for how long, at least, a partition has had no new file.
//
// A table records only when its last minor compaction ran. A busy partition has one more often than the minor interval,
// so by that time alone the other partitions would keep their fragments for good. A file's sequence number stands in for
// its age, since the snapshot that has its time is soon archived. The clock is kept in memory, so a restart sets it back.
type quietClock struct {
	tableID string
	// older is at least an interval old, or zero. newer takes its place once it is as old.
	older, newer sighting
}

// sighting says that all commits up to a sequence number were made before a time.
type sighting struct {
	sequence int64
	at       time.Time
}

// note is told the table's last sequence number at each plan. interval is that of the minor compaction.
func (c *quietClock) note(tableID string, seen sighting, interval time.Duration) {
	switch {
	case c.tableID != tableID:
		*c = quietClock{tableID: tableID, newer: seen}
	case passed(interval, seen.at.Sub(c.newer.at)):
		c.older = c.newer
		c.newer = seen
	}
}

// quietFor returns a time for which a partition is known to have had no new file, or 0. newest is the highest sequence
// number among its data files and delete files.
func (c *quietClock) quietFor(newest int64, now time.Time) time.Duration {
	if c.older.at.IsZero() || newest > c.older.sequence {
		return 0
	}
	return now.Sub(c.older.at)
}
