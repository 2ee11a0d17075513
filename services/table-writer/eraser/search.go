package eraser

import (
	"context"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// search finds all that is to go, and counts it in the report. It changes nothing.
func (r *run) search(ctx context.Context) error {
	own, err := findCommitted(ctx, r.Bus, r.name, r.state, r.table.Settings.Shards)
	if err != nil {
		return err
	}
	if r.target.isKeyed() {
		if err := r.gatherKeys(ctx, own); err != nil {
			return err
		}
	}

	r.found, err = r.files.Search(ctx, r.target)
	if err != nil {
		return err
	}
	rejected, err := r.eraseRejects(ctx, false)
	if err != nil {
		return err
	}
	r.report.Tombstones, err = r.eraseTombstones(ctx, false)
	if err != nil {
		return err
	}
	if err := r.searchMessages(ctx, own); err != nil {
		return err
	}

	report := r.report
	report.Rows = r.found.LiveRows
	report.StoredRows = r.found.StoredRows
	report.Files = r.found.Files
	report.Rejects = rejected.erased
	report.Matched = report.Resumed || r.found.Any() || report.Rejects+report.Tombstones+report.Messages > 0
	r.noteLimits(ctx, rejected)
	return nil
}

// gatherKeys finds each key of which some stored version matches the condition, wherever that is.
func (r *run) gatherKeys(ctx context.Context, messages *committed) error {
	for _, key := range r.pending.Keys {
		r.target.keys.add(key)
	}
	if err := r.files.EachFile(ctx, r.target.gatherKeys); err != nil {
		return err
	}
	if err := r.gatherTombstoneKeys(ctx); err != nil {
		return err
	}
	if err := r.gatherRejectKeys(ctx); err != nil {
		return err
	}
	if err := messages.gatherKeys(ctx, r.Bus, r.reader); err != nil {
		return err
	}
	r.pending.Keys = r.target.keys.all()
	r.report.Keys = int64(len(r.pending.Keys))
	return nil
}

// searchMessages searches the table's own messages, and those of the tables that route events to it.
func (r *run) searchMessages(ctx context.Context, own *committed) error {
	if err := own.search(ctx, r.Bus, r.reader); err != nil {
		return err
	}
	r.messages = []*committed{own}
	sources, err := r.findSources(ctx)
	if err != nil {
		return err
	}
	for _, from := range sources {
		messages, err := r.searchSource(ctx, from)
		if err != nil {
			return err
		}
		r.messages = append(r.messages, messages)
		r.report.Sources = append(r.report.Sources, from.head.Name)
	}
	for _, messages := range r.messages {
		r.report.Messages += int64(len(messages.matching))
	}
	return nil
}

// noteLimits adds to the report what the search has shown to be out of reach.
func (r *run) noteLimits(ctx context.Context, rejected rejectCounts) {
	report := r.report
	r.noteStreams(r.name, r.table.Settings)
	if rejected.unclear > 0 {
		report.unreached("rejects that cannot be parsed or judged (%d): they go after lakemill.rejects.keep", rejected.unclear)
	}
	if rejected.shared > 0 {
		report.unreached("rejects that also hold other events (%d): mend their cause, replay them, and erase again", rejected.shared)
	}
	if count := r.target.undecided.Load(); count > 0 {
		report.unreached("stored rows whose value for the condition is of another type (%d): use row._rescued.contains(…)", count)
	}
	if count := r.target.foreignDeletes.Load(); count > 0 {
		report.unreached("equality delete files by other columns than the condition's (%d): erase by those columns too", count)
	}
	if r.files.HasTags() {
		report.unreached("the tags that hooks have given to commits, and whatever the hooks have kept")
	}
	for _, chain := range r.state.Sent {
		report.unreached("the events that were routed to %s: erase them there", chain.Table)
	}
	if r.table.Head.Outside {
		report.unreached("the earlier metadata files of the outside catalog, which hold no row unless an engine names partitions in them")
	}
	if store.MayKeepVersions(ctx, r.Store) {
		report.unreached("the bucket may keep old versions of deleted objects: have a lifecycle rule expire them")
	}
}

// noteStreams adds to the report the streams of the user's that a table reads.
func (r *run) noteStreams(name events.Table, s *settings.Table) {
	for _, source := range s.Source().PerStream() {
		if source.Feeds(name) {
			r.report.unreached("the stream %s, which is yours: remove the messages there", source.Stream)
		}
	}
}
