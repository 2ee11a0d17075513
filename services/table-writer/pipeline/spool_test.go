package pipeline

import (
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func TestSpoolGivesBackWhatItTookUntilItIsReleased(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, spoolBlock - 1, spoolBlock, spoolBlock + 1, 2 * spoolBlock} {
		want, s := make([]byte, size), new(spool)
		_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(want)
		for rest := want; len(rest) > 0; {
			n, err := s.Write(rest[:min(len(rest), r.IntN(spoolBlock*3/2))])
			require.NoError(t, err)
			rest = rest[n:]
		}
		require.NoError(t, iotest.TestReader(s.reader(), want))
		require.Less(t, s.held(), int64(2*size+spoolBlock/2))
		late := s.reader()
		s.release()
		_, err := io.ReadAll(late)
		require.ErrorIs(t, err, os.ErrClosed)
	}
}
