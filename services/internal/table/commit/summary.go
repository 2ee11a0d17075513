package commit

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// The keys that lakemill adds to a snapshot's summary. A commit event can be made from them alone.
const (
	// Who made the commit.
	SummaryOrigin = "lakemill.origin"
	SummaryShard  = "lakemill.shard"
	SummaryRun    = "lakemill.run"

	// SummaryPrevious is what Previous reads, and SummaryVersion the number of the commit's metadata file in the file
	// catalog.
	SummaryPrevious = "lakemill.previous"
	SummaryVersion  = "lakemill.version"

	// What became of the commit's events, as in Counts. SummaryAllRejected is the running total that AllRejected reads.
	SummaryRows        = "lakemill.rows"
	SummaryRejected    = "lakemill.rejected"
	SummaryFiltered    = "lakemill.filtered"
	SummaryDuplicates  = "lakemill.duplicates"
	SummaryRouted      = "lakemill.routed"
	SummaryRescued     = "lakemill.rescued"
	SummaryMisfit      = "lakemill.misfit"
	SummaryRejectFile  = "lakemill.reject-file"
	SummaryAllRejected = "lakemill.total-rejected"

	// Why the commit took rows out of the table, and how many, as in Change.
	SummaryCause       = "lakemill.cause"
	SummaryRemovedRows = "lakemill.removed-rows"

	// SummaryRequestID is Change.RequestID.
	SummaryRequestID = "lakemill.request-id"
	// SummaryUndone is what UndoneBy reads.
	SummaryUndone = "lakemill.undone"
	// SummaryPosition is the table's Position after the commit, but for its ledger. SummaryPublished is that ledger, if the
	// commit has changed it. Both are written only in a REST catalog.
	SummaryPosition  = "lakemill.position"
	SummaryPublished = "lakemill.published"

	// The keys for hooks. TagPrefix starts every key that a hook has set.
	SummaryCommitID  = "lakemill.commit-id"
	SummaryPostHooks = "lakemill.post-hooks"
	TagPrefix        = "qbeast"

	// The keys of a keyed table, as in Keyed.
	SummaryLiveRows      = "lakemill.live-rows"
	SummaryTombstoneFile = "lakemill.deleted-keys"
	SummaryTruncated     = "lakemill.truncated"
	SummaryMergedBy      = "lakemill.merged-by"

	// SummaryStagedRows is PostgresMove.StagedRows.
	SummaryStagedRows = "lakemill.staged-rows"

	// SummaryOutside is on a snapshot that came through the gateway, and SummaryBranch on one not for main.
	SummaryOutside = "lakemill.outside"
	SummaryBranch  = "lakemill.branch"
)

// summarize makes the summary of a change. counts are the keys that Iceberg defines.
func summarize(head *catalog.Table, c *Change, counts catalog.Summary) catalog.Summary {
	summary := catalog.Summary{"operation": c.Operation, SummaryOrigin: string(rulesOf[c.Kind].origin)}
	maps.Copy(summary, counts)
	addUnlessZero(summary, map[string]int64{
		SummaryRows:        c.Rows,
		SummaryRejected:    c.Rejected,
		SummaryFiltered:    c.Filtered,
		SummaryDuplicates:  c.Duplicates,
		SummaryRouted:      c.Routed,
		SummaryRescued:     c.Rescued,
		SummaryRemovedRows: c.RemovedRows,
		SummaryRun:         c.Run,
		SummaryShard:       int64(c.Shard),
		SummaryAllRejected: AllRejected(head.Metadata) + c.Rejected - c.RejectsGone,
	})
	if !head.Outside {
		summary.Add(SummaryVersion, head.Version+1)
	}
	if c.Retire != nil {
		summary.Add(SummaryAllRejected, -c.Retire.Count)
	}
	if c.Postgres != nil && c.Postgres.StagedRows > 0 {
		summary.Add(SummaryStagedRows, c.Postgres.StagedRows)
	}
	if c.Cause != "" {
		summary[SummaryCause] = string(c.Cause)
	}
	if c.RequestID != "" {
		summary[SummaryRequestID] = c.RequestID
	}
	if c.Misfit != "" {
		summary[SummaryMisfit] = c.Misfit
	}
	summarizeKeys(summary, head.Current().Summary(), c)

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
	summarizeCompleteness(summary, head, c)
	summarizeRollbacks(summary, head)
	return summary
}

// addUnlessZero leaves out the counts that are zero, since the metadata file repeats each snapshot's summary.
func addUnlessZero(summary catalog.Summary, counts map[string]int64) {
	for key, n := range counts {
		if n != 0 {
			summary.Add(key, n)
		}
	}
}

// Previous is the table's last sequence number before a commit. Only an engine can skip some, and then the gateway states it.
func Previous(snapshot *catalog.Snapshot, summary catalog.Summary) int64 {
	if _, stated := summary[SummaryPrevious]; stated {
		return summary.Int(SummaryPrevious)
	}
	return snapshot.Sequence - 1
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
	if summary["operation"] == Replace {
		return true
	}
	if summary[SummaryUndone] != "" {
		return false
	}
	// An engine's summary need not count its files, so no count in it proves anything.
	if origin := events.Origin(summary[SummaryOrigin]); origin == "" || origin == events.OriginOutside {
		return false
	}
	changesKeys := summary[SummaryTombstoneFile] != "" || summary[SummaryTruncated] != ""
	return AddedFiles(summary)+RemovedFiles(summary) == 0 && !changesKeys
}

// summarizeKeys adds the keys of a keyed table. A change that keeps the rows carries on its parent's count of them.
func summarizeKeys(summary, parent catalog.Summary, c *Change) {
	k := c.Keyed
	if k == nil {
		if rows, known := parent[SummaryLiveRows]; known && (rulesOf[c.Kind].keepsRows || KeepsRows(summary)) {
			summary[SummaryLiveRows] = rows
		} else if known && (c.Kind == Removal || c.Kind == Erasure) {
			summary.Add(SummaryLiveRows, parent.Int(SummaryLiveRows)-c.RemovedRows)
		}
		return
	}
	summary.Add(SummaryLiveRows, k.Rows)
	if k.TombstoneFile != "" {
		summary[SummaryTombstoneFile] = k.TombstoneFile
	}
	if k.Truncated {
		summary[SummaryTruncated] = "true"
	}
	if len(k.MergedBy) > 0 {
		ids, _ := json.Marshal(k.MergedBy) // numbers always encode
		summary[SummaryMergedBy] = string(ids)
	}
}

// MergedBy returns a commit's Keyed.MergedBy, or nil.
func MergedBy(summary catalog.Summary) (fieldIDs []int) {
	if err := json.Unmarshal([]byte(summary[SummaryMergedBy]), &fieldIDs); err != nil {
		return nil
	}
	return fieldIDs
}
