package index_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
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

func save(t *testing.T, table *index.Index, entries map[string]string) {
	for key, value := range entries {
		require.NoError(t, table.Map(0).Set([]byte(key), []byte(value)))
	}
	require.NoError(t, table.Save([]byte("saved")))
}

func requireState(t *testing.T, table *index.Index, wantState string, want map[string]string) {
	t.Helper()
	state, err := table.State()
	require.NoError(t, err)
	require.Equal(t, wantState, string(state))
	got := map[string]string{}
	key := func(i int) []byte { return []byte(keys[i]) }
	require.NoError(t, table.Map(0).Lookup(len(keys), key, func(i int, value []byte) { got[keys[i]] = string(value) }))
	require.Equal(t, want, got)
}

func TestWhatWasSavedOutlivesTheStore(t *testing.T) {
	folder := t.TempDir()
	store := open(t, folder)
	entries := map[string]string{"ab": "1", "c": "2"}
	save(t, store.Index("a.b"), entries)
	store.Close()
	requireState(t, open(t, folder).Index("a.b"), "saved", entries)
}

func TestKeysAreRemovedOneByOneAndByTheirValue(t *testing.T) {
	table := open(t, t.TempDir()).Index("a.b")
	save(t, table, map[string]string{"a": "kept", "b": "useless", "c": "removed"})
	require.NoError(t, table.Map(0).Set([]byte("c"), nil))
	require.NoError(t, table.Map(0).Prune(func(value []byte) bool { return string(value) == "useless" }))
	save(t, table, nil)
	requireState(t, table, "saved", map[string]string{"a": "kept"})
}

func TestClearEmptiesOneTableAndLeavesTheOthers(t *testing.T) {
	store := open(t, t.TempDir())
	save(t, store.Index("a.b"), map[string]string{"a": "1"})
	save(t, store.Index("a.c"), map[string]string{"a": "2"})
	require.NoError(t, store.Index("a.b").Clear())
	requireState(t, store.Index("a.b"), "", map[string]string{})
	requireState(t, store.Index("a.c"), "saved", map[string]string{"a": "2"})
}

func TestADamagedStoreStartsEmpty(t *testing.T) {
	folder := t.TempDir()
	store := open(t, folder)
	save(t, store.Index("a.b"), map[string]string{"a": "1"})
	store.Close()
	manifests, err := filepath.Glob(filepath.Join(folder, "*", "MANIFEST-*"))
	require.NoError(t, err)
	require.NotEmpty(t, manifests)
	for _, manifest := range manifests {
		require.NoError(t, os.Remove(manifest))
	}
	requireState(t, open(t, folder).Index("a.b"), "", map[string]string{})
}

func TestPruneGoesOnPastWhatItHoldsInMemory(t *testing.T) {
	table := open(t, t.TempDir()).Index("a.b")
	for i := range 70_000 {
		require.NoError(t, table.Map(0).Set(fmt.Appendf(nil, "a%d", i), []byte("useless")))
	}
	save(t, table, map[string]string{"b": "useless", "c": "kept"})
	require.NoError(t, table.Map(0).Prune(func(value []byte) bool { return string(value) == "useless" }))
	save(t, table, nil)
	requireState(t, table, "saved", map[string]string{"c": "kept"})
}

func TestMapsAreApartAndAReadSeesWhatIsNotSavedYet(t *testing.T) {
	table := open(t, t.TempDir()).Index("a.b")
	for _, key := range keys {
		require.NoError(t, table.Map(0).Set([]byte(key), []byte("first")))
		require.NoError(t, table.Map(1).Set([]byte(key), []byte("second")))
	}
	var got []string
	require.NoError(t, table.Map(1).Each([]byte("a"), func(key, value []byte) { got = append(got, string(key)+"="+string(value)) }))
	require.Equal(t, []string{"a=second", "ab=second"}, got)
}
