// Package rest is the client of an Iceberg REST catalog that someone else runs, and has the protocol's types.
//
//   - catalog.go loads and commits, create.go makes a table, and diff.go turns a change into the types of protocol.go.
//   - session.go sends requests, with the proof from oauth.go, sigv4.go and headers.go, and reply.go reads the answers.
//   - configuration.go and history.go refuse a catalog that cannot keep lakemill's promises.
//   - vended.go gets the keys for a table's files from the catalog.
package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Catalog implements catalog.External. Any number of goroutines may use it at once.
type Catalog struct {
	session   *session
	warehouse store.Store
	files     *store.LocationResolver
	// claims has the tables that this process knows to be claimed.
	claims sync.Map
	// withoutHistory has the error for each table whose earlier snapshots the catalog was seen to drop.
	withoutHistory sync.Map
}

// Open checks the options, and sends no request. The warehouse keeps lakemill's own records.
func Open(options catalog.Options, warehouse store.Store) (catalog.External, error) {
	ownKeys := store.KeysOf(warehouse, options.IAM)
	s, err := newSession(options, ownKeys)
	if err != nil {
		return nil, err
	}
	c := &Catalog{session: s, warehouse: warehouse}
	c.files = store.NewLocationResolver(warehouse, ownKeys, c.resolve)
	return c, nil
}

// resolve loads the table of a folder, which tells the location resolver where that folder lies.
func (c *Catalog) resolve(ctx context.Context, folder string) error {
	name, err := events.ParseTable(strings.Replace(strings.TrimSuffix(folder, "/"), "/", ".", 1))
	if err != nil {
		return err
	}
	_, err = c.Load(ctx, name, nil)
	return err
}

// Address implements catalog.External.
func (c *Catalog) Address() catalog.Address {
	s := c.session
	return catalog.Address{URL: s.URL, Warehouse: s.Warehouse, NeedsToken: s.Token != "" || s.Credential != ""}
}

// Records implements catalog.External.
func (c *Catalog) Records() store.Store { return c.warehouse }

// Store implements catalog.External.
func (c *Catalog) Store() store.Store { return c.files }

// Files implements catalog.Reader.
func (c *Catalog) Files() store.Reader { return c.files }

// Tables implements catalog.Reader.
func (c *Catalog) Tables(ctx context.Context) ([]events.Table, error) {
	return catalog.Claimed(ctx, c.warehouse)
}

func tablesPath(name events.Table) string { return "namespaces/" + name.Namespace() + "/tables" }

func tablePath(name events.Table) string { return tablesPath(name) + "/" + name.Name() }

// Load implements catalog.Reader.
func (c *Catalog) Load(ctx context.Context, name events.Table, known *catalog.Table) (*catalog.Table, error) {
	request := call{method: http.MethodGet, path: tablePath(name)}
	if known != nil {
		request.etag = known.Tag
	}
	answer, err := c.session.do(ctx, request)
	switch {
	case err != nil:
		return nil, err
	case answer.status == http.StatusNotModified && request.etag != "":
		return known, nil
	case answer.saysMissing():
		return catalog.NewTable(c.files, catalog.Identity{Name: name, Outside: true}, catalog.NewMetadata("")), nil
	case answer.status != http.StatusOK:
		return nil, c.session.refusal("load "+string(name), answer)
	}
	return c.parse(ctx, name, answer)
}

// Peek implements catalog.Catalog. There is no cheaper way than Load.
func (c *Catalog) Peek(ctx context.Context, name events.Table, known *catalog.Table) (*catalog.Table, error) {
	return c.Load(ctx, name, known)
}

// Hint implements catalog.Catalog. Every reader asks the catalog, so there is nobody to tell.
func (c *Catalog) Hint(context.Context, *catalog.Table) error { return nil }

// parse reads an answer that has a table, and tells the location resolver where the table lies.
func (c *Catalog) parse(ctx context.Context, name events.Table, answer reply) (*catalog.Table, error) {
	var result struct {
		Location string          `json:"metadata-location"`
		Metadata json.RawMessage `json:"metadata"`
	}
	if err := json.Unmarshal(answer.body, &result); err != nil || result.Location == "" {
		cause := fmt.Errorf("the answer of %s about %s is no table", c.session.URL, name)
		return nil, fault.New(fault.Retryable, cause, "check --catalog")
	}
	metadata, err := catalog.ParseMetadata(result.Metadata, result.Location)
	if err != nil {
		return nil, err
	}
	table := catalog.NewTable(c.files, catalog.Identity{Name: name, MetadataLocation: result.Location, Outside: true}, metadata)
	table.Tag = answer.header.Get("ETag")
	return table, c.mount(ctx, name, metadata.Location)
}

// Prepare implements catalog.Catalog. The catalog gives a new table its own field ids; should they differ from
// those in first, the writer's check finds its files stale, and it starts again from the table.
func (c *Catalog) Prepare(ctx context.Context, head *catalog.Table, first *catalog.Metadata) (*catalog.Table, error) {
	if !head.Exists() {
		created, err := c.create(ctx, head.Name, first)
		if err != nil {
			return nil, err
		}
		head = created
	}
	if _, done := c.claims.Load(head.Name); done {
		return head, nil
	}
	if err := catalog.Claim(ctx, c.warehouse, head.Name, c.session.URL); err != nil {
		return head, err
	}
	c.claims.Store(head.Name, true)
	return head, nil
}

// Commit implements catalog.Catalog.
//
// After a time-out or a 5xx the same request is sent again. Its requirements let at most one of them
// through, so a success settles the matter, and so does a conflict: from then on the first one cannot
// land, and the caller looks whether it has.
func (c *Catalog) Commit(ctx context.Context, base *catalog.Table, next *catalog.Metadata) (*catalog.Table, error) {
	if refusal, refused := c.withoutHistory.Load(base.Name); refused {
		return nil, refusal.(error)
	}
	request := call{method: http.MethodPost, path: tablePath(base.Name), body: Diff(base.Metadata, withMetadataCleaning(next))}
	var last outcome
	untilSettled := retry.Policy{
		Pause: 100 * time.Millisecond, MaxPause: 200 * time.Millisecond, MaxTries: 3,
		When: func(error) bool { return !last.settled },
	}
	tries := 0
	err := untilSettled.Do(ctx, func() error {
		tries++
		last = c.tryCommit(ctx, base, request, tries)
		return last.err
	})
	if !last.settled {
		return nil, fault.New(fault.Unknown, err, fault.Hint(err))
	}
	if err == nil {
		c.checkHistory(ctx, base, next, last.table)
	}
	return last.table, err
}

// deleteMetadataProperty has a catalog delete each metadata file that leaves the table's metadata log.
const deleteMetadataProperty = "write.metadata.delete-after-commit.enabled"

// withMetadataCleaning returns next with deleteMetadataProperty set, unless the table's owner has chosen otherwise.
// Without it a catalog keeps a metadata file for every commit, for good.
func withMetadataCleaning(next *catalog.Metadata) *catalog.Metadata {
	_, chosen := next.Properties[deleteMetadataProperty]
	if chosen || !next.GC() || store.IsManaged(next.Location) {
		return next
	}
	next = next.Clone()
	next.Properties[deleteMetadataProperty] = "true"
	return next
}

// outcome is what one try of a commit has shown. Unless it is settled, the commit may or may not have happened.
type outcome struct {
	settled bool
	table   *catalog.Table
	err     error
}

// tryCommit sends a commit's request. try counts from 1.
func (c *Catalog) tryCommit(ctx context.Context, base *catalog.Table, request call, try int) outcome {
	conflict := outcome{settled: true, err: catalog.ErrConflict}
	answer, err := c.session.do(ctx, request)
	switch {
	case err != nil:
		return outcome{err: err}
	case answer.status == http.StatusConflict:
		return conflict
	case answer.status == http.StatusOK:
		table, err := c.parse(ctx, base.Name, answer)
		if err != nil {
			return outcome{err: err}
		}
		table.InheritCache(base)
		return outcome{settled: true, table: table}
	}
	refusal := c.session.refusal("commit to "+string(base.Name), answer)
	if !answer.refused() {
		return outcome{err: refusal}
	}
	// A proxy may have repeated the request, so a refusal counts only once the table has been read back.
	head, err := c.Load(ctx, base.Name, base)
	switch {
	case err != nil:
		return outcome{err: refusal}
	case moved(base, head):
		return conflict
	case try > 1:
		// An earlier try may still be on its way.
		return outcome{err: refusal}
	case head.MetadataLocation == base.MetadataLocation:
		return outcome{settled: true, err: refusal}
	}
	// The other version may be this very change, if that has no snapshot. It is safe to make again.
	return conflict
}

// moved reports whether a request planned on base can no longer land. Catalogs differ in their answer
// to a table that was dropped, and to a sequence number that a commit to a branch has taken.
func moved(base, head *catalog.Table) bool {
	return head.UUID != base.UUID || head.LastSequence != base.LastSequence
}
