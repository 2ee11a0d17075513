package compaction

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
)

// One commit takes groups up to these limits, so that a failure loses little work.
const (
	commitGroups = 256
	commitBytes  = 2 << 30
)

var errNothingToCommit = errors.New("the rewrite changes no file")

// execute carries a plan out, in as many commits as it takes. A plan with no group can still have delete files to remove.
func (r *run) execute(ctx context.Context, p *plan) error {
	if len(p.groups) == 0 && !p.hasIdleDeletes() {
		return nil
	}
	remaining := p.groups
	for {
		count := groupsForOneCommit(remaining)
		if r.writerPaused {
			// Each further commit would queue for a slot again, and the writer would wait for other tables.
			count = len(remaining)
		}
		last := count == len(remaining)
		if err := r.takeSlot(ctx); err != nil {
			return err
		}
		if err := r.commit(ctx, p, remaining[:count], last); err != nil {
			return err
		}
		if last {
			return nil
		}
		remaining = remaining[count:]
	}
}

// groupsForOneCommit returns how many of the first groups go into the next commit.
func groupsForOneCommit(groups []fileGroup) int {
	var bytes int64
	for i, group := range groups {
		if i == commitGroups || bytes >= commitBytes {
			return i
		}
		bytes += group.bytes()
	}
	return len(groups)
}

// commit rewrites the groups and replaces their files. Appends and deletes that come meanwhile do not disturb it.
// last is set for the plan's last commit.
func (r *run) commit(ctx context.Context, p *plan, groups []fileGroup, last bool) error {
	change := &commit.Change{Kind: commit.Compaction, Shape: commit.Shape{Columns: p.head.Columns(), Spec: p.spec}}
	change.Full = p.full && last
	var moves *rewrite.Moves
	if r.settings.NamesFiles() {
		moves = &rewrite.Moves{}
		defer moves.Close()
		defer r.resumeWriter()
	}
	// planned is the change's files before anything is carried over.
	var planned commit.Files
	_, err := r.Committer.Run(ctx, commit.Transaction{
		Policy: r.policy,
		Outbox: r.Outbox,
		Change: change,
		Base:   p.head,
		Owner:  commit.OwnerMaintenance,
		WriteFiles: func(ctx context.Context, _ *catalog.Table) error {
			if err := r.writeFiles(ctx, p, groups, change, moves); err != nil {
				return err
			}
			planned = commit.Files{Add: slices.Clone(change.Add), Remove: slices.Clone(change.Remove)}
			return r.catchUpWithWriter(ctx, change, moves)
		},
		Committed: func(head *catalog.Table) {
			if moves != nil && r.Follow != nil {
				r.Follow(head, change.Write.ID, moves)
			}
			r.resumeWriter()
			p.added = append(p.added, planned.Add...)
			p.removed = append(p.removed, planned.Remove...)
			r.commitID = ""
			r.progress.Committed(change)
			r.Committed()
		},
	})
	if errors.Is(err, errNothingToCommit) {
		return nil
	}
	return err
}

// writeFiles stores the groups' new files and fills in the change. It gives the slot back once they are written.
func (r *run) writeFiles(ctx context.Context, p *plan, groups []fileGroup, change *commit.Change, moves *rewrite.Moves) error {
	job := rewrite.Job{
		Store:      r.Store,
		Table:      p.head,
		Write:      change.Write,
		Columns:    change.Columns,
		Spec:       change.Spec,
		Format:     r.settings.TargetFormat,
		TargetSize: r.settings.Maintenance.TargetSize,
		SortBy:     sortColumns(r.settings, change.Columns),
		Scratch:    r.Scratch,
		Progress:   r.progress.Read,
		Deletes:    p.deletes,
		Moves:      moves,
	}
	for _, group := range groups {
		if err := r.writeGroup(ctx, job, group, change); err != nil {
			return fault.At("rewrite", err)
		}
	}
	p.deletes.FreeKeys()
	r.releaseSlot()

	idleDeletes := p.retire(slices.Concat(change.Remove, change.Needs))
	change.Remove = append(change.Remove, idleDeletes...)
	if len(change.Remove)+len(change.Add) == 0 {
		return errNothingToCommit
	}

	if r.commitID == "" {
		r.commitID = uuid.NewString()
	}
	change.ID = r.commitID
	change.Run = r.Gate.Phase().Run
	return nil
}

// writeGroup rewrites and folds the files of one group, and adds that to the change.
func (r *run) writeGroup(ctx context.Context, job rewrite.Job, group fileGroup, change *commit.Change) error {
	inputs, outputs, err := r.rewriteSound(ctx, job, group.files)
	if err != nil {
		return err
	}
	change.Add = append(change.Add, outputs...)
	for _, input := range inputs {
		change.Remove = append(change.Remove, input.FilePath())
	}

	for _, data := range group.folds {
		folded, err := job.Fold(ctx, data)
		if err != nil {
			return err
		}
		change.Add = append(change.Add, folded)
		change.Needs = append(change.Needs, data.FilePath())
	}

	if group.minor && len(inputs)+len(group.folds) > 0 {
		change.Minor = true
	}
	return nil
}

// rewriteSound returns the files that it replaces, and those that take their place. A damaged file stays
// where it is, and the others go on without it.
func (r *run) rewriteSound(ctx context.Context, job rewrite.Job, files []catalog.File) (inputs, outputs []catalog.File, err error) {
	inputs = slices.Clone(files)
	for len(inputs) > 0 {
		outputs, err = job.Run(ctx, inputs)
		if !r.damaged.note(err) {
			return inputs, outputs, err
		}
		if !slices.ContainsFunc(inputs, r.damaged.has) {
			// The damaged file is a delete file, without which none of the inputs can be read.
			break
		}
		inputs = slices.DeleteFunc(inputs, r.damaged.has)
	}
	return nil, nil, nil
}

// sortColumns returns the columns to sort by. It leaves out what the table does not have yet, and what cannot be sorted by.
func sortColumns(s *settings.Table, root *schema.Field) []schema.Path {
	var paths []schema.Path
	for _, name := range s.Maintenance.SortColumns {
		if path := root.Find(name); path != nil && !settings.IsHudiColumn(name) && path.Sortable() {
			paths = append(paths, path)
		}
	}
	return paths
}
