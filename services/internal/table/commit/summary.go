package commit

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// The keys that lakemill adds to a snapshot's summary. A commit event can be made from them alone.
const (
	SummaryOrigin     = "lakemill.origin"
	SummaryRows       = "lakemill.rows"
	SummaryRejected   = "lakemill.rejected"
	SummaryRescued    = "lakemill.rescued"
	SummaryRejectFile = "lakemill.reject-file"
	SummaryPrevious   = "lakemill.previous"
	SummaryVersion    = "lakemill.version"
	SummaryCommitID   = "lakemill.commit-id"
	SummaryPostHooks  = "lakemill.post-hooks"
	// TagPrefix starts every key that a hook has set.
	TagPrefix          = "qbeast"
	SummaryShard       = "lakemill.shard"
	SummaryMisfit      = "lakemill.misfit"
	SummaryRun         = "lakemill.run"
	SummaryAllRejected = "lakemill.total-rejected"
	// These are of keyed tables.
	SummaryLiveRows    = "lakemill.live-rows"
	SummaryDeletedFile = "lakemill.deleted-keys"
	SummaryTruncated   = "lakemill.truncated"
	// SummaryOutside is on a snapshot that came through the gateway, and SummaryBranch on one not for main.
	SummaryOutside = "lakemill.outside"
	SummaryBranch  = "lakemill.branch"
)

// summarize makes the summary of a change. counts are the keys that Iceberg defines.
func summarize(head *catalog.Table, c *Change, counts catalog.Summary) catalog.Summary {
	parent := head.Current().Summary()
	summary := catalog.Summary{"operation": c.Operation, SummaryOrigin: string(rulesOf[c.Kind].origin)}
	maps.Copy(summary, counts)
	for key, n := range map[string]int64{
		SummaryRows: c.Rows, SummaryRejected: c.Rejected, SummaryRescued: c.Rescued, SummaryRun: c.Run, SummaryShard: int64(c.Shard),
		SummaryPrevious: head.LastSequence, SummaryAllRejected: AllRejected(head.Metadata) + c.Rejected,
	} {
		if n != 0 {
			summary.Add(key, n)
		}
	}
	if !head.Outside {
		summary.Add(SummaryVersion, head.Version+1)
	}
	if c.Retire != nil {
		summary.Add(SummaryAllRejected, -c.Retire.Count)
	}
	if c.Misfit != "" {
		summary[SummaryMisfit] = c.Misfit
	}
	summarizeKeys(summary, parent, c)
	maps.Copy(summary, c.tags)
	if names := c.Write.policy.PostHooks; len(names) > 0 {
		summary[SummaryPostHooks] = strings.Join(names, ",")
	}
	if c.Write.policy.Hooks != nil {
		summary[SummaryCommitID] = c.ID
	}
	if c.Rejected > 0 {
		summary[SummaryRejectFile] = path.Base(c.Write.RejectKey())
	}
	summarizeSource(summary, c)
	return summary
}

// AllRejected counts the table's rejects that have not been replayed. A rollback takes none back.
func AllRejected(m *catalog.Metadata) int64 {
	for _, snapshot := range slices.Backward(m.Snapshots) {
		if summary := snapshot.Summary(); summary[SummaryOrigin] != "" {
			return summary.Int(SummaryAllRejected)
		}
	}
	return 0
}

// KeepsRows reports whether a snapshot has the same rows as its parent.
func KeepsRows(summary catalog.Summary) bool {
	files := summary.Int("added-data-files") + summary.Int("added-delete-files") + summary.Int("deleted-data-files") + summary.Int("removed-delete-files")
	return summary["operation"] == Replace || summary[SummaryOrigin] != "" && summary[SummaryOrigin] != string(events.OriginOutside) && files == 0 && summary[SummaryDeletedFile]+summary[SummaryTruncated] == ""
}

func summarizeKeys(summary, parent catalog.Summary, c *Change) {
	k := c.Keyed
	if k == nil {
		if rows, known := parent[SummaryLiveRows]; known && (rulesOf[c.Kind].keepsRows || KeepsRows(summary)) {
			summary[SummaryLiveRows] = rows
		}
		return
	}
	summary.Add(SummaryLiveRows, k.Rows)
	if k.DeletedFile != "" {
		summary[SummaryDeletedFile] = k.DeletedFile
	}
	if k.Truncated {
		summary[SummaryTruncated] = "true"
	}
}
