package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

const (
	// One commit takes tasks up to these limits, so that a failure loses little work.
	commitTasks = 256
	commitBytes = 2 << 30
	// damagedRest is how long a damaged file is left alone before it is tried again.
	damagedRest = 10 * time.Minute
)

// compactor is the loop that rewrites files and keeps the partition statistics.
type compactor struct {
	*Maintainer
	plannedAt time.Time
	// plannedUnder are the last plan's settings. New ones need not wait for the interval.
	plannedUnder *settings.Table
	inventory    inventory
	// noStatistics is set once an outside catalog has refused them.
	noStatistics bool
	// commitID is that of a commit which lost a race, for the next plan to use.
	commitID string
	// damaged are the files that are left out of plans, by path.
	damaged map[string]damage
	// hasSlot is set while the compactor holds one of the service's rewrite slots, and writerPaused while
	// it keeps the table's writer from committing.
	hasSlot, writerPaused bool
}

type damage struct {
	err error
	at  time.Time
}

func (c *compactor) round(ctx context.Context, s *settings.Table) (time.Duration, error) {
	for o := c.orders.Next(); o != nil; o = c.orders.Next() {
		c.damaged = nil
		err := fault.Guard(func() error {
			now, err := c.config.Table(ctx, c.table)
			if err != nil {
				return err
			}
			return c.compact(ctx, now, o)
		})
		c.orders.Finish(ctx, o, err)
		c.Notify()
	}
	u := s.Maintenance
	if !c.compacts(s) || !u.Enabled {
		return checkInterval, errNotNow
	}
	if wait := u.PlanInterval - time.Since(c.plannedAt); wait > 0 && s.Equal(c.plannedUnder) {
		return wait, errNotNow
	}
	pause := checkInterval
	for _, interval := range []time.Duration{u.MinorInterval, u.FullInterval} {
		if interval >= 0 {
			pause = min(pause, max(interval/2, 200*time.Millisecond))
		}
	}
	began := time.Now()
	err := c.compact(ctx, s, nil)
	if err == nil || fault.ClassOf(err) == fault.Permanent {
		c.plannedAt, c.plannedUnder = began, s
	}
	return pause, err
}

// compact plans and rewrites once, or again if it lost a race. o is nil unless a user asked.
func (c *compactor) compact(ctx context.Context, s *settings.Table, o *task.Progress) error {
	const races = 5
	policy := hooks.Policy(c.Env, s)
	c.commitID = ""
	for attempt := 1; ; attempt++ {
		// Under steady updates, a writer that rewrites files or deletes by position would spoil every plan.
		pausesWriter := attempt > 1 && s.NamesFiles()
		err := c.compactOnce(ctx, s, policy, o, pausesWriter)
		if o.Optimize().DryRun {
			return err
		}
		if errors.Is(err, commit.ErrStale) && attempt < races {
			continue
		}
		// A refused rewrite is dropped, and is no failure. Only a user who asked for it is told.
		if veto, refused := errors.AsType[*hooks.Veto](err); refused && o != nil {
			return veto
		} else if refused {
			c.Log.Debug("a rewrite was dropped", "table", c.table, "cause", veto)
			err = nil
		}
		if err == nil {
			err = fault.At("statistics", c.keepStatistics(ctx, s, policy))
		}
		return cmp.Or(err, c.damageReport())
	}
}

func (c *compactor) compactOnce(ctx context.Context, s *settings.Table, policy commit.Policy, o *task.Progress, pausesWriter bool) error {
	defer c.releaseSlot()
	defer c.resumeWriter()
	dryRun := o.Optimize().DryRun
	head, err := c.load(ctx)
	if err != nil {
		return err
	}
	if !dryRun {
		if _, err := c.committer.CleanFailed(ctx, commit.OwnerMaintenance, policy, time.Now()); err != nil {
			return fault.At("clean", err)
		}
	}
	if pausesWriter {
		if err := c.pauseWriter(ctx); err != nil {
			return err
		}
		head, err = c.load(ctx)
		if err != nil {
			return err
		}
	}
	p, err := c.plan(ctx, head, s, o)
	if err != nil {
		return fault.At("plan", err)
	}
	reportPlan(o, p)
	if dryRun {
		return nil
	}
	return c.execute(ctx, p, s, policy, o)
}

// noteDamage reports whether an error is that of a damaged file.
func (c *compactor) noteDamage(err error) bool {
	found, ok := errors.AsType[*scan.DamageError](err)
	if ok && c.damaged == nil {
		c.damaged = map[string]damage{}
	}
	if ok {
		c.damaged[found.Path] = damage{found, time.Now()}
	}
	return ok
}

func (c *compactor) damageReport() error {
	if len(c.damaged) == 0 {
		return nil
	}
	err := c.damaged[slices.Min(slices.Collect(maps.Keys(c.damaged)))].err
	if more := len(c.damaged) - 1; more > 0 {
		err = fmt.Errorf("%w (and %d more files; `lakemill verify` lists them)", err, more)
	}
	return fault.At("rewrite", err)
}

func (c *compactor) execute(ctx context.Context, p *plan, s *settings.Table, policy commit.Policy, o *task.Progress) error {
	if len(p.tasks) == 0 && !p.idleDeletes() {
		return nil
	}
	for tasks, first := p.tasks, true; first || len(tasks) > 0; first = false {
		count, bytes := 0, int64(0)
		for ; count < len(tasks) && count < commitTasks && bytes < commitBytes; count++ {
			bytes += tasks[count].bytes()
		}
		if c.writerPaused {
			// Each further commit would queue for a slot again, and the writer would wait for other tables.
			count = len(tasks)
		}
		if err := c.takeSlot(ctx); err != nil {
			return err
		}
		if err := c.commit(ctx, p, tasks[:count], count == len(tasks), s, policy, o); err != nil {
			return err
		}
		tasks = tasks[count:]
	}
	return nil
}

// commit rewrites the tasks and replaces their files. Appends that come meanwhile do not disturb it.
func (c *compactor) commit(ctx context.Context, p *plan, tasks []fileGroup, last bool, s *settings.Table, policy commit.Policy, o *task.Progress) error {
	change := &commit.Change{Kind: commit.Compaction, Shape: commit.Shape{Columns: p.head.Columns(), Spec: p.spec}}
	change.Full = p.full && last
	_, err := c.committer.Run(ctx, commit.Transaction{
		Policy: policy, Outbox: c.announcer, Change: change, Base: p.head, Owner: commit.OwnerMaintenance,
		WriteFiles: func(ctx context.Context, _ *catalog.Table) error { return c.writeFiles(ctx, p, tasks, change, s, o) },
		Committed: func(*catalog.Table) {
			c.commitID = ""
			o.Committed(change)
			c.wakeHistory.Raise()
		},
	})
	if errors.Is(err, errNothingToCommit) {
		return nil
	}
	return err
}

var errNothingToCommit = errors.New("the rewrite changes no file")

func (c *compactor) writeFiles(ctx context.Context, p *plan, tasks []fileGroup, change *commit.Change, s *settings.Table, o *task.Progress) error {
	job := rewrite.Job{
		Store: c.Store, Table: p.head, Write: change.Write, Columns: change.Columns, Spec: change.Spec, Format: s.TargetFormat,
		TargetSize: s.Maintenance.TargetSize, SortBy: sortColumns(s, change.Columns), Scratch: c.Scratch, Progress: o.Read, Deletes: p.deletes,
	}
	for _, t := range tasks {
		inputs, outputs, err := c.rewrite(ctx, job, t)
		if err != nil {
			return fault.At("rewrite", err)
		}
		change.Add, change.Minor = append(change.Add, outputs...), change.Minor || t.minor && len(inputs)+len(t.folds) > 0
		for _, file := range inputs {
			change.Remove = append(change.Remove, file.FilePath())
		}
		for _, file := range t.folds {
			folded, err := job.Fold(ctx, file)
			if err != nil {
				return fault.At("rewrite", err)
			}
			change.Add, change.Needs = append(change.Add, folded), append(change.Needs, file.FilePath())
		}
	}
	p.deletes.Rest()
	c.releaseSlot()
	if change.Remove = append(change.Remove, p.retire(slices.Concat(change.Remove, change.Needs))...); len(change.Remove)+len(change.Add) == 0 {
		return errNothingToCommit
	}
	c.commitID = cmp.Or(c.commitID, uuid.NewString())
	change.ID = c.commitID
	change.Run = c.gate.Phase().Run
	return nil
}

// rewrite returns the files that it replaces, and those that take their place. A damaged file stays
// where it is, and the others go on without it.
func (c *compactor) rewrite(ctx context.Context, job rewrite.Job, t fileGroup) (inputs, outputs []catalog.File, err error) {
	for inputs = slices.Clone(t.files); len(inputs) > 0; {
		outputs, err = job.Run(ctx, inputs)
		if !c.noteDamage(err) {
			return inputs, outputs, err
		}
		before := len(inputs)
		if inputs = slices.DeleteFunc(inputs, func(f catalog.File) bool { return c.damaged[f.FilePath()].err != nil }); len(inputs) == before {
			break // it is a delete file, without which none of them can be read
		}
	}
	return nil, nil, nil
}

// sortColumns leaves out what the table does not have yet, and what cannot be sorted by.
func sortColumns(s *settings.Table, root *schema.Field) []schema.Path {
	var paths []schema.Path
	for _, name := range s.Maintenance.SortColumns {
		if path := root.Find(name); path != nil && !settings.IsHudiColumn(name) && path.Sortable() {
			paths = append(paths, path)
		}
	}
	return paths
}
