package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

// TestMain runs the examples against a lakemill of their own.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "lakemill-examples-")
	check(err)
	binary := filepath.Join(dir, "lakemill")
	check(exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "../../services/lakemill").Run())
	up := exec.Command(binary, "up", "--json", "--data", dir, "--nats-port", "0", "--http-port", "0")
	up.Env = []string{}
	out, err := up.StdoutPipe()
	check(err)
	check(up.Start())
	var greeting struct{ NATS, HTTP string }
	status := 1
	if json.NewDecoder(out).Decode(&greeting) == nil {
		natsURL = greeting.NATS
		gatewayURL = greeting.HTTP
		status = m.Run()
	}
	_ = errors.Join(up.Process.Kill(), up.Wait(), os.RemoveAll(dir))
	os.Exit(status)
}

// Under `lakemill up`, natsURL is nats://127.0.0.1:4222 and gatewayURL is http://127.0.0.1:8181.
var natsURL, gatewayURL string

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	ctx := context.Background()
	c, err := client.Connect(natsURL)
	check(err)
	defer c.Close()
	commits, err := c.Subscribe(ctx, client.Filter{Table: "shop.orders", Kinds: []events.Kind{events.KindCommit}})
	check(err)
	defer commits.Close()

	check(c.Publish(ctx, "shop.orders", []byte(`{"id": 1}`), []byte(`{"id": 2}`)))
	check(c.Flush(ctx, "shop.orders"))

	event, err := commits.Next(ctx)
	check(err)
	commit, err := event.Commit()
	check(err)
	fmt.Println(commit.Table, commit.Operation, commit.AddedRows)
	// Output: shop.orders append 2
}

// A Publisher packs events into few messages, and blocks while the bus takes each.
func ExamplePublisher() {
	ctx := context.Background()
	c, err := client.Connect(natsURL)
	check(err)
	defer c.Close()
	p, err := c.Publisher("web.clicks")
	check(err)
	for id := range 100_000 {
		check(p.Add(ctx, fmt.Appendf(nil, `{"id": %d}`, id)))
	}
	check(p.Sync(ctx))
	fmt.Println(p.Stored(), "events are stored")
	// Output: 100000 events are stored
}

func ExampleClient_PublishOnce() {
	ctx := context.Background()
	c, err := client.Connect(natsURL)
	check(err)
	defer c.Close()
	files, err := c.Subscribe(ctx, client.Filter{Table: "shop.refunds", Kinds: []events.Kind{events.KindFileAdded}})
	check(err)
	defer files.Close()

	for range 3 {
		check(c.PublishOnce(ctx, "shop.refunds", "refund-17", []byte(`{"id": 17}`)))
	}
	check(c.Flush(ctx, "shop.refunds"))

	event, err := files.Next(ctx)
	check(err)
	file, err := event.FileAdded()
	check(err)
	fmt.Println(file.Rows, "row, as", file.Format)
	// Output: 1 row, as parquet
}

// A subscription with a name goes on after the last event that was done.
func ExampleClient_Subscribe_named() {
	ctx := context.Background()
	c, err := client.Connect(natsURL)
	check(err)
	defer c.Close()
	for range 2 {
		check(c.Publish(ctx, "shop.visits", []byte(`{"page": "/"}`)))
		check(c.Flush(ctx, "shop.visits"))
	}

	for range 2 {
		commits, err := c.Subscribe(ctx, client.Filter{Name: "report", Table: "shop.visits", Kinds: []events.Kind{events.KindCommit}, FromStart: true})
		check(err)
		event, err := commits.Next(ctx)
		check(err)
		commit, err := event.Commit()
		check(err)
		fmt.Println("commit", commit.SequenceNumber)
		check(commits.Done(ctx))
		commits.Close()
	}
	// Output:
	// commit 1
	// commit 2
}
