// Package demo generates the events of a web shop, for the demo, tests and benchmarks.
package demo

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// Generator gives the same events for the same seed and times.
type Generator struct {
	random *rand.Rand
	orders uint64
}

// New returns a generator.
func New(seed uint64) *Generator {
	return &Generator{random: rand.New(rand.NewPCG(seed, 0)), orders: seed % 1_000_000_000 * 1000}
}

func (g *Generator) pick(choices ...string) string { return choices[g.random.IntN(len(choices))] }

const timeLayout = "2006-01-02T15:04:05.000000Z"

// Order is about 400 bytes of JSON, with nesting, a list of objects and a field that is often absent.
func (g *Generator) Order(at time.Time) []byte {
	g.orders++
	event := fmt.Appendf(nil, `{"order_id":%d,"placed_at":%q,"status":%q,"customer":{"id":%d,"country":%q,"member":%t},"items":[`,
		g.orders, at.UTC().Format(timeLayout), g.pick("paid", "paid", "paid", "pending", "refunded"),
		g.random.IntN(50_000), g.pick("NO", "SE", "DE", "FR", "JP", "US", "BR"), g.random.IntN(3) == 0)
	cents := 0
	for i := range 1 + g.random.IntN(3) {
		quantity := 1 + g.random.IntN(4)
		price := 199 + 50*g.random.IntN(200)
		cents += quantity * price
		if i > 0 {
			event = append(event, ',')
		}
		event = fmt.Appendf(event, `{"sku":"%s-%03d","quantity":%d,"price":%.2f}`,
			g.pick("tea", "mug", "kettle", "filter"), g.random.IntN(200), quantity, float64(price)/100)
	}
	event = fmt.Appendf(event, `],"total":%.2f,"currency":"EUR","session":"%016x","channel":%q,"shipping":{"method":%q,"days":%d}`,
		float64(cents)/100, g.random.Uint64(), g.pick("web", "ios", "android"), g.pick("parcel", "express", "pick-up"), 1+g.random.IntN(6))
	if g.random.IntN(5) == 0 {
		event = fmt.Appendf(event, `,"coupon":%q`, g.pick("WELCOME", "WINTER", "FRIEND"))
	}
	return append(event, '}')
}

// Click is a small, flat event.
func (g *Generator) Click(at time.Time) []byte {
	return fmt.Appendf(nil, `{"at":%q,"customer_id":%d,"page":"/%s/%d","millis":%d}`,
		at.UTC().Format(timeLayout), g.random.IntN(50_000), g.pick("tea", "mug", "cart", "search"), g.random.IntN(200), 5+g.random.IntN(400))
}

// Stock is a count of one of a dozen articles.
func (g *Generator) Stock(at time.Time) []byte {
	return fmt.Appendf(nil, `{"sku":"%s-%03d","left":%d,"counted_at":%q}`,
		g.pick("tea", "mug", "kettle", "filter"), g.random.IntN(3), g.random.IntN(90), at.UTC().Format(timeLayout))
}

// Payment is for the last order. A wrong one has a negative amount.
func (g *Generator) Payment(at time.Time, wrong bool) []byte {
	cents := 199 + g.random.IntN(20_000)
	if wrong {
		cents = -cents
	}
	return fmt.Appendf(nil, `{"order_id":%d,"cents":%d,"paid_at":%q}`, g.orders, cents, at.UTC().Format(timeLayout))
}
