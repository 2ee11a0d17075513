package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// This file serves the read-optimized views. To an engine a view is a table, and not one of Iceberg's SQL views.

// viewHandler answers a request for the view of a version of a table.
type viewHandler func(w http.ResponseWriter, r *http.Request, head *catalog.Table) (any, error)

// orView lets a view answer a request for which there is no table. So a real table of the name wins.
func (g *gateway) orView(onTable handler, onView viewHandler) handler {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		result, tableErr := onTable(w, r)
		name, mayBeView := view.TableOf(r.PathValue("namespace") + "." + r.PathValue("table"))
		if !mayBeView || !errors.Is(tableErr, catalog.ErrNoTable) {
			return result, tableErr
		}
		head, err := g.table(name).Load(r.Context())
		if err != nil {
			return nil, err
		}
		served, err := g.servesView(r.Context(), head)
		if err != nil {
			return nil, err
		}
		if !served {
			return nil, tableErr
		}
		return onView(w, r, head)
	}
}

// listsView reports whether a table has a view by its metadata and its settings. It reads no file.
func (g *gateway) listsView(ctx context.Context, head *catalog.Table) (bool, error) {
	if !head.Exists() || view.HasMoved(head) {
		return head.Exists(), nil
	}
	s, err := g.config.Table(ctx, head.Name)
	if err != nil {
		return false, err
	}
	return view.Kept(head, s.LandingFormat), nil
}

// servesView also counts a table that has Avro files or equality deletes from an engine, or from earlier settings. For
// any other table the name stays free, so that an engine can create a table of it.
func (g *gateway) servesView(ctx context.Context, head *catalog.Table) (bool, error) {
	listed, err := g.listsView(ctx, head)
	if listed || err != nil || !head.Exists() {
		return listed, err
	}
	files, err := partitionstats.Read(ctx, head)
	return view.LeavesOutSome(files), err
}

func (g *gateway) loadView(w http.ResponseWriter, r *http.Request, head *catalog.Table) (any, error) {
	if _, err := snapshotsWanted(r); err != nil {
		return nil, err
	}
	loaded, err := g.table(head.Name).view.Load(r.Context(), g.Store, head)
	if err != nil {
		return nil, err
	}
	etag := fmt.Sprintf(`"%s-%s"`, loaded.UUID, path.Base(loaded.MetadataLocation))
	w.Header().Set("ETag", etag)
	if clientHas(r, etag) {
		return notModified{}, nil
	}

	// Trino removes a table's orphan files with no commit and whatever gc.enabled says. If the view had the table's
	// location, it would take the table's newer files for such. ClickHouse reads only below the location, and so needs
	// the true one. It looks for orphans by the newest metadata file there, which is the table's.
	metadata := loaded.Clone()
	if !strings.HasPrefix(r.UserAgent(), "ClickHouse") {
		metadata.Location += "/read-optimized/empty"
	}
	return tableResult{Location: loaded.MetadataLocation, Metadata: metadata}, nil
}

func refuseToChangeView(_ http.ResponseWriter, _ *http.Request, head *catalog.Table) (any, error) {
	return nil, refuse(http.StatusForbidden, "ForbiddenException",
		"%s is a read-only view; change or drop its table, %s", view.NameOf(head.Name), head.Name)
}

// keepingView refuses a proposal that changes the pointer to the table's view.
func keepingView(proposal commit.Proposal) commit.Proposal {
	return func(head *catalog.Table) (*catalog.Metadata, error) {
		next, err := proposal(head)
		switch {
		case next == nil || err != nil:
		case !head.Exists():
			// A table that copies another's properties does not have its view.
			delete(next.Properties, view.Property)
		case next.Properties[view.Property] != head.Properties[view.Property]:
			return nil, commit.Invalid("the property %s points to the table's read-optimized view, and only lakemill may change it", view.Property)
		}
		return next, err
	}
}
