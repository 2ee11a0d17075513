package hashkey

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/store"
)

func TestATableKeepsItsKeyUntilItsGenerationIsRaised(t *testing.T) {
	files, err := store.NewDir(t.TempDir())
	require.NoError(t, err)
	first, err := New("the first key, which is long")
	require.NoError(t, err)
	second, err := New("the second key, which is long")
	require.NoError(t, err)

	require.ErrorContains(t, Key{}.Check(t.Context(), files, "a.b", 1), "no key is given")
	require.NoError(t, first.Check(t.Context(), files, "a.b", 1))
	require.NoError(t, first.Check(t.Context(), files, "a.b", 1))
	require.ErrorContains(t, second.Check(t.Context(), files, "a.b", 1), "is not the key")
	require.NoError(t, second.Check(t.Context(), files, "a.other", 1))
	require.NoError(t, second.Check(t.Context(), files, "a.b", 2))
}

func TestAKeyIsLongAndIsNotPrinted(t *testing.T) {
	_, err := New("short")
	require.ErrorContains(t, err, "at least 16 bytes")
	key, err := New("the first key, which is long")
	require.NoError(t, err)
	require.Equal(t, "*** {***}", fmt.Sprintf("%v %v", key, struct{ K Key }{key}))
}
