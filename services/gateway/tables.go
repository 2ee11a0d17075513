package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/gateway/update"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/pause"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// announceTimeout bounds how long an engine waits for its commit to be announced.
const announceTimeout = 5 * time.Second

// identifier is a table's name in the REST protocol.
type identifier struct {
	Namespace []string `json:"namespace"`
	Name      string   `json:"name"`
}

// tableResult is the answer about a table. One that is only staged has no location.
type tableResult struct {
	Location string            `json:"metadata-location,omitempty"`
	Metadata *catalog.Metadata `json:"metadata"`
}

// tableOf returns the table of a request's path. A name that lakemill does not allow names no table.
func (g *gateway) tableOf(r *http.Request) (*tableHandle, error) {
	text := r.PathValue("namespace") + "." + r.PathValue("table")
	name, err := events.ParseTable(text)
	if err != nil {
		return nil, fmt.Errorf("%w: %.200q", catalog.ErrNoTable, text)
	}
	return g.table(name), nil
}

// lookUp loads a table without giving it a place in the cache.
func (g *gateway) lookUp(ctx context.Context, name events.Table) (*catalog.Table, error) {
	var known *catalog.Table
	if t, ok := g.tables.Peek(name); ok {
		known = t.Head()
	}
	return g.fileCatalog.Load(ctx, name, known)
}

// tableExists reports whether a table exists.
func (g *gateway) tableExists(ctx context.Context, name events.Table) (bool, error) {
	return isThere(g.lookUp(ctx, name))
}

// isThere takes the result of a load. A table that cannot be read counts, so that whoever loads it is told why.
func isThere(head *catalog.Table, err error) (bool, error) {
	if fault.ClassOf(err) == fault.Permanent {
		return true, nil
	}
	return err == nil && head.Exists(), err
}

func (g *gateway) loadTable(w http.ResponseWriter, r *http.Request) (any, error) {
	t, err := g.tableOf(r)
	if err != nil {
		return nil, err
	}
	head, err := t.Load(r.Context())
	if err != nil {
		return nil, err
	}
	if !head.Exists() {
		return nil, fmt.Errorf("%w: %s", catalog.ErrNoTable, head.Name)
	}
	snapshots, err := snapshotsWanted(r)
	if err != nil {
		return nil, err
	}

	etag := etagOf(head, snapshots)
	w.Header().Set("ETag", etag)
	if clientHas(r, etag) {
		return notModified{}, nil
	}
	result := tableResult{Location: head.MetadataLocation, Metadata: head.Metadata}
	if snapshots == "refs" {
		result.Metadata = onlyRefSnapshots(head.Metadata)
	}
	return result, nil
}

// snapshotsWanted returns which snapshots a load asks for: "all" or "refs".
func snapshotsWanted(r *http.Request) (string, error) {
	snapshots := cmp.Or(r.URL.Query().Get("snapshots"), "all")
	if snapshots != "all" && snapshots != "refs" {
		return "", badRequest("snapshots takes all or refs")
	}
	return snapshots, nil
}

// etagOf names one version of a table, with all of its snapshots or with those of its refs.
func etagOf(head *catalog.Table, snapshots string) string {
	return fmt.Sprintf(`"%s-%d-%s"`, head.UUID, head.Version, snapshots)
}

// clientHas reports whether a request's If-None-Match covers an ETag.
func clientHas(r *http.Request, etag string) bool {
	for listed := range strings.SplitSeq(r.Header.Get("If-None-Match"), ",") {
		tag := strings.TrimPrefix(strings.TrimSpace(listed), "W/")
		if tag == etag || tag == "*" {
			return true
		}
	}
	return false
}

// onlyRefSnapshots returns the metadata without the snapshots that no branch or tag points to.
func onlyRefSnapshots(m *catalog.Metadata) *catalog.Metadata {
	named := map[int64]bool{}
	for _, ref := range m.Refs {
		named[ref.SnapshotID] = true
	}
	trimmed := m.Clone()
	trimmed.Snapshots = slices.DeleteFunc(trimmed.Snapshots, func(s *catalog.Snapshot) bool { return !named[s.ID] })
	return trimmed
}

func (g *gateway) createTable(w http.ResponseWriter, r *http.Request) (any, error) {
	request, err := readJSON[rest.CreateRequest](r)
	if err != nil {
		return nil, err
	}
	if _, err := g.requireNamespace(r.Context(), r.PathValue("namespace")); err != nil {
		return nil, err
	}
	name, err := events.ParseTable(r.PathValue("namespace") + "." + request.Name)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	updates, err := update.Creation(request)
	if err != nil {
		return nil, err
	}

	create := func(head *catalog.Table) (*catalog.Metadata, error) {
		if head.Exists() {
			return nil, refuse(http.StatusConflict, "AlreadyExistsException", "the table %s exists already", name)
		}
		return update.Apply(head, updates, time.Now())
	}
	if !request.Staged {
		return g.propose(w, r, g.table(name), create)
	}

	// Nothing of a staged table is stored: the commit that follows brings the whole table again.
	head, err := g.table(name).Load(r.Context())
	if err != nil {
		return nil, err
	}
	staged, err := create(head)
	return tableResult{Metadata: staged}, err
}

func (g *gateway) commitTable(w http.ResponseWriter, r *http.Request) (any, error) {
	t, err := g.tableOf(r)
	if err != nil {
		return nil, err
	}
	request, err := readJSON[rest.CommitRequest](r)
	if err != nil {
		return nil, err
	}
	creates := slices.ContainsFunc(request.Requirements, func(r rest.Requirement) bool { return r.Type == rest.AssertCreate })
	return g.propose(w, r, t, func(head *catalog.Table) (*catalog.Metadata, error) {
		if !head.Exists() && !creates {
			return nil, fmt.Errorf("%w: %s", catalog.ErrNoTable, head.Name)
		}
		if err := update.Require(head, request.Requirements); err != nil {
			return nil, err
		}
		if head.Exists() && len(request.Updates) == 0 {
			// The answer is the table as it is.
			return nil, nil
		}
		return update.Apply(head, request.Updates, time.Now())
	})
}

// policy is how a table is committed to under its newest settings.
func (g *gateway) policy(ctx context.Context, name events.Table) (commit.Policy, error) {
	_ = g.config.Refresh(ctx) // what was set before the request must hold for it
	s, err := g.config.Table(ctx, name)
	if err != nil {
		return commit.Policy{}, err
	}
	return hooks.Policy(g.Env, s), nil
}

// propose commits an engine's proposal, and answers with the new version. A commit that is not announced yet is a success.
func (g *gateway) propose(w http.ResponseWriter, r *http.Request, t *tableHandle, proposal commit.Proposal) (any, error) {
	policy, err := g.policy(r.Context(), t.Table)
	if err != nil {
		return nil, err
	}
	tx := commit.Transaction{Policy: policy, Outbox: t.outbox, AnnounceTimeout: announceTimeout, Proposal: keepingView(proposal)}
	// PyIceberg refuses to scan a file with equality deletes, unless its filter rules those out. Its delete then copies the whole file.
	tx.IgnoresEqualityDeletes = strings.HasPrefix(r.UserAgent(), "PyIceberg/")
	head, err := t.Run(r.Context(), tx)
	if head == nil {
		return nil, err
	}
	if err != nil {
		g.Log.Warn("a commit is left for the table's writer to announce", "table", t.Table, "error", fault.Describe(err))
	}
	w.Header().Set("ETag", etagOf(head, "all"))
	return tableResult{Location: head.MetadataLocation, Metadata: head.Metadata}, nil
}

func (g *gateway) dropTable(_ http.ResponseWriter, r *http.Request) (any, error) {
	t, err := g.tableOf(r)
	if err != nil {
		return nil, err
	}
	purge, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("purgeRequested"), "false"))
	if err != nil {
		return nil, badRequest("purgeRequested takes true or false")
	}
	head, err := catalog.Read(r.Context(), g.fileCatalog, t.Table)
	if err != nil {
		return nil, err
	}
	policy, err := g.policy(r.Context(), t.Table)
	if err != nil {
		return nil, err
	}

	// Two things must come before the drop. The namespace needs a record, to outlive its last table, and the table's
	// commits must all be announced.
	recordErr := g.editNamespace(r.Context(), t.Table.Namespace(), func(found *namespace) (*namespace, error) { return found, nil })
	announceErr := t.outbox.Publish(r.Context(), head)
	if err := errors.Join(recordErr, announceErr); err != nil {
		return nil, err
	}
	if err := t.Drop(r.Context(), *g.fileCatalog, policy.Lock, purge && policy.GC); err != nil {
		return nil, err
	}
	return nil, pause.Store(r.Context(), g.Store, t.Table, false)
}
