package index_test

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

var keys = []string{"a", "ab", "b", "c"}

func open(t *testing.T, folder string) *index.Store {
	store := index.NewStore(folder, 16<<20, slog.New(slog.DiscardHandler))
	t.Cleanup(store.Close)
	return store
}

func save(t *testing.T, table *index.Table, entries map[string]string) {
	for key, value := range entries {
		require.NoError(t, table.Set([]byte(key), []byte(value)))
	}
	require.NoError(t, table.Save([]byte("saved")))
}

func requireState(t *testing.T, table *index.Table, wantMark string, want map[string]string) {
	t.Helper()
	mark, err := table.Mark()
	require.NoError(t, err)
	require.Equal(t, wantMark, string(mark))
	got := map[string]string{}
	key := func(i int) []byte { return []byte(keys[i]) }
	require.NoError(t, table.Look(len(keys), key, func(i int, value []byte) { got[keys[i]] = string(value) }))
	require.Equal(t, want, got)
}

func TestWhatWasSavedOutlivesTheStore(t *testing.T) {
	folder := t.TempDir()
	store := open(t, folder)
	entries := map[string]string{"ab": "1", "c": "2"}
	save(t, store.Table("a.b"), entries)
	store.Close()
	requireState(t, open(t, folder).Table("a.b"), "saved", entries)
}

func TestKeysAreRemovedOneByOneAndByTheirValue(t *testing.T) {
	table := open(t, t.TempDir()).Table("a.b")
	save(t, table, map[string]string{"a": "kept", "b": "useless", "c": "removed"})
	require.NoError(t, table.Set([]byte("c"), nil))
	require.NoError(t, table.Prune(func(value []byte) bool { return string(value) == "useless" }))
	save(t, table, nil)
	requireState(t, table, "saved", map[string]string{"a": "kept"})
}

func TestClearEmptiesOneTableAndLeavesTheOthers(t *testing.T) {
	store := open(t, t.TempDir())
	save(t, store.Table("a.b"), map[string]string{"a": "1"})
	save(t, store.Table("a.c"), map[string]string{"a": "2"})
	require.NoError(t, store.Table("a.b").Clear())
	requireState(t, store.Table("a.b"), "", map[string]string{})
	requireState(t, store.Table("a.c"), "saved", map[string]string{"a": "2"})
}
