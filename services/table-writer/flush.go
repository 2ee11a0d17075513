package tablewriter

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// flushWait is how long one request is held. The client asks again, and so finds a new owner.
const flushWait = time.Second

// flush answers for the tables, or with a longer subject the shards, that belong to this replica.
func (w *writer) flush(ctx context.Context, subject string, request events.FlushRequest) (events.FlushReply, error) {
	tokens := strings.Split(strings.TrimPrefix(subject, events.FlushSubject("")), ".")
	name, err := events.ParseTable(tokens[0] + "." + tokens[1])
	shard, oneShard := 0, len(tokens) > 2
	if oneShard && err == nil {
		shard, err = strconv.Atoi(tokens[2])
	}
	if err != nil || shard < 0 {
		return events.FlushReply{}, fault.Permanentf("", "%s names no table", subject)
	}
	if !w.group.Mine(string(shardKey(name, shard))) {
		return events.FlushReply{}, bus.ErrNotMine
	}
	var reply events.FlushReply
	if !w.gate.Confirmed(ctx).Halted {
		// What was set before the flush must hold for what it commits.
		_ = w.config.Refresh(ctx)
		var s *settings.Table
		if s, err = w.config.Table(ctx, name); err == nil && s.Shards > 1 && !oneShard {
			reply = w.flushShards(ctx, name, s.Shards, request.Through)
		} else if err == nil {
			reply, err = w.flushShard(ctx, name, shard, s, request.Through)
		}
	}
	if phase := w.gate.Phase(); phase.Halted && reply.State != events.FlushDone {
		return events.FlushReply{State: events.FlushHalted, Error: phase.Reason}, nil
	}
	if err != nil {
		return events.FlushReply{State: events.FlushPending, Through: request.Through, Error: fault.Describe(err)}, nil
	}
	return reply, nil
}

func (w *writer) flushShard(ctx context.Context, name events.Table, shard int, s *settings.Table, asked map[string]uint64) (events.FlushReply, error) {
	inputs, err := checkpoint.Inputs(ctx, w.Bus, name, s.Source(), shard)
	if err != nil || inputs == nil {
		return events.FlushReply{}, cmp.Or(err, errors.New("the number of shards is changing"))
	}
	through, empty := map[string]uint64{}, s.SourceStream == "" || len(s.Routes) > 0
	for _, input := range inputs {
		last, err := w.lastMessage(ctx, input)
		if err != nil {
			return w.cannotFlush(name, err)
		}
		// A stream can be made again, with lower sequences.
		if limit, ok := asked[input.Stream]; ok && limit < last {
			last = limit
		}
		through[input.Stream], empty = last, empty && last == 0
	}
	if empty {
		if _, err := catalog.Read(ctx, w.Catalog, name); errors.Is(err, catalog.ErrNoTable) {
			return events.FlushReply{State: events.FlushUnknown}, nil
		}
	}
	if err := w.admit(name); err != nil {
		return events.FlushReply{State: events.FlushFailed, Error: fault.Describe(err)}, nil
	}
	t, ok := w.tables.Get(shardKey(name, shard))
	if !ok {
		return events.FlushReply{}, errors.New("table-writer is starting or stopping")
	}
	return t.await(ctx, inputs, through, asked == nil), nil
}

// cannotFlush is the answer when a stream cannot be asked: wait, unless the table has failed over it.
func (w *writer) cannotFlush(name events.Table, err error) (events.FlushReply, error) {
	if t, ok := w.tables.Known(name); ok && t.health.Current().Final {
		return events.FlushReply{State: events.FlushFailed, Error: describe(t.health.Current())}, nil
	}
	return events.FlushReply{}, err
}

func describe(failure events.Failure) string { return failure.Error + "; " + failure.Hint }

func (w *writer) lastMessage(ctx context.Context, input checkpoint.Input) (sequence uint64, err error) {
	for _, filter := range input.Filters {
		last, err := w.Bus.Stream(input.Stream).Last(ctx, filter)
		if err != nil {
			return 0, err
		}
		sequence = max(sequence, last.Sequence)
	}
	return sequence, nil
}

// await waits a while for the table to commit through the sequences. A first request makes a failed
// table try again, since the user may just have mended the cause.
func (t *table) await(ctx context.Context, inputs []checkpoint.Input, through map[string]uint64, first bool) events.FlushReply {
	t.update(func() {
		for stream, sequence := range through {
			if sequence > t.committed[stream] && sequence < t.wanted[stream] {
				t.wanted[stream] = sequence
			}
		}
		if first && t.failedAttempt == t.attempts && t.attempts > 0 {
			t.staleAttempts = t.attempts
			t.retry.Raise()
		}
	})
	t.hurry.Raise()
	deadline := time.After(flushWait)
	for {
		moved, halted := t.moved.Next(), t.gate.Changed.Next()
		reply, anchors := t.flushState(inputs, through)
		// Until the attempt notices that a stream was replaced, its sequences are of the old one.
		for stream, anchor := range anchors {
			holds, err := anchor.Holds(ctx, t.Bus.Stream(stream))
			if holds {
				continue
			}
			reply.State = events.FlushPending
			// An idle attempt may never notice by itself, and the flush would then wait for ever.
			if err == nil {
				t.reread.Raise()
			}
		}
		if reply.State != events.FlushPending {
			return reply
		}
		select {
		case <-moved:
			continue
		case <-halted:
		case <-deadline:
		case <-ctx.Done():
		}
		return reply
	}
}

// flushState also returns the anchors that a flush which is done rests on.
func (t *table) flushState(inputs []checkpoint.Input, through map[string]uint64) (events.FlushReply, map[string]checkpoint.StreamIdentity) {
	reply := events.FlushReply{State: events.FlushDone, Through: through}
	failure := t.health.Current()
	t.mu.Lock()
	defer t.mu.Unlock()
	// An attempt that lacks a filter says nothing about its messages.
	if !checkpoint.Within(inputs, t.inputs) {
		reply.State = events.FlushPending
		t.recheck.Raise()
	}
	for stream, sequence := range through {
		if committed, known := t.committed[stream]; !known || committed < sequence {
			reply.State = events.FlushPending
			// Of several flushes the nearest is served first, and then the next takes its place.
			if t.wanted[stream] <= committed {
				t.wanted[stream] = sequence
				t.hurry.Raise()
			}
		}
	}
	if reply.State == events.FlushPending && failure.Attempt > 0 {
		reply.Error = describe(failure)
		if failure.Final && t.failedAttempt == t.attempts && t.attempts > t.staleAttempts {
			reply.State = events.FlushFailed
		}
	}
	if reply.State != events.FlushDone {
		return reply, nil
	}
	return reply, maps.Clone(t.anchors)
}
