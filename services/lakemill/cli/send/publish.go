package send

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/control/receipt"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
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
	wait, once bool
	files      files

	// mu guards the publisher and its first error, which the reader and the timer share.
	mu        sync.Mutex
	publisher *client.Publisher
	err       error
	// broken counts the events that were sent to become rejects, and lost those that could not be sent.
	broken, lost int64
	// skipped counts the events that --once has found in the table.
	skipped int64
	// rejected counts the table's rejects during the run. It is nil unless the run has waited, and has been told.
	rejected *int64
	// routedRejects has the same count for the tables that it routes to, where that is not 0.
	routedRejects map[events.Table]int64
}

func publishCommand(a *access.Flags) *cobra.Command {
	p := &publication{Flags: a}
	dry := &dryRun{Flags: a}
	cmd := &cobra.Command{
		Use: "publish TABLE [FILE...]", Short: "Sends files, folders, s3:// prefixes or standard input to a table.",
		Args: command.Arguments(1, -1),
		Long: "Sends JSON, JSON Lines, CSV, TSV, Avro or Parquet to a table, which the first event creates.\n" +
			"A folder or an s3:// prefix stands for the files in it, but for hidden ones and markers such as _SUCCESS.\n" +
			"A file may be compressed with gzip or zstd. " +
			"A broken line is reported and becomes a reject, the rest lands, and the exit status is 1.\n" +
			"With --wait or --once it is also 1 if the table rejects any event meanwhile.",
		Example: "  lakemill publish shop.orders orders.jsonl.gz --wait\n  echo '{\"id\":1}' | lakemill publish hello\n" +
			"  lakemill publish shop.orders s3://exports/orders/ --once\n" +
			"  lakemill publish shop.orders orders.csv --dry-run --config lakemill.properties",
	}
	cmd.RunE = command.OnTable(func(ctx context.Context, table events.Table, paths []string) error {
		if err := dry.checkFlags(cmd.Flags()); err != nil {
			return err
		}
		if dry.enabled && command.OnCommandLine(cmd.Flags(), "once") {
			return command.Usagef("--dry-run tries every event, so it does not go with --once")
		}
		if note := missingTableNote(table, paths); note != "" {
			terminal.Warn(note)
		}
		if err := p.files.check(ctx, a, paths); err != nil {
			return err
		}
		if dry.enabled {
			return dry.run(ctx, table, &p.files)
		}
		return p.run(ctx, table)
	})
	cmd.Flags().BoolVar(&p.wait, "wait", false, "return once the events are committed, and exit 1 if the table rejects any")
	cmd.Flags().BoolVar(&p.once, "once", false, "send only what the table lacks of each file, and wait; safe to run again at any time")
	cmd.Flags().BoolVar(&p.files.raw, "raw", false, "send each file as one message, as it is, for the table's lakemill.source.format to read")
	p.files.options.AddFlags(cmd.Flags())
	dry.addFlags(cmd.Flags())
	return cmd
}

// missingTableNote explains why `publish orders.csv` waits for standard input: that file's name is also a valid table's.
// It is "" for any other call.
func missingTableNote(table events.Table, paths []string) string {
	if len(paths) > 0 {
		return ""
	}
	info, err := os.Stat(string(table))
	if err != nil || info.IsDir() {
		return ""
	}
	return fmt.Sprintf("note: reading standard input into the table %[1]s; to send that file, run `lakemill publish TABLE %[1]s`", table)
}

func (p *publication) run(ctx context.Context, table events.Table) error {
	pipe := slices.IndexFunc(p.files.sources, func(file source) bool { return file.address == "" })
	if p.once && pipe >= 0 {
		return command.Usagef("--once must be able to read its files again, so save %s to a file first", p.files.sources[pipe].name)
	}
	p.wait = p.wait || p.once
	c, err := p.Client()
	if err != nil {
		return err
	}
	b, err := p.Bus()
	if err != nil {
		return err
	}
	p.publisher, err = c.Publisher(string(table))
	if err != nil {
		return err
	}
	began := time.Now()
	var before *receipt.Rejects
	if p.wait {
		// Publishing needs no writer, so it does not wait long for one.
		before = askRejects(ctx, b, table, receipt.RejectsQuery{}, 2*time.Second)
	}

	p.files.bar = terminal.NewProgress("publishing")
	defer p.files.bar.End()
	fill := &backfill{publication: p, client: c, bus: b, table: table}
	var sent int64
	if p.once {
		sent, err = p.sendOnce(ctx, fill)
	} else {
		sent, err = p.sendAndWait(ctx, c, table)
	}
	p.files.bar.End()
	if err != nil {
		return err
	}

	if p.wait && sent == 0 {
		p.rejected = new(int64(0))
	} else if p.wait {
		p.countRejects(ctx, b, table, before, began)
	}
	return p.report(table, sent, fill)
}

// countRejects asks for the rejects since the run began. before is nil if no writer answered then.
func (p *publication) countRejects(ctx context.Context, b *bus.Bus, table events.Table, before *receipt.Rejects, began time.Time) {
	query := receipt.RejectsQuery{After: new(int64(0)), Within: time.Since(began)}
	if before != nil {
		query.After = &before.LastSequence
	}
	if after := askRejects(ctx, b, table, query, 30*time.Second); after != nil {
		p.rejected = &after.Rejected
		p.routedRejects = after.Routed
	}
}

// askRejects returns nil if no writer answers in time.
func askRejects(ctx context.Context, b *bus.Bus, table events.Table, query receipt.RejectsQuery, patience time.Duration) *receipt.Rejects {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	rejects, err := bus.Ask[receipt.Rejects](ctx, b, service.TableWriter, receipt.RejectsSubject(table), query)
	if err != nil {
		return nil
	}
	return &rejects
}

func (p *publication) sendOnce(ctx context.Context, fill *backfill) (sent int64, err error) {
	if err := fill.checkTable(ctx); err != nil {
		return 0, err
	}
	sent, p.skipped, err = fill.run(ctx)
	if err != nil {
		return 0, fmt.Errorf("stopped, and it is safe to run this again: %w", err)
	}
	// Another run may have landed the broken ones.
	p.broken = min(p.broken, sent)
	return sent, nil
}

func (p *publication) sendAndWait(ctx context.Context, c *client.Client, table events.Table) (sent int64, err error) {
	err = p.sendAll(ctx)
	p.files.bar.End()
	sent = p.publisher.Stored()
	if err != nil {
		return sent, fmt.Errorf("stopped after %s: %w", terminal.Counted(sent, p.unit()), err)
	}
	if !p.wait || sent == 0 {
		return sent, nil
	}
	err = c.Flush(ctx, string(table))
	if errors.Is(err, client.ErrPaused) {
		return sent, fmt.Errorf("published %s, but %w", terminal.Counted(sent, p.unit()), err)
	}
	return sent, err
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
	if event.first {
		if err := p.publisher.Declare(ctx, event.Types); err != nil {
			return err
		}
	}
	add := p.publisher.Add
	if p.files.raw {
		add = p.publisher.Send
	}
	return p.countFlaw(event, add(ctx, event.JSON))
}

// countFlaw counts and shows an event that is broken or too large. err is from sending it, and is returned if it is neither.
func (p *publication) countFlaw(event fileEvent, err error) error {
	const mostShown = 20
	switch {
	case errors.Is(err, client.ErrTooLarge):
		p.lost++
		p.files.bar.Warn(fmt.Sprintf("%s: not sent: %v", event.place(), err))
	case errors.Is(err, client.ErrNotJSON), err == nil && event.Problem != "":
		p.broken++
		if p.broken <= mostShown {
			problem := event.Problem
			if problem == "" {
				problem = fileinput.WhyNotJSON(event.JSON)
			}
			p.files.bar.Warn(fmt.Sprintf("%s: %s; it becomes a reject", event.place(), problem))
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

func (p *publication) report(table events.Table, sent int64, fill *backfill) (err error) {
	heldBack := slices.Sorted(maps.Keys(p.files.heldBack))
	for _, place := range heldBack {
		terminal.Warn(place + ": not sent, since the file ends in the middle of it; run this again once the line has its end")
	}
	copies := slices.Sorted(maps.Keys(fill.copies))
	if len(copies) > 0 {
		terminal.Warn(fmt.Sprintf("skipped all or the start of %s, such as %s, since the same events were published under another name",
			terminal.Counted(int64(len(copies)), "file"), copies[0]))
	}
	changedNames := []string{}
	for _, file := range fill.changed {
		changedNames = append(changedNames, file.name)
		terminal.Warn(file.name + ": not sent, since it has changed after it was published, or is read with other flags; " +
			"if all of its events are new, publish it under another name")
	}
	if p.wait && p.rejected == nil {
		terminal.Warn(fmt.Sprintf("no writer said whether %s rejected any event; see `lakemill rejects list %[1]s`", table))
	}
	if p.hasFurtherRejects() {
		terminal.Warn(fmt.Sprintf("%s rejected %s meanwhile; see `lakemill rejects list %[1]s`", table, terminal.Counted(*p.rejected, "event")))
	}
	for _, other := range slices.Sorted(maps.Keys(p.routedRejects)) {
		terminal.Warn(fmt.Sprintf("%s, which it routes to, rejected %s meanwhile; see `%s`",
			other, terminal.Counted(p.routedRejects[other], "event"), advice.Command("rejects list", other)))
	}

	if p.JSON {
		outcome := map[string]any{"table": table, "events": sent - p.broken, "broken": p.broken, "notSent": p.lost, "committed": p.wait}
		if p.wait {
			outcome["rejected"] = p.rejected
		}
		if len(p.routedRejects) > 0 {
			outcome["routedRejected"] = p.routedRejects
		}
		if p.once {
			outcome["skipped"] = p.skipped
			outcome["changed"] = changedNames
			outcome["copies"] = append([]string{}, copies...)
			outcome["heldBack"] = append([]string{}, heldBack...)
		}
		err = terminal.PrintJSON(outcome)
	} else {
		terminal.Say("%s", p.summary(table, sent))
	}
	if p.broken+p.lost > 0 || p.hasFurtherRejects() || len(p.routedRejects) > 0 || len(changedNames)+len(heldBack) > 0 {
		return errors.Join(err, command.QuietExit(command.ExitFailed))
	}
	return err
}

// hasFurtherRejects reports whether the table has rejected more events than those that were sent as broken.
func (p *publication) hasFurtherRejects() bool {
	return p.rejected != nil && *p.rejected > p.broken
}

func (p *publication) summary(table events.Table, sent int64) string {
	outcome := "published"
	// The rejects may be another publisher's, so they cannot be subtracted from the events that were sent.
	if p.rejected != nil && !p.hasFurtherRejects() && len(p.routedRejects) == 0 {
		outcome = "committed"
	}
	text := fmt.Sprintf("%s: %s %s", table, outcome, terminal.Counted(sent-p.broken, p.unit()))
	if p.skipped > 0 {
		text += fmt.Sprintf("; skipped %s that it had already", terminal.Counted(p.skipped, p.unit()))
	}
	if p.broken > 0 {
		text += fmt.Sprintf("; %d broken, see `lakemill rejects list %s`", p.broken, table)
	}
	if p.hasFurtherRejects() {
		text += fmt.Sprintf("; the table rejected %s", terminal.Counted(*p.rejected, "event"))
	}
	if len(p.routedRejects) > 0 {
		text += "; rejects in " + terminal.Counted(int64(len(p.routedRejects)), "table") + " that it routes to"
	}
	if p.lost > 0 {
		text += fmt.Sprintf("; %d too large to send", p.lost)
	}
	return text
}
