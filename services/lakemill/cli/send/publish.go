package send

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
	"github.com/lakemill/lakemill/services/lakemill/fileinput"
)

// linger is how long an event from a slow pipe waits for others to share its message.
const linger = 100 * time.Millisecond

// publication is one run of `lakemill publish`.
type publication struct {
	*access.Flags
	wait    bool
	options fileinput.Options
	bar     *terminal.Progress

	// mu guards the publisher and its first error, which the reader and the timer share.
	mu        sync.Mutex
	publisher *client.Publisher
	err       error
	// broken counts the events that were sent to become rejects, and lost those that could not be sent.
	broken, lost int64
}

func publishCommand(a *access.Flags) *cobra.Command {
	p := &publication{Flags: a}
	cmd := &cobra.Command{
		Use: "publish TABLE [FILE...]", Short: "Sends files, or standard input, to a table.", Args: command.Arguments(1, -1),
		Long: "Sends JSON, JSON Lines, CSV, TSV, Avro or Parquet to a table, which the first event creates.\n" +
			"A file may be compressed with gzip or zstd. " +
			"A broken line is reported and becomes a reject, the rest lands, and the exit status is 1.",
		Example: "  lakemill publish shop.orders orders.jsonl.gz --wait\n  echo '{\"id\":1}' | lakemill publish hello",
		RunE:    command.OnTable(p.run),
	}
	cmd.Flags().BoolVar(&p.wait, "wait", false, "return once the events are committed")
	p.options.AddFlags(cmd.Flags())
	return cmd
}

func (p *publication) run(ctx context.Context, table events.Table, paths []string) error {
	if err := p.options.Check(); err != nil {
		return command.WrongCall(err)
	}
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	// Every name is checked first, so that a typo in the last does not leave half of the files sent.
	var total int64
	for _, path := range paths {
		if path == "-" {
			continue
		}
		info, err := os.Stat(path)
		if err != nil || info.IsDir() {
			return command.Usagef("%s is not a file that can be read", path)
		}
		total += info.Size()
	}
	c, err := p.Client()
	if err != nil {
		return err
	}
	p.publisher, err = c.Publisher(string(table))
	if err != nil {
		return err
	}
	p.bar = terminal.NewProgress("publishing")
	err = p.sendAll(ctx, paths, total)
	p.bar.End()
	sent := p.publisher.Stored()
	if err != nil {
		return fmt.Errorf("stopped after %s: %w", terminal.Counted(sent, "event"), err)
	}
	if p.wait && sent > 0 {
		if err := c.Flush(ctx, string(table)); err != nil {
			return err
		}
	}
	return p.report(table, sent)
}

func (p *publication) sendAll(ctx context.Context, paths []string, total int64) error {
	var lingering sync.WaitGroup
	defer lingering.Wait()
	reading, stop := context.WithCancel(ctx)
	defer stop()
	lingering.Go(func() {
		for notify.Sleep(reading, linger) {
			_ = p.use(func() error { return p.publisher.Sync(ctx) }) // the reader's next use gets the error
		}
	})
	counter := &countingReader{report: func(done int64) { p.bar.Set(done, total) }}
	// A read from a terminal or a pipe cannot be interrupted, so it is left behind on a signal.
	read := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < len(paths) && err == nil; i++ {
			err = p.sendFile(ctx, paths[i], counter)
		}
		read <- err
	}()
	select {
	case err := <-read:
		// What was read before an error is sent all the same, so that the count tells where it stopped.
		syncErr := p.use(func() error { return p.publisher.Sync(ctx) })
		return cmp.Or(syncErr, err)
	case <-ctx.Done():
		return p.use(ctx.Err)
	}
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

func (p *publication) sendFile(ctx context.Context, path string, counter *countingReader) error {
	name := "standard input"
	counter.Reader = os.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		name = path
		counter.Reader = file
	}
	options := p.options
	options.Name = path
	options.Notice = func(text string) { p.bar.Warn(name + ": " + text) }
	declared := false
	err := fileinput.Read(counter, options, func(event fileinput.Event) error {
		return p.use(func() error {
			if !declared && event.Problem == "" {
				if err := p.publisher.Declare(ctx, event.Types); err != nil {
					return err
				}
				declared = true
			}
			return p.send(ctx, name, event)
		})
	})
	if errors.Is(err, fileinput.ErrAmbiguous) {
		return command.Usagef("%s: %v", name, err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (p *publication) send(ctx context.Context, name string, event fileinput.Event) error {
	const mostShown = 20
	err := p.publisher.Add(ctx, event.JSON)
	switch {
	case errors.Is(err, client.ErrTooLarge):
		p.lost++
		p.bar.Warn(fmt.Sprintf("%s:%d: not sent: %v", name, event.Line, err))
	case errors.Is(err, client.ErrNotJSON), err == nil && event.Problem != "":
		p.broken++
		if p.broken <= mostShown {
			p.bar.Warn(fmt.Sprintf("%s:%d: %s; it becomes a reject", name, event.Line, cmp.Or(event.Problem, "not JSON")))
		}
	default:
		return err
	}
	return nil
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
		text := fmt.Sprintf("%s: %s %s", table, outcome, terminal.Counted(sent-p.broken, "event"))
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

type countingReader struct {
	io.Reader
	done   int64
	report func(int64)
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.done += int64(n)
	r.report(r.done)
	return n, err
}
