// Package delivery puts segments on the bus, and follows each until it is in its table.
//
// The bus may lose what it has acknowledged, and the writer drops a segment that does not continue its table. Neither
// says so. But once a table's checkpoint has passed a message, every segment that was stored before it has landed or is lost.
package delivery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/postgres-source/feed"
)

const (
	// longestPart bounds a message's body also on a bus that takes more, and headerRoom is left free of what the bus takes.
	longestPart = 1 << 20
	headerRoom  = 512
	// roomPatience is how long a full bus is no trouble. A small one fills with every backlog, and a flush should wait that out.
	roomPatience = 15 * time.Second
	// sweepInterval is the time between two looks at the tables at rest, which take turns. Nothing tells of a drop.
	sweepInterval = 30 * time.Second
)

// Sender serves all tables of one source.
type Sender struct {
	bus     *bus.Bus
	catalog catalog.Reader
	// wake is raised when a table wants a look.
	wake notify.Signal

	mu     sync.Mutex
	tracks map[events.Table]*Track
	// trouble is why the bus does not take a segment now, or nil.
	trouble error
}

// NewSender returns a sender that follows no segment until it is Run.
func NewSender(b *bus.Bus, tables catalog.Reader) *Sender {
	return &Sender{bus: b, catalog: tables, wake: notify.NewSignal(), tracks: map[events.Table]*Track{}}
}

// Track returns a table's track. A new one knows nothing until its Refresh.
func (s *Sender) Track(table events.Table) *Track {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tracks[table] == nil {
		s.tracks[table] = &Track{table: table, sender: s}
	}
	return s.tracks[table]
}

// Forget drops a table's track.
func (s *Sender) Forget(table events.Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tracks, table)
}

// Outgoing is a segment for a table.
type Outgoing struct {
	Track *Track
	Cut   *feed.Cut
}

// Send returns once the bus has stored the segments, in their order. It waits for a bus that is away or full.
func (s *Sender) Send(ctx context.Context, segments ...Outgoing) error {
	parts := make([][]*nats.Msg, len(segments))
	longestBody := min(int(s.bus.Conn.MaxPayload())-headerRoom, longestPart)
	for i, outgoing := range segments {
		var err error
		parts[i], err = outgoing.Cut.Messages(outgoing.Track.table, max(longestBody, headerRoom))
		if err != nil {
			return err
		}
	}

	// A small bus may never have room for all at once, so after a failure they go one by one. The writer drops any repeat.
	areStored := s.bus.Store(ctx, slices.Concat(parts...)) == nil
	for i, outgoing := range segments {
		if !areStored {
			if err := s.storePatiently(ctx, parts[i]); err != nil {
				return err
			}
		}
		outgoing.Track.add(outgoing.Cut)
	}
	return nil
}

func (s *Sender) storePatiently(ctx context.Context, parts []*nats.Msg) error {
	defer s.setTrouble(nil)
	began := time.Now()
	return retry.Policy{Pause: 100 * time.Millisecond, MaxPause: 2 * time.Second}.Do(ctx, func() error {
		err := s.bus.Store(ctx, parts)
		if errors.Is(err, bus.ErrFull) && time.Since(began) < roomPatience {
			return err
		}
		if errors.Is(err, bus.ErrFull) {
			hint := "let each paused or failed table go on, or give the ingest stream more room, and at least 64 MiB"
			err = fault.New(fault.Retryable, err, hint)
		}
		s.setTrouble(err)
		return err
	})
}

func (s *Sender) setTrouble(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trouble = err
}

// Trouble is why the bus does not take a segment now, or nil.
func (s *Sender) Trouble() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trouble
}

// Run keeps the tracks current until the context ends.
func (s *Sender) Run(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { s.bus.Follow(ctx, bus.On(events.KindCommit, s.hear)) })

	ticks := time.NewTicker(busyInterval)
	defer ticks.Stop()
	sweeps := time.NewTicker(sweepInterval)
	defer sweeps.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-ticks.C:
		case <-sweeps.C:
			if tracks := s.all(); len(tracks) > 0 {
				slices.MinFunc(tracks, func(a, b *Track) int { return a.lastLook().Compare(b.lastLook()) }).Wake()
			}
		}
		for _, track := range s.all() {
			if track.isDue() {
				_ = track.Refresh(ctx) // the track keeps the error for its Status, and is due again
			}
		}
	}
}

func (s *Sender) all() []*Track {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.tracks))
}

func (s *Sender) hear(_ string, commit events.Commit) {
	s.mu.Lock()
	track := s.tracks[commit.Table]
	s.mu.Unlock()
	if track != nil {
		track.Wake()
	}
}
