package main

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/settings"
	"github.com/lakemill/lakemill/services/internal/wake"
	"github.com/lakemill/lakemill/services/lakemill/shop"
)

// demoSettings are for the demo's own tables only.
func demoSettings() *settings.File {
	var file settings.File
	for _, e := range []settings.Entry{
		{Table: "shop.orders", Key: "lakemill.commit.interval", Value: "2s"},
		{Table: "shop.orders", Key: "lakemill.partition-by", Value: "day(placed_at)"},
		{Table: "shop.orders", Key: "qbeast.preCommitHook.has_ids", Value: "check"},
		{Table: "shop.orders", Key: "qbeast.preCommitHook.has_ids.expr", Value: `columns["order_id"].nulls == 0`},
		{Table: "shop.clicks", Key: "hoodie.table.type", Value: "MERGE_ON_READ"},
		{Table: "shop.clicks", Key: "self-optimizing.rewrite-all-avro", Value: "true"},
		{Table: "shop.clicks", Key: "self-optimizing.min-plan-interval", Value: "15000"},
	} {
		e.Source = "--demo"
		file.Entries = append(file.Entries, e)
	}
	return &file
}

func runDemo(ctx context.Context, conn *nats.Conn, asJSON bool) error {
	c, err := client.New(conn)
	if err != nil {
		return err
	}
	commits, err := c.Subscribe(ctx, client.Filter{Kinds: []events.Kind{events.KindCommit}})
	if err != nil {
		return err
	}
	defer commits.Close()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return printEvents(ctx, commits, asJSON) })
	tasks.Go(func() error {
		generator := shop.New(uint64(time.Now().UnixNano()))
		for ok := true; ok; ok = wake.Sleep(ctx, 250*time.Millisecond) {
			now := time.Now()
			err := c.Publish(ctx, "shop.orders", generator.Order(now))
			if err == nil {
				err = c.Publish(ctx, "shop.clicks", generator.Click(now), generator.Click(now), generator.Click(now))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return tasks.Wait()
}
