// Package client publishes events to lakemill, waits for their commit, and subscribes to what
// lakemill announces. That needs only NATS: see package events for the protocol. A Gateway reads
// the rows that commits have changed, over HTTP.
//
// Publishing blocks until JetStream has the events, so a sender is held to the pace of the bus. A
// subscription with a name resumes where it stopped.
package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	// ErrTableFailed is in the chain of the error of a flush whose table has failed. Its events wait
	// on the stream.
	ErrTableFailed = errors.New("the table has failed")
	// ErrPaused is in the chain of the error of a flush whose table is paused, or routes to one that is.
	ErrPaused = errors.New("a table is paused")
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
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncTimeout(ackTimeout))
	return &Client{conn: conn, js: js}, err
}

// NewInDomain is New for a lakemill that runs with --nats-domain: its streams are in that JetStream
// domain, as from behind a leaf node. With the domain "" it is the same as New.
func NewInDomain(conn *nats.Conn, domain string) (*Client, error) {
	if domain == "" {
		return New(conn)
	}
	js, err := jetstream.NewWithDomain(conn, domain, jetstream.WithPublishAsyncTimeout(ackTimeout))
	return &Client{conn: conn, js: js}, err
}

// Close closes the connection.
func (c *Client) Close() { c.conn.Close() }

// wait is the pause before another try. It tells Waiting the reason.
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
