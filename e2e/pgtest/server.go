// Package pgtest gives a test a real PostgreSQL server of its own, on loopback.
package pgtest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Every server has this superuser, with this password, and this database.
const (
	User     = "postgres"
	Password = "a-secret-of-the-test"
	Database = "postgres"
)

// patience is how long a server may take to start or to stop. It measures nothing.
const patience = time.Minute

// defaults make a server small and quick. No commit is lost without fsync, as only the server is killed, never the machine.
var defaults = []string{
	"listen_addresses=127.0.0.1",
	"unix_socket_directories=",
	"wal_level=logical",
	"fsync=off",
	"shared_buffers=32MB",
	"timezone=UTC",
}

// Server is a PostgreSQL server that ends with its test. Its SQL methods are safe for concurrent use.
type Server struct {
	t        testing.TB
	dir      string
	port     int
	settings []string

	process *os.Process
	// ended is closed when process has exited.
	ended chan struct{}
}

// Start starts an empty server with wal_level=logical. Each setting is NAME=VALUE, and overrides the defaults.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := &Server{t: t, dir: t.TempDir(), port: freePort(t), settings: defaults}
	copyEmptyCluster(t, s.dataDir())
	t.Cleanup(func() {
		s.Kill()
		if t.Failed() {
			log := s.Log()
			t.Logf("PostgreSQL's log ends with:\n%s", log[max(0, len(log)-4000):])
		}
	})
	s.Restart(settings...)
	return s
}

// Address is the server's host:port. A restart keeps it.
func (s *Server) Address() string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port))
}

// URL is that of the superuser, with the password.
func (s *Server) URL() string {
	return s.URLOf(User, Password, Database)
}

// URLOf is the URL of another role or database.
func (s *Server) URLOf(user, password, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", user, password, s.Address(), database)
}

// Kill ends the server without a checkpoint, so that its next start recovers as from a crash.
func (s *Server) Kill() {
	s.t.Helper()
	// SIGKILL would leave the server's children running, and they would keep the next server from starting.
	s.end(syscall.SIGQUIT)
}

// Stop ends the server in order, as `pg_ctl stop` does.
func (s *Server) Stop() {
	s.t.Helper()
	s.end(syscall.SIGINT)
}

func (s *Server) end(signal syscall.Signal) {
	s.t.Helper()
	if s.process == nil {
		return
	}
	_ = s.process.Signal(signal) // It fails only if the server has ended already.
	select {
	case <-s.ended:
		s.process = nil
	case <-time.After(patience):
		s.t.Fatalf("PostgreSQL does not end on %v", signal)
	}
}

// Restart kills the server if it runs, starts it, and waits until it takes connections. The settings add to the earlier ones.
func (s *Server) Restart(settings ...string) {
	s.t.Helper()
	s.Kill()
	s.settings = slices.Concat(s.settings, settings)
	args := []string{"-D", s.dataDir(), "-p", strconv.Itoa(s.port)}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(s.t, err)
	defer log.Close()

	cmd := serverCommand(s.t, "postgres", args...)
	cmd.Stdout = log
	cmd.Stderr = log
	require.NoError(s.t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
	s.process = cmd.Process
	s.ended = ended
	s.awaitConnections()
}

func (s *Server) awaitConnections() {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		conn, err := pgx.Connect(ctx, s.URL())
		if err == nil {
			var dataDir string
			require.NoError(s.t, conn.QueryRow(ctx, "show data_directory").Scan(&dataDir))
			require.NoError(s.t, conn.Close(ctx))
			require.Equal(s.t, s.dataDir(), dataDir, "another test's server has the port")
			return
		}
		select {
		case <-s.ended:
			s.t.Fatal("PostgreSQL ended as it started")
		case <-ctx.Done():
			s.t.Fatalf("PostgreSQL takes no connection: %v", err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Command prepares a client program, such as pgbench or psql. Its environment points it at this server, as the superuser.
func (s *Server) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(Program(s.t, program), args...)
	cmd.Env = []string{
		"PGHOST=127.0.0.1",
		"PGPORT=" + strconv.Itoa(s.port),
		"PGUSER=" + User,
		"PGPASSWORD=" + Password,
		"PGDATABASE=" + Database,
	}
	return cmd
}

// Log is all that the server has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logPath()) // There is none before the first start.
	return string(text)
}

func (s *Server) dataDir() string { return filepath.Join(s.dir, "data") }
func (s *Server) logPath() string { return filepath.Join(s.dir, "log") }

// The ports lie below the range that the system gives to outgoing connections, so that one is still free at a restart.
const (
	firstPort = 30100
	portCount = 2600
)

// portsTried counts the ports that this process has tried. A port looks free while its server starts or is killed, so
// each is given out once, and each process begins at a place of its own.
var portsTried atomic.Int64

func freePort(t testing.TB) int {
	const portsOfAProcess = 50
	for range portCount {
		port := firstPort + (os.Getpid()*portsOfAProcess+int(portsTried.Add(1)))%portCount
		listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		if err == nil {
			require.NoError(t, listener.Close())
			return port
		}
	}
	t.Fatal("no free port")
	return 0
}
