package compaction

import (
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// plan is what to rewrite in one version of a table.
type plan struct {
	head *catalog.Table
	// spec is the partition spec of the new files.
	spec partition.Spec
	// full is set if the plan is a full rewrite, periodic or asked for.
	full   bool
	groups []fileGroup

	// deletes works out the deleted rows of the table's data files.
	deletes *scan.Deletes
	// targets has, for each of the table's delete files, the data files that it still applies to. All are given by path.
	targets map[string]map[string]bool

	// manifests are those of head's snapshot. They are nil if the plan did not need to read them.
	manifests []view.Manifest
	// added and removed are what the plan's commits so far have done to the files of head. They leave out what was
	// carried over from later commits, so with them the files of head still give the rows of head.
	added   []catalog.File
	removed []string
}

// fileGroup is files that are rewritten together.
type fileGroup struct {
	files []catalog.File
	// why has the reason for each of the files.
	why []string
	// folds are files that stay, and get one position delete file in place of their deletes.
	folds []catalog.File
	// minor is set if the group merges fragments or folds deletes.
	minor bool
}

func (g fileGroup) empty() bool { return len(g.files)+len(g.folds) == 0 }

// bytes is the size of the files to rewrite.
func (g fileGroup) bytes() int64 { return catalog.TotalsOf(g.files).Bytes }

func (p *plan) addGroup(group fileGroup) {
	if !group.empty() {
		p.groups = append(p.groups, group)
	}
}

// hasIdleDeletes reports whether some delete file applies to nothing.
func (p *plan) hasIdleDeletes() bool {
	for _, targets := range p.targets {
		if len(targets) == 0 {
			return true
		}
	}
	return false
}

// retire takes note that data files are removed or folded, and returns the delete files that can go with them.
func (p *plan) retire(dataPaths []string) (deletePaths []string) {
	for deletes, targets := range p.targets {
		for _, path := range dataPaths {
			delete(targets, path)
		}
		if len(targets) == 0 {
			deletePaths = append(deletePaths, deletes)
			delete(p.targets, deletes)
		}
	}
	return deletePaths
}

// report tells a user who asked how much is to be rewritten, and in a dry run which files.
func (p *plan) report(progress *task.Progress) {
	progress.Update(func(r *task.Report) {
		r.PlannedBytes = 0
		r.ReadBytes = 0
		for _, group := range p.groups {
			r.PlannedBytes += group.bytes()
			if progress.Optimize().DryRun {
				r.Plan = append(r.Plan, group.describe()...)
			}
		}
	})
}

func (g fileGroup) describe() []task.Planned {
	var planned []task.Planned
	for i, f := range g.files {
		planned = append(planned, task.Planned{Path: f.FilePath(), Format: string(f.Format()), Bytes: f.FileSizeBytes(), Why: g.why[i]})
	}
	return planned
}
