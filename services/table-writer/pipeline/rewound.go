package pipeline

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// noteOpened records which rewind a run starts after. The setbacks from before a rewind name places on the stream, and
// would be taken for those of the messages that are read again.
func (p *Pipeline) noteOpened(state commit.State) {
	last := state.LastRewind()
	if p.lastRewind.Swap(last) != last {
		p.setbacks.veto = nil
		p.setbacks.split = nil
	}
}

// RestartIfRewound ends a run that began before a rewind in the newest version that the table's committer knows. It
// reports whether Progress may still have that run's positions. A run that it misses can commit nothing, but an idle one
// would not read the undone messages again.
func (p *Pipeline) RestartIfRewound() bool {
	head := p.table.Committer.Head()
	if head == nil || !head.Exists() {
		return false
	}
	state, err := commit.StateOf(head)
	if err != nil || state.LastRewind() == p.lastRewind.Load() {
		return false
	}
	if r := p.running.Load(); r != nil {
		r.restart()
	}
	return len(p.Progress.Read().Committed) > 0
}

// recordRollbacks gives an engine's rollback in an outside catalog the snapshot that tells subscribers of it. After a
// failure the next patrol or the next commit does so.
func (c *chores) recordRollbacks(ctx context.Context, head *catalog.Table) {
	if c.table.Shard > 0 {
		return
	}
	_, err := c.table.Committer.RecordRollbacks(ctx, head, commit.OwnerWriter, c.policy)
	if err != nil {
		c.log.Debug("a rollback is not recorded yet", "table", c.table.Name, "error", err)
	}
}
