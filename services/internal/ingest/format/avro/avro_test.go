package avro

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// roomy is a sink with memory to spare.
type roomy struct{ format.Sink }

func (roomy) Spare() int64 { return 1 << 30 }

func (roomy) Spend(int64) {}

// calls is a sink that writes down what it is given.
type calls struct {
	roomy
	all []string
}

func (c *calls) Declare(types *format.Types) { c.all = append(c.all, types.Header) }

func (c *calls) Reject(reason string, _ []byte) { c.all = append(c.all, reason) }

func (c *calls) Event(event tape.Value, _ []byte) error {
	c.all = append(c.all, string(event.JSON()))
	return nil
}

func TestAContainerIsTakenWholeOrNotAtAll(t *testing.T) {
	read := func(file []byte, limit int64) []string {
		var sink calls
		require.NoError(t, (&reader{limit: limit}).Read(&message.Message{Body: file}, &sink))
		return sink.all
	}
	file := written(t, recordOf(`"int"`), "null", map[string]any{"v": 1}, map[string]any{"v": 200})
	const asJSON = int64(len(`{"v":1}{"v":200}`))

	// The greater limit lets the reader hold the records, and the exact one makes it measure them.
	for _, limit := range []int64{format.MaxBody, asJSON} {
		require.Equal(t, []string{`{"[\"v\"]":"json","v":"int"}`, `{"v":1}`, `{"v":200}`}, read(file, limit))
		require.Equal(t, []string{"cannot read the Avro container: cannot read Avro record 2: the file is cut off"},
			read(file[:len(file)-1], limit))
	}
	require.Contains(t, strings.Join(read(file, asJSON-1), " "), "unpacks to more than 15 bytes")
}

// tapeSizes is a sink that counts the events, and notes the largest tape that one came on.
type tapeSizes struct {
	roomy
	events, mostTokens int
}

func (*tapeSizes) Declare(*format.Types) {}

func (s *tapeSizes) Event(event tape.Value, _ []byte) error {
	s.events++
	s.mostTokens = max(s.mostTokens, len(event.Tape.Tokens))
	return nil
}

func TestALargeContainerOfSparseRecordsIsNotHeldWhole(t *testing.T) {
	const columns, records = 100, 5000
	var fields []string
	for i := range columns {
		fields = append(fields, fmt.Sprintf(`{"name":"optional_%d","type":["null","long"]}`, i))
	}
	schema := `{"type":"record","name":"r","fields":[` + strings.Join(fields, ",") + `]}`
	allNull := strings.Repeat(long(0), columns*records)

	var sink tapeSizes
	require.NoError(t, New(format.Options{}).Read(&message.Message{Body: framed(schema, "null", records, allNull)}, &sink))
	require.Equal(t, records, sink.events)
	require.LessOrEqual(t, sink.mostTokens, 1+2*columns, "the tape has one record at a time")
}

// BenchmarkRecords decodes a container of 1,000 records with this package, and with goavro alone.
func BenchmarkRecords(b *testing.B) {
	const schema = `{"type":"record","name":"Order","fields":[
		{"name":"id","type":"long"},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},
		{"name":"customer","type":{"type":"record","name":"Customer","fields":[
			{"name":"id","type":"long"},{"name":"email","type":"string"},{"name":"country","type":"string"}]}},
		{"name":"total","type":"double"},
		{"name":"gift","type":"boolean"},
		{"name":"coupon","type":["null","string"]},
		{"name":"tags","type":{"type":"array","items":"string"}}]}`
	var orders []any
	for i := range 1000 {
		orders = append(orders, map[string]any{
			"id": i, "at": int64(1_772_323_200_000_000 + i), "total": float64(i) / 4, "gift": i%9 == 0,
			"customer": map[string]any{"id": 7 * i, "email": fmt.Sprintf("user%d@example.com", i), "country": "NO"},
			"coupon":   goavro.Union("string", "SAVE10"), "tags": []any{"web", "spring"},
		})
	}
	var file bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: schema})
	require.NoError(b, err)
	require.NoError(b, w.Append(orders))

	b.Run("lakemill", func(b *testing.B) {
		var records tape.Tape
		for b.Loop() {
			records.Reset()
			c, err := OpenContainer(bytes.NewReader(file.Bytes()))
			for err == nil {
				_, err = c.next(&records)
			}
			require.True(b, errors.Is(err, io.EOF))
		}
	})
	b.Run("goavro", func(b *testing.B) {
		for b.Loop() {
			r, err := goavro.NewOCFReader(bytes.NewReader(file.Bytes()))
			for err == nil && r.Scan() {
				_, err = r.Read()
			}
			require.NoError(b, err)
		}
	})
}
