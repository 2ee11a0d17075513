package row_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
)

func TestABufferEqualsASliceUnderPackingAndTruncating(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		var buffer row.Buffer
		var want [][]byte
		// marks[i] is the end of the first i rows.
		marks := []row.Mark{buffer.Mark()}
		for step := range 200 {
			switch at := random.IntN(len(marks)); random.IntN(20) {
			case 0:
				buffer.Truncate(marks[at])
				want = want[:at]
				marks = marks[:at+1]
			case 1, 2:
				buffer.Pack()
			case 3, 4:
				got := slices.Collect(buffer.Since(marks[at]))
				require.True(t, slices.EqualFunc(want[at:], got, bytes.Equal), "seed %d, step %d", seed, step)
			case 5:
				raiseFirstByte := func(r []byte) {
					if len(r) > 0 {
						r[0]++
					}
				}
				buffer.Edit(raiseFirstByte)
				for _, r := range want {
					raiseFirstByte(r)
				}
			default:
				size := random.IntN(1 << random.IntN(20))
				want = append(want, bytes.Repeat([]byte{byte(step)}, size))
				buffer.Append(want[len(want)-1])
				marks = append(marks, buffer.Mark())
			}
			require.Equal(t, len(want), buffer.Len())
		}
		require.True(t, slices.EqualFunc(want, slices.Collect(buffer.All()), bytes.Equal), "seed %d", seed)

		buffer.Release()
		require.Zero(t, buffer.Size())
		require.Zero(t, buffer.Held())
	}
}

func TestAPackedBufferHoldsLessAndStillKnowsItsSize(t *testing.T) {
	var buffer row.Buffer
	for range 10_000 {
		buffer.Append(bytes.Repeat([]byte("event"), 20))
	}
	require.Equal(t, buffer.Size(), buffer.Held())
	buffer.Pack()
	require.Equal(t, 10_000*104, buffer.Size())
	require.Less(t, buffer.Held(), buffer.Size()/10)
}
