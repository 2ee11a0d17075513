package send

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/control/receipt"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/ingest/once"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
)

// mostVainRounds is how many rounds in a row may leave the ledger as it was.
const mostVainRounds = 3

// backfill is one run of `lakemill publish --once`. The package once has the protocol.
//
// It works in rounds. Each sends what the table's ledger lacks, and flushes. A file is done once the ledger has it, so what
// the bus loses, or what another run is ahead with, only costs a further round.
type backfill struct {
	*publication
	client *client.Client
	bus    *bus.Bus
	table  events.Table

	// ledger is the table's, with this round's pieces added as they are sent.
	ledger once.Ledger
	// runs has an id for each round so far.
	runs []string
	// ends has, by a file's address, what the ledger must reach for it.
	ends map[string]fileEnd
	// passedOver counts the events that the ledger has although they were too large to send.
	passedOver int64
	// changed are the files that were not sent, since they differ from what was published under their names.
	changed []source
	// copies has the names of the files that begin with all that was published under another name.
	copies map[string]bool
}

// fileEnd is where a file ends in the ledger.
type fileEnd struct {
	key    string
	events int64
	digest string
}

func (e fileEnd) isIn(ledger once.Ledger) bool {
	endsHere := func(run commit.PublishedRun) bool { return run.End == e.events && run.Digest == e.digest }
	return e.events == 0 || slices.ContainsFunc(ledger[e.key].Runs, endsHere)
}

// checkTable refuses a mirror of PostgreSQL. It asks a writer, since a publisher may not read the settings.
// If none answers, that table's writer rejects the events later.
func (b *backfill) checkTable(ctx context.Context) error {
	page, err := bus.Ask[receipt.LedgerPage](ctx, b.bus, service.TableWriter, receipt.LedgerSubject(b.table), receipt.LedgerQuery{})
	if err == nil && page.MirrorsPostgres {
		return fault.Permanentf("load the files into PostgreSQL, or publish them to another table",
			"%s mirrors a table of PostgreSQL, and takes nothing else", b.table)
	}
	return nil
}

// run returns how many events it has brought into the table, and how many were there already.
func (b *backfill) run(ctx context.Context) (landed, skipped int64, err error) {
	b.ends = map[string]fileEnd{}
	b.copies = map[string]bool{}
	b.files.heldBack = map[string]bool{}
	if err := b.readLedger(ctx); err != nil {
		return 0, 0, err
	}
	pending := b.files.sources
	for vain := 0; len(pending) > 0; {
		before := b.countEvents(nil)
		if err := b.round(ctx, pending); err != nil {
			return 0, 0, err
		}
		if err := b.readLedger(ctx); err != nil {
			return 0, 0, err
		}
		pending = slices.DeleteFunc(slices.Clone(pending), func(file source) bool { return b.ends[file.address].isIn(b.ledger) })

		vain++
		if b.countEvents(nil) != before {
			vain = 0
		}
		if len(pending) > 0 && vain >= mostVainRounds {
			return 0, 0, fmt.Errorf("%s does not take the events of %s", b.table, pending[0].name)
		}
	}

	landed = b.countEvents(b.runs)
	for _, file := range b.files.sources {
		skipped += b.ends[file.address].events
	}
	return max(landed-b.passedOver, 0), max(skipped-landed, 0), nil
}

// readLedger first flushes, so that the ledger has all that any run has sent so far.
func (b *backfill) readLedger(ctx context.Context) error {
	if err := b.client.Flush(ctx, string(b.table)); err != nil && !errors.Is(err, client.ErrNoTable) {
		return err
	}
	b.ledger = once.Ledger{}
	for query := (receipt.LedgerQuery{}); ; query.Page++ {
		page, err := access.Ask[receipt.LedgerPage](ctx, b.bus, service.TableWriter, receipt.LedgerSubject(b.table), query)
		if err != nil {
			return fmt.Errorf("cannot find out what %s has of the files: %w", b.table, err)
		}
		maps.Copy(b.ledger, page.Files)
		if !page.More {
			return nil
		}
	}
}

// countEvents adds up what some runs have brought into the ledger, or with nil all runs.
func (b *backfill) countEvents(runs []string) (count int64) {
	for _, file := range b.ledger {
		var start int64
		for _, run := range file.Runs {
			if runs == nil || slices.Contains(runs, run.ID) {
				count += run.End - start
			}
			start = run.End
		}
	}
	return count
}

// round sends what the ledger lacks of some files.
func (b *backfill) round(ctx context.Context, files []source) error {
	const idLength = 12
	b.runs = append(b.runs, rand.Text()[:idLength])
	keysByName := map[string][]string{}
	for key, file := range b.ledger {
		keysByName[file.Name] = append(keysByName[file.Name], key)
	}

	// A file with a known name and unknown content waits until the others are matched.
	var suspects []source
	for _, file := range files {
		at, err := findInLedger(ctx, &b.files, file, b.ledger)
		switch {
		case err != nil:
			return err
		case at.key != "" && at.events == 0 && len(keysByName[once.HashName(file.address)]) > 0:
			suspects = append(suspects, file)
			continue
		}
		if err := b.send(ctx, file, at); err != nil {
			return err
		}
	}
	return b.sendSuspects(ctx, suspects, keysByName)
}

// sendSuspects takes a file as a new one if all that had its name is among the other files, as after a log's rotation.
// If it also begins as one of those does, it is more likely an edit that lies beside its backup.
func (b *backfill) sendSuspects(ctx context.Context, suspects []source, keysByName map[string][]string) error {
	for _, file := range suspects {
		delete(b.ends, file.address)
	}
	found := map[string]bool{}
	for _, end := range b.ends {
		found[end.key] = true
	}
	for _, file := range suspects {
		at, err := findInLedger(ctx, &b.files, file, b.ledger)
		if err != nil {
			return err
		}
		wasEdited := func(key string) bool { return !found[key] || once.FirstDigest(key) == once.FirstDigest(at.key) }
		if slices.ContainsFunc(keysByName[once.HashName(file.address)], wasEdited) {
			b.changed = append(b.changed, file)
			continue
		}
		if err := b.send(ctx, file, at); err != nil {
			return err
		}
	}
	return nil
}
