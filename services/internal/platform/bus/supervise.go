package bus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

const (
	superviseInterval = 500 * time.Millisecond
	// restartPause keeps a server that fails again at once from restarting all the time.
	restartPause = 5 * time.Second
	// restartRoom is what the disk must take before a restart is tried.
	restartRoom = 1 << 20
	// troubleSubject is where the embedded server says why it cannot write. Otherwise nothing answers there.
	troubleSubject = "lakemill.request.embedded"
)

// supervise restarts the server, on the same port, in the two cases where only a restart helps.
//
// After one failed write, as on a full disk, nats-server answers no further publish to that stream.
// It is left running until the disk has room, since its messages can still be read and committed.
//
// The server also sets its max_file_store once, from the space that is free at its start. If it has
// reached that, and the disk now has much more room, it gets a higher limit.
func (e *Embedded) supervise(ctx context.Context) {
	for notify.Sleep(ctx, superviseInterval) {
		if trouble := e.trouble(); trouble != "" {
			e.log.Error("the bus refuses writes, and restarts once its disk has room", "error", trouble, "folder", e.config.StoreDir)
			if !e.awaitRoom(ctx, trouble) {
				return
			}
		} else if !e.hasOutgrownLimit() {
			continue
		}
		e.restart()
		notify.Sleep(ctx, restartPause)
	}
}

// trouble says why the server cannot write, or is "".
func (e *Embedded) trouble() string {
	if e.server == nil {
		return "it is not running"
	}
	if !e.server.JetStreamEnabled() {
		return "JetStream has shut down"
	}
	// The server's other complaints also come while a stream is being made or deleted.
	for _, found := range e.server.Healthz(&server.HealthzOptions{Details: true}).Errors {
		if strings.Contains(found.Error, "write error") {
			return found.Error
		}
	}
	return ""
}

// awaitRoom answers on troubleSubject until the disk takes a write. It returns false if the context ends first.
func (e *Embedded) awaitRoom(ctx context.Context, trouble string) bool {
	if e.server != nil {
		conn, err := nats.Connect("", nats.InProcessServer(e.server), nats.Token(e.config.Authorization))
		if err == nil {
			defer conn.Close()
			_, err = conn.Subscribe(troubleSubject, func(m *nats.Msg) { _ = m.Respond([]byte(trouble)) })
		}
		if err != nil {
			e.log.Warn("cannot tell clients why the bus refuses writes", "error", err)
		}
	}
	for !takesWrite(e.config.StoreDir) {
		if !notify.Sleep(ctx, superviseInterval) {
			return false
		}
	}
	return true
}

func takesWrite(folder string) bool {
	path := filepath.Join(folder, "room")
	defer os.Remove(path)
	return os.WriteFile(path, make([]byte, restartRoom), 0o600) == nil
}

func (e *Embedded) hasOutgrownLimit() bool {
	stats, err := e.server.Jsz(&server.JSzOptions{})
	if err != nil || int64(stats.Store) < e.config.JetStreamMaxStore {
		return false
	}
	return storeLimit(e.config.StoreDir, 0) > e.config.JetStreamMaxStore
}

// storeLimit follows nats-server's own rule: three quarters of what is free or used by the streams.
func storeLimit(folder string, used int64) int64 {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(folder, &disk); err != nil {
		return 0
	}
	free := int64(disk.Bavail * uint64(disk.Bsize))
	return (free + used) / 4 * 3
}

// restart never lowers max_file_store, which the streams may already have used or reserved.
func (e *Embedded) restart() {
	var used int64
	if e.server != nil {
		if stats, err := e.server.Jsz(&server.JSzOptions{}); err == nil {
			used = int64(stats.Store)
		}
	}
	e.config.JetStreamMaxStore = max(e.config.JetStreamMaxStore, storeLimit(e.config.StoreDir, used))
	e.shutDown()
	if err := e.start(); err != nil {
		e.log.Error("cannot restart the bus", "error", err)
		return
	}
	e.log.Info("restarted the bus, since its disk has room again")
}

// askEmbedded returns the trouble of an embedded server. Any other server has none to tell.
func (b *Bus) askEmbedded(ctx context.Context) error {
	if b.Conn.ConnectedServerName() != embeddedName {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	reply, err := b.Conn.RequestWithContext(ctx, troubleSubject, nil)
	// Without an answer, the other checks decide.
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	if err != nil {
		return Explain(err)
	}
	return fault.New(fault.Retryable, fmt.Errorf("the bus refuses writes: %s", reply.Data),
		"free space on the disk that holds --data; the embedded server then recovers by itself")
}
