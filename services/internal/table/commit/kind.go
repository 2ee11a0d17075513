package commit

import "github.com/lakemill/lakemill/events"

// Kind says what a change is for. It decides which checks the change must pass, and what its snapshot
// says about itself. To add a kind, add a constant and its entry in rulesOf.
type Kind int

const (
	// Batch is a writer's batch of messages, or of rejects that are replayed.
	Batch Kind = iota + 1
	// Retype rewrites every file to give a column another type.
	Retype
	// Compaction replaces files with others that hold the same rows.
	Compaction
	// Fence is an empty snapshot that only raises epochs.
	Fence
	// Rewind takes the table back to an earlier snapshot, with its schema and its position.
	Rewind
	// Rollback is an empty snapshot that tells of an engine's rollback in a REST catalog.
	Rollback
	// Engine is a snapshot that an engine has written and proposed through the gateway.
	Engine
	// Removal takes rows out of the table, for `delete` or for data expiry.
	Removal
	// Erasure replaces the live files that have rows to erase, and Relisting then gives the history files without them.
	Erasure
	Relisting
)

// rules are what follows from a kind.
type rules struct {
	origin events.Origin
	// operation is the Iceberg operation of a change that names none.
	operation string
	// fileStage is the stage that a failure to write the change's files is reported under.
	fileStage string
	// keepsRows is set if a query returns the same rows before and after the change.
	keepsRows bool
	// shapesTable is set if the change may create the table, and makes its partition spec the default.
	shapesTable bool
	// checks must pass on the newest metadata, after those that checkChange runs for every kind.
	checks []check
}

// rulesOf lists no checks for Engine: its requirements and its files are checked as a whole, in proposal.go.
var rulesOf = map[Kind]rules{
	Batch: {
		origin:      events.OriginWriter,
		operation:   Append,
		fileStage:   "upload",
		shapesTable: true,
		checks: []check{
			checkCheckpoints, checkReplay, checkChains, checkPostgres, checkNotRolledBack, checkAlone,
			checkColumns, checkCarriedColumns, checkKeyed, checkDefaultSpec, checkSpecIDs,
		},
	},
	Retype: {
		origin:    events.OriginUpkeep,
		operation: Overwrite,
		fileStage: "rewrite",
		checks:    []check{checkNotRolledBack, checkAlone, checkColumns, checkCarriedColumns, checkSpecIDs},
	},
	Compaction: {
		origin:    events.OriginUpkeep,
		operation: Replace,
		fileStage: "rewrite",
		keepsRows: true,
		checks:    []check{checkNotRolledBack, checkColumns, checkCarriedColumns, checkSpecIDs},
	},
	Removal: {
		origin:    events.OriginUpkeep,
		operation: Delete,
		fileStage: "rewrite",
		checks:    []check{checkNotRolledBack, checkAlone, checkColumns, checkCarriedColumns, checkSpecIDs},
	},
	Fence: {
		origin:    events.OriginUpkeep,
		operation: Append,
		fileStage: "clean",
		keepsRows: true,
		checks:    []check{checkColumns, checkSpecIDs},
	},
	Rewind: {
		origin:    events.OriginUpkeep,
		operation: Overwrite,
		fileStage: "rewind",
		checks:    []check{checkRewind},
	},
	Rollback: {
		origin:    events.OriginOutside,
		operation: Append,
		fileStage: StageAnnounce,
		keepsRows: true,
		checks:    []check{checkRollbackUntold, checkColumns, checkSpecIDs},
	},
	Engine: {origin: events.OriginOutside},
	Erasure: {
		origin:    events.OriginUpkeep,
		operation: Overwrite,
		fileStage: "rewrite",
		checks:    []check{checkNotRolledBack, checkSearched, checkColumns, checkCarriedColumns, checkSpecIDs},
	},
	Relisting: {
		origin:    events.OriginUpkeep,
		operation: Replace,
		fileStage: "rewrite",
		keepsRows: true,
		checks:    []check{checkColumns, checkSpecIDs},
	},
}
