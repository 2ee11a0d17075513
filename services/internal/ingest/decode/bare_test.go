package decode

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func TestABareValueIsJSONOrElseText(t *testing.T) {
	for body, want := range map[string]string{
		"21.5":             `21.5`,
		"\ufeff -3\r\n":    `-3`,
		"true":             `true`,
		"ON\n":             `"ON"`,
		`"OFF"`:            `"OFF"`,
		"007":              `"007"`,
		"21.5 °C":          `"21.5 °C"`,
		"truth":            `"truth"`,
		`"a" or "b"`:       `"\"a\" or \"b\""`,
		"a: 1\nb: 2":       `"a: 1\nb: 2"`,
		`[1,2]`:            `[1,2]`,
		`{"a":{"b":true}}`: `{"a":{"b":true}}`,
	} {
		batch, rows := decodeAll(t, Options{Format: Value}, text(body))
		require.Equal(t, []string{`{"value":` + want + `}`}, rows, body)
		require.Empty(t, batch.Rejects, body)
	}
	_, rows := decodeAll(t, Options{Format: Value}, gzipped(t, "7"), text("null"))
	require.Equal(t, []string{`{"value":7}`, `{}`}, rows)
}

func TestABadBareValueIsARejectWithItsBody(t *testing.T) {
	for body, reason := range map[string]string{
		"":                        "the message is empty",
		" \n":                     "the message is empty",
		"caf\xe9":                 "not UTF-8",
		`{"a":`:                   "the text ends early",
		"21.5\n22\n":              "further lines",
		"{} {}":                   "more text after the value at byte 3",
		strings.Repeat("[", 2000): "nesting deeper",
	} {
		batch, rows := decodeAll(t, Options{Format: Value}, text(body))
		require.Empty(t, rows)
		require.Len(t, batch.Rejects, 1)
		require.Contains(t, batch.Rejects[0].Reason, reason)
		require.Equal(t, body, string(batch.Rejects[0].Body))
	}
}

func TestBytesKeepsEveryBodyAsItIs(t *testing.T) {
	wrongHeaders := text("x")
	wrongHeaders.Header = nats.Header{events.TypesHeader: {"{"}, events.EncodingHeader: {"br"}}
	messages := []Message{
		{}, text(" \n"), text("\x00\xff"), text(`{"a":1}`), wrongHeaders,
		gzipped(t, "7"), container(t, `{"name":"n","type":"int"}`, map[string]any{"n": 2}),
	}
	batch, rows := decodeAll(t, Options{Format: Bytes}, messages...)
	require.Empty(t, batch.Rejects)
	require.Len(t, rows, len(messages))
	require.Equal(t, schema.Binary, batch.Rows.Schema.Find("value").Last().Kind)
	for i, m := range messages {
		require.Equal(t, `{"value":"`+base64.StdEncoding.EncodeToString(m.Body)+`"}`, rows[i])
	}
}

func TestABareValueStaysWithinItsRoom(t *testing.T) {
	for _, name := range []string{Value, Bytes} {
		d, err := New(schema.Empty(), 0, Options{Format: name})
		require.NoError(t, err)
		long := text("[" + strings.Repeat("1,", 100_000) + "1]")
		long.Room = 100_000
		require.ErrorIs(t, d.Decode(&long), ErrNoRoom, name)
		require.Zero(t, d.Events())
	}
}

func FuzzABareValueIsOneRowOrOneReject(f *testing.F) {
	for _, seed := range []string{"1", "ON", `{"a":[1]}`, "[", "\xff", `"\ud800"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if findMarkedFormat(body) >= 0 {
			t.Skip("a container holds any number of events")
		}
		batch, rows := decodeAll(t, Options{Format: Value}, Message{Body: body})
		require.Equal(t, 1, len(rows)+len(batch.Rejects))
	})
}
