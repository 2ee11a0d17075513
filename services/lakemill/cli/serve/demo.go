package serve

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
	"github.com/lakemill/lakemill/services/lakemill/demo"
)

// demoSettings are for the demo's own tables only.
func demoSettings() *settings.File {
	var file settings.File
	for _, e := range []settings.Entry{
		{Table: "shop.orders", Key: "lakemill.commit.interval", Value: "2s"},
		{Table: "shop.orders", Key: "lakemill.partition-by", Value: "day(placed_at)"},
		{Table: "shop.orders", Key: "qbeast.preCommitHook.has_ids", Value: "check"},
		{Table: "shop.orders", Key: "qbeast.preCommitHook.has_ids.expr", Value: `addedRows == 0 || columns["order_id"].nulls == 0`},
		{Table: "shop.orders", Key: "lakemill.transform.require.has_items", Value: "size(event.items) > 0"},
		{Table: "shop.clicks", Key: "hoodie.table.type", Value: "MERGE_ON_READ"},
		{Table: "shop.clicks", Key: "self-optimizing.rewrite-all-avro", Value: "true"},
		{Table: "shop.clicks", Key: "self-optimizing.min-plan-interval", Value: "15000"},
		{Table: "shop.stock", Key: "hoodie.datasource.write.recordkey.field", Value: "sku"},
		{Table: "shop.stock", Key: "hoodie.datasource.write.precombine.field", Value: "counted_at"},
		{Table: "shop.payments", Key: "qbeast.preCommitHook.positive", Value: "check"},
		{Table: "shop.payments", Key: "qbeast.preCommitHook.positive.expr", Value: `columns["cents"].min > 0`},
	} {
		e.Source = "--demo"
		file.Entries = append(file.Entries, e)
	}
	return &file
}

func runDemo(ctx context.Context, conn *nats.Conn, domain string, asJSON bool) error {
	c, err := client.NewInDomain(conn, domain)
	if err != nil {
		return err
	}
	announced, err := c.Subscribe(ctx, client.Filter{Kinds: []events.Kind{events.KindCommit, events.KindFailure}})
	if err != nil {
		return err
	}
	defer announced.Close()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		if asJSON {
			return terminal.PrintEvents(ctx, announced, true)
		}
		return narrate(ctx, announced)
	})
	tasks.Go(func() error { return runShop(ctx, c) })
	return tasks.Wait()
}

// runShop publishes four times a second. After 3 s it sends a broken order, after 6 s one that fails a requirement,
// and after 8 s a payment that the table's check refuses.
func runShop(ctx context.Context, c *client.Client) error {
	const brokenOrderTick, emptyOrderTick, wrongPaymentTick = 12, 24, 32
	generator := demo.New(uint64(time.Now().UnixNano()))
	for tick := 0; ; tick++ {
		now := time.Now()
		batches := map[string][][]byte{"shop.orders": {generator.Order(now)}, "shop.stock": {generator.Stock(now)}}
		clicks := 3 + int(2*math.Sin(float64(tick)/40))
		for range clicks {
			batches["shop.clicks"] = append(batches["shop.clicks"], generator.Click(now))
		}
		if tick == brokenOrderTick {
			batches["shop.orders"] = append(batches["shop.orders"], []byte(`{"order_id": 7, "total": twelve}`))
		}
		if tick == emptyOrderTick {
			empty := fmt.Appendf(nil, `{"order_id":8,"placed_at":%q,"items":[]}`, now.UTC().Format(time.RFC3339))
			batches["shop.orders"] = append(batches["shop.orders"], empty)
		}
		if tick%4 == 0 {
			batches["shop.payments"] = [][]byte{generator.Payment(now, tick == wrongPaymentTick)}
		}
		for table, batch := range batches {
			if err := c.Publish(ctx, table, batch...); err != nil && !errors.Is(err, client.ErrNotJSON) {
				return err
			}
		}
		if !notify.Sleep(ctx, 250*time.Millisecond) {
			return nil
		}
	}
}

// narrate prints the events, and explains each kind of thing when it first happens.
func narrate(ctx context.Context, announced *client.Subscription) error {
	told := map[string]bool{}
	tell := func(holds bool, text string) {
		if holds && !told[text] {
			told[text] = true
			fmt.Printf("\n%s\n\n", terminal.Paint(terminal.Green, "  "+text))
		}
	}
	var rejected int64
	for {
		event, err := announced.Next(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		terminal.PrintEvent(event)
		c, _ := event.Commit() // a failure has none
		tell(event.Kind == events.KindFailure && event.Table == "shop.payments",
			"A check refused a negative payment. That table has failed and its events wait, while the others go on: lakemill status")
		tell(c.Table == "shop.orders" && len(c.CommitInfo.Tags) > 0,
			"A hook checked that commit, and its tag is in the snapshot: lakemill log shop.orders")
		rejected += c.Rejected
		tell(rejected > 0, "An order was not JSON. It is kept with the reason, and the rest landed: lakemill rejects list shop.orders")
		tell(rejected > 1, "An order had no items, and failed a requirement. A hook judges a whole commit, and a requirement one event: "+
			"lakemill rejects list shop.orders")
		tell(c.Table == "shop.clicks" && c.Operation == "append",
			"Clicks land as Avro beside an async optimizer, so three write settings were adjusted to be safe: "+
				"lakemill config explain shop.clicks")
		tell(c.Table == "shop.clicks" && c.Operation == "replace", "The optimizer turned that Avro into Parquet: lakemill describe shop.clicks")
		tell(c.Table == "shop.stock" && c.Operation == "overwrite",
			"Stock is keyed, so a new count replaces the old one: lakemill scan shop.stock")
	}
}
