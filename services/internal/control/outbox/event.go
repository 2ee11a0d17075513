package outbox

import (
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Event is a snapshot's commit event. It reads nothing but the snapshot's summary.
func Event(table *catalog.Table, snapshot *catalog.Snapshot) events.Commit {
	summary := snapshot.Summary()
	event := events.Commit{
		Table:                  table.Name,
		TableID:                table.UUID,
		SnapshotID:             strconv.FormatInt(snapshot.ID, 10),
		SequenceNumber:         snapshot.Sequence,
		PreviousSequenceNumber: commit.Previous(snapshot, summary),
		Operation:              summary["operation"],
		Origin:                 events.Origin(summary[commit.SummaryOrigin]),
		Branch:                 summary[commit.SummaryBranch],
		CommitID:               summary[commit.SummaryCommitID],
		CommittedAt:            snapshot.Time(),
		MetadataLocation:       table.MetadataLocation,
		AddedRows:              summary.Int(commit.SummaryRows),
		Rejected:               summary.Int(commit.SummaryRejected),
		Filtered:               summary.Int(commit.SummaryFiltered),
		Duplicates:             summary.Int(commit.SummaryDuplicates),
		Routed:                 summary.Int(commit.SummaryRouted),
		Rescued:                summary.Int(commit.SummaryRescued),
		Cause:                  events.Cause(summary[commit.SummaryCause]),
		RemovedRows:            summary.Int(commit.SummaryRemovedRows),
		StagedRows:             summary.Int(commit.SummaryStagedRows),
		Undone:                 commit.UndoneBy(summary),
		AddedFiles:             commit.AddedFiles(summary),
		RemovedFiles:           commit.RemovedFiles(summary),
		CommitInfo:             events.CommitInfo{Tags: tagsOf(summary)},
		Run:                    summary.Int(commit.SummaryRun),
		Shard:                  int(summary.Int(commit.SummaryShard)),
		CompleteThrough:        commit.CompleteThrough(summary),
		Source:                 commit.SourceOf(summary),
	}

	switch {
	case event.Origin == "":
		// An engine committed the snapshot straight to a REST catalog, so it has none of lakemill's keys.
		event.Origin = events.OriginOutside
		event.AddedRows = commit.OutsideRows(summary)
	case summary[commit.SummaryOutside] != "" && !table.Outside:
		// The snapshot came through this warehouse's gateway, even if another lakemill made it.
		event.Origin = events.OriginOutside
	}
	if version := summary.Int(commit.SummaryVersion); version > 0 && !table.Outside {
		event.MetadataLocation = table.URL(file.VersionKey(table.Name, version))
	}
	return event
}

// tagsOf returns the keys of a summary that hooks have set.
func tagsOf(summary catalog.Summary) map[string]string {
	tags := map[string]string{}
	for key, value := range summary {
		if strings.HasPrefix(key, commit.TagPrefix) {
			tags[key] = value
		}
	}
	return tags
}

func fileEvent(table *catalog.Table, c events.Commit, index int, added catalog.File) events.FileAdded {
	return events.FileAdded{
		Table:          table.Name,
		TableID:        c.TableID,
		SnapshotID:     c.SnapshotID,
		SequenceNumber: c.SequenceNumber,
		Index:          index,
		Operation:      c.Operation,
		Path:           added.FilePath(),
		Format:         string(added.Format()),
		Content:        added.ContentName(),
		Partition:      table.PartitionText(added),
		Rows:           added.Count(),
		Bytes:          added.FileSizeBytes(),
	}
}
