package configresolver

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

func checkQuery(query config.Query) error {
	if table, err := settings.ParseScope(string(query.Table)); query.Table != "" && table != query.Table {
		return fault.Permanentf("", "%q is not a table's full name: %v", query.Table, err)
	}
	return nil
}

// get answers a service, with secrets.
func (r *resolver) get(_ context.Context, _ string, query config.Query) (config.Effective, error) {
	if err := checkQuery(query); err != nil {
		return config.Effective{}, err
	}
	current := r.revision()
	resolved, err := current.resolve(query.Table)
	if err != nil {
		return config.Effective{}, err
	}
	effective := config.Effective{Revision: current.number, Digest: current.digest, Values: resolved.Values}
	if query.Table == "" {
		effective.Tables = current.named
		effective.Namespaces = current.namespaces
	} else if !settings.IsNamespace(query.Table) {
		r.inUse(query.Table)
	}
	return effective, nil
}

// explain answers a user, with secrets masked.
func (r *resolver) explain(ctx context.Context, _ string, query config.Query) (config.Explanation, error) {
	if err := checkQuery(query); err != nil {
		return config.Explanation{}, err
	}
	// Another replica may just have taken a change. If the warehouse is away, the last revision stands.
	quick, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if r.changing.TryLock() {
		_ = r.load(quick)
		r.changing.Unlock()
	}
	current := r.revision()
	resolved, err := settings.Resolve(current.Entries, query.Table)
	if err != nil {
		return config.Explanation{}, err
	}
	explanation := config.Explanation{
		Revision:   current.number,
		Lines:      resolved.Lines,
		Notices:    resolved.Notices,
		Tables:     current.named,
		Namespaces: current.namespaces,
	}
	if query.Unabridged {
		explanation.Unabridged = resolved.Unabridged()
	}
	return explanation, nil
}
