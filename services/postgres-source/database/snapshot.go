package database

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// ErrChanged means that a table was altered or truncated after the snapshot, which then does not show it as it was.
var ErrChanged = errors.New("it was altered as its load began")

// ErrGaveWay means that a copy was ended because a statement waited for its lock. All queries of the table queue behind that.
var ErrGaveWay = errors.New("its load gave way to a statement that needs the table alone")

// Snapshot is the database at one point of its log. After an error it is good only for Close.
type Snapshot struct {
	// At is that point. The snapshot has exactly the transactions that commit below it.
	At pgmirror.LSN

	source Source
	// reader is in the snapshot's transaction, and watcher sees the present.
	reader, watcher *Conn
}

// OpenSnapshot returns once the transactions that are writing have ended.
func (a Address) OpenSnapshot(ctx context.Context, source Source) (*Snapshot, error) {
	// Only a new slot ties a snapshot to the log. This one goes with its connection.
	exporter, err := a.ConnectForReplication(ctx)
	if err != nil {
		return nil, err
	}
	defer closeSoon(exporter)
	options := pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT"}
	slot, err := createSlot(ctx, exporter, "lakemill_load_"+strings.ToLower(rand.Text()), options)
	if err != nil {
		return nil, err
	}

	s := &Snapshot{source: source}
	if err := s.At.UnmarshalText([]byte(slot.ConsistentPoint)); err != nil {
		return nil, err
	}
	s.reader, err = a.Connect(ctx)
	if err != nil {
		return nil, err
	}
	s.watcher, err = a.Connect(ctx)
	if err != nil {
		s.reader.Close()
		return nil, err
	}
	err = s.reader.exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT %s; SAVEPOINT unlocked",
		literal(slot.SnapshotName))
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the snapshot.
func (s *Snapshot) Close() {
	s.reader.Close()
	s.watcher.Close()
}

// Lock returns a table as the snapshot has it, and keeps it from being altered until Copy has returned.
func (s *Snapshot) Lock(ctx context.Context, oid uint32) (*Table, error) {
	then, err := s.reader.describe(ctx, s.source, []uint32{oid})
	if err != nil {
		return nil, err
	}
	if len(then) == 0 || then[0].Obstacle != nil || then[0].Publication == "" {
		return nil, ErrChanged
	}
	table := then[0]
	if err := s.reader.exec(ctx, "%s LIMIT 0", table.query()); err != nil {
		return nil, fmt.Errorf("cannot read it: %w", err)
	}

	now, err := s.watcher.Describe(ctx, s.source, oid)
	if err != nil {
		return nil, err
	}
	if len(now) == 0 || now[0].Name != table.Name || !now[0].Layout.Equal(table.Layout) {
		return nil, ErrChanged
	}
	return table, nil
}

// query selects what the table's publication has of it.
func (t *Table) query() string {
	var columns []string
	for _, c := range t.Layout.Columns {
		columns = append(columns, quote(c.Name))
	}
	from := "ONLY " + t.quoted()
	if t.isPartitioned {
		from = t.quoted()
	}
	if t.filter != "" {
		from += " WHERE " + t.filter
	}
	return fmt.Sprintf("SELECT %s FROM %s", strings.Join(columns, ", "), from)
}

// Copy writes the rows of the table that Lock returned, each with one call, as lines of COPY's text format. The writer is
// made for a context that ends when the copy must give way.
func (s *Snapshot) Copy(ctx context.Context, table *Table, newWriter func(context.Context) io.Writer) error {
	copying, end := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for notify.Sleep(copying, 500*time.Millisecond) {
			if err := s.checkNobodyWaits(ctx); err != nil {
				end(err)
			}
		}
	})
	_, err := s.reader.conn.PgConn().CopyTo(copying, newWriter(copying), "COPY ("+table.query()+") TO STDOUT")
	if copying.Err() != nil {
		err = context.Cause(copying)
	}
	end(nil)
	if err != nil {
		// The server may be stuck in a write to us, and keeps its lock until the connection ends.
		_ = s.reader.conn.PgConn().Conn().Close()
	}
	watching.Wait()
	if err != nil {
		return err
	}
	return s.reader.exec(ctx, "ROLLBACK TO unlocked")
}

func (s *Snapshot) checkNobodyWaits(ctx context.Context) error {
	const query = `SELECT EXISTS (SELECT FROM pg_locks WHERE CASE WHEN granted THEN false ELSE $1 = ANY (pg_blocking_pids(pid)) END)`
	var isBlocking bool
	if err := s.watcher.conn.QueryRow(ctx, query, s.reader.conn.PgConn().PID()).Scan(&isBlocking); err != nil {
		return err
	}
	if isBlocking {
		return ErrGaveWay
	}
	return nil
}
