package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// REST is someone else's catalog. It chooses where each table's files lie.
type REST struct {
	session   *session
	warehouse store.Store
	files     *store.LocationResolver
	// claims has the tables that this process knows to be claimed.
	claims sync.Map
}

// NewREST checks the options, and sends no request. The warehouse keeps lakemill's own records.
func NewREST(options RESTOptions, warehouse store.Store, iam bool) (*REST, error) {
	s, err := newSession(options)
	r := &REST{session: s, warehouse: warehouse}
	r.files = store.NewLocationResolver(warehouse, iam, func(ctx context.Context, folder string) error {
		// Loading a table mounts it.
		name, err := events.ParseTable(strings.Replace(strings.TrimSuffix(folder, "/"), "/", ".", 1))
		if err == nil {
			_, err = r.Load(ctx, name, nil)
		}
		return err
	})
	return r, err
}

// URL is the catalog's address, with no secret in it.
func (r *REST) URL() string { return r.session.URL }

// Warehouse is the name that the catalog is asked for, or "".
func (r *REST) Warehouse() string { return r.session.Warehouse }

// Guarded reports whether lakemill has credentials for the catalog.
func (r *REST) Guarded() bool { return r.session.Token+r.session.Credential != "" }

// Records is the warehouse itself, which has only lakemill's own records.
func (r *REST) Records() store.Store { return r.warehouse }

// Connect makes sure that the catalog answers, and takes the credentials.
func (r *REST) Connect(ctx context.Context) error {
	_, err := r.session.root(ctx)
	return err
}

// Store is the warehouse, with each table's Folder leading to its location.
func (r *REST) Store() store.Store { return r.files }

// Files implements Reader.
func (r *REST) Files() store.Reader { return r.files }

// Tables implements Reader.
func (r *REST) Tables(ctx context.Context) ([]events.Table, error) { return claimed(ctx, r.warehouse) }

func tablesPath(name events.Table) string { return "namespaces/" + name.Namespace() + "/tables" }

// Load implements Reader.
func (r *REST) Load(ctx context.Context, name events.Table, known *Table) (*Table, error) {
	request := call{method: http.MethodGet, path: tablesPath(name) + "/" + name.Name()}
	if known != nil {
		request.etag = known.tag
	}
	answer, err := r.session.do(ctx, request)
	switch {
	case err != nil:
		return nil, err
	case answer.status == http.StatusNotModified && request.etag != "":
		return known, nil
	// Any other 404 may be a proxy's, and must not pass for a table that is gone.
	case answer.status == http.StatusNotFound && strings.HasPrefix(answer.problem().Error.Type, "NoSuch"):
		return NewTable(r.files, Identity{Name: name, Outside: true}, NewMetadata("")), nil
	case answer.status != http.StatusOK:
		return nil, r.session.refusal("load "+string(name), answer)
	}
	return r.parse(name, answer)
}

func (r *REST) parse(name events.Table, answer reply) (*Table, error) {
	var result struct {
		Location string          `json:"metadata-location"`
		Metadata json.RawMessage `json:"metadata"`
	}
	if err := json.Unmarshal(answer.body, &result); err != nil || result.Location == "" {
		return nil, fault.New(fault.Retryable, fmt.Errorf("the answer of %s about %s is no table", r.URL(), name), "check --catalog")
	}
	metadata, err := ParseMetadata(result.Metadata, result.Location)
	if err != nil {
		return nil, err
	}
	table := NewTable(r.files, Identity{Name: name, MetadataLocation: result.Location, Outside: true}, metadata)
	table.tag = answer.etag
	return table, r.files.Mount(Folder(name), metadata.Location)
}

// Prepare implements Catalog. The catalog gives a new table its own field ids; should they differ from
// those in first, the writer's check finds its files stale, and it starts again from the table.
func (r *REST) Prepare(ctx context.Context, head *Table, first *Metadata) (_ *Table, err error) {
	if !head.Exists() {
		if head, err = r.create(ctx, head.Name, first); err != nil {
			return nil, err
		}
	}
	if _, done := r.claims.Load(head.Name); done {
		return head, nil
	}
	data, err := store.EncodeRecord(claim{r.URL()})
	if err == nil {
		err = r.warehouse.Put(ctx, claimKey(head.Name), store.Bytes(data))
	}
	if err == nil {
		r.claims.Store(head.Name, true)
	}
	return head, err
}

func (r *REST) create(ctx context.Context, name events.Table, first *Metadata) (*Table, error) {
	if head, err := r.Load(ctx, name, nil); err != nil || head.Exists() {
		return head, err
	}
	if own, err := (FileReader{r.warehouse}).newest(ctx, name); err != nil {
		return nil, err
	} else if _, err := r.warehouse.Stat(ctx, claimKey(name)); own.Exists() && errors.Is(err, store.ErrNotFound) {
		return nil, fault.Permanentf("leave out --catalog, give it a --warehouse of its own, or register "+own.MetadataLocation+" there",
			"%s is in the warehouse's own catalog, and not in %s", name, r.URL())
	}
	// Whether the namespace exists, or may be made, shows in the answer about the table.
	if _, err := r.session.do(ctx, call{method: http.MethodPost, path: "namespaces", body: map[string]any{"namespace": []string{name.Namespace()}, "properties": struct{}{}}}); err != nil {
		return nil, err
	}
	properties := maps.Clone(first.Properties)
	properties["format-version"] = "2"
	answer, err := r.session.do(ctx, call{method: http.MethodPost, path: tablesPath(name), body: CreateRequest{
		Name: name.Name(), Schema: first.SchemaByID(first.CurrentSchemaID), Spec: new(first.Spec(first.DefaultSpecID)), Properties: properties,
	}})
	switch {
	case err != nil:
		return nil, err
	case answer.status == http.StatusConflict:
		return Read(ctx, r, name)
	case answer.status != http.StatusOK:
		return nil, r.session.refusal("create "+string(name), answer)
	}
	return r.parse(name, answer)
}

// Commit implements Catalog.
//
// After a time-out or a 5xx the same request is sent again. Its requirements let at most one of them
// through, so a success settles the matter, and so does a conflict: from then on the first one cannot
// land, and the caller looks whether it has.
func (r *REST) Commit(ctx context.Context, base *Table, next *Metadata) (*Table, error) {
	const attempts = 3
	request := call{method: http.MethodPost, path: tablesPath(base.Name) + "/" + base.Name.Name(), body: Diff(base.Metadata, next)}
	for attempt := 1; ; attempt++ {
		answer, err := r.session.do(ctx, request)
		if err == nil && answer.status == http.StatusOK {
			var table *Table
			if table, err = r.parse(base.Name, answer); err == nil {
				table.lastList = base.lastList
				return table, nil
			}
		} else if err == nil {
			err = r.session.refusal("commit to "+string(base.Name), answer)
		}
		if answer.status == http.StatusConflict {
			return nil, ErrConflict
		}
		if answer.refused() {
			// A proxy may have repeated the request, so a refusal counts only once the table has been read back.
			head, readErr := r.Load(ctx, base.Name, base)
			switch {
			case readErr != nil:
			case moved(base, head):
				return nil, ErrConflict
			case attempt == 1 && head.MetadataLocation == base.MetadataLocation:
				return nil, err
			case attempt == 1:
				// The other version may be this very change, if that has no snapshot. It is safe to make again.
				return nil, ErrConflict
			}
		}
		if attempt == attempts || !notify.Sleep(ctx, time.Duration(attempt)*100*time.Millisecond) {
			return nil, fault.New(fault.Unknown, err, fault.Hint(err))
		}
	}
}

// moved reports whether a request planned on base can no longer land. Catalogs differ in their answer
// to a table that was dropped, and to a sequence number that a commit to a branch has taken.
func moved(base, head *Table) bool {
	return head.UUID != base.UUID || head.LastSequence != base.LastSequence
}
