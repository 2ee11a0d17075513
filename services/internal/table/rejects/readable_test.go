package rejects

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	return packed.String()
}

func TestABodyIsMadeReadable(t *testing.T) {
	const limit = 40
	whole := gzipped(t, "not  json")
	long := strings.Repeat("x", limit)
	for body, want := range map[string]Readable{
		"":                {Notation: Verbatim},
		"a\\  b\n":        {Text: "a\\  b\n", Notation: Verbatim, ShownBytes: 6},
		long:              {Text: long, Notation: Verbatim, ShownBytes: limit},
		long[1:] + "é":    {Text: long[1:], Notation: Verbatim, ShownBytes: limit - 1, Cut: true},
		"caf\xe9 \\ lait": {Text: `caf\xe9 \\ lait`, Notation: Escaped, ShownBytes: 11},
		"\x00\x01a":       {Text: "00000000  00 01 61" + strings.Repeat(" ", 42) + "|..a|\n", Notation: HexDump, ShownBytes: 3},

		whole:                {Text: "not  json", Notation: Verbatim, UnpackedFrom: "gzip", ShownBytes: 9},
		whole[:len(whole)-4]: {Text: "not  json", Notation: Verbatim, UnpackedFrom: "gzip", ShownBytes: 9, UnpackError: "unexpected EOF"},
		gzipped(t, long+"y"): {Text: long, Notation: Verbatim, UnpackedFrom: "gzip", ShownBytes: limit, Cut: true},

		string(zstd.EncodeTo(nil, []byte("abc"))): {Text: "abc", Notation: Verbatim, UnpackedFrom: "zstd", ShownBytes: 3},
	} {
		want.StoredBytes = len(body)
		reject := Reject{Body: []byte(body)}
		require.Equal(t, want, reject.ReadableBody(limit), "%q", body)
	}

	broken := Reject{Body: []byte(whole[:2] + strings.Repeat("\x00", 20))}
	readable := broken.ReadableBody(limit)
	require.Contains(t, readable.Text, "1f 8b 00", "what cannot be unpacked is shown as it is stored")
	require.NotEmpty(t, readable.UnpackError)
	require.True(t, readable.Cut)
}
