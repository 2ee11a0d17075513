package tablewriter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// A retype and a replay are orders to the table's writer. It carries them out between two attempts,
// so that its own commits do not come in their way. The table's events wait on the stream meanwhile.

func (w *writer) takeOrder(ctx context.Context, subject string, body json.RawMessage) (task.Report, error) {
	name, err := task.TableOf(subject)
	if err != nil {
		return task.Report{}, err
	}
	if phase := w.gate.Confirmed(ctx); phase.Halted {
		return task.Report{Done: true, Halted: true, Error: phase.Reason}, nil
	}
	_ = w.config.Refresh(ctx) // what was set before the order must hold for it
	t, ok := w.tables.Get(name)
	if !ok || !w.group.Mine(string(name)) {
		return task.Report{}, bus.ErrNotMine
	}
	asked, err := task.ParseRequest(subject, body)
	if err != nil {
		return task.Report{}, err
	}
	return t.orders.Take(ctx, asked), nil
}

// obey tries again when the order loses a race with upkeep or another shard.
func (t *table) obey(ctx context.Context, o *task.Progress, s *settings.Table) {
	const races = 10
	var err error
	for try := 0; try == 0 || errors.Is(err, commit.ErrStale) && try < races; try++ {
		err = fault.Guard(func() error {
			head, err := t.committer.Load(ctx)
			switch {
			case err != nil:
				return err
			case !head.Exists():
				return fmt.Errorf("%w: %s", catalog.ErrNoTable, t.name)
			}
			policy := hooks.Policy(t.Env, s)
			return o.Task.(task.WriterTask).Run(ctx, task.Table{
				Head: head, Settings: s, Committer: t.committer, Policy: policy, Outbox: t.announcer, JobRun: t.gate.Phase().Run, Scratch: t.Scratch,
				ReplayRejects: func(ctx context.Context, o *task.Progress) error {
					return (&attempt{table: t, settings: s, policy: policy, replay: o}).run(ctx)
				},
			}, o)
		})
	}
	if errors.Is(err, commit.ErrStale) {
		err = fault.New(fault.Retryable, err, "other commits keep coming; set lakemill.shards=1 and self-optimizing.enabled=false for a while")
	}
	t.orders.Finish(ctx, o, err)
}
