package checkpoint

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	// fewTokens is how many last tokens simply keep a checkpoint each, which takes no questions to the stream.
	fewTokens = 16
	// subjectsInOnePage is how many subjects the server lists in one reply. A purge between two replies can hide one.
	subjectsInOnePage = 100_000
)

// Folder keeps the checkpoints of shard 0 few, however many last tokens its subjects have.
//
// Shard 0 reads each token through a filter of its own, since no filter says "all but the other shards". With many
// tokens it stores a floor: an ordinary checkpoint of TABLE.*, at a point up to which every shard has committed all of
// those subjects. A token then needs its own checkpoint only while it has a committed message past the floor.
//
// A Folder serves one run, and one goroutine. A nil Folder folds nothing.
type Folder struct {
	bus   *bus.Bus
	start *Start
	// newest returns the table's state after some recent commit. An older state only keeps the floor lower.
	newest func() (commit.State, error)
	shards int
	// wildcard is the floor's filter.
	wildcard string
	// taken has the subjects of the messages that went into the open batch.
	taken map[string]bool
}

// NewFolder returns nil unless the start is that of shard 0 of several, on the ingest stream.
func NewFolder(b *bus.Bus, start *Start, shards int, newest func() (commit.State, error)) *Folder {
	wildcard := start.tokenWildcard()
	if wildcard == "" {
		return nil
	}
	return &Folder{bus: b, start: start, newest: newest, shards: shards, wildcard: wildcard, taken: map[string]bool{}}
}

// tokenWildcard returns TABLE.* if the input is that of shard 0 of several, on the ingest stream. Otherwise it returns "".
func (in Input) tokenWildcard() string {
	at := slices.IndexFunc(in.Filters, func(filter string) bool { return strings.HasSuffix(filter, ".*.>") })
	if in.Stream != events.IngestStream || at < 0 {
		return ""
	}
	return strings.TrimSuffix(in.Filters[at], ".>")
}

// Took notes that a message went into the open batch.
func (f *Folder) Took(messageSubject string) {
	if f != nil {
		f.taken[messageSubject] = true
	}
}

// Fold is what one batch does to the checkpoints of the tokens.
type Fold struct {
	// wildcard and taken are the Folder's, as they were when the batch was sealed.
	wildcard string
	taken    map[string]bool
	// floor is nil if the floor stays where it is.
	floor *commit.Move
}

// Seal ends the open batch at its last message. planned is the table's state after the earlier batches.
// It returns nil if the tokens are too few to fold.
func (f *Folder) Seal(ctx context.Context, planned commit.State, last Point) (*Fold, error) {
	if f == nil {
		return nil, nil
	}
	fold := &Fold{wildcard: f.wildcard, taken: f.taken}
	f.taken = map[string]bool{}

	var ofTokens []Point
	for _, stored := range planned.Checkpoints {
		if stored.Stream == f.start.Stream && stored.Created.Equal(f.start.Info.Created) && f.isToken(stored.Filter) {
			ofTokens = append(ofTokens, Point{stored.Sequence, stored.Time})
		}
	}
	if max(len(ofTokens), len(f.start.Filters)) <= fewTokens {
		return nil, nil
	}

	committed, err := f.committedByOthers(ctx, last.Sequence)
	if err != nil {
		return nil, err
	}
	// The floor goes to the end of this batch or of an earlier one, since those are messages whose times are known.
	// They are compared by time, because sequences begin again after a lost tail.
	from := planned.Checkpoint(f.start.Stream, f.start.Info.Created, f.wildcard)
	highest := Point{Time: from.Time}
	for _, point := range append(ofTokens, last) {
		if point.Sequence <= committed && point.Time.After(highest.Time) {
			highest = point
		}
	}
	if highest.Sequence > 0 {
		// The floor stands in for the tokens' own moves, so it must notice any other writer that has taken their messages.
		fold.floor = &commit.Move{From: from, To: f.start.checkpointAt(f.wildcard, highest), Overlaps: f.start.overlaps, Replaces: f.isToken}
	}
	return fold, nil
}

// isToken reports whether a filter is a subject under the floor that is no other shard's.
func (f *Folder) isToken(filter string) bool {
	if filter == f.wildcard || !subject.Covers(f.wildcard, filter) {
		return false
	}
	token := filter[strings.LastIndexByte(filter, '.')+1:]
	return token == "0" || !isShardNumber(token, f.shards)
}

// committedByOthers returns a sequence, at most limit, up to which the table has every message under the floor that this
// run does not read. Those are the other shards' messages, and those of tokens that are newer than the run.
// The stream must have stored the message at limit already.
func (f *Folder) committedByOthers(ctx context.Context, limit uint64) (uint64, error) {
	stream := f.bus.Stream(f.start.Stream)
	listed, err := stream.Subjects(ctx, f.wildcard)
	if err != nil {
		return 0, err
	}
	if !listed.Created.Equal(f.start.Info.Created) || len(listed.State.Subjects) >= subjectsInOnePage {
		return 0, nil
	}
	unread := listed.State.Subjects
	for _, own := range f.start.Filters {
		delete(unread, own)
	}
	if len(unread) == 0 {
		return limit, nil
	}

	state, err := f.newest()
	if err != nil {
		return 0, err
	}
	others, err := Find(ctx, f.bus, Input{f.start.Stream, slices.Collect(maps.Keys(unread))}, state)
	if err != nil {
		return 0, err
	}
	committed, err := others.emptyUpTo(ctx, stream, limit)
	if err != nil {
		return 0, err
	}
	// What the stream answered says nothing of the batch's messages if it has lost them or was made again meanwhile.
	holds, err := StreamIdentity{Created: listed.Created, Point: End(listed)}.Holds(ctx, stream)
	if !holds {
		return 0, err
	}
	return committed, nil
}

// emptyUpTo returns the sequence, at most limit, up to which the stream has no message that the input has yet to take.
func (s *Start) emptyUpTo(ctx context.Context, stream bus.Stream, limit uint64) (uint64, error) {
	for _, filter := range s.Filters {
		read := s.read(filter)
		if read >= limit {
			continue
		}
		next, err := stream.Next(ctx, read, filter)
		if err != nil {
			return 0, err
		}
		if next.Sequence != 0 {
			limit = min(limit, next.Sequence-1)
		}
	}
	return limit, nil
}

// Apply takes the moves that Start.Moves gave for the batch. It leaves out those of the tokens that need no checkpoint
// of their own, and adds the floor's. A nil Fold changes nothing.
func (f *Fold) Apply(moves []commit.Move) []commit.Move {
	if f == nil || len(moves) == 0 {
		return moves
	}
	// The first move always stays, since the snapshot's summary takes the batch's time from it.
	kept := []commit.Move{moves[0]}
	for _, move := range moves[1:] {
		if f.needs(move.To) {
			kept = append(kept, move)
		}
	}
	if f.floor != nil {
		kept = append(kept, *f.floor)
	}
	return kept
}

func (f *Fold) needs(to commit.Checkpoint) bool {
	if !subject.Covers(f.wildcard, to.Filter) {
		return true
	}
	underFloor := f.floor != nil && f.floor.To.Reaches(to)
	return f.taken[to.Filter] && !underFloor
}
