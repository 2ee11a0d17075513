// Package bus is lakemill's side of NATS: the connection, the streams, events, requests and leases.
// It holds nothing that cannot be lost.
package bus

import (
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// requestTimeout bounds one request to JetStream or to a service.
const requestTimeout = 5 * time.Second

// Bus is one connection.
type Bus struct {
	Conn *nats.Conn
	JS   jetstream.JetStream
	Log  *slog.Logger

	limits Limits
	// The services of a process share one consumer of events and one watch of leases, to stay within max_consumers.
	followers     shared[follower]
	leaseWatchers shared[*Group]
	prober        prober
}

// Limits are those of the streams. A zero keeps what a stream has, or gives a new one the
// default.
type Limits struct {
	// PerSubject keeps one table from filling the stream.
	PerSubject int64
	// Bytes is for the ingest stream, and EventBytes for the event stream.
	Bytes, EventBytes int64
	Replicas          int
}

// DefaultPerSubject is the cap on the messages of one ingest subject.
const DefaultPerSubject = 10_000_000

// New wraps a connection, and uses the JetStream of the server that it leads to.
func New(conn *nats.Conn, limits Limits, log *slog.Logger) (*Bus, error) {
	js, err := jetstream.New(conn)
	return &Bus{Conn: conn, JS: js, Log: log, limits: limits}, err
}

// NewInDomain is New for the JetStream of a domain, such as the hub's from behind a leaf node.
// With the domain "" it is the same as New.
func NewInDomain(conn *nats.Conn, domain string, limits Limits, log *slog.Logger) (*Bus, error) {
	if domain == "" {
		return New(conn, limits, log)
	}
	js, err := jetstream.NewWithDomain(conn, domain)
	return &Bus{Conn: conn, JS: js, Log: log, limits: limits}, err
}

// API returns the subject of an operation of JetStream's API, such as "CONSUMER.MSG.NEXT.stream.consumer".
func (b *Bus) API(operation string) string {
	if domain := b.JS.Options().Domain; domain != "" {
		return "$JS." + domain + ".API." + operation
	}
	return jetstream.DefaultAPIPrefix + operation
}
