package e2e

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/lakemill/demo"
)

// canonical spells a value so that two which the input rules call the same are equal: nulls are left
// out, numbers go by value, and times by instant. With bare set, so are values that show no type.
func canonical(value any, bare bool) any {
	switch v := value.(type) {
	case object:
		out := object{}
		for key, each := range v {
			if text, ok := each.(string); ok && key == "_rescued" {
				decoder := json.NewDecoder(strings.NewReader(text))
				decoder.UseNumber()
				_ = decoder.Decode(&each)
			}
			if each != nil && (!bare || hasScalar(each)) {
				out[key] = canonical(each, bare)
			}
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, each := range v {
			out[i] = canonical(each, bare)
		}
		return out
	case json.Number:
		exact, _ := new(big.Rat).SetString(string(v))
		if strings.ContainsAny(string(v), ".eE") {
			nearest, _ := v.Float64()
			exact.SetFloat64(nearest)
		}
		return json.Number(strings.TrimSuffix(strings.TrimRight(exact.FloatString(60), "0"), "."))
	case string:
		for _, layout := range []string{time.RFC3339Nano, "2006-01-02T15:04:05.999999999", "15:04:05.999999999"} {
			if t, err := time.Parse(layout, v); err == nil {
				return t.UTC().Truncate(time.Microsecond).Format(layout)
			}
		}
	}
	return value
}

func hasScalar(value any) bool {
	switch v := value.(type) {
	case object:
		for _, each := range v {
			if hasScalar(each) {
				return true
			}
		}
		return false
	case []any:
		return slices.ContainsFunc(v, hasScalar)
	}
	return value != nil
}

// requireRows compares in any order.
func requireRows(t testing.TB, want, got []object, bare bool) {
	t.Helper()
	spell := func(rows []object) []string {
		texts := make([]string, len(rows))
		for i, row := range rows {
			text, err := json.Marshal(canonical(row, bare))
			require.NoError(t, err)
			texts[i] = string(text)
		}
		slices.Sort(texts)
		return texts
	}
	wanted, found := spell(want), spell(got)
	require.Equal(t, len(wanted), len(found), "the number of rows")
	for i := range wanted {
		require.Equal(t, wanted[i], found[i])
	}
}

func readLines(t testing.TB, path string) (lines []string) {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	var in io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		in, err = gzip.NewReader(file)
		require.NoError(t, err)
	}
	scanner := bufio.NewScanner(in)
	for scanner.Buffer(nil, 1<<24); scanner.Scan(); {
		lines = append(lines, scanner.Text())
	}
	require.NoError(t, scanner.Err())
	return lines
}

func generated(count int) []string {
	generator, at := demo.New(1), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	lines := make([]string, count)
	for i := range lines {
		lines[i] = string(generator.Order(at.Add(time.Duration(i) * 1234567 * time.Microsecond)))
	}
	return lines
}

// inputCase is one paragraph of testdata/cases/input.txt.
type inputCase struct {
	name     string
	settings []string
	// commits are the bodies of each commit.
	commits             [][]string
	columns             map[string]string
	rows                []object
	rejects, partitions int
}

func readCases(t testing.TB, name string) (cases []inputCase) {
	for _, line := range readLines(t, filepath.Join("..", "testdata", "cases", name)) {
		verb, rest, _ := strings.Cut(line, " ")
		if verb == "#" {
			cases = append(cases, inputCase{name: rest, commits: [][]string{nil}, columns: map[string]string{}})
		}
		switch c := &cases[len(cases)-1]; verb {
		case "set":
			c.settings = append(c.settings, rest)
		case "send":
			body := regexp.MustCompile(`\\x..`).ReplaceAllStringFunc(rest, func(escape string) string {
				b, _ := strconv.ParseUint(escape[2:], 16, 8)
				return string([]byte{byte(b)})
			})
			c.commits[len(c.commits)-1] = append(c.commits[len(c.commits)-1], body)
		case "commit":
			c.commits = append(c.commits, nil)
		case "column":
			name, typ, _ := strings.Cut(rest, " ")
			c.columns[name] = typ
		case "row":
			c.rows = append(c.rows, parseLines[object](t, rest)...)
		case "rejects":
			c.rejects, _ = strconv.Atoi(rest)
		case "partitions":
			c.partitions, _ = strconv.Atoi(rest)
		}
	}
	return cases
}

type caseCheck func(t *testing.T, j *job, c inputCase, table, format string)

// eachCase lands every input case and every transform case in both formats, and calls check with its table.
func eachCase(t *testing.T, j *job, check caseCheck) {
	cases := slices.Concat(readCases(t, "input.txt"), readCases(t, "times.txt"), readCases(t, "transform.txt"))
	landCases(t, j, cases, map[string]string{"parquet": "lakemill.write.format=parquet", "avro": "lakemill.write.format=avro"}, check)
}

// eachKeyedCase does so for the keyed cases and both table types, which land as Parquet and as Avro.
func eachKeyedCase(t *testing.T, j *job, check caseCheck) {
	cases := slices.Concat(readCases(t, "keyed.txt"), readCases(t, "debezium.txt"))
	landCases(t, j, cases, map[string]string{"parquet": "hoodie.table.type=COPY_ON_WRITE", "avro": mergeOnRead}, check)
}

// landCases takes the setting that gives each format.
func landCases(t *testing.T, j *job, cases []inputCase, formats map[string]string, check caseCheck) {
	settings := []string{"lakemill.commit.interval=1h", "self-optimizing.enabled=false"}
	require.Greater(t, len(cases), 10)
	for i, c := range cases {
		for format, chosen := range formats {
			for _, setting := range append(c.settings, chosen) {
				settings = append(settings, fmt.Sprintf("table.%s.case%d.%s", format, i, setting))
			}
		}
	}
	j.up(settings...)
	for i, c := range cases {
		for format := range formats {
			t.Run(c.name+"/"+format, func(t *testing.T) {
				j, table := j.with(t), fmt.Sprintf("%s.case%d", format, i)
				for _, bodies := range c.commits {
					j.commit(table, bodies...)
				}
				check(t, j, c, table, format)
			})
		}
	}
}
