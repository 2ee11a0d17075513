package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/table-writer/courier"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

// fakeOutbox announces nothing, and returns err.
type fakeOutbox struct{ err error }

func (o *fakeOutbox) Publish(context.Context, *catalog.Table) error { return o.err }
func (o *fakeOutbox) PublishedThrough(*catalog.Table) int64         { return 0 }

type silentListener struct{}

func (silentListener) TableExists()                       {}
func (silentListener) NothingWaits(context.Context) error { return nil }
func (silentListener) Committed()                         {}

// stagesOnStore are the decode, encode and commit stages of a run, with a store and no bus.
type stagesOnStore struct {
	t      *testing.T
	table  *committest.Table
	outbox *fakeOutbox
	run    *run
	// planner starts from the table as it was when the stages were made.
	planner *planner
}

func newStagesOnStore(t *testing.T, files store.Store, words string) *stagesOnStore {
	log := slog.New(slog.DiscardHandler)
	s := &stagesOnStore{t: t, table: committest.Open(t, files), outbox: &fakeOutbox{}}
	shared := &Shared{
		Store: files, Catalog: s.table.Catalog, Log: log, Scratch: t.TempDir(),
		Indexes: index.NewStore(t.TempDir(), 16<<20, log), Memory: NewMemory(64 << 20), Cores: NewCores(2),
	}
	t.Cleanup(shared.Indexes.Close)
	shared.Metrics = NewMetrics(prometheus.NewRegistry(), shared.Memory)
	p := New(shared, Table{
		Name: committest.Name, Committer: s.table.Committer, Outbox: s.outbox,
		Courier: courier.New(courier.Options{}), Listener: silentListener{},
	})
	s.run = newRun(p, settingstest.Resolve(t, words).Table, s.table.Policy)

	head, err := s.table.Load(t.Context())
	require.NoError(t, err)
	state, err := commit.StateOf(head)
	require.NoError(t, err)
	s.planner = newPlanner(s.run.settings, 0, head, state)
	return s
}

// write seals a batch for each message, all before the first commits, and returns the error that aborted the stages.
func (s *stagesOnStore) write(bodies ...string) error {
	ctx, abort := context.WithCancelCause(s.t.Context())
	defer abort(nil)
	decoder, err := newDecoder(committest.Name, s.run.settings.Decoding(), s.planner)
	if err != nil {
		return err
	}
	sealed := make(chan *batch, len(bodies))
	decoding := s.run.newDecodeStage(decoder, s.planner, sealed)
	in := ingestInput()
	in.start.Filters = []string{"lakemill.ingest.a.b"}
	in.position = s.planner.state.Checkpoint(events.IngestStream, time.Time{}, in.start.Filters[0]).Sequence
	for _, body := range bodies {
		require.NoError(s.t, decoding.add(ctx, in, []source.Message{message(in.position+1, body)}, 0))
		require.NoError(s.t, decoding.seal(ctx))
	}
	close(sealed)

	encoded := make(chan *batch)
	go s.run.newEncodeStage().run(ctx, abort, sealed, encoded)
	committing := s.run.newCommitStage(nil)
	committing.noteCompleteness = func(context.Context, *batch) {}
	committing.jobRun = func() int64 { return 1 }
	committing.run(ctx, abort, encoded)

	require.False(s.t, s.run.inFlight.any())
	require.Zero(s.t, s.run.inFlight.budget.Used())
	return context.Cause(ctx)
}

// requirePositions compares the sequence that is stored with the table, and the one that flushes see.
func (s *stagesOnStore) requirePositions(stored, shown uint64) {
	s.t.Helper()
	state, err := commit.StateOf(s.table.Newest())
	require.NoError(s.t, err)
	require.Len(s.t, state.Checkpoints, 1)
	require.Equal(s.t, stored, state.Checkpoints[0].Sequence)
	require.Equal(s.t, shown, s.run.pipeline.Progress.committedOn(events.IngestStream))
}

func TestRowsCommitTogetherWithTheirCheckpoint(t *testing.T) {
	s := newStagesOnStore(t, storetest.Dir(t), "")
	require.NoError(t, s.write(`{"id":1}`, `{"id":2,"name":"two"}`, `no JSON`))
	s.table.RequireRows(`{"id":1}`, `{"id":2,"name":"two"}`)
	s.requirePositions(3, 3)
}

func TestNoBatchCommitsAfterOneThatFailed(t *testing.T) {
	full := errors.New("the store is full")
	dataFiles := 0
	s := newStagesOnStore(t, storetest.Faulty{Store: storetest.Dir(t), Around: func(op, key string, do func() error) error {
		if op == "put" && strings.HasPrefix(key, "a/b/data/") {
			dataFiles++
			if dataFiles == 2 {
				return full
			}
		}
		return do()
	}}, "")
	err := s.write(`{"id":1}`, `{"id":2}`, `{"id":3}`)
	require.ErrorIs(t, err, full)
	require.Equal(t, StageUpload, fault.Stage(err))
	require.Equal(t, 2, dataFiles)
	s.table.RequireRows(`{"id":1}`)
	s.requirePositions(1, 1)
}

func TestABatchThatAnotherWriterHasCommittedIsStale(t *testing.T) {
	files := storetest.Dir(t)
	const optimistic = "hoodie.write.concurrency.mode=optimistic_concurrency_control"
	slow := newStagesOnStore(t, files, optimistic)
	require.NoError(t, newStagesOnStore(t, files, optimistic).write(`{"id":1}`))
	require.ErrorIs(t, slow.write(`{"id":1}`, `{"id":2}`), commit.ErrStale)
	slow.table.RequireRows(`{"id":1}`)
}

func TestFlushesSeeACommitOnlyOnceItIsAnnounced(t *testing.T) {
	s := newStagesOnStore(t, storetest.Dir(t), "")
	s.outbox.err = errors.New("the bus is away")
	require.Equal(t, StageAnnounce, fault.Stage(s.write(`{"id":1}`)))
	s.requirePositions(1, 0)
}

func TestAHookThatRejectsABatchLeavesAVetoForTheNextRun(t *testing.T) {
	s := newStagesOnStore(t, storetest.Dir(t), "")
	p := s.run.pipeline
	s.run.policy.Hooks = func(context.Context, *catalog.Table, *commit.Change) (map[string]string, error) {
		require.Equal(t, StageHooks, p.WaitingIn())
		return nil, &hooks.Veto{Hook: "quality", Reason: "too few rows", Reject: true}
	}
	require.ErrorIs(t, s.write(`{"id":1}`, `{"id":2}`), ErrVetoed)
	require.EqualValues(t, 1, p.setbacks.veto.last.Sequence)
	require.Contains(t, p.setbacks.veto.reason, "too few rows")
	require.False(t, s.table.Newest().Exists())
}

func TestEachKeyedBatchIsMergedWithTheCommitBeforeIt(t *testing.T) {
	for name, words := range map[string]string{
		"copy on write": "hoodie.datasource.write.recordkey.field=id hoodie.table.type=COPY_ON_WRITE",
		"merge on read": "hoodie.datasource.write.recordkey.field=id hoodie.table.type=MERGE_ON_READ",
		"a nested key":  "hoodie.datasource.write.recordkey.field=by.id hoodie.table.type=MERGE_ON_READ",
	} {
		t.Run(name, func(t *testing.T) {
			s := newStagesOnStore(t, storetest.Dir(t), words)
			require.NoError(t, s.write(
				`{"id":1,"by":{"id":1},"n":1} {"id":2,"by":{"id":2},"n":1}`,
				`{"id":1,"by":{"id":1},"n":2}`,
				`{"id":2,"by":{"id":2},"_hoodie_is_deleted":true}`))
			s.table.RequireRows(`{"id":1,"by":{"id":1},"n":2}`)
		})
	}
}

func TestAPanicWhileRejectsAreStoredFailsOnlyTheRun(t *testing.T) {
	s := newStagesOnStore(t, storetest.Faulty{Store: storetest.Dir(t), Around: func(op, key string, do func() error) error {
		if op == "put" && strings.Contains(key, "rejects") {
			panic("a bug")
		}
		return do()
	}}, "")
	require.ErrorContains(t, s.write(`no JSON`), "panic: a bug")
}
