package pause

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Follower is what one replica knows of the paused tables. It is safe for concurrent use.
type Follower struct {
	Files store.Reader
	// OnChange is told of each table that was paused or resumed, once Paused shows that.
	OnChange func(events.Table)

	paused atomic.Pointer[map[events.Table]bool]

	// mu is held for a whole listing. triedAt is when the last one began, and err is its error.
	mu      sync.Mutex
	triedAt time.Time
	err     error
}

// Paused goes by the last listing.
func (f *Follower) Paused(table events.Table) bool {
	paused := f.paused.Load()
	return paused != nil && (*paused)[table]
}

// Refresh makes Paused show all that was stored before the call. Calls that wait together share one listing.
func (f *Follower) Refresh(ctx context.Context) error {
	calledAt := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.triedAt.After(calledAt) {
		return f.err
	}

	began := time.Now()
	now, err := List(ctx, f.Files)
	if ctx.Err() != nil {
		return ctx.Err() // the end of one caller's context is no answer for the others
	}
	f.triedAt = began
	f.err = err
	if err != nil {
		return err
	}

	before := map[events.Table]bool{}
	if known := f.paused.Swap(&now); known != nil {
		before = *known
	}
	either := maps.Clone(before)
	maps.Copy(either, now)
	for table := range either {
		if before[table] != now[table] {
			f.OnChange(table)
		}
	}
	return nil
}
