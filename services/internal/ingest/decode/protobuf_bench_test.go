package decode

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func orderAsJSON(random *rand.Rand, id int) string {
	var items []string
	for range 1 + random.IntN(3) {
		items = append(items, fmt.Sprintf(`{"sku":"tea-%03d","quantity":%d,"price":%.2f}`, random.IntN(200), random.IntN(4), 99*random.Float64()))
	}
	placed := time.UnixMicro(1_772_323_200_000_000 + int64(id)*1_234_567).UTC().Format("2006-01-02T15:04:05.000000Z")
	return fmt.Sprintf(`{"order_id":%d,"placed_at":%q,"status":"paid","customer":{"id":%d,"country":"NO","member":%t},"items":[%s],`+
		`"total":%.2f,"currency":"EUR","session":"%016x","channel":"web","shipping":{"method":"parcel","days":%d}}`,
		id, placed, random.IntN(50_000), random.IntN(3) == 0, strings.Join(items, ","), 300*random.Float64(), random.Uint64(), random.IntN(6))
}

// BenchmarkProtobuf reports how many times faster orders are decoded from Protobuf than from JSON, on one core.
func BenchmarkProtobuf(b *testing.B) {
	const events = 5000
	file, err := os.ReadFile("../../../../testdata/order.proto")
	require.NoError(b, err)
	compiled, order := compileProtobuf(b, string(file), "Order")
	random := rand.New(rand.NewPCG(1, 1))
	var inJSON, inProtobuf []Message
	for id := range events {
		event := orderAsJSON(random, id)
		m := dynamicpb.NewMessage(order)
		require.NoError(b, protojson.Unmarshal([]byte(event), m))
		body, err := proto.MarshalOptions{Deterministic: true}.Marshal(m) // in the order of the numbers, as generated code has it
		require.NoError(b, err)
		inJSON = append(inJSON, text(event))
		inProtobuf = append(inProtobuf, Message{Body: body})
	}

	timeBatch := func(d *Decoder, messages []Message) time.Duration {
		start := time.Now()
		for i := range messages {
			if err := d.Decode(&messages[i]); err != nil {
				b.Fatal(err)
			}
		}
		rows := d.Seal().Rows.Rows
		require.Equal(b, events, rows.Len())
		rows.Release()
		return time.Since(start)
	}
	options := Options{Format: Protobuf}
	options.Reading.Schema = compiled
	ofProtobuf, err := New(schema.Empty(), 0, options)
	require.NoError(b, err)
	ofJSON, err := New(schema.Empty(), 0, Options{})
	require.NoError(b, err)

	// The best round of each is the one that other work disturbed least.
	bestProtobuf := time.Hour
	bestJSON := time.Hour
	for b.Loop() {
		bestProtobuf = min(bestProtobuf, timeBatch(ofProtobuf, inProtobuf))
		bestJSON = min(bestJSON, timeBatch(ofJSON, inJSON))
	}
	b.ReportMetric(float64(bestProtobuf)/events, "ns/event")
	b.ReportMetric(float64(bestJSON)/float64(bestProtobuf), "times-json")
}
