package audit

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// claim is what one commit says it took, and what the stream holds for it.
type claim struct {
	snapshotID  int64
	stream      string
	shard       int
	first, last uint64
	// created is the stream's creation time, and zero if the commit did not record it.
	created time.Time
	// storedBy is a time by which every message of the commit was stored.
	storedBy time.Time
	// filters are those that the commit was read with, or a guess at them. excluded are subjects that it surely left to other shards.
	filters, excluded []string
	guessed           bool
	// took is in messages if counted is set, and else in events.
	took    uint64
	counted bool

	held holding
}

// writerClockLag is how far behind the server's a writer's clock is taken to be, for a commit with no time by the server's.
const writerClockLag = time.Second

// takes reports whether the commit moved past a message.
func (c *claim) takes(messageSubject string, point checkpoint.Point) bool {
	if point.Sequence > c.last || point.Time.After(c.storedBy) || slices.Contains(c.excluded, messageSubject) {
		return false
	}
	return slices.ContainsFunc(c.filters, func(filter string) bool { return subject.Matches(filter, messageSubject) })
}

// commitLog is the commits of a table that read a stream, in order, since the last hole in its history.
type commitLog struct {
	claims []*claim
	// whole is set if no earlier commit can have moved the table's checkpoints.
	whole bool
	// filtered, duplicates and routed add up the counts of all commits.
	filtered, duplicates, routed int64
}

func readLog(ctx context.Context, table *catalog.Table) (*commitLog, error) {
	dropped, err := file.FollowsDropped(ctx, table)
	if err != nil {
		return nil, err
	}
	state, err := commit.StateOf(table)
	if err != nil {
		return nil, err
	}
	log := &commitLog{whole: !dropped}
	var previous int64
	err = table.History(ctx, 0, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		summary := snapshot.Summary()
		if commit.Previous(snapshot, summary) > previous {
			log.claims = nil
			log.whole = false
		}
		previous = snapshot.Sequence
		if state.Undone.Has(snapshot.Sequence) {
			return true, nil
		}
		log.filtered += summary.Int(commit.SummaryFiltered)
		log.duplicates += summary.Int(commit.SummaryDuplicates)
		log.routed += summary.Int(commit.SummaryRouted)
		if source := commit.SourceOf(summary); source != nil {
			log.claims = append(log.claims, newClaim(table.Name, snapshot, source))
		}
		return true, nil
	})
	log.excludeOtherShards(table.Name)
	return log, err
}

func newClaim(table events.Table, snapshot *catalog.Snapshot, source *events.Source) *claim {
	summary := snapshot.Summary()
	c := &claim{
		snapshotID: snapshot.ID, stream: source.Stream, shard: int(summary.Int(commit.SummaryShard)),
		first: source.FirstSequence, last: source.LastSequence, counted: source.Messages != nil,
	}
	c.created, c.storedBy = commit.SourceTimes(summary)
	if c.storedBy.IsZero() {
		c.storedBy = snapshot.Time().Add(writerClockLag)
	}
	if c.counted {
		c.took = *source.Messages
	} else {
		c.took = uint64(summary.Int(commit.SummaryRows) + summary.Int(commit.SummaryRejected))
	}
	filters, listed := commit.SourceFilters(summary)
	c.guessed = !c.counted || listed && len(filters) == 0
	switch {
	case len(filters) > 0:
		c.filters = filters
	case source.Stream != events.IngestStream:
		c.filters = []string{">"}
	case c.shard > 0:
		c.filters = []string{shardSubject(table, c.shard)}
	default:
		c.filters = checkpoint.Ingest(table).Filters
	}
	return c
}

func shardSubject(table events.Table, shard int) string {
	return events.KindIngest.Subject(table) + "." + strconv.Itoa(shard)
}

// excludeOtherShards takes the subjects of the shards that have committed out of shard 0's guessed filters.
func (l *commitLog) excludeOtherShards(table events.Table) {
	// A table may have had no shards when its commits had no counts, so the two kinds are kept apart.
	ofCounted := l.otherShards(table, true)
	ofUncounted := l.otherShards(table, false)
	for _, c := range l.claims {
		if !c.guessed || c.shard != 0 {
			continue
		}
		c.excluded = ofUncounted
		if c.counted {
			c.excluded = ofCounted
		}
	}
}

// otherShards returns the subjects of the shards above 0 that have a commit with a count, or one without.
func (l *commitLog) otherShards(table events.Table, counted bool) (subjects []string) {
	for _, c := range l.claims {
		own := shardSubject(table, c.shard)
		if c.shard > 0 && c.counted == counted && !slices.Contains(subjects, own) {
			subjects = append(subjects, own)
		}
	}
	return subjects
}

// claimsOn returns the claims on a stream as it is today: not those on an earlier stream of its name, or on another job's.
func (l *commitLog) claimsOn(ctx context.Context, stream bus.Stream, info *jetstream.StreamInfo) ([]*claim, error) {
	same := map[int64]bool{info.Created.UnixNano(): true}
	var claims []*claim
	for _, c := range slices.Backward(l.claims) {
		if c.stream != stream.Name {
			continue
		}
		life := c.created.UnixNano()
		if _, known := same[life]; !known && !c.created.IsZero() {
			identity := checkpoint.StreamIdentity{Created: c.created, Point: checkpoint.Point{Sequence: c.last, Time: c.storedBy}}
			restored, err := identity.OnCopy(ctx, stream, info)
			if err != nil {
				return nil, err
			}
			same[life] = restored
		}
		if c.created.IsZero() || same[life] {
			claims = append(claims, c)
		}
	}
	slices.Reverse(claims)
	return claims, nil
}
