package maintenance

import (
	"context"
	"math"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// news is what is known of a table with no request to the store.
type news struct {
	// head is the newest version that this process has seen, or nil.
	head *catalog.Table
	// event is the table's last commit event, and empty if there is none.
	event events.Commit
	// unknown is set if the bus could not be asked.
	unknown bool
}

func (m *Maintainer) news(ctx context.Context) news {
	event, err := outbox.LastCommit(ctx, m.Bus, m.table)
	return news{head: m.committer.Head(), event: event, unknown: err != nil}
}

// newestHead returns the version that the process has seen, if the bus knows of no later commit. Otherwise it is nil.
func (n news) newestHead() *catalog.Table {
	if n.unknown || n.head == nil || !n.head.Exists() {
		return nil
	}
	// A commit is known to its writer a moment before it is announced.
	announcesOther := n.event.TableID != "" && n.event.TableID != n.head.UUID
	if announcesOther || n.event.SequenceNumber > n.head.LastSequence {
		return nil
	}
	return n.head
}

// lookAtBirth stands in for a first look at a table that was made while the maintainer ran. Such a table has nothing
// left over to clean. For any other table it returns nil.
func (m *Maintainer) lookAtBirth(s *settings.Table, now news) *look {
	head := now.newestHead()
	if head == nil || len(head.Snapshots) == 0 {
		return nil
	}
	first := head.Snapshots[0]
	if first.Sequence != 1 || first.Time().Before(m.since) {
		return nil
	}
	return &look{at: first.Time(), settings: s, tableID: head.UUID, sequence: 1, snapshots: 1, lastCommit: first.Time()}
}

// look is what a round found when it loaded the table. A loop goes to the store again only once the news says that
// the table has moved on from there, or once something has had the time to become due.
type look struct {
	at       time.Time
	settings *settings.Table
	// tableID is "" if there was no table, and then the three fields after it are zero.
	tableID   string
	sequence  int64
	snapshots int
	// lastCommit is the time of the newest snapshot, or of the table's last change if it has none.
	lastCommit time.Time
	// eventTableID is the table's id in its last commit event before the look.
	eventTableID string
}

// newLook takes the news from before head was loaded.
func newLook(at time.Time, s *settings.Table, before news, head *catalog.Table) *look {
	l := &look{at: at, settings: s, eventTableID: before.event.TableID}
	if !head.Exists() {
		return l
	}
	l.tableID = head.UUID
	l.sequence = head.LastSequence
	l.snapshots = len(head.Snapshots)
	l.lastCommit = time.UnixMilli(head.LastUpdatedMS)
	if newest := head.Newest(); newest != nil {
		l.lastCommit = newest.Time()
	}
	return l
}

// manyCommits stands for a number of commits that is not known.
const manyCommits = math.MaxInt32

// commitsSince counts the commits after the look. It is manyCommits if there has been no look under these settings.
func (l *look) commitsSince(s *settings.Table, now news) int64 {
	if l == nil || now.unknown || !s.Equal(l.settings) {
		return manyCommits
	}
	newest := l.sequence
	if head := now.head; head != nil && head.Exists() {
		if head.UUID != l.tableID {
			return manyCommits
		}
		newest = max(newest, head.LastSequence)
	}
	switch now.event.TableID {
	case l.tableID:
		newest = max(newest, now.event.SequenceNumber)
	case l.eventTableID, "":
		// The bus has no event, or only one of a table of this name that was dropped before the look.
	default:
		return manyCommits
	}
	return newest - l.sequence
}
