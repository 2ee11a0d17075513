package gateway

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/describe"
	"github.com/lakemill/lakemill/services/internal/table/snippet"
)

const (
	// shownItems is how many commits, rows or rejects the page shows at a time.
	shownItems = 20
	// describedFor is how long the description of a version is kept. Its files can be damaged or restored meanwhile.
	describedFor = time.Minute
	// settingsWait is how long a table's page waits for its settings, before it goes without.
	settingsWait = 3 * time.Second
)

// tableView is the data of a table's page. It has what could be found out, and Problems say why the rest could not.
type tableView struct {
	Table events.Table `json:"table"`
	// Exists is false for a table with no commit, and nil if the table cannot be loaded.
	Exists      *bool                 `json:"exists"`
	Description *describe.Description `json:"description"`
	Commits     []events.Commit       `json:"commits"`
	Settings    []settings.Line       `json:"settings"`
	Snippets    []snippet.Snippet     `json:"snippets"`
	Problems    []string              `json:"problems"`
}

// described is the description of one version of a table, or why there is none.
type described struct {
	metadataLocation string
	at               time.Time
	description      *describe.Description
	err              error
}

func (p *statusPage) showTable(_ http.ResponseWriter, r *http.Request) (any, error) {
	name, err := tableInPath(r)
	if err != nil {
		return nil, err
	}
	ctx := r.Context()
	view := &tableView{Table: name, Problems: []string{}}
	view.addSettings(ctx, p.Bus)

	head, err := p.table(name).Load(ctx)
	if err != nil {
		view.addProblem("The table", err)
		return view, nil
	}
	view.Exists = new(head.Exists())
	if !head.Exists() {
		return view, nil
	}
	view.addCommits(head)
	found := p.describe(ctx, head)
	view.addProblem("Its files", found.err)
	view.Description = found.description
	if found.description != nil {
		view.addSnippets(head, p.place)
	}
	return view, nil
}

// describe reads a table's manifests only if its version is new, or was described long ago.
func (p *statusPage) describe(ctx context.Context, head *catalog.Table) *described {
	known, isKnown := p.descriptions.Get(head.Name)
	if isKnown && known.metadataLocation == head.MetadataLocation && time.Since(known.at) < describedFor {
		return known
	}
	found := &described{metadataLocation: head.MetadataLocation, at: time.Now()}
	description, err := describe.Table(ctx, head)
	if err == nil {
		err = description.AddView(ctx, p.Catalog, head)
		found.description = &description
	}
	found.err = err
	if err == nil || fault.ClassOf(err) == fault.Permanent {
		p.descriptions.Add(head.Name, found)
	}
	return found
}

// addProblem says what cannot be read. It does nothing with a nil error.
func (v *tableView) addProblem(what string, err error) {
	if err != nil {
		v.Problems = append(v.Problems, what+" cannot be read: "+fault.Describe(err))
	}
}

func (v *tableView) addSettings(ctx context.Context, b *bus.Bus) {
	ctx, cancel := context.WithTimeout(ctx, settingsWait)
	defer cancel()
	explanation, err := bus.Ask[config.Explanation](ctx, b, service.ConfigResolver, config.ExplainSubject, config.Query{Table: v.Table})
	v.addProblem("Its settings", err)
	v.Settings = explanation.Lines
}

func (v *tableView) addCommits(head *catalog.Table) {
	latest := head.Snapshots[max(len(head.Snapshots)-shownItems, 0):]
	for _, snapshot := range slices.Backward(latest) {
		v.Commits = append(v.Commits, outbox.Event(head, snapshot))
	}
}

// addSnippets needs the description, since a snippet's warnings depend on the table's files.
func (v *tableView) addSnippets(head *catalog.Table, place snippet.Place) {
	for _, engine := range snippet.Engines() {
		found, err := snippet.For(engine, place, head, *v.Description)
		if err != nil {
			v.addProblem("Its place for "+engine, err)
			continue
		}
		v.Snippets = append(v.Snippets, found)
	}
}
