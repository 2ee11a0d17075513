package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/lakemill/lakemill/pkg/client"
)

// A copy of a table starts with a load, and goes on from the snapshot that each answer ends at.
func ExampleGateway() {
	ctx := context.Background()
	c, err := client.Connect(natsURL)
	check(err)
	defer c.Close()
	gateway := client.Gateway{URL: gatewayURL}
	show := func(changes *client.Changes) {
		defer changes.Close()
		for {
			change, err := changes.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			check(err)
			fmt.Println(change.Op, string(change.Row))
		}
	}

	check(c.Publish(ctx, "shop.stock", []byte(`{"item": "tea"}`)))
	check(c.Flush(ctx, "shop.stock"))
	loaded, err := gateway.Load(ctx, "shop.stock")
	check(err)
	show(loaded)

	check(c.Publish(ctx, "shop.stock", []byte(`{"item": "rice"}`)))
	check(c.Flush(ctx, "shop.stock"))
	since, err := gateway.ChangesAfter(ctx, "shop.stock", loaded.SnapshotID)
	check(err)
	show(since)
	// Output:
	// insert {"item":"tea"}
	// insert {"item":"rice"}
}
