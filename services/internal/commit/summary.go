package commit

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/catalog"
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

func summarize(head *catalog.Table, c *Change, removed []catalog.File) catalog.Summary {
	parent := head.Current().Summary()
	summary := catalog.Summary{"operation": c.Operation, SummaryOrigin: string(c.Origin)}
	for _, total := range []string{"total-records", "total-files-size", "total-data-files", "total-delete-files", "total-position-deletes", "total-equality-deletes"} {
		summary.Add(total, parent.Int(total))
	}
	count := func(files []catalog.File, sign int64, dataVerb, otherVerb string) {
		add := func(verb, what string, n int64) {
			summary.Add(verb+"-"+what, n)
			summary.Add("total-"+what, sign*n)
		}
		for _, file := range files {
			add(otherVerb, "files-size", file.FileSizeBytes())
			switch file.ContentType() {
			case iceberg.EntryContentData:
				add(dataVerb, "data-files", 1)
				add(dataVerb, "records", file.Count())
			case iceberg.EntryContentPosDeletes:
				add(otherVerb, "delete-files", 1)
				add(otherVerb, "position-deletes", file.Count())
			case iceberg.EntryContentEqDeletes:
				add(otherVerb, "delete-files", 1)
				add(otherVerb, "equality-deletes", file.Count())
			}
		}
	}
	count(c.Add, 1, "added", "added")
	count(removed, -1, "deleted", "removed")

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
	summarizeKeys(summary, parent, c.Keyed)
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
