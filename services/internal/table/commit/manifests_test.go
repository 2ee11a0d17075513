package commit

import (
	"strconv"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

func TestWhichManifestsMerge(t *testing.T) {
	var manifests []iceberg.ManifestFile
	add := func(count int, specID, entries int32, bytes int64) {
		for range count {
			path := strconv.Itoa(len(manifests))
			manifests = append(manifests, iceberg.NewManifestFile(2, path, bytes, specID, 1).AddedFiles(entries).Build())
		}
	}
	groupSizes := func(outdated map[string]bool) (sizes []int) {
		for _, group := range groupForMerge(manifests, outdated) {
			sizes = append(sizes, len(group))
		}
		return sizes
	}

	add(mergeAt-1, 0, 1, 100)
	add(1, 1, 1, 100)
	add(1, 0, mergeAt, 100)
	require.Len(t, groupSizes(nil), mergeAt+1, "another spec or size class does not fill the class")
	require.Equal(t, 2, groupSizes(map[string]bool{"0": true, "16": true})[0], "those that lose a file merge at any size")

	add(1, 0, mergeAt-1, 100)
	require.Equal(t, []int{mergeAt, 1, 1}, groupSizes(nil))

	manifests = nil
	add(mergeAt, 0, 1, fullManifest)
	require.Len(t, groupSizes(nil), mergeAt, "full manifests stay as they are")

	manifests = nil
	add(20, 0, 1, fullManifest/2)
	require.Equal(t, []int{16, 4}, groupSizes(nil), "one merge is bounded")
}
