package events

import "time"

// Origin says who made a commit, or whose work failed.
type Origin string

// The origins.
const (
	OriginWriter  Origin = "writer"
	OriginUpkeep  Origin = "upkeep"
	OriginOutside Origin = "outside"
	// OriginHook is only for the failures of post-commit hooks.
	OriginHook Origin = "hook"
)

// Cause says why lakemill has taken rows out of a table, other than for an event.
type Cause string

// The causes. Later releases may add more.
const (
	CauseDelete Cause = "delete"
	CauseExpire Cause = "expire"
	CauseErase  Cause = "erase"
	CauseRewind Cause = "rewind"
	// CauseRollback is on the commit that tells of an engine's rollback.
	CauseRollback Cause = "rollback"
)

// Commit announces one snapshot. A table's commits are announced at least once and in order, each
// after its FileAdded events.
type Commit struct {
	Table Table `json:"table"`
	// TableID is the Iceberg table's UUID. It changes when a table is removed and made again.
	TableID string `json:"tableId"`
	// SnapshotID is text, because many JSON readers round large numbers.
	SnapshotID     string `json:"snapshotId"`
	SequenceNumber int64  `json:"sequenceNumber"`
	// PreviousSequenceNumber is that of the commit before, and 0 for the first. Numbers may skip.
	PreviousSequenceNumber int64 `json:"previousSequenceNumber"`
	// Operation is Iceberg's: append, overwrite, replace or delete.
	Operation        string    `json:"operation"`
	Origin           Origin    `json:"origin"`
	CommittedAt      time.Time `json:"committedAt"`
	MetadataLocation string    `json:"metadataLocation"`
	// AddedRows counts the events that the commit took in, so it is 0 for a rewrite. For an
	// engine's commit it counts the rows of the added data files.
	AddedRows    int64 `json:"addedRows"`
	AddedFiles   int64 `json:"addedFiles"`
	RemovedFiles int64 `json:"removedFiles"`
	// Rejected counts the events that went to the rejects.
	Rejected int64 `json:"rejected"`
	// Filtered counts the events that the table's filter left out.
	Filtered int64 `json:"filtered"`
	// Duplicates counts the events that were dropped because their id had a row. AddedRows leaves them out.
	Duplicates int64 `json:"duplicates"`
	// Routed counts the events that are for other tables, whose own commits count them again.
	Routed int64 `json:"routed"`
	// Rescued counts the values that went to the column _rescued.
	Rescued int64 `json:"rescued"`
	// Cause is set on the commits of `delete`, `erase` and `rewind`, and on those of data expiry.
	Cause Cause `json:"cause,omitempty"`
	// RemovedRows counts the rows that a commit with a Cause took out of the table.
	RemovedRows int64 `json:"removedRows,omitempty"`
	// StagedRows counts the rows that a load of a PostgreSQL mirror has stored beside the table. They become part of it
	// with the load's last commit, whose AddedRows counts them again.
	StagedRows int64 `json:"stagedRows,omitempty"`
	// Undone is set on a rewind, and on the commit that tells of an engine's rollback.
	Undone *Undone `json:"undone,omitempty"`
	// CompleteThrough is a time up to which every message that the bus stored for the table, on any shard or input, is in this
	// commit's snapshot or among the rejects. It is nil if that is not known, as for an engine's commit.
	CompleteThrough *time.Time `json:"completeThrough,omitempty"`
	// Source is nil for a commit that read no messages.
	Source     *Source    `json:"source"`
	CommitInfo CommitInfo `json:"commitInfo"`
	// CommitID is what the pre-commit hooks were given, if the table has any.
	CommitID string `json:"commitId,omitempty"`
	// Branch is set on an engine's snapshot that is not for main: the branch's name, or "-" for none.
	Branch string `json:"branch,omitempty"`
	// Shard is the part of the table that the writer owns.
	Shard int `json:"shard"`
	// Run counts how often the job had been resumed when the writer made the commit.
	Run int64 `json:"run"`
}

// Undone says that the table went back to an earlier commit, and counts the commits that it has left behind.
type Undone struct {
	// ToSnapshotID and ToSequenceNumber name the commit that the table went back to. They are empty if an engine has
	// removed the main branch.
	ToSnapshotID     string `json:"toSnapshotId"`
	ToSequenceNumber int64  `json:"toSequenceNumber"`
	// Commits counts the undone commits, which lie from FirstSequenceNumber to LastSequenceNumber.
	Commits             int64 `json:"commits"`
	FirstSequenceNumber int64 `json:"firstSequenceNumber"`
	LastSequenceNumber  int64 `json:"lastSequenceNumber"`
	// AddedRows is the sum of theirs.
	AddedRows int64 `json:"addedRows"`
}

// Source is the range of a stream that a commit took its messages from, both ends included.
type Source struct {
	Stream        string `json:"stream"`
	FirstSequence uint64 `json:"firstSequence"`
	LastSequence  uint64 `json:"lastSequence"`
	// Messages counts the messages of that range that the commit took. One message can hold many
	// events. It is nil for a commit of a release that did not count them.
	Messages *uint64 `json:"messages,omitempty"`
}

// CommitInfo holds what was recorded together with a commit.
type CommitInfo struct {
	Tags map[string]string `json:"tags"`
}

// FileAdded announces one file of a commit.
type FileAdded struct {
	Table Table `json:"table"`
	// TableID, SnapshotID and SequenceNumber are the commit's, and Index counts its files from 0.
	TableID        string `json:"tableId"`
	SnapshotID     string `json:"snapshotId"`
	SequenceNumber int64  `json:"sequenceNumber"`
	Index          int    `json:"index"`
	Operation      string `json:"operation"`
	Path           string `json:"path"`
	// Format is "parquet" or "avro".
	Format string `json:"format"`
	// Content is "data", "position-deletes" or "equality-deletes".
	Content string `json:"content"`
	// Partition has each partition field's value as text, or null.
	Partition map[string]*string `json:"partition"`
	Rows      int64              `json:"rows"`
	Bytes     int64              `json:"bytes"`
}
