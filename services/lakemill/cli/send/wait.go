package send

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func waitCommand(a *access.Flags) *cobra.Command {
	var through string
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait TABLE --through TIME",
		Short: "Returns once all that the bus stored for the table up to a time is committed or rejected.",
		Long: "Returns once all that the bus stored for the table up to a time is committed or rejected, and names a snapshot that has it.\n" +
			"It starts no commit. It goes on waiting through a pause, a failure or a halt, and says why.",
		Args:    command.Arguments(1, 1),
		Example: "  lakemill wait shop.orders --through 2031-05-17T14:00:00Z --timeout 30m\n  lakemill wait shop.orders --through now",
		RunE: command.OnTable(func(ctx context.Context, table events.Table, _ []string) error {
			at, err := parseThrough(through)
			if err != nil {
				return err
			}
			if timeout < 0 {
				return command.Usagef("--timeout cannot be negative")
			}
			return wait(ctx, a, table, at, timeout)
		}),
	}
	cmd.Flags().StringVar(&through, "through", "", "the `time`: now, or one such as 2031-05-17T14:00:00Z, which with no zone is local")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "exit 1 after this `duration`; 0 waits for ever")
	return cmd
}

func parseThrough(text string) (time.Time, error) {
	if text == "now" {
		return time.Now(), nil
	}
	if at, ok := command.ParseTime(text); ok {
		return at, nil
	}
	if text == "" {
		return time.Time{}, command.Usagef("give --through now, or a time such as 2031-05-17T14:00:00Z")
	}
	return time.Time{}, command.Usagef("--through takes now, or a time such as 2031-05-17T14:00:00Z, not %q", text)
}

func wait(ctx context.Context, a *access.Flags, table events.Table, through time.Time, timeout time.Duration) error {
	c, err := a.Client()
	if err != nil {
		return err
	}
	waiting := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}

	reason := "no table-writer has answered"
	tell := c.Waiting
	c.Waiting = func(latest string) {
		reason = latest
		tell(latest)
	}

	reply, err := c.Wait(waiting, string(table), through)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s is not complete through %s after %s: %s", table, through.Format(time.RFC3339), timeout, reason)
	case err != nil:
		return suggestTable(ctx, a, table, err)
	case a.JSON:
		return terminal.PrintJSON(reply)
	case reply.SnapshotID == "":
		terminal.Say("%s is complete through %s, and has had no commit.", table, reply.CompleteThrough.Format(time.RFC3339))
	default:
		terminal.Say("%s is complete through %s, in snapshot %s.", table, reply.CompleteThrough.Format(time.RFC3339), reply.SnapshotID)
	}
	return nil
}
