package commit

import (
	"maps"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// Chain is the end of all that one shard of a table has routed to another table. Package parcel has the protocol.
type Chain struct {
	Table events.Table `json:"table"`
	Shard int          `json:"shard,omitempty"`
	// ID is random, so that a source whose state is lost begins a chain that its tables have not seen.
	ID string `json:"id"`
	// Last is the number of the last section, and Write the name of the write that stored it.
	Last  uint64 `json:"last"`
	Write string `json:"write"`
}

// Routing is what a batch does to chains.
type Routing struct {
	// Sent has a move for each table that the batch routes events to.
	Sent []ChainMove
	// Received has, by a chain's id, the sections that the batch takes.
	Received map[string]Receipt
}

// ChainMove takes a chain's end forward. From has only its table and shard if the chain is new.
type ChainMove struct{ From, To Chain }

// Receipt is the sections after one number, up to and with another.
type Receipt struct{ After, Through uint64 }

// Chain returns the end of a shard's chain to a table. If there is none, its ID is empty.
func (s State) Chain(table events.Table, shard int) Chain {
	none := Chain{Table: table, Shard: shard}
	if at := slices.IndexFunc(s.Sent, none.samePlace); at >= 0 {
		return s.Sent[at]
	}
	return none
}

func (c Chain) samePlace(other Chain) bool { return c.Table == other.Table && c.Shard == other.Shard }

// Routed returns the state with the routing done.
func (s State) Routed(r Routing) State {
	if len(r.Sent) > 0 {
		s.Sent = slices.Clone(s.Sent)
	}
	for _, move := range r.Sent {
		if at := slices.IndexFunc(s.Sent, move.To.samePlace); at >= 0 {
			s.Sent[at] = move.To
		} else {
			s.Sent = append(s.Sent, move.To)
		}
	}

	if len(r.Received) == 0 {
		return s
	}
	received := map[string]uint64{}
	maps.Copy(received, s.Received)
	for chain, receipt := range r.Received {
		received[chain] = receipt.Through
	}
	s.Received = received
	return s
}

// checkChains keeps a section's number from being given twice, and a section from landing twice.
func checkChains(_ *catalog.Table, state State, c *Change) error {
	for _, move := range c.Sent {
		if state.Chain(move.From.Table, move.From.Shard) != move.From {
			return stale("it has routed other events to %s meanwhile", move.From.Table)
		}
	}
	for chain, receipt := range c.Received {
		if state.Received[chain] != receipt.After {
			return stale("it has taken routed events of this batch meanwhile")
		}
	}
	return nil
}
