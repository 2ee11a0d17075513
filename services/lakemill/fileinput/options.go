package fileinput

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Options say how to read one file. What is left empty is detected.
type Options struct {
	// Name is the file's, or "-".
	Name string
	// Notice is told of what was assumed.
	Notice func(string)

	Format, Encoding   string
	Delimiter, Decimal string
	HeaderLine         int
	NoHeader           bool
}

var (
	delimiterNames = map[string]byte{"tab": '\t', `\t`: '\t', "comma": ',', "semicolon": ';', "pipe": '|', "space": ' '}
	decimalMarks   = map[string]byte{".": '.', "point": '.', ",": ',', "comma": ','}
	encodingNames  = map[string]*charset{
		"": nil, "utf8": utf8Text, "utf16": utf16LE, "utf16le": utf16LE, "utf16be": utf16BE,
		"windows1252": windows1252, "cp1252": windows1252, "latin1": windows1252,
	}
)

// AddFlags adds the flags that settle what a file leaves open.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Format, "format", "", "json, csv, tsv, avro or parquet (default: by content, then by name)")
	flags.StringVar(&o.Encoding, "encoding", "", "utf-8, utf-16le, utf-16be or windows-1252 (default: detected)")
	flags.StringVar(&o.Delimiter, "delimiter", "", "the character between CSV cells, or tab (default: detected)")
	flags.StringVar(&o.Decimal, "decimal", "", "the decimal mark in CSV numbers: point or comma (default: detected)")
	flags.IntVar(&o.HeaderLine, "header-line", 0, "the CSV line with the column names; lines above it are skipped (default: detected)")
	flags.BoolVar(&o.NoHeader, "no-header", false, "the CSV has no header: name the columns column_1, column_2 and so on")
}

// Check refuses a flag's value that means nothing, and flags that contradict each other.
func (o Options) Check() error {
	_, knownEncoding := o.encoding()
	switch {
	case !slices.Contains([]string{"", "json", "jsonl", "ndjson", "csv", "tsv", "avro", "parquet"}, o.Format):
		return fmt.Errorf("--format takes json, csv, tsv, avro or parquet, not %q", o.Format)
	case !knownEncoding:
		return fmt.Errorf("--encoding takes utf-8, utf-16le, utf-16be or windows-1252, not %q", o.Encoding)
	case o.Delimiter != "" && o.delimiter() == 0:
		return fmt.Errorf("--delimiter takes tab, or one ASCII character that is not a quote or a line end, not %q", o.Delimiter)
	case o.Decimal != "" && decimalMarks[o.Decimal] == 0:
		return fmt.Errorf("--decimal takes point or comma, not %q", o.Decimal)
	case o.HeaderLine < 0:
		return errors.New("--header-line counts from 1")
	case o.HeaderLine > 0 && o.NoHeader:
		return errors.New("pass either --header-line or --no-header")
	case o.describesCSV() && o.Format != "" && o.Format != "csv" && o.Format != "tsv":
		return fmt.Errorf("--delimiter, --decimal, --header-line and --no-header are for CSV; drop them, or --format %s", o.Format)
	case o.Encoding != "" && (o.Format == "avro" || o.Format == "parquet"):
		return fmt.Errorf("--encoding is for text; drop it, or --format %s", o.Format)
	}
	return nil
}

// HasFlags reports whether any of the flags was given.
func (o Options) HasFlags() bool { return o.Format != "" || o.Encoding != "" || o.describesCSV() }

func (o Options) describesCSV() bool {
	return o.Delimiter != "" || o.Decimal != "" || o.HeaderLine > 0 || o.NoHeader
}

// encoding is nil unless the flags give one. It reports false for a name that it does not know.
func (o Options) encoding() (*charset, bool) {
	e, ok := encodingNames[strings.ReplaceAll(strings.ToLower(o.Encoding), "-", "")]
	return e, ok
}

// delimiter is zero unless the flags give one.
func (o Options) delimiter() byte {
	switch d := o.Delimiter; {
	case d == "" && o.Format == "tsv":
		return '\t'
	case len(d) == 1 && d[0] < 0x80 && !strings.Contains("\"\r\n", d):
		return d[0]
	}
	return delimiterNames[o.Delimiter]
}

// namedFormat is the text format that the file's name suggests, if any.
func (o Options) namedFormat() string {
	name := strings.ToLower(o.Name)
	name = strings.TrimSuffix(name, ".gz")
	name = strings.TrimSuffix(name, ".zst")
	switch filepath.Ext(name) {
	case ".json", ".jsonl", ".ndjson":
		return "json"
	case ".csv":
		return "csv"
	case ".tsv", ".tab":
		return "tsv"
	}
	return ""
}

func (o Options) notice(format string, args ...any) {
	if o.Notice != nil {
		o.Notice(fmt.Sprintf(format, args...))
	}
}
