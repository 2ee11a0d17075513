// Package client publishes events to lakemill, waits for their commit, and subscribes to what
// lakemill announces. It needs only NATS: see package events for the protocol.
//
// Publishing blocks until JetStream has the events, so a sender is held to the pace of the bus. A
// subscription with a name resumes where it stopped.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"github.com/lakemill/lakemill/events"
)

var (
	// ErrTableFailed is in the chain of the error of a flush whose table has failed. Its events wait
	// on the stream.
	ErrTableFailed = errors.New("the table has failed")
	// ErrHalted is in the chain of the error of a flush while the job is halted.
	ErrHalted = errors.New("the job is halted")
	// ErrNoTable means that the table does not exist, and that nothing was published to it.
	ErrNoTable = errors.New("no such table")
)

// Client is safe for use by many goroutines.
type Client struct {
	// Waiting, if set before the first call, is told why a call is being held up.
	Waiting func(reason string)

	conn *nats.Conn
	js   jetstream.JetStream
}

// Connect opens a connection of the client's own, which reconnects until Close.
func Connect(url string, options ...nats.Option) (*Client, error) {
	conn, err := nats.Connect(url, append([]nats.Option{nats.Name("lakemill client"), nats.MaxReconnects(-1)}, options...)...)
	if err != nil {
		return nil, err
	}
	return New(conn)
}

// New uses a connection that is open.
func New(conn *nats.Conn) (*Client, error) {
	js, err := jetstream.New(conn)
	return &Client{conn: conn, js: js}, err
}

// NewInDomain is New for a lakemill that runs with --nats-domain: its streams are in that JetStream
// domain, as from behind a leaf node. With the domain "" it is the same as New.
func NewInDomain(conn *nats.Conn, domain string) (*Client, error) {
	if domain == "" {
		return New(conn)
	}
	js, err := jetstream.NewWithDomain(conn, domain)
	return &Client{conn: conn, js: js}, err
}

// Close closes the connection.
func (c *Client) Close() { c.conn.Close() }

func (c *Client) wait(ctx context.Context, reason string) error {
	if c.Waiting != nil {
		c.Waiting(reason)
	}
	select {
	case <-time.After(100 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w (%s)", ctx.Err(), reason)
	}
}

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
		reply, answered, err := c.askFlush(ctx, table, request)
		switch {
		case err != nil:
			return err
		case reply.State == events.FlushDone:
			return nil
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
			reply.Error = "no table-writer answers; start one with `lakemill up`"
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

func (c *Client) askFlush(ctx context.Context, table events.Table, request events.FlushRequest) (reply events.FlushReply, answered bool, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, false, err
	}
	attempt, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	answer, err := c.conn.RequestWithContext(attempt, events.FlushSubject(table), body)
	switch {
	case ctx.Err() != nil, errors.Is(err, nats.ErrConnectionClosed):
		return reply, false, errors.Join(ctx.Err(), err)
	case err != nil:
		return reply, false, nil
	case answer.Header.Get(micro.ErrorHeader) != "":
		return reply, true, errors.New(string(answer.Data))
	}
	err = json.Unmarshal(answer.Data, &reply)
	return reply, true, err
}

// halted looks at the last job event.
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
