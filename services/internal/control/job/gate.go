package job

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Gate tells a service whether it may commit. It hears of a halt on the bus, and asks the bus every second for
// one whose event it missed. A halt that was stored and could not be announced it finds in the warehouse.
type Gate struct {
	Bus   *bus.Bus
	Store store.Reader
	Log   *slog.Logger
	// StoreInterval is the time between two looks into the warehouse while the bus answers. Zero means five minutes.
	StoreInterval time.Duration
	// Changed is raised when the phase moves.
	Changed notify.Broadcast

	// revision is that of the stored state when it was last read, at storeReadAt.
	revision    int64
	storeReadAt time.Time

	mu    sync.Mutex
	phase Phase
}

// Phase is the latest that the gate knows.
func (g *Gate) Phase() Phase {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.phase
}

// Confirmed is Phase for answering a request. A user who has just resumed the job can be quicker than the event
// of it, so a halt counts only once the bus has been asked again.
func (g *Gate) Confirmed(ctx context.Context) Phase {
	if g.Phase().Halted {
		g.learn(Announced(ctx, g.Bus))
	}
	return g.Phase()
}

// learn moves to a phase, if that is later than the known one.
func (g *Gate) learn(phase Phase) {
	g.mu.Lock()
	later := phase.After(g.phase)
	if later {
		g.phase = phase
	}
	g.mu.Unlock()
	if later {
		g.Changed.Raise()
	}
}

// poll reads the phase from the bus. It also reads the warehouse if it is time for that, or if the bus does not answer.
func (g *Gate) poll(ctx context.Context) error {
	phase, busErr := lastAnnounced(ctx, g.Bus)
	g.learn(phase)
	if busErr == nil && time.Since(g.storeReadAt) < cmp.Or(g.StoreInterval, 5*time.Minute) {
		return nil
	}

	state, revision, err := Stored.Load(ctx, g.Store, g.revision)
	if err != nil {
		return err
	}
	g.revision = revision
	g.storeReadAt = time.Now()
	if state != nil {
		g.learn(state.Phase)
	}
	return nil
}

// Follow keeps the phase current until the context ends.
func (g *Gate) Follow(ctx context.Context) error {
	var following sync.WaitGroup
	following.Go(func() {
		g.Bus.Follow(ctx, bus.On(events.KindJob, func(subject string, event events.Job) { g.learn(PhaseOf(subject, event)) }))
	})
	notify.Every(ctx, time.Second, func() {
		_ = g.poll(ctx) // after an error the known phase stays, until the next poll
	})
	following.Wait()
	return nil
}

// Guard calls work once the job is running. If the job is halted now, it waits for a resume, so that
// a supervisor does not start the process over and over. A halt after that ends the context of work
// with the cause ErrHalted, which Guard then returns. started is called once the phase is known.
func (g *Gate) Guard(ctx context.Context, started func(), work func(context.Context) error) error {
	if err := g.poll(ctx); err != nil {
		return err
	}
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	following.Go(func() { cancel(g.Follow(ctx)) })
	if phase := g.Phase(); phase.Halted {
		g.Log.Warn("paused: the job is halted; mend the cause, then run `lakemill resume`", "reason", phase.Reason)
	}
	started()
	if _, ok := g.await(ctx, false); !ok {
		return nil
	}
	following.Go(func() {
		if phase, ok := g.await(ctx, true); ok {
			cancel(fault.Permanentf("mend that, start lakemill again and run `lakemill resume`", "%w: %s", ErrHalted, phase.Reason))
		}
	})
	if err := work(ctx); err != nil {
		return err
	}
	if cause := context.Cause(ctx); errors.Is(cause, ErrHalted) {
		return cause
	}
	return nil
}

// await waits until the job is halted, or until it is not. It returns false if the context ends first.
func (g *Gate) await(ctx context.Context, halted bool) (Phase, bool) {
	for {
		changed := g.Changed.Next()
		if phase := g.Phase(); phase.Halted == halted {
			return phase, true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Phase{}, false
		}
	}
}

// Finishing returns the context for finishing what is in hand. It ends some time after ctx does,
// or at once if the job has halted.
func (g *Gate) Finishing(ctx context.Context) (context.Context, context.CancelFunc) {
	const grace = 20 * time.Second
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		if !g.Phase().Halted {
			notify.Sleep(finishing, grace)
		}
		cancel()
	})
	return finishing, func() {
		stop()
		cancel()
	}
}
