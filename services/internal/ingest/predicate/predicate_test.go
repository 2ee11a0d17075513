package predicate

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// rowsOf makes rows of JSON. Each of pins is NAME=TYPE.
func rowsOf(t *testing.T, pins []string, events ...string) (root *schema.Field, rows [][]byte) {
	options := rowbuild.Options{Pins: map[string]schema.Pin{}, OnMismatch: "fail"}
	for _, pin := range pins {
		name, text, _ := strings.Cut(pin, "=")
		parsed, err := schema.ParsePin(text)
		require.NoError(t, err)
		options.Pins[name] = parsed
	}
	builder, err := rowbuild.New(schema.Empty(), 0, options)
	require.NoError(t, err)
	var parsed tape.Tape
	for _, event := range events {
		_, err := parsed.Parse([]byte(event), 0)
		require.NoError(t, err, event)
		_, err = builder.Add(&rowbuild.Change{Row: parsed.Value(0)})
		require.NoError(t, err, event)
	}
	batch := builder.Seal()
	for r := range batch.Rows.All() {
		rows = append(rows, append([]byte{}, r...))
	}
	require.Len(t, rows, len(events))
	return batch.Schema, rows
}

func examples(t *testing.T) (*schema.Field, [][]byte) {
	return rowsOf(t, []string{"net=decimal(38,2)", "day=date", "uid=uuid", "labels=map<string,string>", "ratio=float", "opens=time",
		"owners=map<string,uuid>", "prices=map<string,decimal(9,2)>"},
		`{"n":9007199254740993,"name":"O'Hara","x":0.5,"at":"2026-01-01T00:00:00Z","day":"2026-01-01","net":123456789012345678901234.56,
			"user":{"id":1},"items":[{"sku":"a"}],"labels":{"k":"v"},"ratio":0.1,"id.orig":1,"opens":"13:30:00"}`,
		`{"n":9007199254740992,"name":"","x":"NaN","at":"2025-12-31T23:59:59.999999Z","net":-0.05,"user":{"mail":"m"},"items":[],
			"uid":"00000000-0000-4000-8000-00000000000a","labels":{},"ok":false}`,
		`{"n":0,"x":-0.0,"net":123456789012345678901234.57,"ok":true,"prices":{"k":1.5},
			"owners":{"k":"00000000-0000-4000-8000-00000000000a"}}`,
		`{}`)
}

func TestAConditionPicksItsRows(t *testing.T) {
	root, rows := examples(t)
	for text, want := range map[string]string{
		`row.n == 9007199254740993`:                         "0",
		`row.n != 0`:                                        "01",
		`!(row.n == 0)`:                                     "01",
		`0.5 > row.n`:                                       "2",
		`row.n in [0, 7]`:                                   "2",
		`!(row.n in [0, 7])`:                                "01",
		`row.n == 0 || row.name == ""`:                      "12",
		`!(row.n == 0 && row.name == "")`:                   "01",
		`row.x == 0`:                                        "2",
		`row.x != 0`:                                        "0",
		`row.ratio == 0.1`:                                  "0",
		`row.net == "123456789012345678901234.56"`:          "0",
		`row.net < 0 && row.net >= -0.05`:                   "1",
		`row.at < timestamp("2026-01-01T00:00:00Z")`:        "1",
		`row.day == timestamp("2026-01-01")`:                "0",
		`row.day < timestamp("2026-01-01T00:00:01Z")`:       "0",
		`row.opens == duration("13h30m")`:                   "0",
		`row.uid == "00000000-0000-4000-8000-00000000000A"`: "1",
		`row.ok`:                            "2",
		`!row.ok`:                           "1",
		`has(row.user)`:                     "01",
		`!has(row.user.id)`:                 "123",
		`!has(row.labels.k)`:                "123",
		`row.labels.k != "w"`:               "0",
		`row.items.exists(i, i.sku == "a")`: "0",
		`size(row.items) == 0`:              "1",
		`row["id.orig"] == 1`:               "0",
		`row.name.startsWith("O")`:          "0",
		`row.n == 0 || 1 / row.n == 0`:      "012",
		`row.?user.?id.orValue(0) == 0`:     "123",
		`row.net in ["123456789012345678901234.56", 0.001]`:       "0",
		`!(row.net in ["-0.05", 0.001])`:                          "02",
		`row.n in [1e6, 0.5]`:                                     "",
		`"id" in row.user`:                                        "0",
		`row.items.filter(i, has(i.sku)).exists(i, i.sku == "a")`: "0",
		`true`: "0123",
	} {
		got, err := picked(t, text, root, rows)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
}

// picked gives the indexes of the rows that match, or the error of the first row that has one.
func picked(t *testing.T, text string, root *schema.Field, rows [][]byte) (indexes string, err error) {
	p, err := Parse(text, root)
	require.NoError(t, err, text)
	matcher := p.Matcher(root)
	for i, r := range rows {
		matches, err := matcher.Matches(r)
		if err != nil {
			return "", err
		}
		if matches {
			indexes += fmt.Sprint(i)
		}
	}
	return indexes, nil
}

func TestANullAndANaNAreUnknownInEveryPart(t *testing.T) {
	root, rows := rowsOf(t, nil,
		`{"n":1,"x":0.5,"tags":["a",null],"xs":[1.5,"NaN"],"user":{"id":1}}`, `{"n":1,"x":"NaN","tags":["b"],"xs":[2.5]}`)
	for text, want := range map[string]string{
		`row.tags.exists(tag, tag != "a")`: "1",
		`!(row.tags[1] in ["a"])`:          "",
		`"a" in row.tags`:                  "0",
		`!("a" in row.tags)`:               "1",
		`row.xs.exists(x, x != 1.5)`:       "1",
		`row.x != row.n`:                   "0",
		`!(row.x + 1 > 3)`:                 "0",
		`has(row.user.id) == false`:        "1",
	} {
		got, err := picked(t, text, root, rows)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
}

func TestValuesOfDifferentTypesAreNotCompared(t *testing.T) {
	root, rows := examples(t)
	for text, want := range map[string]string{
		`row.name != row.n`:        "does not work on string and int",
		`row.name != ["a"]`:        "does not work on string and list",
		`row.x + 1 != "1"`:         "does not work on double and string",
		`!(row.n in [row.x, "1"])`: "does not work on int and string",
		`row.labels[1] == "v"`:     "not a string",
		`!(row.n in row.labels)`:   "not a string",
	} {
		_, err := picked(t, text, root, rows)
		require.ErrorContains(t, err, want, text)
	}
}

func TestARowThatCannotBeJudgedIsAnErrorWithNoValue(t *testing.T) {
	root, rows := examples(t)
	p, err := Parse(`int(row.name) == 1`, root)
	require.NoError(t, err)
	_, err = p.Matcher(root).Matches(rows[0])
	require.ErrorContains(t, err, "int(row.name)")
	require.NotContains(t, err.Error(), "Hara")
}

func TestASlipIsRefused(t *testing.T) {
	root, _ := examples(t)
	for text, want := range map[string]string{
		`row.nane == "a"`:                     "there is no column row.nane",
		`row.NAME == "a"`:                     "did you mean row.name?",
		`row.id.orig == 1`:                    `did you mean row["id.orig"]?`,
		`row.n.m == 1`:                        "there is no column row.n.m",
		`row.items.sku == "a"`:                "row.items is a list",
		`row.items.exists(i, i.skew == "a")`:  "there is no column row.items[].skew",
		`row.items[row.nn].sku == "a"`:        "there is no column row.nn",
		`row.items.exists(i, i.sku == 1)`:     "text in quotes",
		`"a" in row.items`:                    "compare what is in it",
		`row.n == "42"`:                       "row.n is of type long, so compare it with a number",
		`row.n in [1, "2"]`:                   "a number",
		`row.at < "2026-01-01"`:               "a time such as timestamp(",
		`row.uid == "ana"`:                    "a UUID",
		`row.net == 123456789012345678901.56`: "put it in quotes",
		`row.name != null`:                    "has(row.name)",
		`!("nane" in row)`:                    "there is no column row.nane",
		`"idd" in row.user`:                   "there is no column row.user.idd",
		`1 in row.labels`:                     "text in quotes",
		`row.items.filter(i, true).exists(i, i.skew == "a")`:     "there is no column row.items[].skew",
		`row.items.map(i, i.sku).exists(sku, sku == 1)`:          "text in quotes",
		`cel.bind(u, row.user, u.idd == 1)`:                      "there is no column row.user.idd",
		`"nane" != "a"`:                                          "reads no column",
		`row.n == 1 || "a" != "b"`:                               "reads no column",
		`row.ok || row.name`:                                     "row.name is of type string",
		`row.n == 9007199254740993.0`:                            "is rounded",
		`row.prices.k == "1.50"`:                                 "compare it with a number",
		`row.owners.k != "00000000-0000-4000-8000-00000000000A"`: "00000000-0000-4000-8000-00000000000a",
		`event.n == 1`:                                           "the only variable is row",
		`row.n + 1 == `:                                          "column",
		`"a"`:                                                    "not true or false",
	} {
		_, err := Parse(text, root)
		require.ErrorContains(t, err, want, text)
	}
}

func TestSQLGetsItsSpellingInCEL(t *testing.T) {
	root, _ := examples(t)
	for text, want := range map[string]string{
		`n = 42 AND NAME <> 'O''Hara'`:           `row.n == 42 && row.name != "O'Hara"`,
		`WHERE user.id IS NULL or x is not null`: `!has(row.user.id) || has(row.x)`,
		`n NOT IN (1, -2) AND NOT (ok = TRUE)`:   `!(row.n in [1, -2]) && !(row.ok == true)`,
		`"id.orig" in (1)`:                       `row["id.orig"] in [1]`,
		`at < '2026-01-01'`:                      `row.at < timestamp("2026-01-01")`,
		`day >= DATE '2026-01-01'`:               `row.day >= timestamp("2026-01-01")`,
		`name LIKE 'O%' OR name like '%a'`:       `row.name.startsWith("O") || row.name.endsWith("a")`,
		`name = 'a( b )'`:                        `row.name == "a( b )"`,
		`( n = 1 )`:                              `(row.n == 1)`,
		`"name" != 'a'`:                          `row.name != "a"`,
		`"nane" <> 'a'`:                          ``,
		`row.name = "n"`:                         ``,
		`name = name || name`:                    ``,
		`name LIKE 'a\%'`:                        ``,
		`NOT n = 1`:                              ``,
		`name LIKE 'a_b%'`:                       ``,
		`n IN (`:                                 ``,
		`name LIKE`:                              ``,
		`IS NULL`:                                ``,
	} {
		_, err := Parse(text, root)
		require.Error(t, err, text)
		_, hint, _ := strings.Cut(err.Error(), "would be: ")
		require.Equal(t, want, hint, text)
	}
}

func FuzzParse(f *testing.F) {
	root := schema.Stored{}
	require.NoError(f, json.Unmarshal([]byte(`{"type":"struct","fields":[{"id":1,"name":"a","type":"long"}]}`), &root))
	for _, seed := range []string{`a in (1,'`, `row.a == 1`, `a like '`, `row[row.a] == 1`, `row.exists(k, k == "a")`, `row == 1`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse(text, root.Root)
		require.NotEqual(t, p == nil, err == nil)
	})
}

func TestAPartOfARowMatchesOnlyIfTheRestCannotMatter(t *testing.T) {
	root, rows := rowsOf(t, nil, `{"id":1}`, `{"id":2,"name":"bo"}`)
	isID := func(column schema.Path) bool { return column.Name() == "id" }
	for text, want := range map[string]bool{
		`row.id == 1`:                     true,
		`row.id == 1 || row.name == "bo"`: true,
		`row.id == 1 && !has(row.name)`:   false,
		`!has(row.name)`:                  false,
		`size(row) == 1`:                  false,
	} {
		p, err := Parse(text, root)
		require.NoError(t, err, text)
		matches, err := p.PartialMatcher(root, isID).Matches(rows[0])
		require.NoError(t, err, text)
		require.Equal(t, want, matches, text)
	}
}
