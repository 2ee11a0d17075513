package gateway

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// listTables lists a namespace's tables and their read-optimized views.
//
// On each page the views come last. A client that drops all that is listed, as DROP SCHEMA CASCADE does, has then dropped
// the tables by the time that it misses a view.
func (g *gateway) listTables(_ http.ResponseWriter, r *http.Request) (any, error) {
	namespace := r.PathValue("namespace")
	if _, err := g.requireNamespace(r.Context(), namespace); err != nil {
		return nil, err
	}
	tables, err := g.fileCatalog.TablesIn(r.Context(), namespace)
	if err != nil {
		return nil, err
	}
	l := g.newListing(r.Context(), tables)
	names, next, err := pageOf(r, l.candidates(), l.has)
	if err != nil {
		return nil, err
	}

	listed := make([]identifier, 0, len(names))
	var views []identifier
	for _, name := range names {
		if l.byView[name] != nil {
			views = append(views, identifier{[]string{namespace}, name})
		} else {
			listed = append(listed, identifier{[]string{namespace}, name})
		}
	}
	return map[string]any{"identifiers": append(listed, views...), "next-page-token": next}, nil
}

// listing finds out what stands behind the folders of one namespace. It loads each table once, for both of its names.
type listing struct {
	byTable, byView map[string]func() (folderContent, error)
}

// folderContent says which of its two names a folder stands for.
type folderContent struct{ table, view bool }

func (g *gateway) newListing(ctx context.Context, tables []events.Table) listing {
	l := listing{byTable: map[string]func() (folderContent, error){}, byView: map[string]func() (folderContent, error){}}
	for _, table := range tables {
		content := sync.OnceValues(func() (folderContent, error) { return g.contentOf(ctx, table) })
		l.byTable[table.Name()] = content
		l.byView[view.NameOf(table).Name()] = content
	}
	return l
}

func (g *gateway) contentOf(ctx context.Context, table events.Table) (content folderContent, err error) {
	head, loadErr := g.lookUp(ctx, table)
	if loadErr == nil {
		// A list does not depend on config-resolver. Without the settings it lacks only views that are still empty.
		content.view, _ = g.listsView(ctx, head)
	}
	content.table, err = isThere(head, loadErr)
	return content, err
}

// candidates returns the names that may be listed, in order.
func (l listing) candidates() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(l.byTable)), maps.Keys(l.byView))
	slices.Sort(names)
	return slices.Compact(names)
}

// has reports whether a name is that of a table or of a view.
func (l listing) has(_ context.Context, name string) (bool, error) {
	if find := l.byTable[name]; find != nil {
		content, err := find()
		if content.table || err != nil {
			return content.table, err
		}
	}
	if find := l.byView[name]; find != nil {
		content, err := find()
		return content.view, err
	}
	return false, nil
}
