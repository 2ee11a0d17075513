// Package courier sees a table's routed events into their tables. Package parcel has the protocol.
//
// A commit's notices are published right after it. All else is for when that did not do: a crash came between the two, or
// the bus was full, was wiped or has lost its tail. So until a table has committed all of a chain, the courier looks at it
// in rounds. A round deletes the parcels that have landed, and publishes the notices again if the table waits for none.
package courier

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const roundInterval = 5 * time.Second

// Options say whose courier it is, and what it works with.
type Options struct {
	Bus     *bus.Bus
	Store   store.Store
	Catalog catalog.Reader
	Log     *slog.Logger
	Source  events.Table
	Shard   int
}

// Courier serves one shard of a source table. It is safe for concurrent use.
type Courier struct {
	Options
	// wake is raised when there may be parcels to look after.
	wake notify.Signal
	// shards is how many the table has. Shard 0 also looks after the chains of those that it no longer has.
	shards atomic.Int64
	// sound is set while no notice is known to be missing for a reason that may last.
	sound atomic.Bool
	// lacksRoom is set if the bus refused the last notices because it is full.
	lacksRoom atomic.Bool

	// mu is held for a round, and guards the two maps.
	mu        sync.Mutex
	chains    map[string]*tracking
	receivers map[events.Table]*receiver
}

// New returns a courier that does nothing until it is asked.
func New(options Options) *Courier {
	return &Courier{Options: options, wake: notify.NewSignal(), chains: map[string]*tracking{}, receivers: map[events.Table]*receiver{}}
}

// Notify publishes the notices of parcels that have just been committed.
func (c *Courier) Notify(ctx context.Context, parcels []parcel.Name) error {
	if len(parcels) == 0 {
		return nil
	}
	defer c.wake.Raise()
	return c.publish(ctx, parcels, 0)
}

// publish sends the notices of the sections after a number. A full bus is no error: only further commits of the source
// make room on it, and a later round sends the notices.
func (c *Courier) publish(ctx context.Context, parcels []parcel.Name, after uint64) error {
	var messages []*nats.Msg
	for _, name := range parcels {
		for _, notice := range parcel.Notices(c.Source, name, after) {
			messages = append(messages, notice.Message())
		}
	}
	err := c.Bus.Store(ctx, messages)
	c.lacksRoom.Store(errors.Is(err, bus.ErrFull))
	if err == nil || errors.Is(err, bus.ErrFull) {
		return nil
	}
	c.sound.Store(false)
	return err
}

// LacksRoom reports whether the bus refused the last notices because it is full.
func (c *Courier) LacksRoom() bool { return c.lacksRoom.Load() }

// Resume is for a run of the source's pipeline that has loaded the table's state. After a start or an error, it sends
// the notices that are missing, and so fails the table if they cannot be sent.
func (c *Courier) Resume(ctx context.Context, state commit.State, shards int) error {
	c.shards.Store(int64(shards))
	if len(state.Sent) == 0 {
		return nil
	}
	defer c.wake.Raise()
	if c.sound.Load() {
		return nil
	}
	_, err := c.round(ctx, c.ownChains(state), atOnce)
	return err
}

// Received returns, by id, how much of each chain its table has committed. It also sends the notices that are missing.
func (c *Courier) Received(ctx context.Context, chains []commit.Chain) (received map[string]uint64, err error) {
	defer c.wake.Raise()
	return c.round(ctx, chains, atOnce)
}

// Run makes rounds while parcels wait, until the context ends. head gives the newest known version of the source. After
// an error Run calls restart, which should lead to Resume.
func (c *Courier) Run(ctx context.Context, head func() *catalog.Table, restart func()) {
	// Another replica may commit, and crash, before this one has the shard again.
	defer c.sound.Store(false)
	for {
		select {
		case <-c.wake:
		case <-ctx.Done():
			return
		}
		if !notify.Sleep(ctx, roundInterval) {
			return
		}
		done, err := c.roundOn(ctx, head())
		if err != nil && ctx.Err() == nil {
			c.Log.Warn("cannot look after routed events", "table", c.Source, "error", fault.Describe(err))
			restart()
		}
		if !done {
			c.wake.Raise()
		}
	}
}

// roundOn reports whether no parcel of the shard's chains is left.
func (c *Courier) roundOn(ctx context.Context, head *catalog.Table) (done bool, err error) {
	if head == nil {
		return false, nil
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return false, err
	}
	chains := c.ownChains(state)
	received, err := c.round(ctx, chains, whenOverdue)
	lacksSome := func(chain commit.Chain) bool { return received[chain.ID] < chain.Last }
	return err == nil && !slices.ContainsFunc(chains, lacksSome), err
}

func (c *Courier) ownChains(state commit.State) []commit.Chain {
	isAnothers := func(chain commit.Chain) bool {
		isOrphan := int64(chain.Shard) >= c.shards.Load()
		return chain.Shard != c.Shard && (c.Shard > 0 || !isOrphan)
	}
	return slices.DeleteFunc(slices.Clone(state.Sent), isAnothers)
}
