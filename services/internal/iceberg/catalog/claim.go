package catalog

import (
	"context"
	"errors"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// An external catalog also has other people's tables, which lakemill must leave alone. So a record in
// the warehouse claims each table that lakemill has written to.

const claimFolder = "_lakemill/outside/"

type claim struct {
	Catalog string `json:"catalog"`
}

func claimKey(name events.Table) string { return claimFolder + string(name) + ".json" }

// Claim records that lakemill writes to a table of the external catalog at a URL.
func Claim(ctx context.Context, warehouse store.Store, name events.Table, catalogURL string) error {
	data, err := store.EncodeRecord(claim{Catalog: catalogURL})
	if err != nil {
		return err
	}
	return warehouse.Put(ctx, claimKey(name), store.Bytes(data))
}

// Claimed lists the tables that lakemill has written to in an external catalog.
func Claimed(ctx context.Context, warehouse store.Reader) ([]events.Table, error) {
	objects, err := warehouse.List(ctx, claimFolder)
	var tables []events.Table
	for _, object := range objects {
		name, whole := strings.CutSuffix(strings.TrimPrefix(object.Key, claimFolder), ".json")
		if table, err := events.ParseTable(name); whole && err == nil {
			tables = append(tables, table)
		}
	}
	return tables, err
}

// Unclaimed reports whether the warehouse is known to have no claim on a table.
func Unclaimed(ctx context.Context, warehouse store.Reader, name events.Table) bool {
	_, err := warehouse.Stat(ctx, claimKey(name))
	return errors.Is(err, store.ErrNotFound)
}

// RefuseIfClaimed keeps a process that lacks --catalog from making a second table of the same events.
func RefuseIfClaimed(ctx context.Context, warehouse store.Reader, name events.Table) error {
	var stored claim
	err := store.ReadRecord(ctx, warehouse, claimKey(name), &stored)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return fault.Permanentf("give --catalog to every service, and to commands that take --warehouse",
		"%s is in the catalog at %s", name, stored.Catalog)
}
