package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/complete"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/hashkey"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
	"github.com/lakemill/lakemill/services/table-writer/courier"
	"github.com/lakemill/lakemill/services/table-writer/upsert"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

// These errors end a run although nothing has failed. The next run reads again whatever was not committed.
var (
	// ErrRestart means that the settings changed, that the shard has a new subject, or that a task is waiting.
	ErrRestart = errors.New("the settings changed")
	// ErrVetoed means that a hook sent a batch to the rejects. The next run rejects that batch's messages.
	ErrVetoed = errors.New("a hook refused the batch")
	// ErrShed means that the run gave up its waiting batches, since other tables needed their memory.
	ErrShed = errors.New("the batches behind a long commit were dropped")
	// ErrSplit means that a batch was too much for one commit. The next run cuts its messages into smaller batches.
	ErrSplit = errors.New("the batch has too many partitions, or needs too many unchanged values")
	// ErrReread means that a stream has messages which its consumer did not deliver.
	ErrReread = errors.New("messages were not delivered")
)

// Shared is what all the pipelines of one replica use.
type Shared struct {
	Bus     *bus.Bus
	Store   store.Store
	Catalog catalog.Catalog
	Log     *slog.Logger
	// Scratch is a folder for temporary files.
	Scratch string
	HashKey hashkey.Key
	// Registry is nil if there is none.
	Registry *schemaregistry.Client

	Settings *config.Follower
	Gate     *job.Gate
	Reader   *source.Reader
	Decider  *checkpoint.Decider
	Routes   *checkpoint.RouteWatches
	Shards   *checkpoint.RecentShards
	Routing  *complete.RecentRouting
	Indexes  *index.Store
	Memory   *Memory
	Cores    Cores
	Queue    *CommitQueue
	Metrics  *Metrics

	// pipelines counts those that were made.
	pipelines atomic.Int64
}

// Table is the table, or the shard of one, that a pipeline writes.
type Table struct {
	Name      events.Table
	Shard     int
	Committer *commit.Committer
	Outbox    commit.Outbox
	Courier   *courier.Courier
	Listener  Listener
	// TaskWaiting makes a run commit what it has and end with ErrRestart.
	TaskWaiting notify.Signal
}

// Listener hears what the runs of a pipeline find out.
type Listener interface {
	// TableExists is called when a run opens a table that has had a commit.
	TableExists()
	// NothingWaits is called when a run starts with no message waiting. Its error ends the run.
	NothingWaits(ctx context.Context) error
	// Committed is called once a batch of messages is committed and announced, before Progress shows it.
	Committed()
}

// Pipeline writes one table, or one shard of it. Run, Replay and ForgetScans must be called one at a time. The other
// methods are safe for concurrent use.
type Pipeline struct {
	// Progress is how far the pipeline has committed, and Activity is what it is doing.
	Progress *Progress
	Activity *Activity

	shared *Shared
	table  Table
	// recheck and reread are raised by RecheckInputs and Reread.
	recheck notify.Signal
	reread  notify.Signal
	// running is the run whose stages are going, or nil. It is nil during a replay too.
	running atomic.Pointer[run]

	// lastRewind is the table's State.LastRewind when the last run opened it.
	lastRewind atomic.Int64
	// scans and setbacks pass from one run to the next.
	scans    *scanStore
	setbacks setbacks
}

// setbacks is what a run must know of the failures before it. The commit stage writes it, and the other stages read it
// only while no batch is in flight.
type setbacks struct {
	// commitID is the id of a commit that lost a race, which the next try keeps.
	commitID string
	// miscounts counts the batches in a row of which the server held more messages than it had delivered.
	miscounts int
	// lostWidenings counts the rewrites in a row, for widening a column, that lost to another commit.
	lostWidenings int
	// fenced is set if the last run ended because another writer's cleaning fenced it.
	fenced bool
	// veto is the last batch that a hook sent to the rejects, or nil.
	veto *veto
	// repairVeto is why a hook has refused the repair of a mirror, until the next repair has ended well. Otherwise it is "".
	repairVeto string
	// split is from the last batch that was too much for one commit, or nil. Only Run writes it.
	split *splitError
}

// New returns a pipeline that does nothing until Run.
func New(shared *Shared, table Table) *Pipeline {
	shared.pipelines.Add(1)
	return &Pipeline{
		Progress: NewProgress(),
		Activity: &Activity{},
		shared:   shared,
		table:    table,
		recheck:  notify.NewSignal(),
		reread:   notify.NewSignal(),
		scans:    &scanStore{bus: shared.Bus, store: shared.Store, table: table.Name},
	}
}

// Run writes the table's messages under one value of its settings, until an error or the end of the context. When the
// context ends it still commits what it has fetched. settingsChanged must have been taken from the follower's Changed
// before s was read. Run returns how many commits it made.
func (p *Pipeline) Run(
	ctx context.Context, s *settings.Table, policy commit.Policy, settingsChanged <-chan struct{},
) (commits int, err error) {
	p.Activity.Enter(StageOpen)
	p.Progress.BeginRun()
	r := newRun(p, s, policy)
	r.watch.changed = settingsChanged
	err = fault.Guard(func() error { return r.execute(ctx) })

	if !errors.Is(err, commit.ErrStale) {
		p.setbacks.commitID = ""
	}
	p.setbacks.fenced = errors.Is(err, commit.ErrFenced)
	if errors.Is(err, ErrRestart) {
		p.setbacks.veto = nil
		p.setbacks.split = nil
	}
	if split, ok := errors.AsType[*splitError](err); ok {
		p.setbacks.split = split.after(p.setbacks.split)
	}
	return r.commits, advice.For(p.table.Name, err)
}

// Replay is a run that reads the table's rejects in place of its streams, and counts its commits in progress.
func (p *Pipeline) Replay(ctx context.Context, s *settings.Table, policy commit.Policy, progress *task.Progress) error {
	r := newRun(p, s, policy)
	r.replay = progress
	return advice.For(p.table.Name, r.execute(ctx))
}

// ForgetScans drops the scans that the last run could not store. It is for when another replica has had the table
// since, and may have stored later ones.
func (p *Pipeline) ForgetScans() { p.scans.left = nil }

// FollowCompaction moves the rows in the table's index as a compaction has. Its caller must hold the committer's Rewriting.
func (p *Pipeline) FollowCompaction(head *catalog.Table, snapshotID int64, moves *rewrite.Moves) {
	// An index that misses the moves reads the new files before the next commit.
	if err := upsert.Follow(p.shared.Indexes, head, snapshotID, moves); err != nil {
		p.shared.Log.Warn("cannot update the key index", "table", p.table.Name, "error", fault.Describe(err))
	}
}

// RecheckInputs tells the run that the shard may have new subjects. If it has, the run ends with ErrRestart.
func (p *Pipeline) RecheckInputs() { p.recheck.Raise() }

// Reread ends a run that has nothing in hand with ErrReread.
func (p *Pipeline) Reread() { p.reread.Raise() }

// ExpectStart lets the tables that start now wait a little for this one, until done is called.
func (p *Pipeline) ExpectStart() (done func()) { return p.shared.Reader.Expect() }

// Queued reports whether the table has a batch that is due, and waits for its turn to commit.
func (p *Pipeline) Queued() bool {
	r := p.running.Load()
	return r != nil && r.inFlight.queued.Load()
}

// WatchedHead returns the table's newest known version, if a run keeps looking for changes to it. It returns nil while
// no run does, and after a look that could not read the table.
func (p *Pipeline) WatchedHead() *catalog.Table {
	r := p.running.Load()
	if r == nil || r.lookFailed.Load() {
		return nil
	}
	return p.table.Committer.Head()
}

// WaitingIn names the last stage that has work of the table's in hand.
func (p *Pipeline) WaitingIn() string {
	if stage := p.Activity.Read().Stage; stage != "" {
		return stage
	}
	r := p.running.Load()
	switch {
	case r == nil:
		return StageOpen
	case r.inFlight.any():
		return StageEncode
	case r.inFlight.queued.Load():
		return StageQueue
	case r.inFlight.bytes.Load() > 0:
		return StageDecode
	case p.shared.Memory.Budget.Spent():
		return StageMemory
	}
	return StageSource
}
