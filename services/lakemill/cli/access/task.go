package access

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// RunTask has a service run a task on a table, and shows the progress until it is done. The task's own failure
// is in the report's Error, which the caller prints.
func RunTask(ctx context.Context, a *Flags, table events.Table, serviceName string, t task.Task) (report task.Report, err error) {
	b, err := a.Bus()
	if err != nil {
		return report, err
	}
	if phase := job.Announced(ctx, b); phase.Halted {
		return report, fmt.Errorf("%w: %s", job.ErrHalted, phase.Reason)
	}
	if _, err := a.Table(ctx, table); err != nil {
		return report, err
	}
	return AwaitTask(ctx, b, table, serviceName, t)
}

// AwaitTask is RunTask for a table that need not exist.
func AwaitTask(ctx context.Context, b *bus.Bus, table events.Table, serviceName string, t task.Task) (report task.Report, err error) {
	bar := terminal.NewProgress("rewriting")
	defer bar.End()
	// The same request both starts the task and asks how far it is.
	request := task.Request{ID: rand.Text(), Task: t}
	for !report.Done && err == nil {
		report, err = Ask[task.Report](ctx, b, serviceName, request.Subject(table), request)
		bar.Set(report.ReadBytes, report.PlannedBytes)
	}
	if report.Halted {
		return report, fmt.Errorf("%w: %s", job.ErrHalted, report.Error)
	}
	return report, err
}

// RunWriterTask has the table's writer run a task, and prints the outcome as text words it.
func RunWriterTask(ctx context.Context, a *Flags, table events.Table, t task.WriterTask, text func(task.Report) string) error {
	report, err := RunTask(ctx, a, table, service.TableWriter, t)
	switch {
	case err != nil:
		return err
	case report.Error != "":
		return errors.New(report.Error)
	case a.JSON:
		return terminal.PrintJSON(report)
	}
	terminal.Say("%s: %s", table, text(report))
	return nil
}

// Ask repeats a request for a few seconds if nobody answers, as happens while a duty changes hands.
func Ask[Reply any](ctx context.Context, b *bus.Bus, serviceName, subject string, request any) (reply Reply, err error) {
	isUnanswered := func(err error) bool { return errors.Is(err, bus.ErrNoAnswer) }
	policy := retry.Policy{Pause: 200 * time.Millisecond, MaxTime: 6 * time.Second, When: isUnanswered}
	err = policy.Do(ctx, func() (err error) {
		reply, err = bus.Ask[Reply](ctx, b, serviceName, subject, request)
		return err
	})
	return reply, err
}
