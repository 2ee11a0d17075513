package scan

import (
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPairingLeavesWhatOnlyOneSideHas(t *testing.T) {
	// The larger claim makes several buckets, whose notes go through the file.
	for _, claimed := range []int64{1, 4 * rowsPerBucket} {
		random := rand.New(rand.NewPCG(1, 2))
		scratch := t.TempDir()
		pairs := newPairing(claimed, scratch)
		var values [2][]int
		surplus := map[int]int{}
		for side, sign := range []int{1, -1} {
			for place := range int64(5000) {
				value := random.IntN(2000)
				values[side] = append(values[side], value)
				surplus[value] += sign
				require.NoError(t, pairs.add(side, place, []byte(strconv.Itoa(value))))
			}
		}
		require.Equal(t, claimed > 1, pairs.fileSize > 0)
		const paired = -1
		pair := func(side int) func(int64) { return func(place int64) { values[side][place] = paired } }
		require.NoError(t, pairs.match(t.Context(), pair(leftSide), pair(arrivedSide)))
		pairs.close()

		for side, sign := range []int{1, -1} {
			left := map[int]int{}
			for _, value := range values[side] {
				left[value]++
			}
			for value, count := range surplus {
				require.Equal(t, max(sign*count, 0), left[value], "side %d, value %d", side, value)
			}
		}
		files, err := os.ReadDir(scratch)
		require.NoError(t, err)
		require.Empty(t, files)
	}
}

// BenchmarkPairing shows that the memory stays about the same, and the time for a row too, when a commit rewrites eight
// times the rows.
func BenchmarkPairing(b *testing.B) {
	for _, rows := range []int64{500_000, 4_000_000} {
		b.Run(strconv.FormatInt(rows, 10), func(b *testing.B) {
			var heap runtime.MemStats
			for b.Loop() {
				pairs := newPairing(2*rows, b.TempDir())
				var text []byte
				for place := range rows {
					text = strconv.AppendInt(text[:0], place, 10)
					if pairs.add(leftSide, place, text) != nil || pairs.add(arrivedSide, place, text) != nil {
						b.Fatal("cannot write the notes")
					}
				}
				measure := func(place int64) {
					if place == rows-1 {
						runtime.GC()
						runtime.ReadMemStats(&heap)
					}
				}
				require.NoError(b, pairs.match(b.Context(), measure, func(int64) {}))
				pairs.close()
			}
			b.ReportMetric(float64(heap.HeapAlloc)/(1<<20), "MiB")
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(int64(b.N)*rows), "ns/row")
		})
	}
}
