package fileinput

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/linkedin/goavro/v2"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// outcome has each event as compact JSON, and each broken one as "!" and its line.
type outcome struct {
	events, problems, notices []string
	types                     map[string]string
	err                       error
}

func read(t testing.TB, file io.Reader, name, flags string) (o outcome) {
	options := Options{Name: name, Notice: func(text string) { o.notices = append(o.notices, text) }}
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	options.AddFlags(set)
	require.NoError(t, set.Parse(strings.Fields(flags)))
	o.err = Read(file, options, func(event Event) error {
		var compact bytes.Buffer
		valid := json.Compact(&compact, event.JSON) == nil
		if o.types = event.Types; event.Problem == "" && valid {
			require.True(t, utf8.Valid(event.JSON) && event.JSON[0] == '{')
			o.events = append(o.events, compact.String())
			return nil
		}
		require.False(t, valid && strings.Contains("{[", compact.String()[:1]), "a reject could land: %s", &compact)
		require.True(t, event.Problem != "" || event.Types == nil, "only JSON input is left to the caller to check")
		o.events, o.problems = append(o.events, fmt.Sprint("!", event.Line)), append(o.problems, event.Problem)
		return nil
	})
	return o
}

type fileCase struct{ name, file, flags, want string }

// check also feeds each file a byte at a time, as a pipe may.
func check(t *testing.T, name string, cases []fileCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			for _, file := range []io.Reader{strings.NewReader(c.file), iotest.OneByteReader(strings.NewReader(c.file))} {
				o := read(t, file, name, c.flags)
				require.NoError(t, o.err)
				require.Equal(t, c.want, strings.Join(o.events, " "))
			}
		})
	}
}

func inUTF16(text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func TestPackingAndEncodings(t *testing.T) {
	const file, want = "{\"a\":\"é\"}\n{\"a\":\"€\"}\n", `{"a":"é"} {"a":"€"}`
	packer, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	check(t, "-", []fileCase{
		{"gzip", gzipped(file), "", want},
		{"zstd", string(packer.EncodeAll([]byte(file), nil)), "", want},
		{"byte-order mark", byteOrderMark + file, "", want},
		{"joined files", byteOrderMark + "{}\n" + byteOrderMark + "{}", "", "{} {}"},
		{"UTF-16", gzipped(inUTF16(file, unicode.LittleEndian, unicode.UseBOM)), "", want},
		{"UTF-16 without a mark", inUTF16(`{"a":"😀"}`, unicode.BigEndian, unicode.IgnoreBOM), "", `{"a":"😀"}`},
		{"lone surrogate", "\xff\xfe{\x00\"\x00\x00\xd8\"\x00:\x001\x00}\x00\n\x00{\x00}\x00", "", "!1 {}"},
		{"lone surrogate after U+FFFD", inUTF16("{\"a\":\"\uFFFD\"}\n{\"a\":\"", unicode.LittleEndian, unicode.UseBOM) +
			"\x00\xd8\"\x00}\x00", "", "{\"a\":\"\uFFFD\"} !2"},
		{"lone surrogate just before U+FFFD", "\xff\xfe{\x00\"\x00\x00\xd8\xfd\xff\"\x00:\x001\x00}\x00\n\x00{\x00}\x00", "", "!1 {}"},
		{"Windows-1252", "{\"a\":\"\xe9\"}\n{\"a\":\"\x80\"}\n", "", want},
		{"one bad line in UTF-8", "{\"a\":\"\xe9\"}\n" + file, "", "!1 " + want},
		{"one bad line in ASCII", "{}\n{\"a\":\"\xe9\"}\n", "", "{} !2"},
		{"Windows-1252 by flag", "{}\n{\"a\":\"\xe9\"}\n", "--encoding windows-1252", `{} {"a":"é"}`},
		{"UTF-8 by flag", "a,b\n\xe9,1\n", "--encoding utf-8", "!2"},
		{"empty", "", "", ""},
	})
}

func TestRefusals(t *testing.T) {
	for _, c := range []fileCase{
		{"workbook", "PK\x03\x04", "", "save it as CSV"},
		{"cut gzip", gzipped("{}\n{}\n")[:20], "", "cut off"},
		{"cut gzip of CSV", gzipped("a,b\n1,2\n")[:24], "", "cut off"},
		{"cut array", `[{},{}`, "", "cut off"},
		{"cut Parquet", "PAR1\x15abcdefghijkl", "", "Parquet"},
		{"wrong format", "{}", "--format avro", "not an Avro container"},
		{"format", "", "--format xml", "--format takes"},
		{"delimiter", "", "--delimiter ab", "--delimiter takes"},
		{"flag without effect", "", "--format json --decimal comma", "are for CSV"},
		{"header past the end", "a,b\n", "--header-line 5", "--header-line"},
	} {
		t.Run(c.name, func(t *testing.T) {
			require.ErrorContains(t, read(t, strings.NewReader(c.file), "-", c.flags).err, c.want)
		})
	}
}

func TestAnEventDoesNotWaitForTheNext(t *testing.T) {
	for _, start := range []string{"{}\n", "[{\"a\":\"é\"},\n{", "{\n \"a\": 1\n}\n"} {
		stop := errors.New("stop")
		file := io.MultiReader(strings.NewReader(start), readerFunc(func([]byte) (int, error) {
			t.Errorf("read past %q", start)
			return 0, io.EOF
		}))
		require.Equal(t, stop, Read(file, Options{}, func(Event) error { return stop }))
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestLimits(t *testing.T) {
	nested := func(levels int) string { return strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels) }
	o := read(t, strings.NewReader(nested(maxDepth)+"\n"+nested(maxDepth+1)+"\n{}"), "-", "")
	require.Equal(t, []string{nested(maxDepth), "!2", "{}"}, o.events)
	require.Contains(t, o.problems[0], "1000 levels")

	huge := strings.Repeat("x", maxEvent)
	for _, around := range [][3]string{{"{}\n{\"a\":\"", "\"}\n{}", "{} !2 {}"},
		{"a,b\nx,1\n", ",2\ny,3", `{"a":"x","b":1} !3 {"a":"y","b":3}`}} {
		o = read(t, io.MultiReader(strings.NewReader(around[0]), strings.NewReader(huge), strings.NewReader(around[1])), "-", "")
		require.Equal(t, around[2], strings.Join(o.events, " "))
		require.Contains(t, o.problems[0], "64 MiB")
	}
}

func TestAvro(t *testing.T) {
	var file bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file,
		Schema: `{"type":"record","name":"R","fields":[{"name":"n","type":"int"},{"name":"s","type":"string"}]}`})
	require.NoError(t, err)
	require.NoError(t, w.Append([]any{map[string]any{"n": 1, "s": "\xff"}, map[string]any{"n": 2, "s": "x"}}))
	o := read(t, strings.NewReader(gzipped(file.String())), "misnamed.csv", "")
	require.NoError(t, o.err)
	require.Equal(t, []string{"!1", `{"n":2,"s":"x"}`}, o.events)
	require.Equal(t, map[string]string{"n": "int", "s": "string", `["n","s"]`: "json"}, o.types)
}
