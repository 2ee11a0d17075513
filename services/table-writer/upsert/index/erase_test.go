package index_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

// secret does not compress, so it shows in a file that has it.
const secret = "q7Zk2Wv9Xp4Lm"

func holdsSecret(t *testing.T, folder string) bool {
	paths, err := filepath.Glob(filepath.Join(folder, "*", "*"))
	require.NoError(t, err)
	for _, path := range paths {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), secret) {
			return true
		}
	}
	return false
}

func TestForgetLeavesNoKeyInAnyFileAndSparesOtherTables(t *testing.T) {
	folder := t.TempDir()
	// Two processes have shared the folder, and only one comes back.
	stores := []*index.Store{open(t, folder), open(t, folder)}
	for _, store := range stores {
		save(t, store.Index("a.b"), map[string]string{secret: "1"})
		save(t, store.Index("a.other"), map[string]string{"c": "2"})
	}
	for _, store := range stores {
		store.Close()
	}
	require.True(t, holdsSecret(t, folder))

	store := open(t, folder)
	erased := store.Index("a.b")
	other := store.Index("a.other")
	requireState(t, erased, "saved", map[string]string{})
	requireState(t, other, "saved", map[string]string{"c": "2"})
	require.NoError(t, store.Forget(t.Context(), index.Erasures{"a.b": "first"}))

	require.False(t, holdsSecret(t, folder))
	require.ErrorContains(t, erased.Save([]byte("with holes")), "made again")
	requireState(t, store.Index("a.b"), "", map[string]string{})
	requireState(t, other, "saved", map[string]string{"c": "2"})
}

func TestAnIndexThatIsNewerThanTheErasureStays(t *testing.T) {
	folder := t.TempDir()
	erasures := index.Erasures{"a.b": "first"}
	store := open(t, folder)
	require.NoError(t, store.Forget(t.Context(), erasures))
	require.False(t, store.MayHoldAny())
	save(t, store.Index("a.b"), map[string]string{"c": "2"})
	store.Close()

	store = open(t, folder)
	require.NoError(t, store.Forget(t.Context(), erasures))
	requireState(t, store.Index("a.b"), "saved", map[string]string{"c": "2"})
	require.NoError(t, store.Forget(t.Context(), index.Erasures{"a.b": "second"}))
	requireState(t, store.Index("a.b"), "", map[string]string{})
}
