package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/lakemill/lakemill/events"
)

// Flush returns once all that was published to the table before the call is committed or rejected,
// and announced. It waits through restarts of the writer, for as long as the context allows.
func (c *Client) Flush(ctx context.Context, name string) error {
	table, err := events.ParseTable(name)
	if err != nil {
		return err
	}
	// A halt ends every writer, and can end the bus with them, so no reply may ever tell of it.
	halts := make(chan *nats.Msg, 1)
	subscription, err := c.conn.ChanSubscribe(events.HaltedSubject, halts)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	var request events.FlushRequest
	for {
		var reply events.FlushReply
		answered, err := c.askWriter(ctx, events.FlushSubject(table), request, &reply)
		switch {
		case err != nil:
			return err
		case reply.State == events.FlushDone:
			return nil
		case reply.State == events.FlushFailed && reply.Paused:
			return pausedError(reply.Error)
		case reply.State == events.FlushFailed:
			return fmt.Errorf("%s: %w: %s", table, ErrTableFailed, reply.Error)
		case reply.State == events.FlushHalted:
			return fmt.Errorf("%w: %s", ErrHalted, reply.Error)
		case reply.State == events.FlushUnknown:
			return fmt.Errorf("%w: %s", ErrNoTable, table)
		case !answered:
			if reason, halted := c.halted(ctx, halts); halted {
				return fmt.Errorf("%w: %s", ErrHalted, reason)
			}
			reply.Error = noWriter
		case reply.Through != nil:
			request.Through = reply.Through
		}
		if reply.Error != "" {
			if err := c.wait(ctx, reply.Error); err != nil {
				return err
			}
		}
	}
}

// pausedError is the writer's own words for an ErrPaused.
type pausedError string

func (e pausedError) Error() string { return string(e) }

func (pausedError) Unwrap() error { return ErrPaused }

// noWriter is the reason to wait when askWriter gets no answer.
const noWriter = "no table-writer answers; start one with `lakemill up`"

// askWriter asks once. That no writer answers is no error, since one may be starting.
func (c *Client) askWriter(ctx context.Context, subject string, request, reply any) (answered bool, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return false, err
	}
	attempt, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	answer, err := c.conn.RequestWithContext(attempt, subject, body)
	switch {
	case ctx.Err() != nil, errors.Is(err, nats.ErrConnectionClosed):
		return false, errors.Join(ctx.Err(), err)
	case err != nil:
		return false, nil
	case answer.Header.Get(micro.ErrorHeader) != "":
		return true, errors.New(string(answer.Data))
	}
	return true, json.Unmarshal(answer.Data, reply)
}

// halted reports whether a halt was heard, or is the last job event on the stream.
func (c *Client) halted(ctx context.Context, heard <-chan *nats.Msg) (reason string, halted bool) {
	var body []byte
	select {
	case m := <-heard:
		body = m.Data
	default:
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if stream, err := c.js.Stream(ctx, events.EventStream); err == nil {
			if last, err := stream.GetLastMsgForSubject(ctx, events.KindJob.All()); err == nil && last.Subject == events.HaltedSubject {
				body = last.Data
			}
		}
	}
	var event events.Job
	halted = json.Unmarshal(body, &event) == nil
	return event.Reason, halted
}
