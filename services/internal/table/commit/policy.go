package commit

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// Cleaning says when the files of a write that never committed go.
type Cleaning string

// The kinds of cleaning, named as in Hudi.
const (
	// Eager deletes them before the owner's next write. It assumes that the owner is the only one at work.
	Eager Cleaning = "EAGER"
	// Lazy deletes them once the write's heartbeat has expired.
	Lazy Cleaning = "LAZY"
	// Never leaves them.
	Never Cleaning = "NEVER"
)

// Policy is how a table's settings want its writes handled.
type Policy struct {
	// Optimistic lets owners other than the one writer and maintenance commit.
	Optimistic bool
	// Lock is nil if nobody queues the commits.
	Lock     Lock
	Cleaning Cleaning
	// GC is false if no file of the table may ever be deleted.
	GC bool
	// Heartbeat is the time between two writes of a marker. Lazy cleaning gives a write up after it has missed Misses of them.
	Heartbeat time.Duration
	Misses    int
	// Hooks, if not nil, gives a change its tags or refuses it.
	Hooks func(ctx context.Context, head *catalog.Table, change *Change) (map[string]string, error)
	// MirrorsPostgres keeps engines from changing the table's rows and columns.
	MirrorsPostgres bool
	// PostHooks are the names of the hooks to run after the commit.
	PostHooks []string
}

// Lock queues the commits of a table. It returns the function that lets the next one go.
type Lock func(ctx context.Context, table events.Table) (release func(), err error)
