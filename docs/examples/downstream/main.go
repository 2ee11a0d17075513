// Command downstream keeps a copy of a table in a file, from the table's changes. Stop it at any time, and it goes on
// where it was. The file's first line has the snapshot that it stands at, and each further line is a row.
//
//	go run ./docs/examples/downstream shop.orders orders.jsonl
package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"os"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: downstream TABLE FILE")
	}
	log.Fatal(follow(context.Background(), os.Args[1], os.Args[2]))
}

func follow(ctx context.Context, table, file string) error {
	gateway := client.Gateway{
		URL:   cmp.Or(os.Getenv("LAKEMILL_URL"), "http://127.0.0.1:8181"),
		Token: os.Getenv("LAKEMILL_HTTP_READ_TOKEN"),
	}
	bus, err := client.Connect(cmp.Or(os.Getenv("LAKEMILL_NATS"), "nats://127.0.0.1:4222"))
	if err != nil {
		return err
	}
	defer bus.Close()
	commits, err := bus.Subscribe(ctx, client.Filter{Table: table, Kinds: []events.Kind{events.KindCommit}})
	if err != nil {
		return err
	}
	defer commits.Close()

	rows, err := readCopy(file)
	for err == nil {
		if failure := catchUp(ctx, gateway, table, rows, file); failure != nil {
			// The copy in memory may have half of a commit, and the one in the file never has.
			log.Print("will try again: ", failure)
			rows, err = readCopy(file)
		}
		awaitCommit(ctx, commits)
	}
	return err
}

// awaitCommit returns with the next commit event, and after ten seconds at the latest, since a drop has none. The event
// only says when to ask: the copy's own snapshot says what it lacks, so a missed or repeated event does no harm.
func awaitCommit(ctx context.Context, commits *client.Subscription) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if _, err := commits.Next(ctx); err != nil {
		<-ctx.Done()
	}
}

// catchUp applies all that the copy lacks, and saves it together with its new snapshot.
func catchUp(ctx context.Context, gateway client.Gateway, table string, rows *tableCopy, file string) error {
	if rows.snapshotID != "" {
		changes, err := gateway.ChangesAfter(ctx, table, rows.snapshotID)
		if err == nil {
			err = applyAll(changes, rows, file)
		}
		if !errors.Is(err, client.ErrGone) && !errors.Is(err, client.ErrNoTable) {
			return err
		}
		// The copy may hold rows that were erased, so it goes whether or not the table can be loaded now.
		log.Print("starting over: ", err)
		*rows = *newCopy()
		if err := rows.save(file); err != nil {
			return err
		}
	}
	changes, err := gateway.Load(ctx, table)
	if err != nil {
		return err
	}
	return applyAll(changes, rows, file)
}

func applyAll(changes *client.Changes, rows *tableCopy, file string) error {
	defer changes.Close()
	if changes.SnapshotID == rows.snapshotID {
		return nil
	}
	for {
		change, err := changes.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		rows.apply(change)
	}
	rows.snapshotID = changes.SnapshotID
	if err := rows.save(file); err != nil {
		return err
	}
	log.Printf("%s is at snapshot %s", file, rows.snapshotID)
	return nil
}
