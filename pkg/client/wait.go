package client

import (
	"context"
	"fmt"
	"time"

	"github.com/lakemill/lakemill/events"
)

// longestSleep is the most that Wait sleeps towards a time that lies ahead, since the bus's clock may differ from this one.
const longestSleep = 10 * time.Second

// Wait returns once the table is complete through a time: all that the bus stored for it by then, on every shard and
// input, is committed or rejected. The reply names a snapshot that has those rows.
//
// Unlike Flush it starts no commit, and it outlasts a pause, a failure and a halt for as long as the context allows.
// Waiting is told of those. It returns ErrNoTable if the table still does not exist at that time.
func (c *Client) Wait(ctx context.Context, name string, through time.Time) (events.WaitReply, error) {
	table, err := events.ParseTable(name)
	if err != nil {
		return events.WaitReply{}, err
	}
	reason := "no answer has come yet"
	for {
		var reply events.WaitReply
		answered, err := c.askWriter(ctx, events.WaitSubject(table), events.WaitRequest{Through: through}, &reply)
		switch {
		case ctx.Err() != nil:
			return events.WaitReply{}, fmt.Errorf("%w (%s)", ctx.Err(), reason)
		case err != nil:
			return events.WaitReply{}, err
		case reply.State == events.WaitDone:
			return reply, nil
		case reply.State == events.WaitUnknown:
			return events.WaitReply{}, fmt.Errorf("%w: %s", ErrNoTable, table)
		case answered:
			reason = reply.Reason
		default:
			reason = c.whyNoWriter(ctx)
		}

		if err := c.wait(ctx, reason); err != nil {
			return events.WaitReply{}, err
		}
		select {
		case <-time.After(min(time.Until(through), longestSleep)):
		case <-ctx.Done():
		}
	}
}

func (c *Client) whyNoWriter(ctx context.Context) string {
	if reason, halted := c.halted(ctx, nil); halted {
		return fmt.Sprintf("%v: %s", ErrHalted, reason)
	}
	return noWriter
}
