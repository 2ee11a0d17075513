package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/task"
)

// follow gives an order on a table, and shows its progress until it is done. The report's Error is
// the caller's to tell.
func follow(ctx context.Context, a *access, table events.Table, worker string, o task.Task) (report task.Report, err error) {
	b, err := a.bus()
	if err != nil {
		return report, err
	}
	if phase := job.Announced(ctx, b); phase.Halted {
		return report, fmt.Errorf("%w: %s", job.ErrHalted, phase.Reason)
	}
	if _, err := a.table(ctx, table); err != nil {
		return report, err
	}
	bar := newProgress("rewriting")
	defer bar.end()
	request := task.Request{ID: rand.Text(), Task: o}
	for !report.Done && err == nil {
		report, err = ask[task.Report](ctx, b, worker, request.Subject(table), request)
		bar.set(report.ReadBytes, report.PlannedBytes)
	}
	if report.Halted {
		return report, fmt.Errorf("%w: %s", job.ErrHalted, report.Error)
	}
	return report, err
}

// orderWriter has the table's writer carry out an order, and prints the outcome with text.
func orderWriter(ctx context.Context, a *access, table events.Table, o task.WriterTask, text func(task.Report) string) error {
	report, err := follow(ctx, a, table, service.TableWriter, o)
	switch {
	case err != nil:
		return err
	case report.Error != "":
		return errors.New(report.Error)
	case a.json:
		return printJSON(report)
	}
	say("%s: %s", table, text(report))
	return nil
}
