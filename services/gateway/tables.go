package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/gateway/update"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

type identifier struct {
	Namespace []string `json:"namespace"`
	Name      string   `json:"name"`
}

// loaded is the answer about a table. One that is only staged has no location.
type loaded struct {
	Location string            `json:"metadata-location,omitempty"`
	Metadata *catalog.Metadata `json:"metadata"`
}

// named returns the table of a request's path. A name that lakemill does not allow names no table.
func (g *gateway) named(r *http.Request) (*table, error) {
	text := r.PathValue("namespace") + "." + r.PathValue("table")
	name, err := events.ParseTable(text)
	if err != nil {
		return nil, fmt.Errorf("%w: %.200q", catalog.ErrNoTable, text)
	}
	return g.table(name), nil
}

// tableExists counts a table that cannot be read, so that whoever loads it is told why.
func (g *gateway) tableExists(ctx context.Context, name events.Table) (bool, error) {
	var known *catalog.Table
	if t, ok := g.tables.Peek(name); ok {
		known = t.Head()
	}
	head, err := g.own.Load(ctx, name, known)
	if fault.ClassOf(err) == fault.Permanent {
		return true, nil
	}
	return err == nil && head.Exists(), err
}

func (g *gateway) listTables(_ http.ResponseWriter, r *http.Request) (any, error) {
	namespace := r.PathValue("namespace")
	if _, err := g.requireNamespace(r.Context(), namespace); err != nil {
		return nil, err
	}
	tables, err := g.own.TablesIn(r.Context(), namespace)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name()
	}
	names, next, err := page(r, names, func(ctx context.Context, name string) (bool, error) {
		return g.tableExists(ctx, events.Table(namespace+"."+name))
	})
	listed := make([]identifier, len(names))
	for i, name := range names {
		listed[i] = identifier{[]string{namespace}, name}
	}
	return map[string]any{"identifiers": listed, "next-page-token": next}, err
}

func (g *gateway) loadTable(w http.ResponseWriter, r *http.Request) (any, error) {
	t, err := g.named(r)
	if err != nil {
		return nil, err
	}
	head, err := t.Load(r.Context())
	if err != nil {
		return nil, err
	} else if !head.Exists() {
		return nil, fmt.Errorf("%w: %s", catalog.ErrNoTable, head.Name)
	}
	snapshots := cmp.Or(r.URL.Query().Get("snapshots"), "all")
	if snapshots != "all" && snapshots != "refs" {
		return nil, badRequest("snapshots takes all or refs")
	}
	result := answer(w, head, snapshots)
	for tag := range strings.SplitSeq(r.Header.Get("If-None-Match"), ",") {
		if tag = strings.TrimPrefix(strings.TrimSpace(tag), "W/"); tag == w.Header().Get("ETag") || tag == "*" {
			return notModified{}, nil
		}
	}
	return result, nil
}

func answer(w http.ResponseWriter, head *catalog.Table, snapshots string) loaded {
	w.Header().Set("ETag", fmt.Sprintf(`"%s-%d-%s"`, head.UUID, head.Version, snapshots))
	result := loaded{head.MetadataLocation, head.Metadata}
	if snapshots == "refs" {
		result.Metadata = head.Clone()
		refs := slices.Collect(maps.Values(head.Refs))
		result.Metadata.Snapshots = slices.DeleteFunc(result.Metadata.Snapshots, func(s *catalog.Snapshot) bool {
			return !slices.ContainsFunc(refs, func(ref catalog.Ref) bool { return ref.SnapshotID == s.ID })
		})
	}
	return result
}

func (g *gateway) createTable(w http.ResponseWriter, r *http.Request) (any, error) {
	request, err := readJSON[rest.CreateRequest](r)
	if err == nil {
		_, err = g.requireNamespace(r.Context(), r.PathValue("namespace"))
	}
	if err != nil {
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
	if request.Location != "" {
		updates = append(updates, rest.Update{Action: "set-location", Location: request.Location})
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
	// Nothing is stored: the commit that follows brings the whole table again.
	head, err := g.table(name).Load(r.Context())
	if err != nil {
		return nil, err
	}
	staged, err := create(head)
	return loaded{Metadata: staged}, err
}

func (g *gateway) commitTable(w http.ResponseWriter, r *http.Request) (any, error) {
	t, err := g.named(r)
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
		if err := update.Require(head, request.Requirements); err != nil || head.Exists() && len(request.Updates) == 0 {
			return nil, err
		}
		return update.Apply(head, request.Updates, time.Now())
	})
}

func (g *gateway) policy(ctx context.Context, name events.Table) (commit.Policy, error) {
	_ = g.config.Refresh(ctx) // what was set before the request must hold for it
	s, err := g.config.Table(ctx, name)
	if err != nil {
		return commit.Policy{}, err
	}
	return hooks.Policy(g.Env, s), nil
}

func (g *gateway) propose(w http.ResponseWriter, r *http.Request, t *table, proposal commit.Proposal) (any, error) {
	policy, err := g.policy(r.Context(), t.Table)
	if err != nil {
		return nil, err
	}
	head, err := t.Run(r.Context(), commit.Transaction{Policy: policy, Outbox: t.announcer, AnnounceTimeout: 5 * time.Second, Proposal: proposal})
	if head == nil {
		return nil, err
	}
	if err != nil {
		g.Log.Warn("a commit is left for the table's writer to announce", "table", t.Table, "error", fault.Describe(err))
	}
	return answer(w, head, "all"), nil
}

func (g *gateway) dropTable(_ http.ResponseWriter, r *http.Request) (any, error) {
	t, err := g.named(r)
	if err != nil {
		return nil, err
	}
	purge, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("purgeRequested"), "false"))
	if err != nil {
		return nil, badRequest("purgeRequested takes true or false")
	}
	head, err := catalog.Read(r.Context(), g.own, t.Table)
	if err != nil {
		return nil, err
	}
	policy, err := g.policy(r.Context(), t.Table)
	if err != nil {
		return nil, err
	}
	// The namespace outlives its last table, and the table's commits are all told first.
	if err := errors.Join(
		g.editNamespace(r.Context(), t.Table.Namespace(), func(found *namespace) (*namespace, error) { return found, nil }),
		t.announcer.Publish(r.Context(), head),
	); err != nil {
		return nil, err
	}
	return nil, t.Drop(r.Context(), *g.own, policy.Lock, purge && policy.GC)
}
