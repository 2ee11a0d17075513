package decode

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

var keyedOptions = Options{Rows: rowbuild.Options{Key: []string{"id"}, Ordering: []string{"version"}}}

func TestAKeyedTablesUpsertsAreDecodedOnTheFreeCores(t *testing.T) {
	d, err := New(schema.Empty(), 0, keyedOptions)
	require.NoError(t, err)
	upsert := `{"id":1,"version":1,"_hoodie_is_deleted":false}`
	first := text(upsert + upsert)
	require.NoError(t, d.Decode(&first))

	bodies := [][]byte{[]byte(upsert), []byte(`{"id":1,"version":2,"_hoodie_is_deleted":true}`), []byte(`{"id":1}`)}
	parallel := d.DecodeParallel(bodies, 2)
	defer parallel.Release()
	require.NotNil(t, parallel.rows.ByMessage[0])
	for i, body := range bodies {
		require.NoError(t, d.Decode(&Message{Body: body, Predecoded: parallel.At(i)}))
	}
	batch := d.Seal()
	require.Equal(t, []rowbuild.Op{rowbuild.Upsert, rowbuild.Upsert, rowbuild.Upsert, rowbuild.Delete}, batch.Rows.Ops)
	require.Len(t, batch.Rejects, 1)
}

// opaque is an envelope that keeps every event on the tape.
type opaque struct{ envelope.Envelope }

func (opaque) Transparent() (string, bool) { return "", false }

// keyedMessages makes an event for each message. Of each hundred, the given number are deletes.
func keyedMessages(deletes int) []Message {
	messages := make([]Message, 10_000)
	for i := range messages {
		body := fmt.Sprintf(`{"id":%d,"version":%d,"customer":"customer-%d","status":"shipped","total":%d.25,"paid":true,`+
			`"at":"2026-03-01T10:00:%02dZ","address":{"city":"Lisbon","zip":"1100-148"}}`, i*7919, i, i%977, i%500, i%60)
		if i*37%100 < deletes {
			body = fmt.Sprintf(`{"id":%d,"version":%d,"_hoodie_is_deleted":true}`, i*7919, i)
		}
		messages[i] = text(body)
	}
	return messages
}

// BenchmarkKeyed reports how many times faster a keyed table's events are decoded than by the tape alone, on one core.
func BenchmarkKeyed(b *testing.B) {
	for _, deletes := range []int{0, 10, 100} {
		b.Run(fmt.Sprintf("%d%% deletes", deletes), func(b *testing.B) {
			messages := keyedMessages(deletes)
			timeBatch := func(d *Decoder) time.Duration {
				start := time.Now()
				for i := range messages {
					if err := d.Decode(&messages[i]); err != nil {
						b.Fatal(err)
					}
				}
				d.Seal().Rows.Rows.Release()
				return time.Since(start)
			}
			fast, err := New(schema.Empty(), 0, keyedOptions)
			require.NoError(b, err)
			taped, err := New(schema.Empty(), 0, keyedOptions)
			require.NoError(b, err)
			taped.sink.own.envelope = opaque{taped.sink.own.envelope}

			// The best round of each is the one that other work disturbed least.
			bestFast := time.Hour
			bestTaped := time.Hour
			for b.Loop() {
				bestFast = min(bestFast, timeBatch(fast))
				bestTaped = min(bestTaped, timeBatch(taped))
			}
			b.ReportMetric(float64(bestFast)/float64(len(messages)), "ns/event")
			b.ReportMetric(float64(bestTaped)/float64(bestFast), "times-the-tape")
		})
	}
}
