package supervisor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// A flush of a table that routes events goes on once the table itself is done: it waits until each of the other tables
// has its chains as far as they reached then. The sequences of the flush carry that from one request to the next. They
// have each chain's end after chainPrefix, and the sequences of each table's own flush after its routedPrefix.
const chainPrefix = "chain/"

func routedPrefix(table events.Table) string { return "routed/" + string(table) + "/" }

// flushRouted turns the reply of a table's own flush, which is done, into that for all of its events.
func (p *Pool) flushRouted(
	ctx context.Context, name events.Table, current *settings.Table, own events.FlushReply, asked map[string]uint64,
) (events.FlushReply, error) {
	s, known := p.supervisors.Known(name)
	if !known {
		return own, nil
	}
	chains, err := s.chains(ctx, current)
	if err != nil || len(chains) == 0 {
		return own, err
	}
	reply := events.FlushReply{State: events.FlushDone, Through: maps.Clone(own.Through)}
	behind, err := s.tablesBehind(ctx, chains, asked, reply.Through)
	if err != nil || len(behind) == 0 {
		return reply, err
	}

	replies := askRouted(ctx, p.env.Bus, behind, asked)
	stillBehind, err := s.tablesBehind(ctx, chains, asked, reply.Through)
	if err != nil {
		return reply, err
	}
	reply = combineRouted(reply, stillBehind, replies)
	if reply.State == events.FlushPending && reply.Error == "" && s.courier.LacksRoom() {
		reply.Error = "the bus has no room for the notices of its routed events; `lakemill status` names the limit"
	}
	return reply, nil
}

// chains returns those of the table's newest version.
func (s *supervisor) chains(ctx context.Context, current *settings.Table) ([]commit.Chain, error) {
	head := s.committer.Head()
	// Another shard's commit may not be known here yet.
	if head == nil || current.Shards > 1 && current.Transforms.RouteBy != nil {
		var err error
		head, err = s.committer.Load(ctx)
		if err != nil {
			return nil, err
		}
	}
	state, err := commit.StateOf(head)
	return state.Sent, err
}

// tablesBehind returns the tables that lack a section which the flush waits for, in order. It records in through how far
// the flush waits for each chain.
func (s *supervisor) tablesBehind(
	ctx context.Context, chains []commit.Chain, asked, through map[string]uint64,
) (behind []events.Table, err error) {
	received, err := s.courier.Received(ctx, chains)
	for _, chain := range chains {
		wanted := chain.Last
		if limit, ok := asked[chainPrefix+chain.ID]; ok {
			wanted = min(wanted, limit)
		}
		through[chainPrefix+chain.ID] = wanted
		if received[chain.ID] < wanted {
			behind = append(behind, chain.Table)
		}
	}
	slices.Sort(behind)
	return slices.Compact(behind), err
}

// askRouted flushes shard 0 of each table, which takes the notices. The flush of a shard waits for no further table, so
// tables may route to each other.
func askRouted(ctx context.Context, b *bus.Bus, tables []events.Table, asked map[string]uint64) map[events.Table]events.FlushReply {
	replies := make([]events.FlushReply, len(tables))
	var asking sync.WaitGroup
	for i, table := range tables {
		request := events.FlushRequest{Through: sequencesAfter(asked, routedPrefix(table))}
		asking.Go(func() { replies[i] = askShard(ctx, b, table, 0, request) })
	}
	asking.Wait()

	byTable := map[events.Table]events.FlushReply{}
	for i, table := range tables {
		byTable[table] = replies[i]
	}
	return byTable
}

// combineRouted fails a flush only once every table that is still behind has failed, so that the others are committed.
func combineRouted(reply events.FlushReply, behind []events.Table, replies map[events.Table]events.FlushReply) events.FlushReply {
	var troubles []string
	failed := 0
	paused := 0
	for _, table := range behind {
		its := replies[table]
		if its.Error != "" {
			troubles = append(troubles, fmt.Sprintf("its events for %s wait: %s", table, its.Error))
		}
		if its.State == events.FlushFailed {
			failed++
		}
		if its.Paused {
			paused++
		}
		// A table that is done, and is still behind, had lost a notice. Its next flush must cover those that were sent again.
		if its.State == events.FlushDone || its.State == events.FlushUnknown {
			continue
		}
		for stream, sequence := range its.Through {
			reply.Through[routedPrefix(table)+stream] = sequence
		}
	}

	const mostTold = 3
	reply.Error = strings.Join(troubles[:min(len(troubles), mostTold)], "; ")
	switch {
	case failed < len(behind):
		reply.State = events.FlushPending
	case failed > 0:
		reply.State = events.FlushFailed
		reply.Paused = paused == failed
	}
	return reply
}
