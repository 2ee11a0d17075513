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
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Subject takes a Call and gives a Verdict.
const Subject = "lakemill.request.hooks"

// PulseInterval is how often hook-runner shows that it is still at work on a call.
const PulseInterval = time.Second

// longestSilence is how long a caller waits for the next pulse before it takes hook-runner for gone.
const longestSilence = 5 * PulseInterval

// Call asks hook-runner to run hooks on a commit. It carries the hooks themselves, so that a commit gets those of the
// settings that its batch was made under.
type Call struct {
	Request events.HookRequest `json:"request"`
	Hooks   []settings.Hook    `json:"hooks"`
	// Pulse is a subject that hook-runner asks once in each PulseInterval, and that the caller answers for as long as it
	// waits. So each side learns soon that the other is gone.
	Pulse string `json:"pulse"`
}

// Verdict is the answer to a Call: the hooks' tags under their full keys, or a veto.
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
	policy.MirrorsPostgres = s.Postgres != ""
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

// run has hook-runner run the hooks on a change, and returns their tags. A veto is a permanent error with a *Veto in its chain.
func run(ctx context.Context, b *bus.Bus, all []settings.Hook, head *catalog.Table, change *commit.Change) (map[string]string, error) {
	request, err := requestFor(ctx, head, change)
	if err != nil {
		return nil, err
	}

	longest := longestSilence
	for _, hook := range all {
		longest += hook.Timeout
	}
	waiting, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	silent := time.AfterFunc(longestSilence, cancel)
	defer silent.Stop()
	pulse, err := b.Conn.Subscribe(b.Conn.NewInbox(), func(m *nats.Msg) {
		silent.Reset(longestSilence)
		_ = m.Respond(nil)
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = pulse.Unsubscribe() }()

	verdict, err := bus.Ask[Verdict](waiting, b, service.HookRunner, Subject, Call{Request: request, Hooks: all, Pulse: pulse.Subject})
	switch {
	case errors.Is(err, context.Canceled) && ctx.Err() == nil:
		return nil, fault.New(fault.Retryable, errors.New("hook-runner went away while the hooks ran"), "check that hook-runner is up")
	case err != nil:
		return nil, err
	case verdict.Veto != nil:
		return nil, fault.New(fault.Permanent, verdict.Veto, vetoHint(request.Table, all, change, verdict.Veto))
	}
	return verdict.Tags, nil
}

// vetoHint says how a table gets past the veto of one of its hooks.
func vetoHint(table events.Table, all []settings.Hook, change *commit.Change, veto *Veto) string {
	key := "qbeast.preCommitHook." + veto.Hook
	if at := slices.IndexFunc(all, func(hook settings.Hook) bool { return hook.Name == veto.Hook }); at >= 0 {
		key = all[at].Key // it may have the other prefix
	}
	takeOff := "take it off this table: " + advice.Set(table, key+"=")
	switch {
	case change.Kind != commit.Batch:
		// on-veto is only about events.
		return "have the hook allow the operation " + change.Operation + ", or " + takeOff
	case change.Postgres != nil:
		return "a mirror can leave out no change of PostgreSQL's; fix the hook, or " + takeOff
	case veto.Reject:
		// A user sees this only for rows that cannot become rejects, such as those of a replay.
		return "nothing is lost; fix the hook and try again, or first " + takeOff
	}
	return "the events are still on the stream; fix the hook, or make rejects of every batch that it refuses, " +
		"which may be all that wait: " + advice.Set(table, "lakemill.hook."+veto.Hook+".on-veto=reject")
}
