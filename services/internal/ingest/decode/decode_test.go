package decode

import (
	"bytes"
	"compress/gzip"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// decodeAll decodes the messages as a writer does, and returns their batch with its rows as JSON.
func decodeAll(t *testing.T, options Options, messages ...Message) (Batch, []string) {
	d, err := New(schema.Empty(), 0, options)
	require.NoError(t, err)
	for _, m := range messages {
		parallel := d.DecodeParallel([][]byte{m.Body, m.Body}, 2)
		m.Predecoded = parallel.At(0)
		require.NoError(t, d.Decode(&m))
		parallel.Release()
	}
	batch := d.Seal()
	var rows []string
	for r := range batch.Rows.Rows.All() {
		rows = append(rows, rowtest.JSON(batch.Rows.Schema, r))
	}
	return batch, rows
}

func text(body string) Message { return Message{Body: []byte(body)} }

func container(t *testing.T, fields string, records ...any) Message {
	var file bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: `{"type":"record","name":"R","fields":[` + fields + `]}`})
	require.NoError(t, err)
	require.NoError(t, w.Append(records))
	return Message{Body: file.Bytes()}
}

func gzipped(t *testing.T, body string) Message {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(body))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return Message{Header: nats.Header{"content-encoding": {"gzip"}}, Body: packed.Bytes()}
}

func TestARejectCanBeReplayedAsItIsKept(t *testing.T) {
	whole := gzipped(t, " 7\n")
	avro := container(t, `{"name":"n","type":"int"},{"name":"s","type":"string"}`,
		map[string]any{"n": 2, "s": "\xff"}, map[string]any{"n": 3, "s": "x"})
	batch, rows := decodeAll(t, Options{}, whole, gzipped(t, `[{"n":1},8]`), avro)
	require.Equal(t, []string{`{"n":1}`, `{"n":3,"s":"x"}`}, rows)
	require.Len(t, batch.Rejects, 3)

	require.Equal(t, whole.Body, batch.Rejects[0].Body, "a whole message stays packed")
	require.EqualValues(t, whole.Header, batch.Rejects[0].Headers)
	require.Equal(t, "8", string(batch.Rejects[1].Body))
	require.Empty(t, batch.Rejects[1].Headers, "a part is no longer packed")
	require.Equal(t, "{\"n\":2,\"s\":\"\xff\"}", string(batch.Rejects[2].Body))
	require.Equal(t, []string{`{"[\"n\",\"s\"]":"json","n":"int","s":"string"}`}, batch.Rejects[2].Headers[events.TypesHeader])
	require.Equal(t, "the event has text that is not UTF-8", batch.Rejects[2].Reason)
}

func TestAnEnvelopeOpensEventsOfAnyFormat(t *testing.T) {
	avro := container(t, `{"name":"op","type":"string"},
		{"name":"before","type":{"type":"record","name":"Row","fields":[{"name":"id","type":"long"},{"name":"v","type":"string"}]}}`,
		map[string]any{"op": "d", "before": map[string]any{"id": 1, "v": "x"}})
	options := Options{Envelope: Debezium, Rows: rowbuild.Options{Key: []string{"id"}}}
	batch, rows := decodeAll(t, options, text(`{"op":"c","after":{"id":1,"v":"x"}}`), avro, text(""))
	require.Equal(t, []string{`{"id":1,"v":"x"}`, `{"id":1}`}, rows)
	require.Equal(t, []rowbuild.Op{rowbuild.Upsert, rowbuild.DeleteNow}, batch.Rows.Ops)
	require.Empty(t, batch.Rejects, "an empty message is a tombstone")
}

func TestEveryRowGetsTheColumnsOfItsOwnMessage(t *testing.T) {
	routes, err := subject.ParseRoutes("shop.{region}.{table} -> shop.{table}")
	require.NoError(t, err)
	from := func(subject string, sequence uint64) Message {
		return Message{Subject: subject, Sequence: sequence, Time: time.Unix(60, 0), Body: []byte(`{"region":1}`)}
	}
	options := Options{Transforms: transform.Options{Routes: routes, SourceColumns: true}}
	_, rows := decodeAll(t, options, from("shop.eu.orders", 1), from("shop.7.orders", 2))
	require.Equal(t, []string{
		`{"region":"eu","_nats":{"subject":"shop.eu.orders","sequence":1,"time":"1970-01-01T00:01:00Z"},"region_1":1}`,
		`{"region":"7","_nats":{"subject":"shop.7.orders","sequence":2,"time":"1970-01-01T00:01:00Z"},"region_1":1}`,
	}, rows)
}

func TestWhatWasDecodedEarlyYieldsToTheMessagesHeaders(t *testing.T) {
	refused := text(`{"n":2}`)
	refused.Refuse = "no"
	typed := text(`{"n":3,"list":[]}`)
	typed.Header = nats.Header{events.TypesHeader: {`{"list":"json"}`}}
	batch, rows := decodeAll(t, Options{}, text(`{"n":1}`), refused, text(`{"n":1}`), typed)
	require.Equal(t, []string{`{"n":1}`, `{"n":1}`, `{"n":3,"list":"[]"}`}, rows)
	require.Equal(t, "no", batch.Rejects[0].Reason)
}

func TestTheCounterCountsRowsAndRejects(t *testing.T) {
	count, err := EventCounter(Options{})
	require.NoError(t, err)
	for body, want := range map[string]uint64{`{}`: 1, "{}\noops\n[{},7]": 4, `[]`: 0, ``: 1} {
		require.Equal(t, want, count(&nats.Msg{Data: []byte(body)}), body)
	}
}

func TestOnlyARegisteredFormatIsAccepted(t *testing.T) {
	for _, name := range Formats() {
		_, err := New(schema.Empty(), 0, Options{Format: name})
		require.NoError(t, err)
	}
	_, err := New(schema.Empty(), 0, Options{Format: "no such format"})
	require.Error(t, err)
}
