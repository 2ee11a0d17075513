package fileinput

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/lakemill/lakemill/services/internal/ingest/format/avro"
	"github.com/lakemill/lakemill/services/internal/platform/compress"
)

// startsWith peeks at a file's first bytes. It asks for no byte past the first that differs, which a slow pipe
// may not have yet.
func startsWith(in *bufio.Reader, magic string) bool {
	for i := range len(magic) {
		if start, _ := in.Peek(i + 1); len(start) <= i || start[i] != magic[i] {
			return false
		}
	}
	return true
}

// unpack decompresses a file that starts as gzip or zstd does.
func unpack(in *bufio.Reader) (*bufio.Reader, error) {
	decompressor := compress.Decompressor{MaxWindow: 128 << 20}
	switch {
	case startsWith(in, compress.GzipMagic):
		decompressor.Codec = compress.Gzip
	case startsWith(in, compress.ZstdMagic):
		decompressor.Codec = compress.Zstd
	default:
		return in, nil
	}
	unpacked, err := decompressor.Stream(in)
	if err != nil {
		return nil, err
	}
	return bufio.NewReaderSize(unpacked, lookAhead), nil
}

// binaryFormat returns "" for text.
func binaryFormat(in *bufio.Reader) string {
	switch {
	case startsWith(in, avro.Magic):
		return "avro"
	// A page or the footer follows the magic. Without that it may be a CSV header's first name.
	case startsWith(in, "PAR1\x15"):
		return "parquet"
	}
	return ""
}

// refuseForeign names the files that would otherwise become nothing but rejects.
func refuseForeign(in *bufio.Reader) error {
	for _, foreign := range [][2]string{
		{"PK\x03\x04", "a zip archive or a workbook; unpack it, or save it as CSV"},
		{"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"},
		{"\xfd7zXZ", "packed with xz; pipe it through xzcat"},
		{"\xff\xfe\x00\x00", "UTF-32; save it as UTF-8"},
		{"\x00\x00\xfe\xff", "UTF-32; save it as UTF-8"},
	} {
		if startsWith(in, foreign[0]) {
			return errors.New("the file is " + foreign[1])
		}
	}
	return nil
}

var (
	startOfJSON = regexp.MustCompile(`\A\s*(\[\s*)?(\{\s*["}]|\]\s*\z)`)
	lineOfJSON  = regexp.MustCompile(`(?m)^\s*\[?\{\s*("[^"]|\})`)
)

// textFormat tells JSON from CSV, and reads no further than it must.
func textFormat(text *source, options Options) string {
	named := options.namedFormat()
	tabular := named == "csv" || named == "tsv" || options.describesCSV()
	if c, ok := text.at(text.skipSpace(0)); !ok || !tabular && (c == '{' || c == '[') {
		return "json"
	}
	if tabular {
		if startOfJSON.Match(text.rest()) {
			return "json"
		}
		return "csv"
	}
	// The first line may be a broken one of JSON Lines.
	if lineOfJSON.Match(text.rest()) {
		return "json"
	}

	text.load(lookAhead)
	start := bytes.TrimSpace(text.rest())
	first, _, several := bytes.Cut(start, []byte("\n"))
	looksTabular := several && bytes.ContainsAny(first, ",;\t|") && !bytes.Contains(start, []byte("{"))
	if lineOfJSON.Match(start) || named == "json" && !looksTabular {
		return "json"
	}
	return "csv"
}

func cannotRead(line int, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is cut off at line %d", line)
	}
	return fmt.Errorf("cannot read line %d: %w", line, err)
}
