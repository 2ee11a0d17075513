package commit_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// Each waiting commit holds one of the gateway's request slots, which all tables share.
func TestEnginesCannotQueueWithoutLimitBehindAStuckCommit(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	const requests = 100
	stuck := make(chan struct{})
	results := make(chan error, requests)
	for range requests {
		go func() {
			_, err := table.Run(context.Background(), commit.Transaction{Proposal: func(*catalog.Table) (*catalog.Metadata, error) {
				<-stuck
				return nil, nil
			}})
			results <- err
		}()
	}
	select {
	case err := <-results:
		require.ErrorIs(t, err, commit.ErrStale)
	case <-time.After(10 * time.Second):
		t.Error("every request waits")
	}
	close(stuck)
	for range requests - 1 {
		<-results
	}
	require.NoError(t, table.Propose(committest.SortBy(1)))
}
