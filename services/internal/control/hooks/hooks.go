// Package hooks is how a committer has hook-runner run a table's pre-commit hooks.
package hooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Subject takes a Call and gives a Verdict.
const Subject = "lakemill.request.hooks"

// PulseInterval is how often hook-runner shows that it is still at work on a call.
const PulseInterval = time.Second

// Call carries the hooks too, so that a commit gets those of the settings that its batch has.
type Call struct {
	Request events.HookRequest `json:"request"`
	Hooks   []settings.Hook    `json:"hooks"`
	// Pulse answers for as long as the caller waits. So each side learns soon that the other is gone.
	Pulse string `json:"pulse"`
}

// Verdict is the tags under their full keys, or a veto.
type Verdict struct {
	Tags map[string]string `json:"tags"`
	Veto *Veto             `json:"veto,omitempty"`
}

// Veto is a hook's refusal of a commit.
type Veto struct {
	Hook   string `json:"hook"`
	Reason string `json:"reason"`
	// Reject is set if the batch is to go to the rejects.
	Reject bool `json:"reject"`
}

func (v *Veto) Error() string { return fmt.Sprintf("hook %q refused the commit: %s", v.Hook, v.Reason) }

// Policy is how a table with these settings is committed to, its hooks included.
func Policy(env service.Env, s *settings.Table) commit.Policy {
	policy := env.Locks.Policy(s)
	for _, hook := range s.PostHooks {
		policy.PostHooks = append(policy.PostHooks, hook.Name)
	}
	if len(s.PreHooks) > 0 {
		policy.Hooks = func(ctx context.Context, head *catalog.Table, change *commit.Change) (map[string]string, error) {
			tags, err := run(ctx, env.Bus, s.PreHooks, head, change)
			return tags, fault.At("hook", err)
		}
	}
	return policy
}

func run(ctx context.Context, b *bus.Bus, all []settings.Hook, head *catalog.Table, change *commit.Change) (map[string]string, error) {
	request, err := describe(ctx, head, change)
	if err != nil {
		return nil, err
	}
	const silence = 5 * PulseInterval
	longest := silence
	for _, hook := range all {
		longest += hook.Timeout
	}
	waiting, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	silent := time.AfterFunc(silence, cancel)
	defer silent.Stop()
	pulse, err := b.Conn.Subscribe(b.Conn.NewInbox(), func(m *nats.Msg) { silent.Reset(silence); _ = m.Respond(nil) })
	if err != nil {
		return nil, err
	}
	defer func() { _ = pulse.Unsubscribe() }()

	verdict, err := bus.Ask[Verdict](waiting, b, service.HookRunner, Subject, Call{request, all, pulse.Subject})
	switch {
	case errors.Is(err, context.Canceled) && ctx.Err() == nil:
		return nil, fault.New(fault.Retryable, errors.New("hook-runner went away while the hooks ran"), "check that hook-runner is up")
	case err != nil:
		return nil, err
	case verdict.Veto != nil:
		return nil, fault.New(fault.Permanent, verdict.Veto,
			fmt.Sprintf("the events are still on the stream; fix the hook, or set lakemill.hook.%s.on-veto=reject", verdict.Veto.Hook))
	}
	return verdict.Tags, nil
}

func describe(ctx context.Context, head *catalog.Table, change *commit.Change) (events.HookRequest, error) {
	request := events.HookRequest{
		Phase: "pre", Table: head.Name, Operation: change.Operation, CommitID: change.ID, AddedRows: change.Rows, Rejected: change.Rejected, Rescued: change.Rescued,
	}
	var removed []catalog.File
	if len(change.Remove) > 0 {
		live, err := head.LiveFiles(ctx, head.Current())
		if err != nil {
			return request, err
		}
		paths := slices.Sorted(slices.Values(change.Remove))
		removed = slices.DeleteFunc(live, func(f catalog.File) bool { _, found := slices.BinarySearch(paths, f.FilePath()); return !found })
	}
	for _, file := range change.Add {
		spec := change.Spec
		if int(file.SpecID()) != spec.ID {
			spec = head.Spec(int(file.SpecID()))
		}
		request.Actions = append(request.Actions, action("add", file, spec, change.Columns))
	}
	for _, file := range removed {
		request.Actions = append(request.Actions, action("remove", file, head.Spec(int(file.SpecID())), head.Columns()))
	}
	return request, nil
}

func action(verb string, file catalog.File, spec partition.Spec, root *schema.Field) events.Action {
	a := events.Action{
		Action: verb, Path: file.FilePath(), Format: string(file.Format()), Content: file.ContentName(), Partition: spec.Text(file.Partition(), root),
		Rows: file.Count(), Bytes: file.FileSizeBytes(), Columns: map[string]events.ColumnStatistics{},
	}
	nulls, nans, lower, upper := file.NullValueCounts(), file.NaNValueCounts(), file.LowerBoundValues(), file.UpperBoundValues()
	for path := range root.All() {
		f := path.Last()
		bound := func(stored []byte) []byte {
			if stored == nil {
				return nil
			}
			text, _ := row.AppendJSON(nil, f, datafile.BoundValue(f.Kind, stored), 0)
			return text
		}
		if count, known := nulls[f.ID]; known && path.Sortable() {
			a.Columns[path.Name()] = events.ColumnStatistics{Type: f.String(), Nulls: count, NaNs: nans[f.ID], Min: bound(lower[f.ID]), Max: bound(upper[f.ID])}
		}
	}
	return a
}
