package compress

import (
	"bytes"
	"io"
	"testing"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

func packedWith(t *testing.T, codec Codec, data []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	var err error
	switch codec {
	case None:
		return data
	case Snappy:
		return s2.EncodeSnappy(nil, data)
	case Gzip:
		w = gzip.NewWriter(&out)
	case Deflate:
		w, err = flate.NewWriter(&out, flate.BestSpeed)
	case Zstd:
		w, err = zstd.NewWriter(&out)
	}
	require.NoError(t, err)
	_, err = w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.Bytes()
}

func TestABlockMayFillItsLimitAndNoMore(t *testing.T) {
	data := bytes.Repeat([]byte("some text, "), 1000)
	for _, codec := range []Codec{None, Gzip, Zstd, Deflate, Snappy} {
		packed := packedWith(t, codec, data)
		d := Decompressor{Codec: codec, MaxWindow: 64 << 20}
		_, err := d.Block(packed, len(data)-1)
		require.ErrorIs(t, err, ErrTooLarge, codec)

		got, err := d.Block(packed, len(data))
		require.NoError(t, err, codec)
		require.Equal(t, data, got, codec)

		if codec != None {
			_, err = d.Block(packed[:len(packed)/2], len(data))
			require.Error(t, err, codec)
		}
	}
}

func TestAZstdFrameGetsNoMoreThanTheWindow(t *testing.T) {
	d := Decompressor{Codec: Zstd, MaxWindow: 1 << 10}
	_, err := d.Block(packedWith(t, Zstd, make([]byte, 1<<20)), 1<<30)
	require.True(t, IsWindowTooLarge(err), err)
}
