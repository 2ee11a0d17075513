package decode

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

func keepingHeaders(names ...string) Options {
	var options Options
	options.Transforms.Headers = names
	options.Rows.Pins = map[string]schema.Pin{transform.HeadersColumn: {Type: schema.Type{Kind: schema.String}, Map: true}}
	return options
}

func withHeader(body string, header nats.Header) Message {
	return Message{Header: header, Body: []byte(body)}
}

func TestHeadersAreKeptByTheirNameInLowerCase(t *testing.T) {
	header := nats.Header{
		"Trace": {"a", "b"}, "trace": {"c"}, "When": {"2026-01-01"}, "Bad\xff": {"\xfe"}, events.TypesHeader: {`{"n":"int"}`},
	}
	messages := []Message{withHeader(`{"n":1}`, header), text(`{"n":2}`), withHeader(`{"n":3}`, nats.Header{"TRACE": {""}})}

	_, rows := decodeAll(t, keepingHeaders("*"), messages...)
	require.Equal(t, []string{
		`{"_nats":{"headers":{"bad�":"�","trace":"a, b, c","when":"2026-01-01"}},"n":1}`,
		`{"n":2}`,
		`{"_nats":{"headers":{"trace":""}},"n":3}`,
	}, rows)

	_, rows = decodeAll(t, keepingHeaders("when", "absent"), messages...)
	require.Equal(t, []string{`{"_nats":{"headers":{"when":"2026-01-01"}},"n":1}`, `{"n":2}`, `{"n":3}`}, rows)
}

func TestAnyNumberOfHeaderNamesMakesOneColumn(t *testing.T) {
	var messages []Message
	for i := range 2 * schema.MaxColumns {
		messages = append(messages, withHeader(`{"n":1}`, nats.Header{fmt.Sprint("h", i): {"x"}}))
	}
	batch, rows := decodeAll(t, keepingHeaders("*"), messages...)
	require.Equal(t, schema.Map, batch.Rows.Schema.Find(transform.HeadersColumn).Last().Kind)
	require.Zero(t, batch.Rows.Rescued)
	require.Equal(t, `{"_nats":{"headers":{"h3999":"x"}},"n":1}`, rows[3999])
}

func TestHeadersSurviveAReplayAndARoute(t *testing.T) {
	messages := []Message{withHeader("{\"n\":1}\n{\"n\":2}", nats.Header{"Token": {"secret"}, "Card": {"secret"}, "Trace": {"t"}})}
	for _, masked := range []bool{false, true} {
		options := keepingHeaders("*")
		if masked {
			options.Transforms.HashKey = []byte("a key of sixteen bytes")
			options.Transforms.Hash = []transform.Path{"_nats.headers.Token"}
			options.Transforms.Drop = []transform.Path{"_nats.headers.card"}
		}
		_, want := decodeAll(t, options, messages...)
		require.Contains(t, want[1], `"trace":"t"`)

		_, sections := routeAll(t, options, messages)
		_, routed := decodeAll(t, options, sections...)
		require.Equal(t, want, routed)

		strict := options
		strict.Transforms.Require = named(t, "never", "event.n > 5")
		refused, _ := decodeAll(t, strict, messages...)
		_, replayed := decodeAll(t, options, replayOf(refused.Rejects)...)
		require.Equal(t, want, replayed)

		if masked {
			require.Regexp(t, `"headers":{"token":"[0-9a-f]{64}","trace":"t"}`, want[0])
			require.NotContains(t, fmt.Sprintf("%s %s %s", refused.Rejects[0].Body, refused.Rejects[0].Headers, sections[0].Body), "secret")
		}
	}
}

func TestAnEventsOwnNATSFieldLeavesTheHeadersTheirMap(t *testing.T) {
	own := text(`{"_nats":{"q":1}}`)
	traced := withHeader(`{"_nats":{"q":2}}`, nats.Header{"Trace": {"t"}})
	_, rows := decodeAll(t, keepingHeaders("*"), own, traced)
	require.Equal(t, []string{`{"_nats_1":{"q":1}}`, `{"_nats_1":{"q":2},"_nats":{"headers":{"trace":"t"}}}`}, rows)

	// Here the field has its column before the table keeps headers.
	earlier, _ := decodeAll(t, Options{}, own)
	d, err := New(earlier.Rows.Schema, earlier.Rows.LastID, keepingHeaders("*"))
	require.NoError(t, err)
	require.NoError(t, d.Decode(&traced))
	require.Equal(t, schema.Map, d.Seal().Rows.Schema.Find("_nats_1.headers").Last().Kind)
}
