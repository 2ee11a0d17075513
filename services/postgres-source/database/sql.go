package database

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// PostgreSQL's error codes.
const (
	untranslatable        = "22P05"
	invalidAuthorization  = "28000"
	invalidPassword       = "28P01"
	unknownDatabase       = "3D000"
	insufficientPrivilege = "42501"
	undefinedObject       = "42704"
	tooManyConnections    = "53300"
	limitExceeded         = "53400"
	// ObjectInUse is the code for a slot that another connection reads.
	ObjectInUse = "55006"
)

// HasCode reports whether err is PostgreSQL's error with that code.
func HasCode(err error, code string) bool {
	var refusal *pgconn.PgError
	return errors.As(err, &refusal) && refusal.Code == code
}

// quote makes an identifier of a name, or of a schema and a name.
func quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// literal makes a string constant of a text.
func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// rowsOf runs a query whose columns are the fields of T, in their order.
func rowsOf[T any](ctx context.Context, c *Conn, query string, arguments ...any) ([]T, error) {
	rows, err := c.conn.Query(ctx, query, arguments...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

func (c *Conn) exec(ctx context.Context, format string, arguments ...any) error {
	_, err := c.conn.PgConn().Exec(ctx, fmt.Sprintf(format, arguments...)).ReadAll()
	return err
}

// lsnOf runs a query that gives one pg_lsn.
func (c *Conn) lsnOf(ctx context.Context, query string) (lsn pgmirror.LSN, err error) {
	err = c.conn.QueryRow(ctx, "SELECT (("+query+") - '0/0'::pg_lsn)::bigint").Scan(&lsn)
	return lsn, err
}
