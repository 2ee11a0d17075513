package courier

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// sendAgain publishes the notices of all that follows a number in a chain.
func (r *round) sendAgain(ctx context.Context, chain commit.Chain, received uint64) error {
	listed, err := r.list()
	if err != nil {
		return err
	}
	parcels := pending(chain, received, listed)
	for _, name := range parcels {
		if !name.Substitute {
			continue
		}
		if err := r.storeSubstitute(ctx, name); err != nil {
			return err
		}
	}
	return r.publish(ctx, parcels, received)
}

// pending returns the parcels of a chain that follow a number, oldest first. It walks back from the chain's end, and so
// passes over those of failed writes. Where parcels are gone, it names a substitute.
func pending(chain commit.Chain, received uint64, listed []parcel.Name) (parcels []parcel.Name) {
	type end struct {
		last  uint64
		write string
	}
	byEnd := map[end]parcel.Name{}
	for _, name := range listed {
		if name.Chain == chain.ID && !name.Substitute {
			byEnd[end{name.Last, name.Write}] = name
		}
	}

	for at := (end{chain.Last, chain.Write}); at.last > received; {
		name, exists := byEnd[at]
		if !exists {
			name = parcel.Name{Write: at.write, Table: chain.Table, Chain: chain.ID, After: received, Last: at.last, Substitute: true}
			for earlier := range byEnd {
				if earlier.last > name.After && earlier.last < at.last {
					name.After = earlier.last
					name.Previous = earlier.write
				}
			}
		}
		parcels = append(parcels, name)
		at = end{name.After, name.Previous}
	}
	slices.Reverse(parcels)
	return parcels
}

// endsAt matches the parcel of a chain that a write has stored, and that ends at a number.
func endsAt(chain string, last uint64, write string) func(parcel.Name) bool {
	return func(name parcel.Name) bool { return name.Chain == chain && name.Last == last && name.Write == write }
}

// storeSubstitute stores a parcel that becomes one reject, so that the table shows the loss and goes on.
//
// A parcel is also gone if another courier has deleted it since the table was loaded. The table then passes over the
// substitute, as over any section that it has.
func (r *round) storeSubstitute(ctx context.Context, name parcel.Name) error {
	reason := fmt.Sprintf("events that %s routed here are missing: their files were deleted from %s before they landed, "+
		"or they landed in an earlier table of this name", r.Source, r.Store.URL(commit.ParcelFolder(r.Source)))
	origin := decode.Missing(reason)
	origin.Time = time.Now()
	var section parcel.Section
	section.Add(origin, func(body []byte) []byte { return body })
	return r.Store.Put(ctx, name.Key(r.Source), store.Bytes(parcel.FileOf(&section).Data))
}
