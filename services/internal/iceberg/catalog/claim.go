package catalog

import (
	"context"
	"errors"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// An outside catalog also has other people's tables, which lakemill must leave alone. So a record in
// the warehouse claims each table that it has written to.

const claimFolder = "_lakemill/outside/"

type claim struct {
	Catalog string `json:"catalog"`
}

func claimKey(name events.Table) string { return claimFolder + string(name) + ".json" }

func claimed(ctx context.Context, files store.Reader) (tables []events.Table, err error) {
	objects, err := files.List(ctx, claimFolder)
	for _, object := range objects {
		name, whole := strings.CutSuffix(strings.TrimPrefix(object.Key, claimFolder), ".json")
		if table, err := events.ParseTable(name); whole && err == nil {
			tables = append(tables, table)
		}
	}
	return tables, err
}

// refuseIfClaimed keeps a process that lacks --catalog from making a second table of the same events.
func refuseIfClaimed(ctx context.Context, files store.Reader, name events.Table) error {
	var c claim
	if err := store.ReadRecord(ctx, files, claimKey(name), &c); errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return fault.Permanentf("give --catalog to every service, and to commands that take --warehouse", "%s is in the catalog at %s", name, c.Catalog)
}
