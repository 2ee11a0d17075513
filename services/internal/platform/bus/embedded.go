package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// EmbeddedOptions sets up the server inside `lakemill up`.
type EmbeddedOptions struct {
	// Host is loopback if it is "". Clients must give Token, if that is set.
	Host, Token string
	// Port 0 takes any free one.
	Port int
	// Domain is the name of its JetStream domain, or "".
	Domain string
	// Dir holds the streams.
	Dir string
	// Sync is how often acknowledged messages are forced to disk. 0 is before each acknowledgement.
	Sync time.Duration
}

// MaxMessage is the largest message that the embedded server takes.
const MaxMessage = 8 << 20

// embeddedName is the name that the embedded server gives its clients.
const embeddedName = "lakemill-embedded"

// Embedded is a running server. It restarts itself when that mends it: see supervise.
type Embedded struct {
	// config has the port that the first start took.
	config *server.Options
	url    string
	log    *slog.Logger

	// server belongs to the supervisor while that runs. It is nil after a restart that failed.
	server         *server.Server
	stopSupervisor func()
}

// StartEmbedded returns once the server takes connections.
func StartEmbedded(options EmbeddedOptions, log *slog.Logger) (*Embedded, error) {
	e := &Embedded{log: log, config: &server.Options{
		ServerName:             embeddedName,
		Host:                   cmp.Or(options.Host, "127.0.0.1"),
		Port:                   cmp.Or(options.Port, server.RANDOM_PORT),
		Authorization:          options.Token,
		NoSigs:                 true,
		MaxPayload:             MaxMessage,
		JetStream:              true,
		JetStreamDomain:        options.Domain,
		StoreDir:               options.Dir,
		SyncInterval:           options.Sync,
		SyncAlways:             options.Sync == 0,
		DisableJetStreamBanner: true,
	}}
	if err := e.start(); err != nil {
		return nil, err
	}
	e.url = strings.NewReplacer("//0.0.0.0:", "//127.0.0.1:", "//[::]:", "//[::1]:").Replace(e.server.ClientURL())
	if address, ok := e.server.Addr().(*net.TCPAddr); ok {
		e.config.Port = address.Port
	}
	ctx, cancel := context.WithCancel(context.Background())
	var supervising sync.WaitGroup
	supervising.Go(func() { e.supervise(ctx) })
	e.stopSupervisor = func() {
		cancel()
		supervising.Wait()
	}
	return e, nil
}

func (e *Embedded) start() error {
	s, err := server.NewServer(e.config.Clone())
	if err != nil {
		return fmt.Errorf("cannot start NATS: %w", err)
	}
	logger := &serverLog{log: e.log}
	s.SetLogger(logger, false, false)
	s.Start()
	for !s.ReadyForConnections(20 * time.Millisecond) {
		if fatal := logger.fatal.Load(); fatal != nil {
			s.Shutdown()
			return fault.New(fault.Permanent, errors.New("cannot start NATS: "+*fatal),
				"choose another --nats-port or --data, or use a server that is running with --nats")
		}
	}
	e.server = s
	e.config.JetStreamMaxStore = s.JetStreamConfig().MaxStore
	return nil
}

func (e *Embedded) shutDown() {
	if e.server != nil {
		e.server.Shutdown()
		e.server.WaitForShutdown()
	}
	e.server = nil
}

// URL is where clients connect.
func (e *Embedded) URL() string { return e.url }

// Stop returns once the streams are on disk.
func (e *Embedded) Stop() {
	e.stopSupervisor()
	e.shutDown()
}

// serverLog passes on the server's warnings, and keeps the error that stops it from starting.
type serverLog struct {
	log   *slog.Logger
	fatal atomic.Pointer[string]
}

func (l *serverLog) Noticef(string, ...any) {}
func (l *serverLog) Debugf(string, ...any)  {}
func (l *serverLog) Tracef(string, ...any)  {}

func (l *serverLog) Warnf(format string, args ...any) {
	l.log.Debug(fmt.Sprintf(format, args...), "service", "nats")
}

func (l *serverLog) Errorf(format string, args ...any) {
	l.log.Error(fmt.Sprintf(format, args...), "service", "nats")
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
}
