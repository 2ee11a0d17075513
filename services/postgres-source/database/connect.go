// Package database is all the SQL that postgres-source sends to PostgreSQL.
//
// An error that the user can mend has the statement that does so as its hint.
package database

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Address is how to reach a database. It holds the password, and never shows it.
type Address struct{ config *pgx.ConnConfig }

// sessionSettings make every connection print values as package segment says, whatever the role's own settings are.
var sessionSettings = map[string]string{
	"client_encoding":    "UTF8",
	"DateStyle":          "ISO",
	"TimeZone":           "UTC",
	"IntervalStyle":      "iso_8601",
	"bytea_output":       "hex",
	"extra_float_digits": "3",
	"search_path":        "pg_catalog",
	// A policy that would hide rows is an error with this.
	"row_security":                        "off",
	"standard_conforming_strings":         "on",
	"default_transaction_read_only":       "off",
	"jit":                                 "off",
	"statement_timeout":                   "0",
	"idle_in_transaction_session_timeout": "0",
	// No statement of ours waits for a standby, or stands in a lock's queue for long.
	"synchronous_commit": "local",
	"lock_timeout":       "2s",
	// A replica that freezes or vanishes during a load loses its lock and its snapshot. A load that lives waits less than this.
	"tcp_user_timeout":    "6min",
	"tcp_keepalives_idle": "1min",
}

// ParseAddress takes a URL or libpq's keywords. What is left out comes from the PG variables and the password file.
func ParseAddress(text string) (Address, error) {
	config, err := pgx.ParseConfig(text)
	if err != nil {
		// The library's error repeats the text, and finds the password in it only if it is well formed.
		return Address{}, errors.New("--postgres takes a URL such as postgres://user:password@host:5432/database, with any " +
			"@, /, #, ? or % in the password percent-encoded, and with only files that exist in its ssl parameters")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	if config.Database == "" {
		config.Database = config.User
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "lakemill"
	}
	delete(config.RuntimeParams, "replication")
	maps.Copy(config.RuntimeParams, sessionSettings)
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	return Address{config}, nil
}

// String is host:port/database.
func (a Address) String() string {
	return net.JoinHostPort(a.config.Host, strconv.Itoa(int(a.config.Port))) + "/" + a.config.Database
}

// Database is the database's name.
func (a Address) Database() string { return a.config.Database }

func (a Address) role() string { return quote(a.config.User) }

// Conn is a connection for SQL. One goroutine uses it at a time.
type Conn struct {
	address Address
	conn    *pgx.Conn
}

// fitToServer makes the settings that depend on the server. It turns off the limits that only some versions have. It also
// takes the text of a database in SQL_ASCII as it is stored, since one byte that is not UTF-8 would end every reading of the log.
const fitToServer = `
	SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('transaction_timeout', 'idle_session_timeout')
	UNION ALL
	SELECT set_config('client_encoding', 'SQL_ASCII', false) WHERE current_setting('server_encoding') = 'SQL_ASCII'`

// Connect opens a connection for SQL.
func (a Address) Connect(ctx context.Context) (*Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, a.config)
	if err != nil {
		return nil, a.explainConnect(err)
	}
	c := &Conn{address: a, conn: conn}
	if _, err := conn.Exec(ctx, fitToServer); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// watchClient makes the server notice that lakemill was killed while a slot waits for open transactions. Otherwise each kill
// would take up a slot and a WAL sender until those end. Some systems refuse the setting, and only a later statement starts its timer.
const watchClient = `SELECT set_config('client_connection_check_interval', '1s', false) WHERE version() LIKE '%linux%'; SELECT`

// ConnectForReplication opens a connection that takes the commands of the replication protocol.
func (a Address) ConnectForReplication(ctx context.Context) (*pgconn.PgConn, error) {
	config := a.config.Config.Copy()
	config.RuntimeParams["replication"] = "database"
	config.RuntimeParams["wal_sender_timeout"] = "60s"
	// Making a slot waits for the open transactions as for locks, and holds up none of them.
	config.RuntimeParams["lock_timeout"] = "0"
	conn, err := pgconn.ConnectConfig(ctx, config)
	switch {
	case HasCode(err, insufficientPrivilege):
		hint := fmt.Sprintf("ALTER ROLE %s REPLICATION;", a.role())
		return nil, fault.Permanentf(hint, "the role %s may not read the log", a.role())
	case HasCode(err, tooManyConnections):
		return nil, fault.New(fault.Retryable, err, "ALTER SYSTEM SET max_wal_senders = 20; and restart PostgreSQL")
	case err != nil:
		return nil, a.explainConnect(err)
	}
	if _, err := conn.Exec(ctx, fitToServer+";"+watchClient).ReadAll(); err != nil {
		closeSoon(conn)
		return nil, err
	}
	return conn, nil
}

func (a Address) explainConnect(err error) error {
	var refusal *pgconn.PgError
	if !errors.As(err, &refusal) {
		var network *net.OpError
		if errors.As(err, &network) {
			err = network
		}
		return fault.New(fault.Retryable, fmt.Errorf("cannot reach PostgreSQL at %s: %w", a, err), "start it, or mend --postgres")
	}

	hint := "see PostgreSQL's own log; lakemill keeps trying"
	switch refusal.Code {
	case invalidPassword:
		hint = "mend the user and the password in --postgres"
	case invalidAuthorization:
		hint = "mend the user in --postgres, or let it in with a line in pg_hba.conf"
	case unknownDatabase:
		hint = "mend the database's name in --postgres"
	case insufficientPrivilege:
		hint = fmt.Sprintf("GRANT CONNECT ON DATABASE %s TO %s;", quote(a.Database()), a.role())
	}
	return fault.New(fault.Retryable, fmt.Errorf("PostgreSQL at %s refuses the connection: %w", a, refusal), hint)
}

// Close ends the connection, and with it any transaction.
func (c *Conn) Close() { closeSoon(c.conn.PgConn()) }

// IsClosed reports whether the connection has ended, as it does after an error of the network.
func (c *Conn) IsClosed() bool { return c.conn.IsClosed() }

func closeSoon(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx)
}
