// Package checkpoint says which messages a table takes, and where it goes on reading them.
//
// Three stored facts say so, each about a subject filter, and none is ever worked out again from what a stream holds:
//
//   - A checkpoint, in the table's metadata, says that the messages up to a point are committed.
//   - A beginning, for a stream of the user's, says that the messages up to a point were never the table's.
//   - A scan, for a stream of the user's, says that there was nothing to take between the checkpoint and a later point.
//
// A table goes on after the furthest of them. If a stream of the user's no longer reaches back that far, that is a gap.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Start is where a table stands on one input.
type Start struct {
	Input
	// Info is the stream as it was when the start was found.
	Info *jetstream.StreamInfo
	// After is the sequence up to which the input has nothing more for the table.
	After uint64
	// Warning says that the stream is not as the table left it, or is "".
	Warning string
	// Grace says which messages the stream may yet drop without that being a gap.
	Grace Grace
	// Since is a time before which no message that the table lacks was stored.
	Since time.Time
	// Mirrored is set for the stream of a KV bucket that the table mirrors.
	Mirrored bool

	// committed and scanned have, by filter, the sequence that the stored checkpoints and the stored scan reach.
	committed, scanned map[string]uint64
	// checkpoints are the stored ones of this stream, as they were made.
	checkpoints []Point
	// beginnings are in the order in which they were decided.
	beginnings []located
	// base is what After would be with no scan and no grace.
	base uint64
	// furthest and latest bound the sequences and times of the messages that Passed can be true for.
	furthest uint64
	latest   int64
}

// Find compares a table's checkpoints with the stream. That is all there is to know of the ingest stream.
func Find(ctx context.Context, b *bus.Bus, input Input, state commit.State) (*Start, error) {
	stream := b.Stream(input.Stream)
	info, err := stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) && input.Stream != events.IngestStream {
		return nil, fault.New(fault.Retryable, fmt.Errorf("the stream %s does not exist", input.Stream),
			"create it, or correct lakemill.source.stream or the key of its route")
	} else if err != nil {
		return nil, err
	}
	if info.Config.Retention != jetstream.LimitsPolicy {
		return nil, wrongRetention(info)
	}
	start := &Start{Input: input, Info: info, committed: map[string]uint64{}, scanned: map[string]uint64{}}
	for _, stored := range state.Checkpoints {
		if stored.Stream != input.Stream || !input.overlaps(stored.Filter) {
			continue
		}
		if !stored.Created.Equal(info.Created) && hasSuccessor(state, stored, info.Created) {
			continue
		}
		if err := start.addCheckpoint(ctx, stream, stored); err != nil {
			return nil, err
		}
	}
	start.settle()
	if input.tokenWildcard() != "" {
		// A token that has been quiet has no checkpoint as far on as the others: see Folder.
		start.After, err = start.emptyUpTo(ctx, stream, start.LastCommitted())
		if err != nil {
			return nil, err
		}
	}
	start.base = start.After
	return start, nil
}

// hasSuccessor reports whether a checkpoint on another life of the stream no longer counts, on the life that was created
// at a time. That is so if its filter has a checkpoint on this life, or a wider filter has a later one, as the floor may.
func hasSuccessor(state commit.State, old commit.Checkpoint, created time.Time) bool {
	return slices.ContainsFunc(state.Checkpoints, func(other commit.Checkpoint) bool {
		if other.Stream != old.Stream || !other.Created.Equal(created) || other.Sequence == 0 {
			return false
		}
		return other.Filter == old.Filter || (other.Time.After(old.Time) && subject.Covers(other.Filter, old.Filter))
	})
}

// wrongRetention refuses a stream that removes messages once they are read. A copy made with `--source` is no
// way out, since it reads the stream too, and so takes a work queue's messages from its workers.
func wrongRetention(info *jetstream.StreamInfo) error {
	name := info.Config.Name
	hint := fmt.Sprintf("have the publishers send each event to lakemill.ingest.NAMESPACE.TABLE as well, or give %s's subjects to "+
		"a new stream with limits retention, which lakemill reads and %[1]s takes as its source", name)
	return fault.Permanentf(hint, "the stream %s has %s retention, so reading it would remove messages before they are committed",
		name, info.Config.Retention)
}

func (s *Start) addCheckpoint(ctx context.Context, stream bus.Stream, stored commit.Checkpoint) error {
	identity := StreamIdentity{Created: stored.Created, Point: Point{stored.Sequence, stored.Time}}
	through, changed, err := identity.locate(ctx, stream, s.Info, stored.Filter)
	if err != nil {
		return err
	}
	switch changed {
	case lostTail:
		s.Warning = fmt.Sprintf("the stream %s lost messages that it had acknowledged, %d among them; "+
			"reading goes on with what was stored after that one", s.Stream, stored.Sequence)
	case replaced:
		s.Warning = fmt.Sprintf("the table was written from another stream %s: it was made again, or a second job shares the warehouse; "+
			"reading starts at its first message", s.Stream)
	}
	s.committed[stored.Filter] = max(s.committed[stored.Filter], through)
	if changed != replaced {
		s.checkpoints = append(s.checkpoints, identity.Point)
	}
	s.noteSince(stored.Time)
	return nil
}

func (s *Start) noteSince(at time.Time) {
	if at.After(s.Since) {
		s.Since = at
	}
}

// Locator finds where one table stands on its inputs.
type Locator struct {
	Bus    *bus.Bus
	Files  store.Reader
	Table  events.Table
	Source Source
	// Routes, if set, spares AllInputs the listing of routed subjects.
	Routes *RouteWatches
	// Shards, if set, spares CompleteThrough from asking about each of many shards every time.
	Shards *RecentShards
}

// Resume is Find for any input. For a stream of the user's it also reads the table's beginnings and its scan.
func (l Locator) Resume(ctx context.Context, input Input, state commit.State) (*Start, error) {
	if input.Stream == events.IngestStream {
		return Find(ctx, l.Bus, input, state)
	}
	if l.Source.Bucket != "" {
		return l.resumeBucket(ctx, input, state)
	}
	source := l.Source.On(input.Stream)
	beginnings, err := loadBeginnings(ctx, l.Files, l.Table, source)
	if err != nil {
		return nil, err
	}
	input.Filters = withKnownSpellings(input.Filters, beginnings, source.Routes, l.Table)
	start, err := Find(ctx, l.Bus, input, state)
	if err != nil {
		return nil, err
	}
	stream := l.Bus.Stream(input.Stream)
	for _, beginning := range beginnings {
		if err := start.addBeginning(ctx, stream, beginning); err != nil {
			return nil, err
		}
	}
	start.settle()
	start.base = start.After
	scanned, err := readScan(ctx, l.Files, l.Table, input.Stream)
	if err != nil {
		return nil, err
	}
	if err := start.addScan(ctx, stream, scanned); err != nil {
		return nil, err
	}
	if err := start.skipEarly(ctx, stream); err != nil {
		return nil, err
	}
	ofScan, err := start.locateGrace(ctx, stream, scanned.Grace)
	if err != nil {
		return nil, err
	}
	start.applyGraces(ofScan)
	start.settle()
	return start, nil
}

// settle works out After and the bounds of Passed.
func (s *Start) settle() {
	s.After = math.MaxUint64
	for _, filter := range s.Filters {
		s.After = min(s.After, s.reach(filter))
	}
	for _, through := range s.committed {
		s.furthest = max(s.furthest, through)
	}
	for _, through := range s.scanned {
		s.furthest = max(s.furthest, through)
	}
	for _, beginning := range s.beginnings {
		s.furthest = max(s.furthest, beginning.through)
		s.latest = max(s.latest, beginning.notBefore)
	}
}

// reach is the sequence up to which no message that matches the filter is left to take.
//
// A filter that has replaced narrower ones matches subjects with different beginnings. It reaches as far as the
// one of them that is furthest behind.
func (s *Start) reach(filter string) uint64 {
	behind := uint64(math.MaxUint64)
	for _, beginning := range s.beginnings {
		if !subject.Overlap(beginning.Filter, filter) {
			continue
		}
		behind = min(behind, max(beginning.through, s.read(beginning.Filter)))
		if subject.Covers(beginning.Filter, filter) {
			return max(behind, s.read(filter))
		}
	}
	return s.read(filter)
}

// read is the sequence up to which the messages that match the filter are committed or were scanned.
func (s *Start) read(filter string) uint64 {
	return max(covering(s.committed, filter), covering(s.scanned, filter))
}

// covering is the highest sequence among the filters that match all that the given one does.
func covering(sequences map[string]uint64, filter string) (highest uint64) {
	for stored, sequence := range sequences {
		if subject.Covers(stored, filter) {
			highest = max(highest, sequence)
		}
	}
	return highest
}

// Passed reports whether the table must skip a message that lies after After, because it is committed or is older
// than its subject's beginning. There are such messages after the filters have changed. nanos is when it was stored.
func (s *Start) Passed(sequence uint64, nanos int64, messageSubject string) bool {
	if sequence > s.furthest && nanos >= s.latest {
		return false
	}
	for _, sequences := range []map[string]uint64{s.committed, s.scanned} {
		for filter, through := range sequences {
			if sequence <= through && subject.Matches(filter, messageSubject) {
				return true
			}
		}
	}
	return s.BeforeBeginning(sequence, nanos, messageSubject)
}

// BeforeBeginning reports whether a message is older than its subject's beginning, which is that of the first
// filter that ever matched the subject.
func (s *Start) BeforeBeginning(sequence uint64, nanos int64, messageSubject string) bool {
	first := slices.IndexFunc(s.beginnings, func(b located) bool { return subject.Matches(b.Filter, messageSubject) })
	return first >= 0 && (sequence <= s.beginnings[first].through || nanos < s.beginnings[first].notBefore)
}

// Committed reports whether a stored checkpoint has moved past a message.
func (s *Start) Committed(sequence uint64, messageSubject string) bool {
	for filter, through := range s.committed {
		if sequence <= through && subject.Matches(filter, messageSubject) {
			return true
		}
	}
	return false
}

// LastCommitted is the highest sequence that Committed can be true for.
func (s *Start) LastCommitted() (last uint64) {
	for _, through := range s.committed {
		last = max(last, through)
	}
	return last
}

// Unread is the sequence after which to read. It is After, unless the ingest stream's head was purged past that.
func (s *Start) Unread() uint64 {
	if s.Stream == events.IngestStream && s.Info.State.FirstSeq > 0 {
		return max(s.After, s.Info.State.FirstSeq-1)
	}
	return s.After
}

// StreamIdentity tells later whether the stream is still the one on which the start was found.
func (s *Start) StreamIdentity() StreamIdentity {
	return StreamIdentity{Created: s.Info.Created, Point: End(s.Info)}
}

// Moves takes the input's checkpoints in state up to a message.
func (s *Start) Moves(state commit.State, to Point) []commit.Move {
	var moves []commit.Move
	for _, filter := range s.Filters {
		if covering(s.committed, filter) >= to.Sequence {
			continue
		}
		move := commit.Move{
			From:     state.Checkpoint(s.Stream, s.Info.Created, filter),
			To:       s.checkpointAt(filter, to),
			Overlaps: func(other string) bool { return subject.Overlap(filter, other) },
		}
		// A table that has one shard again drops the shards' checkpoints. On a stream of the user's all stay, as the
		// record of what the table has ever read.
		if s.Stream == events.IngestStream {
			move.Replaces = func(other string) bool { return subject.Covers(filter, other) }
		}
		moves = append(moves, move)
	}
	return moves
}

func (s *Start) checkpointAt(filter string, at Point) commit.Checkpoint {
	return commit.Checkpoint{Stream: s.Stream, Created: s.Info.Created.UTC(), Filter: filter, Sequence: at.Sequence, Time: at.Time.UTC()}
}
