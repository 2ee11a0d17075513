package database

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// Versions, as server_version_num has them.
const (
	oldestVersion = 150000
	// generatedVersion is the first that publishes generated columns.
	generatedVersion = 180000
)

// Server is a database whose log can be read.
type Server struct {
	// ID tells the database from all others but its physical copies.
	ID string
	// Timeline changes with a failover, and with a restore to a point in time.
	Timeline int32
	Version  int
}

// Identify makes sure that the database's log can be read.
func (c *Conn) Identify(ctx context.Context) (Server, error) {
	const query = `SELECT current_setting('server_version_num')::int, current_setting('wal_level'), pg_is_in_recovery(), oid
		FROM pg_database WHERE datname = current_database()`
	var server Server
	var level string
	var isStandby bool
	var databaseOID uint32
	err := c.conn.QueryRow(ctx, query).Scan(&server.Version, &level, &isStandby, &databaseOID)
	switch {
	case err != nil:
		return server, err
	case server.Version < oldestVersion:
		return server, fault.Permanentf("upgrade PostgreSQL", "PostgreSQL is at version %d, and lakemill needs 15", server.Version/10000)
	case isStandby:
		return server, fault.Permanentf("point --postgres at the primary", "%s is a standby", c.address)
	case level != "logical":
		hint := "ALTER SYSTEM SET wal_level = logical; and restart PostgreSQL"
		return server, fault.Permanentf(hint, "PostgreSQL's wal_level is %s, so its log cannot be read", level)
	}

	replication, err := c.address.ConnectForReplication(ctx)
	if err != nil {
		return server, err
	}
	defer closeSoon(replication)
	system, err := pglogrepl.IdentifySystem(ctx, replication)
	server.ID = fmt.Sprintf("%s-%d", system.SystemID, databaseOID)
	server.Timeline = system.Timeline
	return server, err
}

// LogEnd returns where PostgreSQL will put its next record.
func (c *Conn) LogEnd(ctx context.Context) (pgmirror.LSN, error) {
	return c.lsnOf(ctx, "pg_current_wal_insert_lsn()")
}

// Flushed returns how far the log is on disk, and so can be read.
func (c *Conn) Flushed(ctx context.Context) (pgmirror.LSN, error) {
	return c.lsnOf(ctx, "pg_current_wal_flush_lsn()")
}

// Now returns a point of the log that follows all transactions that have committed, and that a reader reaches soon.
func (c *Conn) Now(ctx context.Context) (pgmirror.LSN, error) {
	end, err := c.LogEnd(ctx)
	if err != nil {
		return 0, err
	}
	flushed, err := c.Flushed(ctx)
	if err != nil || flushed >= end {
		return flushed, err
	}
	// Only what is flushed can be read, and an asynchronous commit may not be. A commit of our own flushes it.
	return c.lsnOf(ctx, "pg_logical_emit_message(true, 'lakemill', '')")
}

// AwaitVisible waits a few seconds at most until queries see a transaction, whose commit reaches the log a moment before.
func (c *Conn) AwaitVisible(ctx context.Context, transaction uint32) error {
	const query = `SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'transactionid' AND transactionid::text = $1)`
	for range 100 {
		var isRunning bool
		err := c.conn.QueryRow(ctx, query, fmt.Sprint(transaction)).Scan(&isRunning)
		if err != nil || !isRunning {
			return err
		}
		notify.Sleep(ctx, 50*time.Millisecond)
	}
	return nil
}
