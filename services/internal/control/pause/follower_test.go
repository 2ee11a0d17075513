package pause

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

func TestAFollowerTellsOfEachChangeOnce(t *testing.T) {
	ctx := t.Context()
	files, err := store.NewDir(t.TempDir())
	require.NoError(t, err)
	var changed []events.Table
	f := &Follower{Files: files, OnChange: func(table events.Table) { changed = append(changed, table) }}

	require.NoError(t, Store(ctx, files, "a.one", true))
	require.False(t, f.Paused("a.one"))
	require.NoError(t, f.Refresh(ctx))
	require.NoError(t, f.Refresh(ctx))
	require.True(t, f.Paused("a.one"))
	require.Equal(t, []events.Table{"a.one"}, changed)

	changed = nil
	require.NoError(t, Store(ctx, files, "a.one", false))
	require.NoError(t, Store(ctx, files, "a.two", true))
	require.NoError(t, f.Refresh(ctx))
	require.False(t, f.Paused("a.one"))
	require.ElementsMatch(t, []events.Table{"a.one", "a.two"}, changed)
}
