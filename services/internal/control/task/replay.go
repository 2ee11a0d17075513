package task

import "context"

// Replay sends a table's rejects through its pipeline again, each exactly once.
type Replay struct{}

// Kind implements Task.
func (Replay) Kind() string { return "replay" }

// Run implements WriterTask.
func (Replay) Run(ctx context.Context, table Table, progress *Progress) error {
	// A reject may be older than its row.
	if err := table.refuseIfMirror(table.resyncHint()); err != nil {
		return err
	}
	return table.ReplayRejects(ctx, progress)
}
