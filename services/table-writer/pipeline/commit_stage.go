package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// largestOverlap is the size up to which a batch's files are uploaded beside its manifests.
const largestOverlap = 4 << 20

// commitStage stores and commits each batch in turn, and does the chores between two batches.
type commitStage struct {
	table    Table
	settings *settings.Table
	policy   commit.Policy
	// jobRun returns the run of the job that a commit records.
	jobRun func() int64
	// noteCompleteness records in a batch's change the time that it makes the table complete through.
	noteCompleteness func(context.Context, *batch)

	counter  *counter
	uploader *uploader
	chores   *chores

	inFlight *inFlight
	setbacks *setbacks
	activity *Activity
	// progress is told of each commit, unless the run is a replay. Then replay is set, and is told instead.
	progress *Progress
	replay   *task.Progress
	metrics  *Metrics
	log      *slog.Logger

	// commits counts the commits that landed.
	commits int
}

// run works until encoded is closed. It gives an error to abort, which must end ctx. Once ctx has ended it drops every
// batch.
func (c *commitStage) run(ctx context.Context, abort func(error), encoded <-chan *batch) {
	c.chores.begin(c.setbacks.fenced)
	defer c.chores.end(ctx)
	for {
		c.chores.doDue(ctx)
		select {
		case b, ok := <-encoded:
			if !ok {
				return
			}
			if ctx.Err() == nil {
				if err := fault.Guard(func() error { return c.commit(ctx, b) }); err != nil {
					abort(err)
				}
			}
			c.inFlight.end(b)
		case <-time.After(c.chores.untilNext()):
		}
	}
}

func (c *commitStage) commit(ctx context.Context, b *batch) error {
	began := time.Now()
	committer := c.table.Committer
	defer c.activity.Idle()

	c.activity.Enter(StageCount)
	if err := c.counter.check(ctx, b); err != nil {
		return fault.At(StageCount, err)
	}
	c.noteCompleteness(ctx, b)

	if usesIndex(b.under(c.settings)) || b.segments.replacesFiles() {
		c.activity.Enter(StageLock)
		committer.Rewriting.Lock()
		defer committer.Rewriting.Unlock()
	}
	c.activity.Enter(StageUpload)
	if len(b.rows.Retyped) > 0 {
		if err := c.convertStored(ctx, b); err != nil {
			return fault.At(StageMerge, err)
		}
	}
	head := committer.Head()
	if c.needsNewest(b) {
		var err error
		head, err = committer.Load(ctx)
		if err != nil {
			return fault.At(StageCommit, err)
		}
	}

	if c.setbacks.commitID == "" {
		c.setbacks.commitID = uuid.NewString()
	}
	b.change.ID = c.setbacks.commitID
	b.change.Run = c.jobRun()
	// The notices go before the commit's event, so that a flush which sees the commit finds them on the stream.
	var notifyErr error
	committed := func(head *catalog.Table) {
		c.afterCommit(b, head, began)
		notifyErr = c.table.Courier.Notify(ctx, b.parcels)
	}
	_, err := committer.Run(ctx, commit.Transaction{
		Policy:     c.watchedPolicy(b),
		Outbox:     c.table.Outbox,
		Change:     &b.change,
		Base:       head,
		Owner:      commit.OwnerOfShard(c.table.Shard),
		Series:     &c.chores.series,
		HintLater:  true,
		WriteFiles: func(ctx context.Context, base *catalog.Table) error { return c.writeFiles(ctx, base, b) },
		Committed:  committed,
		Announced:  func() { c.afterAnnouncement(b) },
	})
	if err != nil {
		return c.afterFailure(b, err)
	}
	c.deleteObsolete(ctx, b)
	return fault.At(StageAnnounce, notifyErr)
}

// needsNewest reports whether a batch must be planned on the table's newest version, since it reads the table's rows.
//
// Merge-on-read and the dropping of duplicates can build on the newest version that this process knows, if the writer has
// just committed. That has every compaction which could harm them, and after any other commit the check refuses the batch.
// Copy-on-write would have more to lose.
func (c *commitStage) needsNewest(b *batch) bool {
	s := b.under(c.settings)
	switch {
	case b.rows.Widened, b.segments.replacesFiles():
		return true
	case !usesIndex(s):
		return false
	}
	copiesOnWrite := keyed(s) && !s.MergeOnRead
	followsOwnCommit := c.chores.series.Active() && c.settings.Shards <= 1
	return copiesOnWrite || !followsOwnCommit
}

// watchedPolicy is the policy with hooks that show in the pipeline's activity, and that keep no place in the commit queue.
func (c *commitStage) watchedPolicy(b *batch) commit.Policy {
	policy := c.policy
	if policy.Hooks == nil {
		return policy
	}
	policy.Hooks = func(ctx context.Context, head *catalog.Table, change *commit.Change) (map[string]string, error) {
		b.place.leave()
		c.activity.Enter(StageHooks)
		defer c.activity.Enter(StageCommit)
		return c.policy.Hooks(ctx, head, change)
	}
	return policy
}

// writeFiles returns while small files are still on their way, so that the manifests are uploaded beside them. Large
// ones are stored first, since they would keep the table's lock from others.
func (c *commitStage) writeFiles(ctx context.Context, base *catalog.Table, b *batch) error {
	puts, err := c.uploader.prepare(ctx, base, b)
	if err != nil {
		return err
	}
	large := b.storedBytes() > largestOverlap
	atOnce := smallPutsAtOnce
	if large {
		atOnce = largePutsAtOnce
	}

	stored := make(chan error, 1)
	go func() {
		stored <- fault.Guard(func() error { return c.storeFiles(ctx, b, puts, atOnce) })
	}()
	b.change.Stored = sync.OnceValue(func() error { return <-stored })
	if large {
		return b.change.Stored()
	}
	return nil
}

func (c *commitStage) storeFiles(ctx context.Context, b *batch, puts []put, atOnce int) error {
	if err := putAll(ctx, puts, atOnce); err != nil {
		return err
	}
	c.inFlight.releaseData(b)
	c.activity.Enter(StageCommit)
	return nil
}

func (c *commitStage) afterCommit(b *batch, head *catalog.Table, began time.Time) {
	c.setbacks.lostWidenings = 0
	if b.merged != nil {
		// An index that misses this commit catches up before the next.
		if err := b.merged.Committed(head.Snapshot(b.change.Write.ID), &b.placement); err != nil {
			c.log.Warn("cannot update the key index", "table", c.table.Name, "error", fault.Describe(err))
		}
	}
	c.commits++
	c.chores.afterCommit()
	c.setbacks.commitID = ""
	c.metrics.countCommit(c.table.Name, &b.change, time.Since(began))
	c.activity.Enter(StageAnnounce)
}

func (c *commitStage) afterAnnouncement(b *batch) {
	if c.replay != nil {
		c.replay.Committed(&b.change)
		return
	}
	c.setbacks.miscounts = 0
	c.table.Listener.Committed()
	if b.input == nil {
		return
	}
	c.progress.Advance(b.input.start.Stream, Position{Sequence: b.last.Sequence, Identity: b.streamIdentity()})
}

// afterFailure records what the next run must know of a failed commit, and returns the error that ends this run.
func (c *commitStage) afterFailure(b *batch, err error) error {
	// Only a race that is lost at the commit counts, and not a change of columns that is found before the rewrite.
	if b.rows.Widened && errors.Is(err, commit.ErrStale) && fault.Stage(err) == commit.StageCommit {
		c.setbacks.lostWidenings++
	}
	refusal, refused := errors.AsType[*hooks.Veto](err)
	if c.settings.Postgres != "" {
		return err // a mirror that left changes out would differ from PostgreSQL for good
	}
	if refused && refusal.Reject && b.input != nil {
		c.setbacks.veto = &veto{stream: b.input.start.Stream, last: b.last, reason: refusal.Error()}
		return ErrVetoed
	}
	if refused && refusal.Reject && b.repairs != nil && c.setbacks.repairVeto == "" {
		c.setbacks.repairVeto = refusal.Error()
		return ErrVetoed
	}
	return err
}
