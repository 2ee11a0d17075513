package access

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
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// Store opens the warehouse and the catalog, without touching either.
func (a *Flags) Store() (store.Store, catalog.Catalog, error) {
	if err := a.checkS3Credentials(); err != nil {
		return nil, nil, err
	}
	o := a.RESTCatalog
	if err := checkCatalogFlags(o); err != nil {
		return nil, nil, err
	}
	files, err := store.Open(store.Options{Location: a.Warehouse, IAM: a.s3Credentials == "iam"})
	if err != nil {
		return nil, nil, err
	}
	o.IAM = a.s3Credentials == "iam"
	tables, err := registry.Open(o, files)
	if err != nil {
		return nil, nil, command.WrongCall(err)
	}
	return files, tables, nil
}

// Bucket opens a whole bucket with the keys, the endpoint and the region that a warehouse would get.
func (a *Flags) Bucket(name string) (store.Reader, error) {
	if err := a.checkS3Credentials(); err != nil {
		return nil, err
	}
	return store.Open(store.Options{Location: "s3://" + name, IAM: a.s3Credentials == "iam"})
}

func (a *Flags) checkS3Credentials() error {
	if a.s3Credentials != "env" && a.s3Credentials != "iam" {
		return command.Usagef("--s3-credentials takes env or iam, not %q", a.s3Credentials)
	}
	return nil
}

// Catalog reads the tables directly if the warehouse was given, and else through a running service.
func (a *Flags) Catalog(ctx context.Context) (catalog.Reader, error) {
	if a.Warehouse != "" {
		return a.directCatalog(ctx)
	}
	b, err := a.Bus()
	if err != nil {
		return nil, fault.New(fault.Retryable, err, fault.Hint(err)+", or read the tables directly with --warehouse")
	}
	return remote.Warehouse(ctx, b)
}

// directCatalog opens --warehouse, unless it is a folder that does not exist or has a format that this release cannot read.
func (a *Flags) directCatalog(ctx context.Context) (catalog.Reader, error) {
	files, tables, err := a.Store()
	if err != nil {
		return nil, err
	}
	if _, isDir := files.(*store.Dir); isDir {
		_, err := files.Stat(ctx, "")
		if errors.Is(err, store.ErrNotFound) {
			return nil, command.Usagef("there is no folder %s; correct --warehouse", a.Warehouse)
		}
	}
	err = store.CheckFormat(ctx, files)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	return tables, nil
}

// Table loads a table that must exist.
func (a *Flags) Table(ctx context.Context, name events.Table) (*catalog.Table, error) {
	files, err := a.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	table, err := catalog.Read(ctx, files, name)
	if !errors.Is(err, catalog.ErrNoTable) {
		return table, err
	}
	return nil, Suggest(ctx, files, name, err)
}

// Suggest gives the error for a missing table the name that may have been meant.
func Suggest(ctx context.Context, from catalog.Reader, name events.Table, err error) error {
	hint := "a table appears with its first commit; `lakemill tables` lists them"
	leastEdits := 4
	others, _ := from.Tables(ctx) // without them, the general hint stays
	for _, other := range others {
		edits := levenshtein.ComputeDistance(string(name), string(other))
		// A wrong namespace counts as one edit.
		edits = min(edits, 1+levenshtein.ComputeDistance(name.Name(), other.Name()))
		if edits < leastEdits && other != name {
			hint = fmt.Sprintf("did you mean %s?", other)
			leastEdits = edits
		}
	}
	return fault.New(fault.Permanent, err, hint)
}

// WarnOfTypo is for commands that also take a table which does not exist yet.
func WarnOfTypo(ctx context.Context, a *Flags, name events.Table) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := a.Table(ctx, name); errors.Is(err, catalog.ErrNoTable) && strings.HasPrefix(fault.Hint(err), "did you mean") {
		terminal.Warn("warning: " + fault.Describe(err))
	}
}
