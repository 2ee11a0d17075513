package pipeline

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestAPipelineHasNoWatchedHeadWhileItsPatrolFindsTheTableDamaged(t *testing.T) {
	files := storetest.Dir(t)
	s := newStagesOnStore(t, files, "")
	require.NoError(t, s.write(`{"id":1}`))
	p := s.run.pipeline
	require.Nil(t, p.WatchedHead(), "no run is going")
	p.running.Store(s.run)
	require.NotNil(t, p.WatchedHead())

	key := file.VersionKey(committest.Name, p.WatchedHead().Version)
	intact, _, err := files.Get(t.Context(), key)
	require.NoError(t, err)
	require.NoError(t, files.Put(t.Context(), key, store.Bytes([]byte("damaged"))))
	chores := s.run.newChores()
	for range patrolsPerLoad - 1 {
		require.NoError(t, chores.announceMissed(t.Context()))
	}
	for range patrolsPerLoad {
		require.ErrorContains(t, chores.announceMissed(t.Context()), "damaged")
		require.Nil(t, p.WatchedHead())
	}

	require.NoError(t, files.Put(t.Context(), key, store.Bytes(intact)))
	require.NoError(t, chores.announceMissed(t.Context()))
	require.NotNil(t, p.WatchedHead())
}
