// Package pause is the stored state of the tables that a user has paused, and the request that changes it.
//
// A paused table takes no messages. That is no failure, and its maintenance and tasks go on.
package pause

import (
	"context"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// folder has one record for each paused table. Only its name matters, so one listing tells of all.
const folder = "_lakemill/paused/"

func key(table events.Table) string { return folder + string(table) + ".json" }

// Store records whether a table is paused.
func Store(ctx context.Context, files store.Store, table events.Table, paused bool) error {
	if !paused {
		return files.Delete(ctx, key(table))
	}
	data, err := store.EncodeRecord(struct{}{})
	if err != nil {
		return err
	}
	return files.Put(ctx, key(table), store.Bytes(data))
}

// List returns the paused tables.
func List(ctx context.Context, files store.Reader) (map[events.Table]bool, error) {
	objects, err := files.List(ctx, folder)
	tables := map[events.Table]bool{}
	for _, object := range objects {
		name, isRecord := strings.CutSuffix(strings.TrimPrefix(object.Key, folder), ".json")
		table, nameErr := events.ParseTable(name)
		if isRecord && nameErr == nil {
			tables[table] = true
		}
	}
	return tables, err
}

// Hint says how a table goes on.
func Hint(table events.Table) string {
	return "its events wait on the stream until you run: " + advice.Command("resume", table)
}
