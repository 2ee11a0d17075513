// Package bus is lakemill's side of NATS: the connection, the streams, events, requests and leases.
// It holds nothing that cannot be lost.
package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/fault"
)

// requestTimeout bounds one request to JetStream or to a service.
const requestTimeout = 5 * time.Second

// Bus is one connection.
type Bus struct {
	Conn *nats.Conn
	JS   jetstream.JetStream
	Log  *slog.Logger

	limits Limits
}

// Limits are those of the streams. A zero keeps what a stream has, or gives a new one the
// default.
type Limits struct {
	// PerSubject keeps one table from filling the stream.
	PerSubject int64
	// Bytes is for the ingest stream, and EventBytes for the other.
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

// EnsureStreams makes whatever is missing of the streams and the lease bucket. Of a stream that
// exists it changes only the limits that were given.
func (b *Bus) EnsureStreams(ctx context.Context) error {
	var major, minor int
	if _, err := fmt.Sscanf(b.Conn.ConnectedServerVersion(), "%d.%d", &major, &minor); err == nil && major == 2 && minor < 10 {
		return fault.Lastingf("use nats-server 2.10 or later", "nats-server %s cannot give one consumer several filters", b.Conn.ConnectedServerVersion())
	}
	ingest := jetstream.StreamConfig{
		Name: events.IngestStream, Description: "Events on their way into lakemill's tables.", Subjects: []string{events.KindIngest.All()},
		// At a limit the publisher gets an error, and nothing is dropped.
		Discard: jetstream.DiscardNew, DiscardNewPerSubject: true, MaxMsgsPerSubject: DefaultPerSubject,
	}
	announced := jetstream.StreamConfig{Name: events.EventStream, Description: "What lakemill announces.", MaxAge: 7 * 24 * time.Hour}
	for _, kind := range events.Announced() {
		announced.Subjects = append(announced.Subjects, kind.All())
	}
	err := b.ensureStream(ctx, ingest, b.limits)
	if err == nil {
		err = b.ensureStream(ctx, announced, Limits{Bytes: b.limits.EventBytes, Replicas: b.limits.Replicas})
	}
	if err == nil {
		_, err = b.leaseBucket(ctx)
	}
	if err == nil && b.limits.Replicas != 0 {
		err = b.ensureStream(ctx, jetstream.StreamConfig{Name: "KV_" + LeaseBucket}, Limits{Replicas: b.limits.Replicas})
	}
	return Explain(err)
}

func (b *Bus) ensureStream(ctx context.Context, config jetstream.StreamConfig, limits Limits) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	stream, err := b.JS.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		limits.apply(&config)
		if _, err = b.JS.CreateStream(ctx, config); errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return nil
		}
	} else if err == nil {
		if config = stream.CachedInfo().Config; limits.apply(&config) {
			_, err = b.JS.UpdateStream(ctx, config)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot set up the stream %s: %w", config.Name, err)
	}
	return nil
}

func (l Limits) apply(config *jetstream.StreamConfig) (changed bool) {
	if l.PerSubject != 0 && l.PerSubject != config.MaxMsgsPerSubject {
		config.MaxMsgsPerSubject, changed = l.PerSubject, true
	}
	if l.Bytes != 0 && l.Bytes != config.MaxBytes {
		config.MaxBytes, changed = l.Bytes, true
	}
	if l.Replicas != 0 && l.Replicas != config.Replicas {
		config.Replicas, changed = l.Replicas, true
	}
	return changed
}

// Check reports whether the bus answers and has the streams.
func (b *Bus) Check(ctx context.Context) error {
	if !b.Conn.IsConnected() {
		return errors.New("not connected to NATS")
	}
	for _, name := range []string{events.IngestStream, events.EventStream} {
		if _, err := b.Stream(name).Info(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Explain gives an error of NATS its class and hint, unless it has them.
func Explain(err error) error {
	api, isAPI := errors.AsType[*jetstream.APIError](err)
	switch {
	case err == nil || fault.Hint(err) != "":
		return err
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		// A cluster that is choosing its leader answers so too.
		return fault.New(fault.Passing, err, "start nats-server with JetStream (-js)")
	case isAPI && api.ErrorCode == 10074:
		return fault.New(fault.Lasting, err, "leave out --stream-replicas, or point --nats at a cluster")
	case isAPI && api.ErrorCode == 10047:
		return fault.New(fault.Passing, err, "lower --ingest-max-bytes or --events-max-bytes, or give NATS more storage")
	case isAPI && api.ErrorCode == 10065:
		return fault.New(fault.Lasting, err, "remove lakemill's subjects from the other stream")
	}
	return fault.New(fault.Passing, err, "check that NATS is up and has JetStream (-js)")
}

const codeInactiveThreshold jetstream.ErrorCode = 10153

// errorCode returns the code of JetStream's API in err's chain, or 0.
func errorCode(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}
