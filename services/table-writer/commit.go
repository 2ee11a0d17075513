package tablewriter

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

const (
	// uploads is how many files of one batch are stored at once.
	uploads = 8
	// idleInterval is how often a table with nothing to commit looks for commits that nobody announced.
	idleInterval = 30 * time.Second
)

// commitAll stores and commits each batch in turn. It is the only one that writes as the table's
// writer here, so between two batches every unfinished write of that owner is someone else's.
func (a *attempt) commitAll(ctx context.Context, abort func(error), encoded <-chan *batch) {
	// No promise rests on a chore being done now, so its trouble does not stop the table.
	chore := func(work func(context.Context) error) {
		if ctx.Err() != nil {
			return
		}
		a.enter(stageClean)
		defer a.enter("")
		if err := fault.Guard(func() error { return work(ctx) }); err != nil {
			a.Log.Debug("a chore must wait", "table", a.name, "error", err)
		}
	}
	for {
		chore(a.cleanFailed)
		select {
		case b, ok := <-encoded:
			if !ok {
				return
			}
			if ctx.Err() == nil {
				if err := fault.Guard(func() error { return a.commit(ctx, b) }); err != nil {
					abort(err)
				}
			}
			a.end(b)
		case <-time.After(min(idleInterval, max(time.Until(a.cleanAt), 10*time.Millisecond))):
			chore(a.lookAround)
		}
	}
}

// cleanFailed removes the files of failed writes, when it is time.
func (a *attempt) cleanFailed(ctx context.Context) error {
	if time.Now().Before(a.cleanAt) {
		return nil
	}
	left, err := a.committer.CleanFailed(ctx, commit.OwnerOfShard(a.shard), a.policy, time.Now())
	a.cleanAt = time.Now().Add(a.policy.Heartbeat)
	if a.policy.Cleaning == commit.Eager && (left > 0 || err != nil) {
		a.cleanAt = time.Now().Add(min(time.Second, a.policy.Heartbeat))
	} else if a.policy.Cleaning != commit.Lazy {
		// Only a failure of this attempt can leave more, and that starts another.
		a.cleanAt = time.Now().AddDate(1, 0, 0)
	}
	return err
}

// lookAround announces what another committer could not.
func (a *attempt) lookAround(ctx context.Context) error {
	known := a.committer.Head()
	head, err := a.committer.Load(ctx)
	if err == nil && (head.Identity != known.Identity || a.announcer.PublishedThrough(head) < head.LastSequence) {
		err = a.catchUp(ctx, head)
	}
	return err
}

func (a *attempt) commit(ctx context.Context, b *batch) error {
	began := time.Now()
	defer a.enter("")
	a.enter(stageCount)
	if err := a.countAgain(ctx, b); err != nil {
		return fault.At(stageCount, err)
	}
	head := a.committer.Head()
	var err error
	if a.settings.NamesFiles() {
		a.enter(stageLock)
		a.committer.Rewriting.Lock()
		defer a.committer.Rewriting.Unlock()
	}
	a.enter(stageUpload)
	if b.rows.Widened || a.keyed() {
		head, err = a.committer.Load(ctx)
	}
	if err != nil {
		return fault.At(stageCommit, err)
	}
	change := &b.change
	a.commitID = cmp.Or(a.commitID, uuid.NewString())
	change.ID = a.commitID
	change.Run = a.gate.Phase().Run
	_, err = a.committer.Run(ctx, commit.Transaction{
		Policy: a.watchedPolicy(), Outbox: a.announcer, Change: change, Base: head, Owner: commit.OwnerOfShard(a.shard),
		WriteFiles: func(ctx context.Context, base *catalog.Table) error {
			if err := a.upload(ctx, base, b); err != nil {
				return err
			}
			a.releaseData(b)
			a.enter(stageCommit)
			return nil
		},
		Committed: func(head *catalog.Table) { a.afterCommit(b, head, began) },
		Announced: func() { a.afterAnnouncement(b) },
	})
	// Only a race that is lost at the commit counts, and not a change of columns that is found before the rewrite.
	if b.rows.Widened && errors.Is(err, commit.ErrStale) && fault.Stage(err) == commit.StageCommit {
		a.lostWidenings++
	}
	if veto, ok := errors.AsType[*hooks.Veto](err); ok && veto.Reject && a.replay == nil {
		a.vetoed = &vetoed{b.input.Stream, b.last, veto.Error()}
		return errVetoed
	}
	return err
}

func (a *attempt) afterCommit(b *batch, head *catalog.Table, began time.Time) {
	change := &b.change
	a.lostWidenings = 0
	if b.merged != nil {
		// An index that misses this commit catches up before the next.
		if err := b.merged.Committed(head.Snapshot(change.Write.ID)); err != nil {
			a.Log.Warn("cannot update the key index", "table", a.name, "error", fault.Describe(err))
		}
	}
	a.commits, a.commitID = a.commits+1, ""
	a.metrics.count(a.name, change, time.Since(began))
	a.enter(stageAnnounce)
}

func (a *attempt) afterAnnouncement(b *batch) {
	if a.replay != nil {
		a.replay.Committed(&b.change)
		return
	}
	a.miscounts = 0
	a.existed.Store(true)
	a.census.add(a.name) // again, if the table had been dropped
	a.progressed()
	a.health.Committed()
	if first, ok := a.tables.Known(a.name); ok {
		first.keeper.Notify()
	}
	a.update(func() {
		a.committed[b.input.Stream] = b.last.Sequence
		a.anchors[b.input.Stream] = b.anchor()
	})
}

// upload stores the batch's files, and adds them to its change.
func (a *attempt) upload(ctx context.Context, head *catalog.Table, b *batch) error {
	change := &b.change
	var err error
	if a.keyed() {
		err = fault.At(stageMerge, a.merge(ctx, head, b))
	} else if b.rows.Widened {
		err = a.rewriteAll(ctx, head, change, nil)
	}
	if err != nil {
		return err
	}
	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(uploads)
	if len(b.rejects) > 0 {
		puts.Go(func() error { return rejects.Put(ctx, a.Store, change.Write, b.rejects) })
	}
	for _, encoded := range b.files {
		kind := encoded.kind
		key := change.Write.DataKey(kind.format)
		file, err := kind.content.NewFile(head.URL(key), kind.format, kind.spec, encoded.partition, encoded.summary)
		change.Add = append(change.Add, file)
		puts.Go(func() error {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			return fault.Guard(func() error { return a.Store.Put(ctx, key, encoded.data.reader()) })
		})
	}
	return puts.Wait()
}
