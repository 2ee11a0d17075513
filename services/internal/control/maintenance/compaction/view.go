package compaction

import (
	"context"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// A plan that leaves only Parquet and position deletes of the files that it saw moves the table's read-optimized view
// to the snapshot that it was made on. That holds also for a plan with nothing to rewrite.

// moveView moves the view after a plan has been carried out, if the plan's result is fit for it. seen is a time
// from before the plan's version was loaded.
func (r *run) moveView(ctx context.Context, p *plan, seen time.Time) error {
	if p.manifests == nil || p.head.Outside {
		return nil
	}
	source := view.Source{Table: p.head, Seen: seen, Manifests: p.manifests, Added: p.added, Removed: p.removed, Spec: p.spec}
	hasView := view.Kept(p.head, r.settings.LandingFormat) || source.Converts()
	hasNews := source.Rewrites() || viewLags(p.head, r.settings)
	// A full rewrite is how a user mends a view that has lost files, also that of a table with no rows.
	mends := r.progress.Optimize().Full
	if !hasView || !hasNews && !mends {
		return nil
	}
	mover := view.Mover{
		Committer:    r.Committer,
		Policy:       r.policy,
		KeepDuration: r.settings.Maintenance.KeepDuration,
		Grace:        r.settings.Maintenance.CleanGrace,
		LandsAvro:    r.settings.LandingFormat == datafile.Avro,
	}
	return mover.MoveTo(ctx, source)
}

// viewLags reports whether the table has a view that is not of its current snapshot, schema and landing format.
func viewLags(head *catalog.Table, s *settings.Table) bool {
	if !view.Kept(head, s.LandingFormat) {
		return false
	}
	// An error is reported by the move.
	pointer, err := view.PointerOf(head)
	return err != nil || !pointer.IsCurrent(head) || pointer.LandsAvro != (s.LandingFormat == datafile.Avro)
}

// viewMayMoveAsItIs reports whether a plan with nothing to rewrite could move the view. It makes no request.
func viewMayMoveAsItIs(head *catalog.Table, s *settings.Table) bool {
	summary := head.Current().Summary()
	hasLanded := summary[commit.SummaryOrigin] == string(events.OriginWriter) && commit.AddedFiles(summary) > 0
	hasNewAvro := hasLanded && s.LandingFormat == datafile.Avro
	return !hasNewAvro && viewLags(head, s)
}

// manifestsOf returns the manifests of a version's current snapshot with their files. Just after liveFiles it makes no
// request. The result is never nil.
func (c *Compactor) manifestsOf(ctx context.Context, head *catalog.Table, state commit.State) ([]view.Manifest, error) {
	listed, err := head.Manifests(ctx, head.Current())
	if err != nil {
		return nil, err
	}
	files, err := head.LightFilesByManifest(ctx, c.Committer.FileCache(), state.Key)
	if err != nil {
		return nil, err
	}
	// The list has the newest manifest first, and the files have it last.
	slices.Reverse(files)
	manifests := make([]view.Manifest, len(listed))
	for i, manifest := range listed {
		manifests[i] = view.Manifest{ManifestFile: manifest, Files: files[i]}
	}
	return manifests, nil
}
