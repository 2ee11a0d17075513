// Command stamp is a hook on the bus. Register it with qbeast.preCommitHook.stamp=example.stamp.
package main

import (
	"context"
	"log"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/pkg/hook"
)

type stamp struct{}

func (stamp) Run(_ context.Context, r hook.Request) (map[string]string, error) {
	if r.Rejected > r.AddedRows {
		return nil, hook.Refuse("%d events are broken, and only %d are not", r.Rejected, r.AddedRows)
	}
	return map[string]string{"write_id": r.CommitID, "team": r.Args["team"]}, nil
}

func main() {
	conn, err := nats.Connect(os.Getenv("LAKEMILL_NATS"), nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(hook.Serve(context.Background(), conn, "example.stamp", stamp{}))
}
