package decode

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

func mirroring(format string) Options {
	pins := map[string]schema.Pin{"_key": {Type: schema.Type{Kind: schema.String}}}
	return Options{Format: format, Bucket: "B", Rows: rowbuild.Options{Key: []string{"_key"}, Pins: pins}}
}

func put(key, value string) Message {
	return Message{Stream: "KV_B", Subject: "$KV.B." + key, Sequence: 7, Body: []byte(value)}
}

func TestEachMessageOfABucketSetsOrDeletesItsKey(t *testing.T) {
	marked := func(name, value string) Message {
		m := put("a.b", "")
		m.Header = nats.Header{name: {value}}
		return m
	}
	const deleted = `{"_key":"a.b"}`
	for name, c := range map[string]struct {
		message     Message
		row, reason string
	}{
		"a value":          {message: put("a.b", `{"n":1}`), row: `{"_key":"a.b","_revision":7,"n":1}`},
		"an empty value":   {message: put("a.b", ""), row: `{"_key":"a.b","_revision":7}`},
		"a list of one":    {message: put("a.b", `[{"n":1}]`), row: `{"_key":"a.b","_revision":7,"n":1}`},
		"a false key":      {message: put("a.b", `{"_KEY":"c","_revision":1}`), row: `{"_key":"a.b","_revision":7,"_KEY_1":"c","_revision_1":1}`},
		"an explicit put":  {message: marked("KV-Operation", "PUT"), row: `{"_key":"a.b","_revision":7}`},
		"a delete":         {message: marked("KV-Operation", "DEL"), row: deleted},
		"a purge":          {message: marked("KV-Operation", "PURGE"), row: deleted},
		"an expiry":        {message: marked("Nats-Marker-Reason", "MaxAge"), row: deleted},
		"a filtered value": {message: put("a.b", `{"n":0}`), row: deleted},
		"a broken value":   {message: put("a.b", `{"n":`), row: deleted, reason: "not JSON"},
		"a bare value":     {message: put("a.b", `7`), row: deleted, reason: "format=value"},
		"several events":   {message: put("a.b", `{"n":1}{"m":2}`), row: deleted, reason: "holds 2 events"},
		"no event":         {message: put("a.b", `[]`), row: deleted, reason: "holds 0 events"},
	} {
		t.Run(name, func(t *testing.T) {
			options := mirroring(JSON)
			options.Transforms.Filter = compiled(t, `event._key == "a.b" && event.?n.orValue(1) > 0`)
			batch, rows := decodeAll(t, options, c.message)
			require.Equal(t, []string{c.row}, rows)
			require.Equal(t, c.row == deleted, batch.Rows.Ops[0] == rowbuild.DeleteNow)
			if c.reason == "" {
				require.Empty(t, batch.Rejects)
				return
			}
			require.Len(t, batch.Rejects, 1)
			require.Contains(t, batch.Rejects[0].Reason, c.reason)
			require.Equal(t, c.message.Body, batch.Rejects[0].Body)
		})
	}
}

func TestWhatNamesNoKeyOfTheBucketChangesNoRow(t *testing.T) {
	vetoed := put("a", "")
	vetoed.Header = nats.Header{"KV-Operation": {"DEL"}}
	vetoed.Refuse = "no"
	batch, rows := decodeAll(t, mirroring(JSON), text(`{"_key":"a"}`), put("*", `{}`), put("\xff", `{}`), put("a..b", "oops"), vetoed)
	require.Empty(t, rows)
	require.Len(t, batch.Rejects, 5)
}

func TestAValueThatIsTooHeavyDeletesItsKey(t *testing.T) {
	d, err := New(schema.Empty(), 0, mirroring(JSON))
	require.NoError(t, err)
	d.Reject(new(put("a", "{}")), "too heavy")
	require.Equal(t, []rowbuild.Op{rowbuild.DeleteNow}, d.Seal().Rows.Ops)
}

func TestAMirrorReadsValuesByTheTablesFormat(t *testing.T) {
	_, rows := decodeAll(t, mirroring(Value), put("a", "[1,2]"))
	require.Equal(t, []string{`{"_key":"a","_revision":7,"value":[1,2]}`}, rows)
	_, rows = decodeAll(t, mirroring(Bytes), put("a", "\xff"), put("b", ""))
	require.Equal(t, []string{`{"_key":"a","_revision":7,"value":"/w=="}`, `{"_key":"b","_revision":7,"value":""}`}, rows)
}
