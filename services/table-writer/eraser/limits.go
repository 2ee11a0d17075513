package eraser

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// noteLimits adds to the report what the search has shown to be out of reach.
func (r *run) noteLimits(ctx context.Context, rejected rejectCounts) {
	report := r.report
	r.noteHashes()
	r.noteStreams(r.name, r.table.Settings)
	for _, messages := range r.messages {
		r.noteMessages(messages)
	}
	if count := r.found.Elsewhere; count > 0 {
		report.unreached("an engine's files outside the table's folder (%d): they leave the table, and are yours to delete", count)
	}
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

// noteMessages adds to the report what stays of a table's committed messages.
func (r *run) noteMessages(c *committed) {
	const untilKeep = "they go after lakemill.ingest.keep"
	// With no match there is no purge.
	if left := len(c.unclear) + len(c.needed); left > 0 && !r.report.Matched {
		r.report.unreached("messages of %s that cannot be parsed or judged (%d): %s", c.table, left, untilKeep)
	} else if len(c.needed) > 0 {
		r.report.unreached("messages of %s that a replay of its rejects needs (%d), and later ones that do not match: %s",
			c.table, len(c.needed), untilKeep)
	}

	// A table with shards has a checkpoint for each last token, and its commits name them. A small number is a shard's.
	isOfToken := func(checkpoint commit.Checkpoint) bool {
		token, isBelow := strings.CutPrefix(checkpoint.Filter, events.KindIngest.Subject(c.table)+".")
		_, notNumber := strconv.ParseUint(token, 10, 8)
		return isBelow && notNumber != nil && !strings.ContainsAny(token, "*>")
	}
	if slices.ContainsFunc(c.state.Checkpoints, isOfToken) {
		r.report.unreached("the last tokens of the subjects of %s, in its checkpoints and commits: put no personal value there", c.table)
	}
}

// noteHashes explains why nothing may have matched.
func (r *run) noteHashes() {
	for _, column := range r.target.read {
		isHashed := func(path transform.Path) bool { return path.Holds(column.Name()) }
		if !r.report.Matched && slices.ContainsFunc(r.options.Transforms.Hash, isHashed) {
			r.report.unreached("rows that have a hash of the value, since %s is hashed: put the hash into the condition", column.Name())
		}
	}
}

// noteFailures adds the table's failures to the report. Their texts may quote a value, as when a hook says what it refuses.
func (r *run) noteFailures(ctx context.Context) error {
	count, err := r.Bus.Stream(events.EventStream).Count(ctx, 0, []string{events.KindFailure.Subject(r.name)})
	if count > 0 {
		r.report.unreached("the texts of failures (%d), in events, in logs and under _lakemill/job/: see whether one quotes a value", count)
	}
	return err
}
