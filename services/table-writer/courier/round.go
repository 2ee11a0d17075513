package courier

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// tablesAtOnce is how many tables a round looks at side by side.
const tablesAtOnce = 16

// urgency says when a round sends a chain's notices again.
type urgency bool

const (
	// atOnce is as soon as the table lacks a section, and no notice waits for it.
	atOnce urgency = true
	// whenOverdue leaves the notices of a new commit the time until the next round.
	whenOverdue urgency = false
)

// tracking is what the courier knows of one chain.
type tracking struct {
	// cleaned is the number up to which the table has the chain, and its parcels are deleted.
	cleaned uint64
	// sent is the end of the chain at the last timed round, and lastNotice the sequence of the table's last notice then.
	sent, lastNotice uint64
}

// round is one look at some chains.
type round struct {
	*Courier
	urgency urgency
	// list gives the source's parcels. It is called only after the chains were read, so it has each of theirs that exists.
	list func() ([]parcel.Name, error)
}

// round returns, by id, how much of each chain its table is known to have.
func (c *Courier) round(ctx context.Context, chains []commit.Chain, u urgency) (received map[string]uint64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &round{Courier: c, urgency: u, list: sync.OnceValues(func() ([]parcel.Name, error) { return c.listParcels(ctx) })}

	open := map[events.Table][]commit.Chain{}
	for _, chain := range chains {
		if c.chains[chain.ID] == nil {
			c.chains[chain.ID] = new(tracking)
		}
		if c.receivers[chain.Table] == nil {
			c.receivers[chain.Table] = &receiver{name: chain.Table}
		}
		if c.chains[chain.ID].cleaned < chain.Last {
			open[chain.Table] = append(open[chain.Table], chain)
		}
	}

	// One table's error stops no other's look.
	var looks errgroup.Group
	looks.SetLimit(tablesAtOnce)
	for table, toTable := range open {
		look := func() error { return r.look(ctx, c.receivers[table], toTable) }
		looks.Go(func() error { return fault.Guard(look) })
	}
	err = looks.Wait()
	c.sound.Store(err == nil)

	received = map[string]uint64{}
	for _, chain := range chains {
		received[chain.ID] = c.chains[chain.ID].cleaned
	}
	return received, err
}

func (c *Courier) listParcels(ctx context.Context) (names []parcel.Name, err error) {
	objects, err := c.Store.List(ctx, commit.ParcelFolder(c.Source))
	for _, object := range objects {
		if name, ok := parcel.ParseKey(object.Key); ok {
			names = append(names, name)
		}
	}
	return names, err
}

// look deals with the chains to one table.
func (r *round) look(ctx context.Context, to *receiver, chains []commit.Chain) error {
	if err := to.refresh(ctx, r.Bus, r.Catalog, r.urgency == atOnce); err != nil {
		// That is the table's own trouble, and must not stop the source.
		return r.alertUnreadable(ctx, chains[0])
	}
	waiting, lastNotice, err := to.notices(ctx, r.Bus)
	if err != nil {
		return err
	}

	for _, chain := range chains {
		tracked := r.chains[chain.ID]
		received := to.state.Received[chain.ID]
		isMissing := received < chain.Last && waiting == 0
		if r.urgency == whenOverdue {
			// Notices that came since the last round do not count, since the table passes over all that follow a lost one.
			isMissing = received < tracked.sent && (waiting == 0 || waiting > tracked.lastNotice)
		}
		if isMissing {
			if err := r.sendAgain(ctx, chain, received); err != nil {
				return err
			}
			_, lastNotice, err = to.notices(ctx, r.Bus)
			if err != nil {
				return err
			}
		}
		if r.urgency == whenOverdue || isMissing {
			tracked.sent = chain.Last
			tracked.lastNotice = lastNotice
		}
		if err := r.clean(ctx, chain, received); err != nil {
			return err
		}
	}
	return nil
}

// alertUnreadable gives a table that cannot be loaded one notice, unless it has one. Its writer then reports its failure.
func (r *round) alertUnreadable(ctx context.Context, chain commit.Chain) error {
	last, err := r.Bus.Stream(events.IngestStream).Last(ctx, parcel.Subject(chain.Table))
	if err != nil || last.Sequence != 0 {
		return err
	}
	listed, err := r.list()
	if at := slices.IndexFunc(listed, endsAt(chain.ID, chain.Last, chain.Write)); at >= 0 {
		return r.publish(ctx, listed[at:at+1], chain.Last-1)
	}
	return err
}

// clean deletes the parcels that have landed, and with them those of failed writes that had the same numbers.
func (r *round) clean(ctx context.Context, chain commit.Chain, received uint64) error {
	tracked := r.chains[chain.ID]
	if received <= tracked.cleaned {
		return nil
	}
	listed, err := r.list()
	if err != nil {
		return err
	}
	for _, name := range listed {
		if name.Chain != chain.ID || name.Last > received {
			continue
		}
		if err := r.Store.Delete(ctx, name.Key(r.Source)); err != nil {
			return err
		}
	}
	tracked.cleaned = received
	return nil
}
