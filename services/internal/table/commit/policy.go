package commit

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// Cleaning says when the files of a write that never committed go.
type Cleaning string

// The policies, named as in Hudi.
const (
	// Eager is before the owner's next write. It assumes that the owner is the only one at work.
	Eager Cleaning = "EAGER"
	// Lazy is once the write's heartbeat has expired.
	Lazy  Cleaning = "LAZY"
	Never Cleaning = "NEVER"
)

// Policy is how a table's settings want its writes handled.
type Policy struct {
	// Optimistic lets owners other than the one writer and upkeep commit.
	Optimistic bool
	// Lock is nil if nobody queues the commits.
	Lock     Lock
	Cleaning Cleaning
	// GC is false if no file of the table may ever be deleted.
	GC        bool
	Heartbeat time.Duration
	Misses    int
	// Hooks, if not nil, gives a change its tags or refuses it.
	Hooks func(ctx context.Context, head *catalog.Table, change *Change) (map[string]string, error)
	// PostHooks are the names of the hooks to run after the commit.
	PostHooks []string
}

// Lock queues the commits of a table. It returns the function that lets the next one go.
type Lock func(ctx context.Context, table events.Table) (release func(), err error)
