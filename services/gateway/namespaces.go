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
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// namespace is the stored record of a namespace. A namespace exists while it has a table, or a record that is not
// marked as dropped.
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

// findNamespace returns a namespace, or nil if there is none. It returns the revision of the stored record either way.
func (g *gateway) findNamespace(ctx context.Context, name string) (*namespace, int64, error) {
	if !validNamespace(name) {
		return nil, 0, nil
	}
	record, revision, err := namespaceRecord(name).Load(ctx, g.Store, -1)
	if err != nil {
		return nil, 0, err
	}
	if revision > 0 && !record.Dropped {
		return record, revision, nil
	}
	if used, err := g.hasTables(ctx, name); !used {
		return nil, revision, err
	}
	return &namespace{}, revision, nil
}

// requireNamespace returns a namespace, or the refusal for one that does not exist.
func (g *gateway) requireNamespace(ctx context.Context, name string) (*namespace, error) {
	found, _, err := g.findNamespace(ctx, name)
	if found == nil && err == nil {
		err = noNamespace(name)
	}
	return found, err
}

func (g *gateway) hasTables(ctx context.Context, name string) (bool, error) {
	tables, err := g.fileCatalog.TablesIn(ctx, name)
	for _, table := range tables {
		if exists, err := g.tableExists(ctx, table); exists || err != nil {
			return exists, err
		}
	}
	return false, err
}

// editNamespace stores what edit makes of a namespace. edit gets nil if there is none, and returns nil to store nothing.
// It is called again if another request has stored the namespace meanwhile.
func (g *gateway) editNamespace(ctx context.Context, name string, edit func(*namespace) (*namespace, error)) error {
	whileRacing := retry.Policy{When: func(err error) bool { return errors.Is(err, store.ErrExists) }}
	return whileRacing.Do(ctx, func() error {
		found, revision, err := g.findNamespace(ctx, name)
		if err != nil {
			return err
		}
		edited, err := edit(found)
		if edited == nil || err != nil {
			return err
		}
		return namespaceRecord(name).Save(ctx, g.Store, revision, edited)
	})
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
	names, err := g.namespaceCandidates(r.Context(), r.URL.Query().Get("parent"))
	if err != nil {
		return nil, err
	}
	names, next, err := pageOf(r, names, func(ctx context.Context, name string) (bool, error) {
		found, _, err := g.findNamespace(ctx, name)
		if fault.ClassOf(err) == fault.Permanent {
			return false, nil // a folder that cannot be listed must not hide the others
		}
		return found != nil, err
	})
	if err != nil {
		return nil, err
	}

	listed := make([][]string, len(names))
	for i, name := range names {
		listed[i] = []string{name}
	}
	return map[string]any{"namespaces": listed, "next-page-token": next}, nil
}

// namespaceCandidates returns, sorted, the names that have a folder or a record. Namespaces do not nest, so under a
// parent there are none.
func (g *gateway) namespaceCandidates(ctx context.Context, parent string) ([]string, error) {
	if parent != "" {
		_, err := g.requireNamespace(ctx, parent)
		return nil, err
	}
	folders, foldersErr := g.Store.Folders(ctx, "")
	records, recordsErr := g.Store.Folders(ctx, namespaceFolder)
	if err := errors.Join(foldersErr, recordsErr); err != nil {
		return nil, err
	}
	return sortedSet(slices.Concat(folders, records)), nil
}

// sortedSet returns a sorted copy with no repeats.
func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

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
	err = g.editNamespace(r.Context(), name, func(found *namespace) (*namespace, error) {
		if found != nil {
			return nil, refuse(http.StatusConflict, "AlreadyExistsException", "the namespace %s exists already", name)
		}
		return &namespace{Properties: request.Properties}, g.checkNamespaceLocation(name, request.Properties)
	})
	return g.describeNamespace(name, request.Properties), err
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

// propertyChanges is the request that changes a namespace's properties.
type propertyChanges struct {
	Removals []string
	Updates  map[string]string
}

// propertyOutcome is the answer to it. Its lists are sorted, and never null.
type propertyOutcome struct {
	Missing []string `json:"missing"`
	Removed []string `json:"removed"`
	Updated []string `json:"updated"`
}

// applyTo returns the properties after the changes, and leaves those from before as they are.
func (c propertyChanges) applyTo(before map[string]string) (map[string]string, propertyOutcome, error) {
	after := map[string]string{}
	maps.Copy(after, before)
	outcome := propertyOutcome{Missing: []string{}, Removed: []string{}, Updated: []string{}}

	for _, key := range sortedSet(c.Removals) {
		if _, both := c.Updates[key]; both {
			return nil, outcome, refuse(http.StatusUnprocessableEntity, "UnprocessableEntityException", "%q is both set and removed", key)
		}
		if _, had := before[key]; had {
			outcome.Removed = append(outcome.Removed, key)
		} else {
			outcome.Missing = append(outcome.Missing, key)
		}
		delete(after, key)
	}
	for _, key := range slices.Sorted(maps.Keys(c.Updates)) {
		after[key] = c.Updates[key]
		outcome.Updated = append(outcome.Updated, key)
	}
	return after, outcome, nil
}

func (g *gateway) updateNamespace(_ http.ResponseWriter, r *http.Request) (any, error) {
	changes, err := readJSON[propertyChanges](r)
	if err != nil {
		return nil, err
	}
	name := r.PathValue("namespace")
	var outcome propertyOutcome
	err = g.editNamespace(r.Context(), name, func(found *namespace) (edited *namespace, err error) {
		if found == nil {
			return nil, noNamespace(name)
		}
		edited = &namespace{}
		edited.Properties, outcome, err = changes.applyTo(found.Properties)
		if err != nil {
			return nil, err
		}
		return edited, g.checkNamespaceLocation(name, changes.Updates)
	})
	return outcome, err
}
