package rejects

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lakemill/lakemill/services/internal/platform/compress"
)

// Notation says how a Readable's text stands for bytes.
type Notation string

// The notations.
const (
	// Verbatim is the bytes themselves.
	Verbatim Notation = "text"
	// Escaped is text in which each byte that is no printable UTF-8 is \xNN, and each backslash is doubled.
	Escaped Notation = "escaped"
	// HexDump is as `hexdump -C` prints it.
	HexDump Notation = "hex"
)

// Readable is a reject's body in a form that a person can read.
type Readable struct {
	Text     string   `json:"text"`
	Notation Notation `json:"notation"`
	// StoredBytes is the size of the body as it is stored.
	StoredBytes int `json:"storedBytes"`
	// UnpackedFrom is set if the stored body is compressed, and Text is of its content.
	UnpackedFrom compress.Codec `json:"unpackedFrom,omitempty"`
	// UnpackError says why a compressed body could not be unpacked to its end.
	UnpackError string `json:"unpackError,omitempty"`
	// ShownBytes is how many bytes Text stands for, and Cut is set if more follow.
	ShownBytes int  `json:"shownBytes"`
	Cut        bool `json:"cut"`
}

// ReadableBody gives up to limit bytes of the body, after unpacking it if it is gzip or zstd. A hex dump has a quarter
// of that, since it takes four characters and more for a byte.
func (r *Reject) ReadableBody(limit int) Readable {
	readable := Readable{StoredBytes: len(r.Body)}
	content := r.Body
	if codec := codecOf(r.Body); codec != "" {
		unpacked, err := unpackStart(codec, r.Body, limit+1)
		if err != nil {
			readable.UnpackError = err.Error()
		}
		if err == nil || len(unpacked) > 0 {
			readable.UnpackedFrom = codec
			content = unpacked
		}
	}

	shown := startOf(content, limit)
	escaped, oddBytes := escape(shown)
	const mostOddShare = 0.1
	switch {
	case oddBytes == 0:
		readable.Notation = Verbatim
		readable.Text = string(shown)
	case float64(oddBytes) <= mostOddShare*float64(len(shown)):
		readable.Notation = Escaped
		readable.Text = escaped
	default:
		shown = shown[:min(len(shown), limit/4)]
		readable.Notation = HexDump
		readable.Text = hex.Dump(shown)
	}
	readable.ShownBytes = len(shown)
	readable.Cut = len(shown) < len(content)
	return readable
}

// codecOf goes by the first bytes, since a message is often rejected because its header does not name the codec.
func codecOf(body []byte) compress.Codec {
	switch {
	case bytes.HasPrefix(body, []byte(compress.GzipMagic)):
		return compress.Gzip
	case bytes.HasPrefix(body, []byte(compress.ZstdMagic)):
		return compress.Zstd
	}
	return ""
}

// unpackStart returns up to limit bytes of the content, and beside an error those that came before it.
func unpackStart(codec compress.Codec, packed []byte, limit int) ([]byte, error) {
	const largestWindow = 64 << 20
	decompressor := compress.Decompressor{Codec: codec, MaxWindow: largestWindow}
	stream, err := decompressor.Stream(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(stream, int64(limit)))
}

// startOf returns up to limit bytes, and does not end within a character.
func startOf(content []byte, limit int) []byte {
	if len(content) <= limit {
		return content
	}
	end := limit
	for end > max(limit-utf8.UTFMax+1, 0) && !utf8.RuneStart(content[end]) {
		end--
	}
	return content[:end]
}

// escape gives the Escaped notation, and counts the bytes that it wrote as \xNN.
func escape(content []byte) (text string, oddBytes int) {
	var out strings.Builder
	for len(content) > 0 {
		character, size := utf8.DecodeRune(content)
		isInvalid := character == utf8.RuneError && size == 1
		isHidden := unicode.IsControl(character) && !strings.ContainsRune("\t\n\r", character)
		switch {
		case isInvalid || isHidden:
			oddBytes += size
			for _, odd := range content[:size] {
				fmt.Fprintf(&out, `\x%02x`, odd)
			}
		case character == '\\':
			out.WriteString(`\\`)
		default:
			out.WriteRune(character)
		}
		content = content[size:]
	}
	return out.String(), oddBytes
}
