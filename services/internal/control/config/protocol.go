// Package config is how the rest of lakemill talks to config-resolver: its requests, and a follower
// that keeps a service's settings current.
package config

import (
	"context"
	"maps"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// The subjects that config-resolver answers.
const (
	// GetSubject takes a Query and gives Effective. It is for services, and shows secrets.
	GetSubject = "lakemill.request.config.get"
	// ExplainSubject takes a Query and gives an Explanation.
	ExplainSubject = "lakemill.request.config.explain"
	// ChangeSubject takes a Change and gives an Outcome.
	ChangeSubject = "lakemill.request.config.change"
)

// Query names a table, or a namespace as NS.*. With neither it asks about the job.
type Query struct {
	Table events.Table `json:"table,omitempty"`
	// Unabridged asks for Explanation.Unabridged.
	Unabridged bool `json:"unabridged,omitempty"`
}

// Effective is a table's settings, or with no table those that all have in common.
type Effective struct {
	Revision int64 `json:"revision"`
	// Digest changes with what the user wrote, also if a new warehouse starts the revisions again.
	Digest string            `json:"digest"`
	Values map[string]string `json:"values"`
	// Tables and Namespaces are those that the settings name. They come only with the job's settings.
	Tables     []events.Table `json:"tables,omitempty"`
	Namespaces []events.Table `json:"namespaces,omitempty"`
}

// Explanation says why each of a table's settings has its value.
type Explanation struct {
	Revision int64           `json:"revision"`
	Lines    []settings.Line `json:"lines"`
	Notices  []string        `json:"notices"`
	// Tables and Namespaces are those that the settings name.
	Tables     []events.Table `json:"tables"`
	Namespaces []events.Table `json:"namespaces,omitempty"`
	// Unabridged has, by key, the values that the lines shorten and that are no secrets. It comes only if the query asks.
	Unabridged map[string]string `json:"unabridged,omitempty"`
}

// Readable is Shown with all that it takes to read the table's messages.
func Readable(ctx context.Context, b *bus.Bus, table events.Table) (*settings.Table, error) {
	explanation, err := bus.Ask[Explanation](ctx, b, service.ConfigResolver, ExplainSubject, Query{Table: table, Unabridged: true})
	if err != nil {
		return nil, err
	}
	values := (&settings.Resolved{Lines: explanation.Lines}).Shown()
	maps.Copy(values, explanation.Unabridged)
	return settings.Parse(values)
}

// Shown gives a table's settings to a client, and the explanation that they were read from.
func Shown(ctx context.Context, b *bus.Bus, table events.Table) (*settings.Table, Explanation, error) {
	explanation, err := bus.Ask[Explanation](ctx, b, service.ConfigResolver, ExplainSubject, Query{Table: table})
	if err != nil {
		return nil, Explanation{}, err
	}
	shown, err := settings.Parse((&settings.Resolved{Lines: explanation.Lines}).Shown())
	return shown, explanation, err
}

// Action is a way to change the settings.
type Action string

// The actions.
const (
	// Apply makes the entries the settings file: what the last file had and this one lacks is removed.
	Apply Action = "apply"
	Set   Action = "set"
	Unset Action = "unset"
)

// Change asks for new settings. It is taken whole or not at all.
type Change struct {
	Action  Action           `json:"action"`
	Entries []settings.Entry `json:"entries"`
	DryRun  bool             `json:"dryRun,omitempty"`
}

// Outcome is what a change did, or would do.
type Outcome struct {
	// Refused is why nothing changed, or "".
	Refused     string       `json:"refused,omitempty"`
	Revision    int64        `json:"revision"`
	Differences []Difference `json:"differences"`
	Notices     []string     `json:"notices"`
}

// Difference is one effective value that changes. Old or New is nil where the key is absent.
type Difference struct {
	// Table is empty for a change to all tables, and NS.* for one to a namespace's.
	Table  events.Table `json:"table,omitempty"`
	Key    string       `json:"key"`
	Old    *string      `json:"old"`
	New    *string      `json:"new"`
	Origin string       `json:"origin"`
	Reason string       `json:"reason"`
}
