// Package eraser runs `lakemill erase`: it removes every trace of some rows from all that lakemill holds.
//
// An erasure first searches, and changes nothing. A dry run ends there. Then it stores what it has found out, and removes:
//
//	the rows in the files of every snapshot    package erasure, with target.go and judge.go to tell which
//	rejects and tombstones                     beside.go, with reader.go to make rows of rejects
//	messages of the ingest stream              ingest.go
//	parcels, and a source table's messages     routed.go
//	partition values in file-added events      announced.go
//	the key index of every replica             indexes.go
//
// Each step can be done twice, so an erasure that was cut off finishes when it is run again (records.go).
// Nothing here logs or stores the condition, and only the record of an erasure under way has keys.
package eraser

import (
	"context"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/erasure"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// Eraser runs the erasures of one replica. It is safe for concurrent use.
type Eraser struct {
	*pipeline.Shared
	// Group is that of the writer's replicas, and MemoryLimit the replica's --memory.
	Group       *bus.Group
	MemoryLimit int64
}

// room is the memory in which one message must be read.
func (e *Eraser) room() int64 { return e.MemoryLimit / 4 }

// run is one erasure.
type run struct {
	*Eraser
	name  events.Table
	table task.Table
	state commit.State

	target *target
	// options are those of the table's decoder, and reader is made from them.
	options decode.Options
	reader  *reader
	files   *erasure.Eraser
	pending pending
	report  *report

	// What the search has found. messages has the table's own first, and then those of each source.
	found    erasure.Found
	messages []*committed
}

// Erase implements task.Table.Erase.
func (e *Eraser) Erase(ctx context.Context, table task.Table, erase task.Erase) (*task.Erased, error) {
	if err := refuse(table); err != nil {
		return nil, err
	}
	r, err := e.newRun(ctx, table, erase)
	if err != nil {
		return nil, err
	}
	if err := r.search(ctx); err != nil {
		return nil, err
	}
	if bucket := table.Settings.Bucket; bucket != "" && r.found.LiveRows > 0 {
		return nil, fault.Permanentf("purge their keys from the bucket first",
			"%d rows of %s match, and they would come back from the bucket %s that it mirrors", r.found.LiveRows, r.name, bucket)
	}
	if erase.DryRun {
		return &r.report.Erased, nil
	}

	if r.report.Matched {
		if err := r.remove(ctx); err != nil {
			return nil, err
		}
	}
	if err := r.finish(ctx); err != nil {
		return nil, err
	}
	return &r.report.Erased, nil
}

// refuse returns the reason for which nothing can be erased from a table, or nil.
func refuse(table task.Table) error {
	name := table.Head.Name
	switch {
	case !table.Head.GC():
		return fault.Permanentf("have an engine set that property to true", "%s has gc.enabled=false, so none of its files may be deleted", name)
	case !table.Policy.GC:
		return fault.Permanentf("set table."+string(name)+".gc.enabled=true", "%s has gc.enabled=false, so none of its files may be deleted", name)
	case commit.Foreign(table.Head):
		return fault.Permanentf("", "lakemill has not written to %s, and leaves it alone", name)
	}
	return erasure.CheckRefs(table.Head)
}

func (e *Eraser) newRun(ctx context.Context, table task.Table, erase task.Erase) (r *run, err error) {
	head := table.Head
	r = &run{Eraser: e, name: head.Name, table: table}
	r.report = &report{task.Erased{Table: head.Name, DryRun: erase.DryRun, Unreached: []string{}}}
	r.target, err = newTarget(head, table.Settings, erase.Where)
	if err != nil {
		return nil, err
	}
	r.state, err = commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	r.options, err = e.ReadingOptions(ctx, r.name, table.Settings)
	if err != nil {
		return nil, err
	}
	r.reader, err = newReader(r.target, r.options, e.room())
	if err != nil {
		return nil, err
	}
	r.pending, r.report.Resumed, err = readPending(ctx, head)
	if err != nil {
		return nil, err
	}
	options := erasure.Options{Committer: table.Committer, Policy: table.Policy, Outbox: table.Outbox, JobRun: table.JobRun, Scratch: table.Scratch}
	r.files, err = erasure.New(ctx, options, head)
	return r, err
}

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
		report.unreached("%d rejects that cannot be parsed or judged; they go after lakemill.rejects.keep", rejected.unclear)
	}
	if rejected.shared > 0 {
		report.unreached("%d rejects that also hold other events: mend their cause, replay them, and erase again", rejected.shared)
	}
	if count := r.target.undecided.Load(); count > 0 {
		report.unreached("%d stored rows whose value for the condition is of another type: match those with row._rescued.contains(…)", count)
	}
	if count := r.target.foreignDeletes.Load(); count > 0 {
		report.unreached("%d equality delete files by other columns than the condition's: erase by those columns too", count)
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

// remove takes the steps that follow a search with a result. The commit that hooks may refuse comes first.
func (r *run) remove(ctx context.Context) (err error) {
	if err := r.pending.save(ctx, r.Store, r.name); err != nil {
		return err
	}
	r.report.Rows, err = r.files.EraseLive(ctx, r.target)
	if err != nil {
		return r.abandon(ctx, err)
	}
	if _, err := r.eraseRejects(ctx, true); err != nil {
		return err
	}
	if _, err := r.eraseTombstones(ctx, true); err != nil {
		return err
	}
	if err := r.eraseHistory(ctx); err != nil {
		return err
	}

	for _, messages := range r.messages {
		if err := messages.remove(ctx, r.Bus, r.report); err != nil {
			return err
		}
	}
	return nil
}

// abandon deletes the record of an erasure that has surely changed nothing, and returns the cause.
func (r *run) abandon(ctx context.Context, cause error) error {
	if !r.report.Resumed && fault.ClassOf(cause) != fault.Unknown {
		_ = r.Store.Delete(ctx, commit.PendingErasureKey(r.name)) // if it stays, the next erasure finishes this one
	}
	return cause
}

func (r *run) eraseHistory(ctx context.Context) error {
	// The count is that of the files, and not less what this run has erased, so that it is right after a crash too.
	left, err := rejects.Count(ctx, r.table.Head)
	if err != nil {
		return err
	}
	replacedEarlier := r.pending.Replaced
	history := erasure.History{
		RejectsGone: commit.AllRejected(r.table.Head.Metadata) - left,
		Replacing: func(ctx context.Context, keys []string) error {
			r.pending.Replaced = slices.Concat(replacedEarlier, keys)
			if len(keys) == 0 {
				return nil
			}
			return r.pending.save(ctx, r.Store, r.name)
		},
	}
	r.report.Snapshots, err = r.files.EraseHistory(ctx, r.target, history)
	if err != nil {
		return err
	}
	return r.files.DeleteVersions(ctx)
}

// finish removes what may tell of rows that have left the table, now or long ago. Then it stores the report.
func (r *run) finish(ctx context.Context) error {
	if err := r.sweep(ctx); err != nil {
		return err
	}
	if err := r.eraseFileEvents(ctx); err != nil {
		return err
	}
	if err := r.destroyIndexes(ctx); err != nil {
		return err
	}
	if err := r.noteWaiting(ctx); err != nil {
		return err
	}
	if err := r.report.save(ctx, r.Store); err != nil {
		return err
	}
	if err := r.Store.Delete(ctx, commit.PendingErasureKey(r.name)); err != nil {
		return err
	}
	// The view has lost the rows already, at the commit where it stands. So it is no failure if it cannot move on.
	if r.report.Matched && r.table.MoveView(ctx) != nil {
		r.Log.Warn("the view has not moved after an erasure; `lakemill optimize` says why", "table", r.name)
	}
	return nil
}

func (r *run) sweep(ctx context.Context) error {
	swept, err := r.files.Sweep(ctx, r.pending.Replaced)
	if err != nil {
		return err
	}
	r.report.DeletedFiles = swept.Deleted
	if swept.OfEngines > 0 {
		r.report.unreached("%d files in the table's folder that an engine wrote and no snapshot has; orphan removal takes them", swept.OfEngines)
	}
	if swept.OfDropped > 0 {
		r.report.unreached("%d files of an earlier table of this name; orphan removal takes them", swept.OfDropped)
	}
	if swept.RewriteUnderWay {
		r.report.unreached("a compaction from before the erasure may still store files: erase again once it has ended")
	}
	return nil
}

// noteWaiting deletes the parcels that have landed, and adds to the report the events that have not.
func (r *run) noteWaiting(ctx context.Context) error {
	for _, messages := range r.messages {
		later, err := messages.countLater(ctx, r.Bus)
		if err != nil {
			return err
		}
		if later > 0 {
			r.report.unreached("%d messages of %s that were not committed when the erasure began: erase again if they may match", later, messages.table)
		}
	}
	for _, source := range r.report.Sources {
		waiting, err := r.deleteParcels(ctx, source)
		if err != nil {
			return err
		}
		if waiting > 0 {
			r.report.unreached("events that %s has routed, and that have not landed: erase again if they may match", source)
		}
	}
	return nil
}
