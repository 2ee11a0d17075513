// Command downstream handles exactly the rows of each commit to a table: it writes them to a file of
// their own. Stop it at any time, and it goes on where it was.
//
//	go run ./docs/examples/downstream shop.orders ./out
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: downstream TABLE FOLDER")
	}
	log.Fatal(follow(context.Background(), os.Args[1], os.Args[2]))
}

func follow(ctx context.Context, table, folder string) error {
	c, err := client.Connect(cmp.Or(os.Getenv("LAKEMILL_NATS"), "nats://127.0.0.1:4222"))
	if err != nil {
		return err
	}
	defer c.Close()
	commits, err := c.Subscribe(ctx, client.Filter{Name: "downstream", Table: table, Kinds: []events.Kind{events.KindCommit}, FromStart: true})
	if err != nil {
		return err
	}
	defer commits.Close()
	for {
		event, err := commits.Next(ctx)
		if err != nil {
			return err
		}
		commit, err := event.Commit()
		if err == nil && event.Gap {
			err = fmt.Errorf("the commits before %d have left the bus", commit.SequenceNumber)
		}
		// A rewrite takes in no rows.
		if err == nil && commit.AddedRows > 0 {
			err = save(ctx, commit, folder)
		}
		if err != nil {
			return err
		}
	}
}

// save may run twice for the commit during which the job was stopped. The file is named after the commit
// and appears whole, so that does no harm.
func save(ctx context.Context, commit events.Commit, folder string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	part, err := os.CreateTemp(folder, "*.part")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	scan := exec.CommandContext(ctx, "lakemill", "scan", "--json", "--added="+commit.SnapshotID, "--", string(commit.Table))
	scan.Stdout, scan.Stderr = part, os.Stderr
	if err := cmp.Or(scan.Run(), part.Sync(), part.Close()); err != nil {
		return err
	}
	return os.Rename(part.Name(), filepath.Join(folder, fmt.Sprintf("%012d.jsonl", commit.SequenceNumber)))
}
