//go:build interop

package pgtest

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

func TestInteropAKilledServerRecoversItsCommits(t *testing.T) {
	s := Start(t)
	require.Equal(t, "logical", Value[string](s, "show wal_level"))
	_, err := pgx.Connect(t.Context(), s.URLOf(User, "wrong", Database))
	require.ErrorContains(t, err, "password authentication failed")
	s.Exec("create table t (id int)", "insert into t values (1), (2)")

	s.Restart("timezone=Asia/Tokyo")
	require.Contains(t, s.Log(), "automatic recovery in progress")
	require.Equal(t, []int{1, 2}, Column[int](s, "select id from t order by id"))
	out, err := s.Command("psql", "-Atc", "show timezone").Output()
	require.NoError(t, err)
	require.Equal(t, "Asia/Tokyo\n", string(out))
}
