package committest

import (
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// StageRewind starts a rewind to a snapshot with today's columns, and stores its hold.
func (t *Table) StageRewind(target *catalog.Snapshot) *commit.Change {
	c := t.Begin()
	head := t.Head()
	c.Kind = commit.Rewind
	c.Operation = commit.Overwrite
	c.Cause = events.CauseRewind
	c.Columns = head.Columns()
	c.Before = head.Columns()
	c.Restore = &commit.Restoration{Target: target}
	require.NoError(t.T, c.Write.Hold(t.T.Context(), head))
	return c
}
