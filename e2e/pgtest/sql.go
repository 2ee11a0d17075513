package pgtest

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Connect opens a connection of the superuser, which the end of the test closes.
func (s *Server) Connect() *pgx.Conn {
	s.t.Helper()
	conn, err := pgx.Connect(s.t.Context(), s.URL())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Exec runs each text on one new connection, and fails the test at the first error. The statements of a text are one transaction.
func (s *Server) Exec(texts ...string) {
	s.t.Helper()
	ctx := s.t.Context()
	conn, err := pgx.Connect(ctx, s.URL())
	require.NoError(s.t, err)
	defer conn.Close(ctx)
	for _, text := range texts {
		_, err := conn.Exec(ctx, text)
		require.NoError(s.t, err, text)
	}
}

// Column runs a query of one column on a new connection, and returns the value of each row.
func Column[T any](s *Server, query string, args ...any) []T {
	s.t.Helper()
	ctx := s.t.Context()
	conn, err := pgx.Connect(ctx, s.URL())
	require.NoError(s.t, err)
	defer conn.Close(ctx)
	rows, err := conn.Query(ctx, query, args...)
	require.NoError(s.t, err, query)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	require.NoError(s.t, err, query)
	return values
}

// Value runs a query of one column and one row.
func Value[T any](s *Server, query string, args ...any) T {
	s.t.Helper()
	values := Column[T](s, query, args...)
	require.Len(s.t, values, 1, query)
	return values[0]
}
