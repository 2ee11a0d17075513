package e2e

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func bytesUnder(t *testing.T, folder string) (bytes int64) {
	t.Helper()
	require.NoError(t, filepath.Walk(folder, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			bytes += info.Size()
		}
		return err
	}))
	return bytes
}

func TestDescribeCountsAllThatATableStores(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up(recordKey + "id")
	j.commit("a.b", numbered(0, 5)...)
	j.commit("a.b", `{"id":1}`, "a reject")
	up.stop()

	type count struct{ Files, Bytes int64 }
	stored := read[struct {
		Stored struct{ Live, History, Metadata, Rejects count }
	}](j, "describe", "a.b")[0].Stored
	require.Positive(t, stored.History.Files, "the file that the update replaced")
	require.Equal(t, bytesUnder(t, j.warehouse+"/a/b/data"), stored.Live.Bytes+stored.History.Bytes)
	require.Equal(t, bytesUnder(t, j.warehouse+"/a/b/metadata"), stored.Metadata.Bytes)
	require.Equal(t, bytesUnder(t, j.warehouse+"/_lakemill/rejects"), stored.Rejects.Bytes)
	require.Regexp(t, `stored +.*: live data .*, history .*, metadata .*, rejects`, j.run("describe", "a.b", "--warehouse", j.warehouse))
}

func TestCleaningLeavesALogLine(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up("lakemill.rejects.keep=1s")
	j.commit("a.b", `{"id":1}`, "a reject")
	up.says("cleaned expired files")
	require.Regexp(t, `cleaned expired files.* table=a\.b deletes=[1-9]`, up.stderr.String())
}
