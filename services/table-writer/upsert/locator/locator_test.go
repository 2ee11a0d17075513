package locator_test

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
	"github.com/lakemill/lakemill/services/table-writer/upsert/locator"
)

func newMaps(t *testing.T) locator.Maps {
	store := index.NewStore(t.TempDir(), 16<<20, slog.New(slog.DiscardHandler))
	t.Cleanup(store.Close)
	x := store.Index("a.b")
	return locator.Maps{Pages: x.Map(0), Paths: x.Map(1), PageLists: x.Map(2)}
}

func open(t *testing.T, maps locator.Maps, state *locator.State) *locator.Locator {
	l, err := locator.Open(maps, state)
	require.NoError(t, err)
	return l
}

func add(t *testing.T, l *locator.Locator, path string, rows int64) locator.Row {
	first, err := l.Add(path, rows)
	require.NoError(t, err)
	return first
}

func TestRowsAreFoundAcrossPagesThatFilesShare(t *testing.T) {
	maps := newMaps(t)
	var state locator.State
	l := open(t, maps, &state)
	small := add(t, l, "small", 3)
	large := add(t, l, "large", 5000)
	last := add(t, l, "last", 1)

	found, err := open(t, maps, &state).Find([]locator.Row{last, large + 4999, small + 2, large, large + 1024})
	require.NoError(t, err)
	require.Equal(t, map[string][]int64{"small": {2}, "large": {0, 1024, 4999}, "last": {0}}, found)
}

func TestTheRowsOfAForgottenFileAreLostAndTheirNeighboursStay(t *testing.T) {
	l := open(t, newMaps(t), &locator.State{})
	kept := add(t, l, "kept", 3)
	gone := add(t, l, "gone", 5000)
	require.NoError(t, l.Forget(l.Gone(func(path string) bool { return path == "kept" })))

	require.False(t, l.Knows("gone"))
	for _, row := range []locator.Row{gone, gone + 3000} {
		_, err := l.Find([]locator.Row{kept, row})
		require.ErrorIs(t, err, locator.ErrLost)
	}
	found, err := l.Find([]locator.Row{kept + 2})
	require.NoError(t, err)
	require.Equal(t, map[string][]int64{"kept": {2}}, found)
}

func TestAFileThatWasAddedAfterTheSavedStateDoesNotCount(t *testing.T) {
	maps := newMaps(t)
	var state locator.State
	l := open(t, maps, &state)
	add(t, l, "saved", 3)
	saved := state
	add(t, l, "unsaved", 2000)

	l = open(t, maps, &saved)
	require.True(t, l.Knows("saved"))
	require.False(t, l.Knows("unsaved"))
	next := add(t, l, "next", 5)
	found, err := l.Find([]locator.Row{next + 4})
	require.NoError(t, err)
	require.Equal(t, map[string][]int64{"next": {4}}, found)
}
