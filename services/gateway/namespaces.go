package gateway

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// A namespace exists while it has a table, or a record that is not marked as dropped.
type namespace struct {
	Properties map[string]string `json:"properties"`
	Dropped    bool              `json:"dropped,omitempty"`
}

const namespaceFolder = "_lakemill/namespaces/"

func namespaceRecord(name string) store.Series[namespace] {
	return store.Series[namespace]{Folder: namespaceFolder + name + "/", Keep: 4}
}

func validNamespace(name string) bool {
	_, err := events.ParseTable(name + ".t")
	return err == nil
}

func noNamespace(name string) error {
	return refuse(http.StatusNotFound, "NoSuchNamespaceException", "there is no namespace %.100q", name)
}

// findNamespace returns nil if there is none, and the revision of its record either way.
func (g *gateway) findNamespace(ctx context.Context, name string) (*namespace, int64, error) {
	if !validNamespace(name) {
		return nil, 0, nil
	}
	record, revision, err := namespaceRecord(name).Load(ctx, g.Store, -1)
	if err != nil {
		return nil, 0, err
	} else if revision > 0 && !record.Dropped {
		return record, revision, nil
	}
	if used, err := g.hasTables(ctx, name); !used {
		return nil, revision, err
	}
	return &namespace{}, revision, nil
}

func (g *gateway) requireNamespace(ctx context.Context, name string) (*namespace, error) {
	found, _, err := g.findNamespace(ctx, name)
	if found == nil && err == nil {
		err = noNamespace(name)
	}
	return found, err
}

func (g *gateway) hasTables(ctx context.Context, name string) (bool, error) {
	tables, err := g.own.TablesIn(ctx, name)
	for _, table := range tables {
		if exists, err := g.tableExists(ctx, table); exists || err != nil {
			return exists, err
		}
	}
	return false, err
}

// editNamespace stores what edit makes of a namespace, which is nil if there is none. A nil result
// stores nothing.
func (g *gateway) editNamespace(ctx context.Context, name string, edit func(*namespace) (*namespace, error)) error {
	for {
		found, revision, err := g.findNamespace(ctx, name)
		if err == nil {
			found, err = edit(found)
		}
		if err == nil && found != nil {
			err = namespaceRecord(name).Save(ctx, g.Store, revision, found)
		}
		if !errors.Is(err, store.ErrExists) || ctx.Err() != nil {
			return err
		}
	}
}

func (g *gateway) describeNamespace(name string, properties map[string]string) any {
	shown := map[string]string{}
	maps.Copy(shown, properties)
	shown["location"] = g.Store.URL(name)
	return map[string]any{"namespace": []string{name}, "properties": shown}
}

func (g *gateway) checkNamespaceLocation(name string, properties map[string]string) error {
	if location, given := properties["location"]; given && strings.TrimSuffix(location, "/") != g.Store.URL(name) {
		return badRequest("the location of %s is %s, and cannot be %s", name, g.Store.URL(name), location)
	}
	return nil
}

func (g *gateway) listNamespaces(_ http.ResponseWriter, r *http.Request) (any, error) {
	var names []string
	// Namespaces do not nest, so a parent has none.
	if parent := r.URL.Query().Get("parent"); parent != "" {
		if _, err := g.requireNamespace(r.Context(), parent); err != nil {
			return nil, err
		}
	} else {
		used, err := g.Store.Folders(r.Context(), "")
		recorded, recordErr := g.Store.Folders(r.Context(), namespaceFolder)
		if err := errors.Join(err, recordErr); err != nil {
			return nil, err
		}
		names = slices.Compact(slices.Sorted(slices.Values(append(used, recorded...))))
	}
	names, next, err := page(r, names, func(ctx context.Context, name string) (bool, error) {
		found, _, err := g.findNamespace(ctx, name)
		if fault.ClassOf(err) == fault.Permanent {
			return false, nil // a folder that cannot be listed must not hide the others
		}
		return found != nil, err
	})
	listed := make([][]string, len(names))
	for i, name := range names {
		listed[i] = []string{name}
	}
	return map[string]any{"namespaces": listed, "next-page-token": next}, err
}

func (g *gateway) loadNamespace(_ http.ResponseWriter, r *http.Request) (any, error) {
	found, err := g.requireNamespace(r.Context(), r.PathValue("namespace"))
	if err != nil {
		return nil, err
	}
	return g.describeNamespace(r.PathValue("namespace"), found.Properties), nil
}

func (g *gateway) createNamespace(_ http.ResponseWriter, r *http.Request) (any, error) {
	request, err := readJSON[struct {
		Namespace  []string
		Properties map[string]string
	}](r)
	if err != nil {
		return nil, err
	}
	if len(request.Namespace) != 1 || !validNamespace(request.Namespace[0]) {
		return nil, badRequest("a namespace has one level, of 1 to 64 of a-z, 0-9, _ and -, and is not %s", events.ReservedNamespace)
	}
	name := request.Namespace[0]
	return g.describeNamespace(name, request.Properties), g.editNamespace(r.Context(), name, func(found *namespace) (*namespace, error) {
		if found != nil {
			return nil, refuse(http.StatusConflict, "AlreadyExistsException", "the namespace %s exists already", name)
		}
		return &namespace{Properties: request.Properties}, g.checkNamespaceLocation(name, request.Properties)
	})
}

func (g *gateway) dropNamespace(_ http.ResponseWriter, r *http.Request) (any, error) {
	name := r.PathValue("namespace")
	return nil, g.editNamespace(r.Context(), name, func(found *namespace) (*namespace, error) {
		if found == nil {
			return nil, noNamespace(name)
		}
		used, err := g.hasTables(r.Context(), name)
		if used {
			err = refuse(http.StatusConflict, "NamespaceNotEmptyException", "the namespace %s is not empty", name)
		}
		return &namespace{Dropped: true}, err
	})
}

func (g *gateway) updateNamespace(_ http.ResponseWriter, r *http.Request) (any, error) {
	request, err := readJSON[struct {
		Removals []string
		Updates  map[string]string
	}](r)
	if err != nil {
		return nil, err
	}
	name, result := r.PathValue("namespace"), map[string][]string{}
	return result, g.editNamespace(r.Context(), name, func(found *namespace) (*namespace, error) {
		if found == nil {
			return nil, noNamespace(name)
		}
		result["updated"], result["removed"], result["missing"] = slices.AppendSeq([]string{}, maps.Keys(request.Updates)), []string{}, []string{}
		slices.Sort(result["updated"])
		properties := map[string]string{}
		maps.Copy(properties, found.Properties)
		for _, key := range slices.Compact(slices.Sorted(slices.Values(request.Removals))) {
			if _, both := request.Updates[key]; both {
				return nil, refuse(http.StatusUnprocessableEntity, "UnprocessableEntityException", "%q is both set and removed", key)
			}
			outcome := "missing"
			if _, had := properties[key]; had {
				outcome = "removed"
			}
			result[outcome] = append(result[outcome], key)
			delete(properties, key)
		}
		maps.Copy(properties, request.Updates)
		return &namespace{Properties: properties}, g.checkNamespaceLocation(name, request.Updates)
	})
}
