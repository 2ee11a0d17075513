package relocation

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

func TestAURLGetsItsNewFormOnce(t *testing.T) {
	for name, c := range map[string]struct {
		table         events.Table
		old, url, key string
	}{
		"a file of the table":          {"a.t", "s3://old", "s3://old/a/t/data/f", "a/t/data/f"},
		"an imported file":             {"a.t", "s3://old", "s3://old/import/a/t/f", "import/a/t/f"},
		"the old place inside the new": {"a.t", "file:///new/a", "file:///new/a/a/t/data/gone", "a/t/data/gone"},
		"the new place inside the old": {"a.t", "file://", "file:///a/t/data/gone", "a/t/data/gone"},
		"a place in between":           {"a.t", "s3://old", "s3://between/a/t/data/f", "a/t/data/f"},
		"a name like its folders":      {"data.data", "s3://old", "s3://old/data/data/data/f", "data/data/data/f"},
		"a file of somebody else":      {"a.t", "s3://old", "s3://older/a/t/data/g", ""},
	} {
		files, err := store.NewDir("/new")
		require.NoError(t, err)
		moved := &table{
			Relocation: &Relocation{files: files}, name: c.table, oldRoots: []string{c.old}, stored: map[string]bool{"a/t/data/f": true},
		}
		want := c.url
		if c.key != "" {
			want = "file:///new/" + c.key
		}
		require.Equal(t, want, moved.newURL(c.url), name)
		require.Equal(t, want, moved.newURL(want), name)
	}
}
