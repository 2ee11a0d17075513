package send

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// linger is how long an event from a slow pipe waits for others to share its message.
const linger = 100 * time.Millisecond

// publication is one run of `lakemill publish`.
type publication struct {
	*access.Flags
	wait  bool
	files files

	// mu guards the publisher and its first error, which the reader and the timer share.
	mu        sync.Mutex
	publisher *client.Publisher
	err       error
	// broken counts the events that were sent to become rejects, and lost those that could not be sent.
	broken, lost int64
}

func publishCommand(a *access.Flags) *cobra.Command {
	p := &publication{Flags: a}
	dry := &dryRun{Flags: a}
	cmd := &cobra.Command{
		Use: "publish TABLE [FILE...]", Short: "Sends files, or standard input, to a table.", Args: command.Arguments(1, -1),
		Long: "Sends JSON, JSON Lines, CSV, TSV, Avro or Parquet to a table, which the first event creates.\n" +
			"A file may be compressed with gzip or zstd. " +
			"A broken line is reported and becomes a reject, the rest lands, and the exit status is 1.",
		Example: "  lakemill publish shop.orders orders.jsonl.gz --wait\n  echo '{\"id\":1}' | lakemill publish hello\n" +
			"  lakemill publish shop.orders orders.csv --dry-run --config lakemill.properties",
	}
	cmd.RunE = command.OnTable(func(ctx context.Context, table events.Table, paths []string) error {
		if err := dry.checkFlags(cmd.Flags()); err != nil {
			return err
		}
		if err := p.files.check(paths); err != nil {
			return err
		}
		if dry.enabled {
			return dry.run(ctx, table, &p.files)
		}
		return p.run(ctx, table)
	})
	cmd.Flags().BoolVar(&p.wait, "wait", false, "return once the events are committed")
	cmd.Flags().BoolVar(&p.files.raw, "raw", false, "send each file as one message, as it is, for the table's lakemill.source.format to read")
	p.files.options.AddFlags(cmd.Flags())
	dry.addFlags(cmd.Flags())
	return cmd
}

func (p *publication) run(ctx context.Context, table events.Table) error {
	c, err := p.Client()
	if err != nil {
		return err
	}
	p.publisher, err = c.Publisher(string(table))
	if err != nil {
		return err
	}
	p.files.bar = terminal.NewProgress("publishing")
	err = p.sendAll(ctx)
	p.files.bar.End()
	sent := p.publisher.Stored()
	if err != nil {
		return fmt.Errorf("stopped after %s: %w", terminal.Counted(sent, p.unit()), err)
	}
	if p.wait && sent > 0 {
		if err := c.Flush(ctx, string(table)); err != nil {
			return err
		}
	}
	return p.report(table, sent)
}

func (p *publication) sendAll(ctx context.Context) error {
	var lingering sync.WaitGroup
	defer lingering.Wait()
	reading, stop := context.WithCancel(ctx)
	defer stop()
	lingering.Go(func() {
		for notify.Sleep(reading, linger) {
			_ = p.use(func() error { return p.publisher.Sync(ctx) }) // the reader's next use gets the error
		}
	})
	err := p.files.read(ctx, func(event fileEvent) error {
		return p.use(func() error { return p.send(ctx, event) })
	})
	if ctx.Err() != nil {
		return p.use(ctx.Err)
	}
	// What was read before an error is sent all the same, so that the count tells where it stopped.
	syncErr := p.use(func() error { return p.publisher.Sync(ctx) })
	return cmp.Or(syncErr, err)
}

// use runs work with the publisher to itself. After the first error it only returns that error.
func (p *publication) use(work func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err == nil {
		p.err = work()
	}
	return p.err
}

func (p *publication) send(ctx context.Context, event fileEvent) error {
	const mostShown = 20
	if event.first {
		if err := p.publisher.Declare(ctx, event.Types); err != nil {
			return err
		}
	}
	add := p.publisher.Add
	if p.files.raw {
		add = p.publisher.Send
	}
	err := add(ctx, event.JSON)
	switch {
	case errors.Is(err, client.ErrTooLarge):
		p.lost++
		p.files.bar.Warn(fmt.Sprintf("%s: not sent: %v", event.place(), err))
	case errors.Is(err, client.ErrNotJSON), err == nil && event.Problem != "":
		p.broken++
		if p.broken <= mostShown {
			p.files.bar.Warn(fmt.Sprintf("%s: %s; it becomes a reject", event.place(), cmp.Or(event.Problem, "not JSON")))
		}
	default:
		return err
	}
	return nil
}

// unit is what is counted. Only the table knows how many events a raw body has.
func (p *publication) unit() string {
	if p.files.raw {
		return "message"
	}
	return "event"
}

func (p *publication) report(table events.Table, sent int64) (err error) {
	if p.JSON {
		err = terminal.PrintJSON(map[string]any{
			"table": table, "events": sent - p.broken, "broken": p.broken, "notSent": p.lost, "committed": p.wait,
		})
	} else {
		outcome := "published"
		if p.wait {
			outcome = "committed"
		}
		text := fmt.Sprintf("%s: %s %s", table, outcome, terminal.Counted(sent-p.broken, p.unit()))
		if p.broken > 0 {
			text += fmt.Sprintf("; %d broken, see `lakemill rejects list %s`", p.broken, table)
		}
		if p.lost > 0 {
			text += fmt.Sprintf("; %d too large to send", p.lost)
		}
		terminal.Say("%s", text)
	}
	if p.broken+p.lost > 0 {
		return errors.Join(err, command.QuietExit(command.ExitFailed))
	}
	return err
}
