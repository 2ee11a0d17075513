package view

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

func TestAViewIsBehindSinceTheFirstCommitThatChangedRows(t *testing.T) {
	// Snapshot n is made at second n. The first two are archived, and the last is on the fourth after a rollback.
	m := &catalog.Metadata{}
	add := func(id, parent int64, operation string) {
		fields := catalog.SnapshotFields{ID: id, ParentID: &parent, Sequence: id, TimestampMS: 1000 * id}
		m.Snapshots = append(m.Snapshots, catalog.NewSnapshot(fields, catalog.Summary{"operation": operation}))
	}
	add(3, 2, commit.Replace)
	add(4, 3, commit.Append)
	add(5, 4, commit.Append)
	add(6, 4, commit.Append)
	asOf := time.UnixMilli(1500)

	for name, c := range map[string]struct {
		view, current int64
		want          time.Time
	}{
		"at the current snapshot":   {5, 5, time.Time{}},
		"only a compaction since":   {2, 3, time.Time{}},
		"two appends since":         {2, 5, time.UnixMilli(4000)},
		"archived commits since":    {1, 3, asOf},
		"rolled back":               {5, 4, asOf},
		"rolled back and continued": {5, 6, asOf},
	} {
		m.CurrentSnapshotID = c.current
		position := Position{SnapshotID: c.view, Sequence: c.view, AsOf: asOf}
		got := position.BehindSince(catalog.NewTable(nil, catalog.Identity{}, m))
		assert.True(t, c.want.Equal(got), "%s: %v", name, got)
	}
}

func TestAViewIsBehindAChangeOfColumnsThatHasNoSnapshot(t *testing.T) {
	position := Position{SnapshotID: 1, Sequence: 1, AsOf: time.UnixMilli(1500)}
	m := &catalog.Metadata{}
	m.CurrentSnapshotID = 1
	m.CurrentSchemaID = 1
	assert.Equal(t, position.AsOf, position.BehindSince(catalog.NewTable(nil, catalog.Identity{}, m)))
}
