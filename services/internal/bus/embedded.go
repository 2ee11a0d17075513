package bus

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/lakemill/lakemill/services/internal/fault"
)

// EmbeddedOptions sets up the server inside `lakemill up`.
type EmbeddedOptions struct {
	// Host is loopback if it is "". Clients must give Token, if that is set.
	Host, Token string
	// Port 0 takes any free one.
	Port int
	// Dir holds the streams.
	Dir string
	// Sync is how often acknowledged messages are forced to disk. 0 is before each acknowledgement.
	Sync time.Duration
}

// MaxMessage is the largest message that the embedded server takes.
const MaxMessage = 8 << 20

// Embedded is a running server.
type Embedded struct{ server *server.Server }

// StartEmbedded returns once the server takes connections.
func StartEmbedded(options EmbeddedOptions, log *slog.Logger) (*Embedded, error) {
	config := &server.Options{
		ServerName: "lakemill", Host: cmp.Or(options.Host, "127.0.0.1"), Authorization: options.Token, Port: options.Port, NoSigs: true, MaxPayload: MaxMessage,
		JetStream: true, StoreDir: options.Dir, SyncInterval: options.Sync, SyncAlways: options.Sync == 0, DisableJetStreamBanner: true,
	}
	if options.Port == 0 {
		config.Port = server.RANDOM_PORT
	}
	s, err := server.NewServer(config)
	if err != nil {
		return nil, fmt.Errorf("cannot start NATS: %w", err)
	}
	logger := &serverLog{log: log}
	s.SetLogger(logger, false, false)
	s.Start()
	for !s.ReadyForConnections(20 * time.Millisecond) {
		if fatal := logger.fatal.Load(); fatal != nil {
			s.Shutdown()
			return nil, fault.New(fault.Lasting, errors.New("cannot start NATS: "+*fatal),
				"choose another --nats-port or --data, or use a server that is running with --nats")
		}
	}
	return &Embedded{s}, nil
}

// URL is where clients connect.
func (e *Embedded) URL() string {
	return strings.NewReplacer("//0.0.0.0:", "//127.0.0.1:", "//[::]:", "//[::1]:").Replace(e.server.ClientURL())
}

// Stop returns once the streams are on disk.
func (e *Embedded) Stop() {
	e.server.Shutdown()
	e.server.WaitForShutdown()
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
