package checkpoint

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// shardedTable stands for the writers of a table with shards, as far as its checkpoints go.
type shardedTable struct {
	*testing.T
	bus    *bus.Bus
	shards int
	state  commit.State
	// subjects has the subject of each message, and landed how often it was committed. Both are by sequence less one.
	subjects []string
	landed   []int
	// runs are by shard. A shard that has none starts one for its next batch.
	runs map[int]*shardRun
}

type shardRun struct {
	start    *Start
	folder   *Folder
	position uint64
}

func newShardedTable(t *testing.T, shards int) *shardedTable {
	return &shardedTable{T: t, bus: bustest.Connect(t, bustest.Server(t)), shards: shards, runs: map[int]*shardRun{}}
}

func (s *shardedTable) publish(token any) {
	subject := fmt.Sprint(events.KindIngest.Subject(table), ".", token)
	_, err := s.bus.JS.Publish(s.Context(), subject, nil)
	require.NoError(s, err)
	s.subjects = append(s.subjects, subject)
	s.landed = append(s.landed, 0)
}

func (s *shardedTable) publishTokens(first, end int) {
	for i := first; i < end; i++ {
		s.publish(fmt.Sprint("device", i))
	}
}

func (s *shardedTable) inputs(shard int) []Input {
	inputs, err := Inputs(s.Context(), s.bus, table, Source{Shards: s.shards}, shard)
	require.NoError(s, err)
	return inputs
}

func (s *shardedTable) run(shard int) *shardRun {
	if s.runs[shard] == nil {
		start, err := Find(s.Context(), s.bus, s.inputs(shard)[0], s.state)
		require.NoError(s, err)
		folder := NewFolder(s.bus, start, s.shards, func() (commit.State, error) { return s.state, nil })
		s.runs[shard] = &shardRun{start: start, folder: folder, position: start.Unread()}
	}
	return s.runs[shard]
}

// commit commits a batch of at most so many messages.
func (s *shardedTable) commit(shard, messages int) {
	run := s.run(shard)
	before := run.position
	for sequence := before + 1; int(sequence) <= len(s.subjects) && messages > 0; sequence++ {
		subject := s.subjects[sequence-1]
		if !run.start.Matches(subject) {
			continue
		}
		if !run.start.Passed(sequence, 0, subject) {
			s.landed[sequence-1]++
			run.folder.Took(subject)
		}
		run.position = sequence
		messages--
	}
	if run.position == before {
		return
	}
	stored, err := s.bus.Stream(events.IngestStream).At(s.Context(), run.position)
	require.NoError(s, err)
	last := Point{stored.Sequence, stored.Time}
	fold, err := run.folder.Seal(s.Context(), s.state, last)
	require.NoError(s, err)
	s.state = s.state.Moved(fold.Apply(run.start.Moves(s.state, last)))
}

// drain restarts each shard and commits all that it has, shard 0 last.
func (s *shardedTable) drain() {
	clear(s.runs)
	for shard := s.shards - 1; shard >= 0; shard-- {
		s.commit(shard, len(s.subjects))
	}
	for i, times := range s.landed {
		require.Equal(s, 1, times, "message %d on %s", i+1, s.subjects[i])
	}
}

func (s *shardedTable) lag(shard int) uint64 {
	lag, err := Locator{Bus: s.bus, Table: table}.Lag(s.Context(), s.inputs(shard), s.state)
	require.NoError(s, err)
	return lag.Messages
}

func TestManyTokensShareOneCheckpoint(t *testing.T) {
	s := newShardedTable(t, 2)
	s.publish(1)
	s.publishTokens(0, 100)
	s.drain()
	require.Len(t, s.state.Checkpoints, 4, "the bare subject, the deeper ones, shard 1 and the floor")

	// A message that shard 1 has yet to commit holds the floor back, so the tokens after it need their own checkpoints.
	s.publish(1)
	s.publishTokens(0, 5)
	s.commit(0, 5)
	require.Len(t, s.state.Checkpoints, 4+5)
	require.Zero(t, s.lag(0), "the quiet tokens are not behind")
	require.EqualValues(t, 1, s.lag(1))

	s.publishTokens(5, 6)
	s.drain()
	require.Len(t, s.state.Checkpoints, 4)
}

func TestACheckpointForEachTokenIsFolded(t *testing.T) {
	s := newShardedTable(t, 2)
	s.publishTokens(0, 50)
	s.run(0).folder = nil
	s.commit(0, 50)
	require.Greater(t, len(s.state.Checkpoints), 50)

	// The stream no longer lists the tokens, and only their checkpoints are left.
	require.NoError(t, s.bus.Stream(events.IngestStream).Purge(t.Context(), "", 51))
	s.publish(0)
	s.drain()
	require.Len(t, s.state.Checkpoints, 3)
}

func TestOneShardDropsTheCheckpointsOfSeveral(t *testing.T) {
	s := newShardedTable(t, 3)
	for _, token := range []string{"1", "2", "eu", "us"} {
		s.publish(token)
	}
	s.drain()
	s.shards = 1
	s.publish("eu")
	s.drain()
	require.Len(t, s.state.Checkpoints, 2)
}

func TestAStreamThatWasMadeAgainIsWarnedOfOnlyUntilItIsRead(t *testing.T) {
	s := newShardedTable(t, 2)
	s.publishTokens(0, 1)
	s.drain()

	remade := newShardedTable(t, 2)
	remade.state = s.state
	remade.publishTokens(0, 2*fewTokens)
	require.Contains(t, remade.run(0).start.Warning, "made again")
	remade.drain()
	clear(remade.runs)
	require.Empty(t, remade.run(0).start.Warning, "the floor stands for the token that has a checkpoint on the old stream")
}

func TestEachMessageLandsOnceUnderAFloor(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newShardedTable(t, 3)
		s.publishTokens(0, 2*fewTokens)
		for range 300 {
			switch step := random.IntN(100); {
			case step < 20:
				s.publish(random.IntN(5))
			case step < 55:
				s.publish(fmt.Sprint("device", random.IntN(4*fewTokens)))
			case step < 75:
				s.commit(0, 1+random.IntN(12))
			case step < 90:
				s.commit(random.IntN(s.shards), 1+random.IntN(4))
			case step < 97:
				delete(s.runs, 0)
			default:
				s.shards = 1 + random.IntN(4)
				clear(s.runs)
			}
		}
		s.publish(0)
		s.drain()
		require.LessOrEqual(t, len(s.state.Checkpoints), 8, "seed %d", seed)
	}
}
