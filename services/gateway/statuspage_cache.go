package gateway

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/lakemill/lakemill/services/internal/control/status"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const (
	// longestKeep bounds how long a report is kept, and longestGather how long it may take to make.
	longestKeep   = 30 * time.Second
	longestGather = time.Minute
	// reportWait is how long a viewer waits for a new report, before it gets the last one.
	reportWait = 3 * time.Second
)

// reportCache has the last report on the job. All viewers share it, so that the page's cost does not grow with their
// number. It is kept four times as long as it took to make, so that the cost stays small however many tables there are.
type reportCache struct {
	gather func(context.Context) (*status.Report, error)
	making singleflight.Group
	last   atomic.Pointer[timedReport]
}

// timedReport is a report, or the error that came in its place. Nothing in it is older than began.
type timedReport struct {
	report *status.Report
	err    error
	began  time.Time
	took   time.Duration
}

func (t *timedReport) keep() time.Duration {
	// A report that was slow because the bus or the store was away must not outlast their return.
	if t.err != nil || !hasBus(t.report) {
		return time.Second
	}
	return min(4*t.took, longestKeep)
}

func (t *timedReport) hasExpired() bool { return time.Since(t.began) >= t.took+t.keep() }

// usualAge is how old a report gets before the next takes its place, if that takes as long to make.
func (t *timedReport) usualAge() time.Duration { return min(t.keep()+2*t.took, longestGather) }

// get returns an old report if the next one is slow to come, so that a viewer can tell that from a gateway that hangs.
func (c *reportCache) get(ctx context.Context) *timedReport {
	last := c.last.Load()
	if last != nil && !last.hasExpired() {
		return last
	}
	var tooSlow <-chan time.Time
	if last != nil {
		tooSlow = time.After(reportWait)
	}
	made := c.making.DoChan("", func() (any, error) {
		c.last.Store(c.makeReport(ctx))
		return nil, nil
	})
	select {
	case <-made:
		return c.last.Load()
	case <-tooSlow:
		return last
	case <-ctx.Done():
		return &timedReport{err: ctx.Err()}
	}
}

// makeReport goes on if its own viewer goes away, since others wait for it.
func (c *reportCache) makeReport(ctx context.Context) *timedReport {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestGather)
	defer cancel()
	made := &timedReport{began: time.Now()}
	made.err = fault.Guard(func() (err error) {
		made.report, err = c.gather(ctx)
		return err
	})
	made.took = time.Since(made.began)
	return made
}
