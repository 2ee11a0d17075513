// Package compaction rewrites a table's Avro files, small files and files with many deleted rows, folds its delete
// files, and keeps its partition statistics. It never changes what a query returns.
//
// Compactor.Compact does that once. It makes a plan (planner.go) by the rules in rules.go and fragments.go, carries it
// out in one or more commits (execute.go) that take along the rows deleted meanwhile (carry.go), moves the
// read-optimized view (view.go), and writes the statistics (statistics.go). When to call it is the package
// maintenance's job.
package compaction

import (
	"context"
	"errors"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
)

// maxPlans bounds how often one compaction is planned, if its commits keep losing races.
const maxPlans = 5

// Options are what a Compactor works with.
type Options struct {
	service.Env
	Committer *commit.Committer
	Outbox    commit.Outbox
	// Gate tells which run of the job a commit belongs to.
	Gate  *job.Gate
	Slots Slots
	// Load returns the version to plan on. Compact passes its errors on as they are.
	Load func(context.Context) (*catalog.Table, error)
	// Committed is called after each commit that replaces files.
	Committed func()
	// Follow, if set, is told where a commit has moved the rows of a table whose writer names files. The writer waits meanwhile.
	Follow Follow
}

// Follow takes the moves of a compaction that has committed as a snapshot of head.
type Follow func(head *catalog.Table, snapshotID int64, moves *rewrite.Moves)

// Compactor compacts one table. Only one goroutine may use it.
type Compactor struct {
	Options

	// manifestsCached is set once the compactor has filled the committer's FileCache.
	manifestsCached bool
	damaged         damagedFiles
	quiet           quietClock
	// statisticsRefused is set once a REST catalog has refused partition statistics.
	statisticsRefused bool

	// unfinished is what Unfinished returns.
	unfinished bool

	// hasSlot is set while the compactor holds one of the Slots.
	hasSlot bool
	// writerPaused is set while the compactor keeps the table's writer from committing.
	writerPaused bool
}

// New returns the compactor of the committer's table.
func New(options Options) *Compactor {
	return &Compactor{Options: options, damaged: damagedFiles{}}
}

// Unfinished reports whether the last Compact has left something to try again, even if the table does not change: a
// rewrite that a hook refused, or a failed write that it is too early to clean.
func (c *Compactor) Unfinished() bool { return c.unfinished }

// run is one call of Compact.
type run struct {
	*Compactor
	settings *settings.Table
	policy   commit.Policy
	// progress is nil unless a user asked for the compaction.
	progress *task.Progress
	// commitID names the next commit to the hooks. A commit that lost a race leaves its id to the next plan.
	commitID string
}

// Compact plans and rewrites once, or again if it lost a race. progress is nil unless a user asked for it.
func (c *Compactor) Compact(ctx context.Context, s *settings.Table, progress *task.Progress) error {
	if progress != nil {
		// The user may have restored the damaged files.
		clear(c.damaged)
	}
	r := &run{Compactor: c, settings: s, policy: hooks.Policy(c.Env, s), progress: progress}
	if progress.Optimize().DryRun {
		return r.dryRun(ctx)
	}

	err := r.rewriteUntilCommitted(ctx)
	veto, refused := errors.AsType[*hooks.Veto](err)
	c.unfinished = c.unfinished || refused
	switch {
	case refused && progress != nil:
		return veto
	case refused:
		// A refused rewrite is dropped, and is no failure. Only a user who asked for it is told.
		c.Log.Debug("a rewrite was dropped", "table", c.Committer.Table, "cause", veto)
	case err != nil:
		return err
	}

	if err := r.writeStatistics(ctx); err != nil {
		return fault.At("statistics", err)
	}
	return c.damaged.err()
}

// dryRun reports the plan, and changes nothing.
func (r *run) dryRun(ctx context.Context) error {
	defer r.releaseSlot()
	head, err := r.Load(ctx)
	if err != nil {
		return err
	}
	p, err := r.plan(ctx, head)
	if err != nil {
		return fault.At("plan", err)
	}
	p.report(r.progress)
	return nil
}

func (r *run) rewriteUntilCommitted(ctx context.Context) error {
	whileStale := retry.Policy{MaxTries: maxPlans, When: func(err error) bool { return errors.Is(err, commit.ErrStale) }}
	pausesWriter := false
	return whileStale.Do(ctx, func() error {
		err := r.planAndExecute(ctx, pausesWriter)
		// Under steady updates, a writer that rewrites files would spoil every further plan.
		pausesWriter = r.settings.NamesFiles() && !r.settings.DeletesByPosition()
		return err
	})
}

func (r *run) planAndExecute(ctx context.Context, pausesWriter bool) error {
	defer r.releaseSlot()
	defer r.resumeWriter()
	seen := time.Now()
	head, err := r.Load(ctx)
	if err != nil {
		return err
	}
	left, err := r.Committer.CleanFailed(ctx, commit.OwnerMaintenance, r.policy, time.Now())
	if err != nil {
		return fault.At("clean", err)
	}
	r.unfinished = left > 0

	if pausesWriter {
		if err := r.pauseWriter(ctx); err != nil {
			return err
		}
		head, err = r.Load(ctx)
		if err != nil {
			return err
		}
	}

	p, err := r.plan(ctx, head)
	if err != nil {
		return fault.At("plan", err)
	}
	p.report(r.progress)
	if err := r.execute(ctx, p); err != nil {
		return err
	}
	r.releaseSlot()
	r.resumeWriter()
	return fault.At("view", r.moveView(ctx, p, seen))
}
