package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/remote"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/registry"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// store opens the warehouse and the catalog, without touching either.
func (a *access) store() (store.Store, catalog.Catalog, error) {
	if a.s3Credentials != "env" && a.s3Credentials != "iam" {
		return nil, nil, usagef("--s3-credentials takes env or iam, not %q", a.s3Credentials)
	}
	o := a.outside
	if o.URL == "" && o.Warehouse+o.Token+o.Credential+o.TokenURL != "" || o.Credential == "" && (o.TokenURL != "" || o.Scope != "catalog") {
		return nil, nil, usagef("the --catalog-… flags need --catalog, and those for OAuth2 need --catalog-credential")
	}
	files, err := store.Open(store.Options{Location: a.warehouse, IAM: a.s3Credentials == "iam"})
	if err != nil {
		return nil, nil, err
	}
	o.IAM = a.s3Credentials == "iam"
	tables, err := registry.Open(o, files)
	if err != nil {
		return nil, nil, usageError{err}
	}
	return files, tables, nil
}

// catalog reads the tables directly if the warehouse was given, and else through a running service.
func (a *access) catalog(ctx context.Context) (catalog.Reader, error) {
	if a.warehouse != "" {
		files, tables, err := a.store()
		if _, isDir := files.(*store.Dir); isDir && err == nil {
			if _, err := files.Stat(ctx, ""); errors.Is(err, store.ErrNotFound) {
				return nil, usagef("there is no folder %s; correct --warehouse", a.warehouse)
			}
		}
		if err == nil {
			if err = store.CheckFormat(ctx, files); errors.Is(err, store.ErrNotFound) {
				err = nil
			}
		}
		return tables, err
	}
	b, err := a.bus()
	if err != nil {
		return nil, fault.New(fault.Retryable, err, fault.Hint(err)+", or read the tables directly with --warehouse")
	}
	return remote.Warehouse(ctx, b)
}

func (a *access) table(ctx context.Context, name events.Table) (*catalog.Table, error) {
	files, err := a.catalog(ctx)
	if err != nil {
		return nil, err
	}
	table, err := catalog.Read(ctx, files, name)
	if !errors.Is(err, catalog.ErrNoTable) {
		return table, err
	}
	return nil, suggest(ctx, files, name, err)
}

// suggest gives the error for a missing table the name that may have been meant.
func suggest(ctx context.Context, from catalog.Reader, name events.Table, err error) error {
	hint, least := "a table appears with its first commit; `lakemill tables` lists them", 4
	others, _ := from.Tables(ctx) // only for the hint
	for _, other := range others {
		distance := min(levenshtein.ComputeDistance(string(name), string(other)), 1+levenshtein.ComputeDistance(name.Name(), other.Name()))
		if distance < least && other != name {
			hint, least = fmt.Sprintf("did you mean %s?", other), distance
		}
	}
	return fault.New(fault.Permanent, err, hint)
}

// warnOfTypo is for commands that also take a table which does not exist yet.
func warnOfTypo(ctx context.Context, a *access, name events.Table) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := a.table(ctx, name); errors.Is(err, catalog.ErrNoTable) && strings.HasPrefix(fault.Hint(err), "did you mean") {
		warn("warning: " + fault.Describe(err))
	}
}
