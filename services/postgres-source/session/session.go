// Package session mirrors a database for as long as its connections last.
//
// A session starts from what is stored: each mirror's state, and the source's record. So it needs nothing of the one
// before, and after any error it simply ends. One goroutine owns all of its state. Beside that run the reader of the log,
// the delivery's looks at the tables, and at most one round of loads.
package session

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/postgres-source/choice"
	"github.com/lakemill/lakemill/services/postgres-source/database"
	"github.com/lakemill/lakemill/services/postgres-source/delivery"
	"github.com/lakemill/lakemill/services/postgres-source/replication"
)

const (
	// tickInterval is the longest that a transaction waits for others to share its segment.
	tickInterval = 200 * time.Millisecond
	// queryTimeout bounds each step that asks PostgreSQL, the warehouse or another service.
	queryTimeout = time.Minute
)

// Options say what a session mirrors, and where to.
type Options struct {
	Address           database.Address
	Slot, Publication string
	Choice            *choice.Choice

	Bus     *bus.Bus
	Store   store.Store
	Catalog catalog.Reader
	Log     *slog.Logger
	Metrics *Metrics
}

// Session is one run of the source.
type Session struct {
	Options
	sender *delivery.Sender
	// calls are run by the session's goroutine, for the requests.
	calls chan call
	// progress is what Progress returns.
	progress atomic.Pointer[Progress]

	conn   *database.Conn
	server database.Server
	source database.Source
	record *record

	stream *replication.Stream
	reader reader

	mirrors map[events.Table]*mirror
	// nameless are the chosen tables that can have no mirror, and warnings are about the source as a whole.
	nameless []pgsource.TableReport
	warnings []error
	// refusals has, by OID, the last error of changing a table's place in the publications.
	refusals map[uint32]refusal
	chores   []*chore

	// looked is when the catalog was last read, and lookTook how long that took.
	looked   time.Time
	lookTook time.Duration
	// moments has one for each recent look.
	moments moments
	// needsLook is set while a mirror may have missed something that an earlier look has seen.
	needsLook bool

	// running ends with the session.
	running context.Context
	// round is the round of loads that is under way, or nil.
	round   *round
	helpers sync.WaitGroup
}

// New returns a session that has not started.
func New(options Options) *Session {
	s := &Session{
		Options:  options,
		sender:   delivery.NewSender(options.Bus, options.Catalog),
		calls:    make(chan call),
		reader:   reader{followers: map[uint32]*mirror{}, altering: map[*mirror]bool{}},
		mirrors:  map[events.Table]*mirror{},
		refusals: map[uint32]refusal{},
	}
	s.chores = s.newChores()
	s.progress.Store(&Progress{})
	return s
}

// Run mirrors until an error, or until the context ends.
func (s *Session) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer s.close()
	defer stop()
	s.running = ctx
	s.helpers.Go(func() { s.sender.Run(ctx) })
	if err := s.start(ctx); err != nil {
		return err
	}

	ticks := time.NewTicker(tickInterval)
	defer ticks.Stop()
	for {
		if err := s.step(ctx, ticks.C); err != nil {
			return err
		}
		if err := s.ship(ctx); err != nil {
			return err
		}
	}
}

func (s *Session) close() {
	if s.stream != nil {
		s.stream.Close()
	}
	if s.conn != nil {
		s.conn.Close()
	}
	s.helpers.Wait()
}

// step waits for one thing to do, and does it.
func (s *Session) step(ctx context.Context, ticks <-chan time.Time) error {
	batches := s.stream.Batches
	if s.reader.awaitsRoom {
		batches = nil
	}
	var roundEnded <-chan struct{}
	if s.round != nil {
		roundEnded = s.round.ended
	}

	select {
	case batch, isOpen := <-batches:
		if !isOpen && errors.Is(s.stream.Err, replication.ErrUnread) {
			return withTimeout(ctx, s.restartStream)
		}
		if !isOpen {
			return database.ExplainReading(s.stream.Err, s.Slot)
		}
		return batch.Decode(&handler{Session: s, ctx: ctx})
	case <-roundEnded:
		return s.endRound(ctx)
	case c := <-s.calls:
		return s.answer(ctx, c)
	case <-ticks:
		return s.tick(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Session) tick(ctx context.Context) error {
	defer s.publishProgress()
	for _, m := range s.mirrors {
		if m.feed != nil {
			m.feed.CutWhole()
		}
	}
	if err := s.ship(ctx); err != nil {
		return err
	}
	if err := s.reviewDelivery(ctx); err != nil {
		return err
	}
	s.reviewCompleteness()
	return s.doChores(ctx)
}
