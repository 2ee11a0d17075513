// Package receipt tells a publisher what a table has made of its events.
//
// Any table-writer answers. The subjects lie among those of a flush, since a publisher may use no others.
package receipt

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/once"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// LedgerSubject takes a LedgerQuery, and gives a LedgerPage.
func LedgerSubject(table events.Table) string { return events.FlushSubject(table) + ".receipt.ledger" }

// RejectsSubject takes a RejectsQuery, and gives Rejects.
func RejectsSubject(table events.Table) string {
	return events.FlushSubject(table) + ".receipt.rejects"
}

// LedgerQuery asks for one page of the ledger of `publish --once`. Pages count from 0.
type LedgerQuery struct {
	Page uint `json:"page"`
}

// LedgerPage overrides the pages before it.
type LedgerPage struct {
	Files commit.PublishedFiles `json:"files"`
	More  bool                  `json:"more"`
	// MirrorsPostgres is set on the last page of a table that takes no published events.
	MirrorsPostgres bool `json:"mirrorsPostgres,omitempty"`
}

// RejectsQuery asks for the rejects of the commits after a sequence number. With none it asks only for the last number.
type RejectsQuery struct {
	After *int64 `json:"after,omitempty"`
	// Within is how long ago the publisher began. It is a duration, since the asker has another clock. Older commits are left out
	// where no sequence number does that: if After is 0, and in the tables that this one routes to.
	Within time.Duration `json:"within,omitempty"`
}

// Rejects answers a RejectsQuery.
type Rejects struct {
	LastSequence int64 `json:"lastSequence"`
	Rejected     int64 `json:"rejected"`
	// Routed has the rejects of the tables that this one routes events to, for those that have any.
	Routed map[events.Table]int64 `json:"routed,omitempty"`
}

// Serve answers both requests.
func Serve(endpoints *bus.Endpoints, tables catalog.Reader) error {
	s := server{tables}
	ledgerErr := bus.Serve(endpoints, bus.Endpoint{Name: "ledger", Subject: LedgerSubject("*.*")}, s.ledger)
	rejectsErr := bus.Serve(endpoints, bus.Endpoint{Name: "rejects", Subject: RejectsSubject("*.*")}, s.rejects)
	return errors.Join(ledgerErr, rejectsErr)
}

type server struct{ tables catalog.Reader }

func (s server) load(ctx context.Context, subject string) (*catalog.Table, error) {
	tokens := strings.Split(strings.TrimPrefix(subject, events.FlushSubject("")), ".")
	name, err := events.ParseTable(tokens[0] + "." + tokens[1])
	if err != nil {
		return nil, fault.New(fault.Permanent, err, "")
	}
	return s.tables.Load(ctx, name, nil)
}

func (s server) ledger(ctx context.Context, subject string, query LedgerQuery) (LedgerPage, error) {
	head, err := s.load(ctx, subject)
	if err != nil {
		return LedgerPage{}, err
	}
	state, err := commit.StateOf(head)
	if err != nil || query.Page >= uint(len(state.Published.Pages)) {
		return LedgerPage{Files: state.Published.Recent, MirrorsPostgres: state.Postgres.IsMirror()}, err
	}
	files, err := once.ReadPage(ctx, head.Files(), head.Name, state.Published.Pages[query.Page])
	return LedgerPage{Files: files, More: true}, err
}

func (s server) rejects(ctx context.Context, subject string, query RejectsQuery) (Rejects, error) {
	asked := time.Now()
	head, err := s.load(ctx, subject)
	if err != nil {
		return Rejects{}, err
	}
	found := Rejects{LastSequence: head.LastSequence}
	if query.After == nil {
		return found, nil
	}
	began := asked.Add(-query.Within)
	var since time.Time
	if *query.After == 0 && query.Within > 0 {
		since = began
	}
	found.Rejected, err = countRejects(ctx, head, *query.After, since)
	if err != nil || query.Within == 0 {
		return found, err
	}
	found.Routed, err = s.routedRejects(ctx, head, began)
	return found, err
}

// countRejects counts those of the commits that are after a sequence number, and not before a time.
func countRejects(ctx context.Context, head *catalog.Table, after int64, since time.Time) (rejected int64, err error) {
	err = head.History(ctx, after, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		// A replay's commit has no source, and its rejects are old ones.
		if summary := snapshot.Summary(); commit.SourceOf(summary) != nil && !snapshot.Time().Before(since) {
			rejected += summary.Int(commit.SummaryRejected)
		}
		return true, nil
	})
	return rejected, err
}

// routedRejects counts the rejects since a time in each table that source has routed events to.
func (s server) routedRejects(ctx context.Context, source *catalog.Table, since time.Time) (map[events.Table]int64, error) {
	state, err := commit.StateOf(source)
	if err != nil {
		return nil, err
	}
	var names []events.Table
	for _, chain := range state.Sent {
		names = append(names, chain.Table)
	}
	slices.Sort(names)

	var mu sync.Mutex
	counts := map[events.Table]int64{}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(16)
	for _, name := range slices.Compact(names) {
		tasks.Go(func() error {
			head, err := s.tables.Load(ctx, name, nil)
			if err != nil {
				return err
			}
			rejected, err := countRejects(ctx, head, lastBefore(head, since), since)
			if rejected > 0 {
				mu.Lock()
				defer mu.Unlock()
				counts[name] = rejected
			}
			return err
		})
	}
	err = tasks.Wait()
	return counts, err
}

// lastBefore is the sequence number of the last snapshot in the metadata that is older than a time, or 0.
func lastBefore(head *catalog.Table, at time.Time) (sequence int64) {
	for _, snapshot := range head.Snapshots {
		if snapshot.Time().Before(at) {
			sequence = max(sequence, snapshot.Sequence)
		}
	}
	return sequence
}
