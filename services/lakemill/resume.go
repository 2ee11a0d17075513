package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

func resumeCommand(a *access) *cobra.Command {
	return &cobra.Command{
		Use: "resume", Short: "Lifts a halt, and forgets the failures that led to it.", Args: arguments(0, 0),
		Example: "  lakemill resume",
		RunE: func(cmd *cobra.Command, _ []string) error {
			b, err := a.bus()
			if err != nil {
				return err
			}
			before, err := ask[job.State](cmd.Context(), b, service.FailureMonitor, job.ResumeSubject, struct{}{})
			switch {
			case err != nil:
				return err
			case a.json:
				return printJSON(map[string]any{"resumed": before.Phase.Halted, "reason": before.Phase.Reason})
			case before.Phase.Halted:
				say("Resumed. The job had halted because %s", before.Phase.Reason)
			default:
				say("The job is not halted.")
			}
			return nil
		},
	}
}

// ask repeats a request for a few seconds if nobody answers, as happens while a duty changes hands.
func ask[Reply any](ctx context.Context, b *bus.Bus, name, subject string, request any) (Reply, error) {
	for began := time.Now(); ; {
		reply, err := bus.Ask[Reply](ctx, b, name, subject, request)
		if !errors.Is(err, bus.ErrNoAnswer) || time.Since(began) > 6*time.Second || !notify.Sleep(ctx, 200*time.Millisecond) {
			return reply, err
		}
	}
}
