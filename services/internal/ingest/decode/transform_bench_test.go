package decode

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// BenchmarkTransforms decodes orders on one core, as they are and through a filter and a computed column.
func BenchmarkTransforms(b *testing.B) {
	const events = 5000
	random := rand.New(rand.NewPCG(1, 1))
	var messages []Message
	for id := range events {
		messages = append(messages, text(orderAsJSON(random, id)))
	}
	var shaping Options
	shaping.Transforms.Filter = compiled(b, "event.status != 'test'")
	shaping.Transforms.Set = named(b, "country", "event.customer.country")

	for name, options := range map[string]Options{"none": {}, "filter and set": shaping} {
		b.Run(name, func(b *testing.B) {
			d, err := New(schema.Empty(), 0, options)
			require.NoError(b, err)
			for b.Loop() {
				for i := range messages {
					if err := d.Decode(&messages[i]); err != nil {
						b.Fatal(err)
					}
				}
				d.Seal().Rows.Rows.Release()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*events), "ns/event")
		})
	}
}
