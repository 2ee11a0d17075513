package fileinput

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestJSON(t *testing.T) {
	check(t, "-", []fileCase{
		{"lines", "{\"a\":1}\r\n\r\n{\"a\":\"}\\\"\"}", "", `{"a":1} {"a":"}\""}`},
		{"joined", `{"a":1}{"a":2}, {"a":3}`, "", `{"a":1} {"a":2} {"a":3}`},
		{"array", `[{"a":[{"b":1}]}, {"a":2}]`, "", `{"a":[{"b":1}]} {"a":2}`},
		{"empty array", "[ ]\n", "", ""},
		{"pretty", "{\n  \"a\": [\n    {\"b\": 1}\n  ]\n}\n{\n\"a\": [\n{\n}\n]\n}", "", `{"a":[{"b":1}]} {"a":[{}]}`},
		{"not objects", `[{"a":1},2,"x,y",[{}],{"a":3}]`, "", `{"a":1} !1 !1 !1 {"a":3}`},
		{"bad element", `[{"a":1},{"a":oops},{"a":3}]`, "", `{"a":1} !1 {"a":3}`},
		{"open string", "{\"a\":\"x\n{\"a\":2}\n", "", `!1 {"a":2}`},
		{"open value", "{}\n{\"a\":\n{\"a\":3}\n{\"a\":4}", "", `{} !2 {"a":3} {"a":4}`},
		{"open list at the end", "{\"a\":[\n{\"a\":2}", "", `!1 {"a":2}`},
		{"stray text", "oops\n{}\n[INFO] up\n{} tail\n7\n  {}", "", `!1 {} !3 !4 !5 {}`},
		{"broken pretty", "{\n  \"a\": \"x,\n  \"b\": [\n    {\"c\": 1},\n    {\"c\": 2}\n  ]\n}\n{\n  \"a\": 2\n}", "", `!1 {"a":2}`},
		{"unclosed pretty", "{\n  \"a\":\n{\n  \"a\": 2\n}\n{\n  \"a\": 3\n}", "", `!1 {"a":2} {"a":3}`},
		{"pretty closed early", "{\n    \"x\": 1\n  },\n  \"b\": [\n    {\"c\": 1}\n  ]\n}\n{}", "", `!1 {}`},
		{"broken without indentation", "{\n\"a\": \"x,\n\"b\": [\n{\n},\n{\n}\n]\n}\n{\n}", "", `!1 {}`},
		{"broken in a pretty array", "[\n  {\n    \"a\": [\n      {\"c\": 1}\n  },\n  {\n    \"a\": 2\n  }\n]", "", `!2 {"a":2}`},
		{"bad value between cuddled brackets", "[{\n  \"a\": oops\n}, {\n  \"a\": 2\n}]", "", `!1 {"a":2}`},
		{"broken last in an array", "[\n{\"a\":1},\n{\"a\":\"x\n]", "", `{"a":1} !3`},
		{"by flag", "a,b\n1,2", "--format json", "!1 !2"},
	})
	check(t, "misnamed.csv", []fileCase{{"content first", `{"a":1}`, "", `{"a":1}`}})
}

func TestBrokenTextHoldsNoEvent(t *testing.T) {
	for text, want := range map[string]string{
		"{\"a\":\n":               `{"a":`,
		"1,2\r\n":                 "1,2",
		"{} tail":                 "# {} tail",
		"[1]":                     "# [1]",
		"{\n \"a\" [\n  {}\n ]\n": "{\n \"a\" [\n#   {}\n ]",
	} {
		require.Equal(t, want, string(broken([]byte(text), 1, "why").JSON))
	}
}

func FuzzJSONFile(f *testing.F) {
	for _, seed := range []string{"{\"a\":1}\n{\"a\":\n{}", `[{"a":[1,"]"]},2]`, "{\n  \"a\": {\n  },\n}\n", "\xff\xfe{\x00}\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		o := read(t, bytes.NewReader(file), "-", "--format json")
		var compact bytes.Buffer
		if json.Compact(&compact, file) == nil && utf8.Valid(file) && compact.Bytes()[0] == '{' && len(file) < maxDepth {
			require.Equal(t, compact.String(), strings.Join(o.events, " "))
		}
	})
}

func TestTheUsualMistakesInJSONAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":NaN}`: "NaN or Infinity", `{"a":[1,2,-Infinity]}`: "NaN or Infinity", `{"a":1, }`: "trailing comma", `{"a":[1,2,]}`: "trailing comma",
		`{"a":}`: "unexpected '}' at byte 5", `{} x`: "more text",
	} {
		require.Contains(t, WhyNotJSON([]byte(text)), want)
	}
}
