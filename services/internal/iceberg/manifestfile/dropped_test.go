package manifestfile

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

// Here the two differ: iceberg-go's writer stores these values as null.
func TestPartitionValuesOutliveTheirColumns(t *testing.T) {
	for seed := range uint64(60) {
		h := history{dice: dice{rand.New(rand.NewPCG(seed, 0)), t}}
		shape := h.shape()
		h.add(shape, 4)
		entries := h.entries
		// Some of the files are from after a promotion.
		h.add(shape, 4)
		h.carryOver(h.evolved(shape))
		entries = append(entries, h.entries...)

		left := slices.DeleteFunc(h.evolved(shape).Schema.Fields(), func(iceberg.NestedField) bool { return h.IntN(4) > 0 })
		w, err := NewWriter(shapeOf(t, shape.Spec, left), h.content, 1)
		require.NoError(t, err)
		for _, entry := range entries {
			require.NoError(t, w.Existing(entry))
		}
		line, data, err := w.Close("s3://b/merged")
		require.NoError(t, err)
		_, listed, err := EncodeList(Snapshot{ID: 1, Sequence: 99}, []iceberg.ManifestFile{line})
		require.NoError(t, err)

		merged, err := iceberg.ReadManifest(listed[0], bytes.NewReader(data), false)
		require.NoError(t, err)
		require.Len(t, merged, len(entries))
		for i, entry := range entries {
			require.Equal(t, spelled(entry), spelled(merged[i]), "seed %d", seed)
		}
	}
}

// spelled gives a file's partition values in a form that a promotion does not change.
func spelled(entry iceberg.ManifestEntry) map[int]string {
	texts := map[int]string{}
	for id, value := range entry.DataFile().Partition() {
		if narrow, ok := value.(float32); ok {
			value = float64(narrow)
		}
		texts[id] = fmt.Sprint(value)
	}
	return texts
}
