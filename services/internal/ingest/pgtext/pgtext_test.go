package pgtext_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/pgtext"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

const misfit = "misfit"

// convert returns the value as JSON. A type may end in " array" or " range".
func convert(t *testing.T, typeName, text string) string {
	primitive, form, _ := strings.Cut(typeName, " ")
	field := pgmirror.Column{Type: primitive, Form: pgmirror.Form(form)}.Field()
	value, ok := pgtext.Append(nil, field, []byte(text))
	if !ok {
		return misfit
	}
	printed, end := row.AppendJSON(nil, field, value, 0)
	require.Len(t, value, end)
	return string(printed)
}

var cases = [][3]string{
	{"boolean", "t", "true"}, {"boolean", "f", "false"}, {"boolean", "true", misfit},
	{"int", "-2147483648", "-2147483648"}, {"int", "2147483648", misfit}, {"int", "", misfit}, {"int", "-", misfit},
	{"long", "-9223372036854775808", "-9223372036854775808"}, {"long", "9223372036854775808", misfit}, {"long", "1.0", misfit},
	{"float", "0.1", "0.1"}, {"float", "1e-45", "1e-45"}, {"float", "NaN", `"NaN"`}, {"float", "1e39", misfit},
	{"double", "-0", "-0"}, {"double", "5e-324", "5e-324"}, {"double", "-Infinity", `"-Infinity"`},
	{"double", "1.7976931348623157e+308", "1.7976931348623157e+308"},
	{"decimal(5,2)", "-999.99", `"-999.99"`}, {"decimal(5,2)", "1.500", `"1.50"`}, {"decimal(5,2)", "1000.00", misfit},
	{"decimal(5,2)", "0.001", misfit}, {"decimal(5,2)", "NaN", misfit}, {"decimal(5,2)", "-Infinity", misfit},
	{"decimal(38,0)", strings.Repeat("9", 38), strings.Repeat("9", 38)},
	{"date", "2024-02-29", `"2024-02-29"`}, {"date", "2023-02-29", misfit}, {"date", "infinity", misfit}, {"date", "-infinity", misfit},
	{"date", "0001-02-29 BC", `"0000-02-29"`}, {"date", "4714-11-24 BC", `"-4713-11-24"`}, {"date", "5874897-12-31", `"5874897-12-31"`},
	{"time", "23:59:59.999999", `"23:59:59.999999"`}, {"time", "24:00:00", misfit}, {"time", "10:00:00+02", misfit},
	{"timestamp", "1969-12-31 23:59:59.5", `"1969-12-31T23:59:59.5"`}, {"timestamp", "2026-01-01 00:00:00+00", misfit},
	{"timestamp", "294247-01-10 04:00:54.775807", `"294247-01-10T04:00:54.775807"`},
	{"timestamp", "294247-01-10 04:00:54.775808", misfit}, {"timestamp", "294276-12-31 23:59:59.999999", misfit},
	{"timestamptz", "0044-03-15 12:00:00.25+00 BC", `"-0043-03-15T12:00:00.25Z"`}, {"timestamptz", "infinity", misfit},
	{"timestamptz", "1900-01-01 00:00:00-00:53:28", `"1900-01-01T00:53:28Z"`}, {"timestamptz", "2026-01-01 00:00:00", misfit},
	{"uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`}, {"uuid", "a0", misfit},
	{"binary", `\x00ff10`, `"AP8Q"`}, {"binary", `\x`, `""`}, {"binary", `\x0`, misfit}, {"binary", "abc", misfit},
	{"string", "2026-01-01", `"2026-01-01"`}, {"string", "", `""`}, {"string", "\xff", misfit},

	{"int array", "{}", "[]"}, {"int array", "{1,NULL,-3}", "[1,null,-3]"},
	{"int array", "{{1,2},{3,4}}", misfit}, {"int array", "[0:1]={1,2}", misfit}, {"int array", "{1,2", misfit},
	{"string array", `{"","NULL",NULL,"a,b","{c}","q\"\\",é}`, `["","NULL",null,"a,b","{c}","q\"\\","é"]`},
	{"binary array", `{"\\x01",NULL}`, `["AQ==",null]`},
	{"timestamptz array", `{"2026-01-01 00:00:00+00"}`, `["2026-01-01T00:00:00Z"]`}, {"date array", "{2026-01-01,infinity}", misfit},

	{"int range", "[1,5)", `{"lower":1,"upper":5,"lower_inc":true,"upper_inc":false,"empty":false}`},
	{"int range", "(,)", `{"lower_inc":false,"upper_inc":false,"empty":false}`},
	{"int range", "empty", `{"lower_inc":false,"upper_inc":false,"empty":true}`},
	{"timestamp range", `(,"2026-01-01 10:00:00"]`, `{"upper":"2026-01-01T10:00:00","lower_inc":false,"upper_inc":true,"empty":false}`},
	{"string range", `["","a""b\\c,)"]`, `{"lower":"","upper":"a\"b\\c,)","lower_inc":true,"upper_inc":true,"empty":false}`},
	{"date range", "[2026-01-01,infinity)", misfit}, {"int range", "[1,5", misfit}, {"int range", "[1)", misfit},
}

func TestAValueIsConvertedExactlyOrNotAtAll(t *testing.T) {
	for _, c := range cases {
		require.Equal(t, c[2], convert(t, c[0], c[1]), "%s %s", c[0], c[1])
	}
}

// convert itself requires that whatever is taken is one whole value.
func TestDamagedTextGivesAWholeValueOrNone(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	const letters = `{}[](),"\-:+. 09`
	for _, c := range cases {
		for range 200 {
			text := []byte(c[1] + "0")
			text[dice.IntN(len(text))] = letters[dice.IntN(len(letters))]
			convert(t, c[0], string(text[dice.IntN(2):max(1, len(text)-dice.IntN(4))]))
		}
	}
}

func TestUnescapeUndoesTheEscapesOfCopy(t *testing.T) {
	const text = "a\tb\nc\rd\\N\\"
	require.Equal(t, text, string(pgtext.Unescape(nil, segment.AppendValue(nil, []byte(text)))))
	require.Equal(t, "\b\f\v", string(pgtext.Unescape(nil, []byte(`\b\f\v`))))
}
