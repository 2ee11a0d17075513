package events_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/events"
)

func TestASubjectGivesItsKindAndTable(t *testing.T) {
	for subject, want := range map[string]events.Table{
		"lakemill.ingest.shop.orders":     "shop.orders",
		"lakemill.ingest.shop.orders.3.x": "shop.orders",
		"lakemill.ingest.orders":          "",
		"lakemill.ingest.Shop.orders":     "",
		"lakemill.ingest._lakemill.job":   "",
	} {
		kind, table := events.ParseSubject(subject)
		assert.Equal(t, events.KindIngest, kind, subject)
		assert.Equal(t, want, table, subject)
	}
	kind, _ := events.ParseSubject("other.ingest.shop.orders")
	assert.Empty(t, kind)
}

// A publisher that retries across an upgrade must still make the same id.
func TestAMessageIDIsFixedByTheTableAndTheKey(t *testing.T) {
	assert.Equal(t, "05ed2b6bd8d23f1bcba920e6388bee0d", events.MessageID("shop.orders", "1"))
	assert.NotEqual(t, events.MessageID("shop.orders", "1"), events.MessageID("shop.clicks", "1"))
}
