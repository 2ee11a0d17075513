package digest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// QuietSubject is where one table-writer answers with the Quiet of its tables.
const QuietSubject = "lakemill.request.quiet-tables"

// Quiet has the digests, with no State, of tables for which no message waits on the ingest stream, and of which the bus
// knows no later commit.
type Quiet map[events.Table]*Digest

// AskQuiet returns nothing if no writer answers soon. Each table can also be loaded by itself.
func AskQuiet(ctx context.Context, b *bus.Bus) Quiet {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	quiet, err := bus.Ask[Quiet](ctx, b, "table-writer", QuietSubject, struct{}{})
	if err != nil {
		return nil
	}
	return quiet
}

// FindQuiet holds versions that are at hand against the bus. It asks the store for the drops, which have no event, and
// for the metadata files that are due for a check.
func FindQuiet(ctx context.Context, b *bus.Bus, files store.Reader, heads []*catalog.Table, checks *MetadataChecks) (Quiet, error) {
	onceDropped, err := file.OnceDropped(ctx, files)
	if err != nil {
		return nil, err
	}
	ingest, err := readIngest(ctx, b)
	if err != nil {
		return nil, err
	}

	var mu sync.Mutex
	quiet := Quiet{}
	var tasks errgroup.Group
	tasks.SetLimit(64)
	for _, head := range heads {
		// Engines commit to an outside catalog with no event.
		if !head.Exists() || head.Outside || onceDropped[head.Name] {
			continue
		}
		tasks.Go(func() error {
			d, err := of(ctx, head)
			if err != nil || !isLastAnnounced(ctx, b, head) || !ingest.isCommitted(ctx, head.Name, d.State) {
				return nil // whoever loads the table finds the error again
			}
			if len(d.State.Sent) > 0 {
				return nil // the events that it has routed may wait, which only its state tells
			}
			if slices.ContainsFunc(d.State.Checkpoints, commit.Checkpoint.IsOnUsersStream) {
				return nil // messages may wait there, also if the table no longer reads that stream
			}
			if !checks.isIntact(ctx, head, time.Now()) {
				return nil
			}
			d.State = commit.State{}
			mu.Lock()
			defer mu.Unlock()
			quiet[head.Name] = d
			return nil
		})
	}
	return quiet, tasks.Wait()
}

func isLastAnnounced(ctx context.Context, b *bus.Bus, head *catalog.Table) bool {
	event, err := outbox.LastCommit(ctx, b, head.Name)
	return err == nil && event.TableID == head.UUID && event.SequenceNumber == head.LastSequence
}

// ingestStream is the ingest stream at one moment.
type ingestStream struct {
	bus.Stream
	info *jetstream.StreamInfo
	// hasTokens has the tables with messages on a subject that goes on after the table's name.
	hasTokens map[events.Table]bool
}

func readIngest(ctx context.Context, b *bus.Bus) (ingestStream, error) {
	stream := b.Stream(events.IngestStream)
	info, err := stream.Subjects(ctx, events.KindIngest.All())
	if err != nil {
		return ingestStream{}, err
	}
	hasTokens := map[events.Table]bool{}
	for subject := range info.State.Subjects {
		if _, table := events.ParseSubject(subject); subject != events.KindIngest.Subject(table) {
			hasTokens[table] = true
		}
	}
	return ingestStream{Stream: stream, info: info, hasTokens: hasTokens}, nil
}

// isCommitted reports whether a table's checkpoints are seen to cover the last message of each of its filters.
func (s ingestStream) isCommitted(ctx context.Context, table events.Table, state commit.State) bool {
	bare := events.KindIngest.Subject(table)
	for _, filter := range checkpoint.Ingest(table).Filters {
		hasMessages := s.hasTokens[table]
		if filter == bare {
			hasMessages = s.info.State.Subjects[bare] > 0
		}
		if !hasMessages {
			continue
		}
		last, err := s.Last(ctx, filter)
		committed := state.Checkpoint(s.Name, s.info.Created, filter)
		if err != nil || last.Sequence > committed.Sequence || last.Time.After(committed.Time) {
			return false
		}
	}
	return true
}
