package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/status"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

const pageOfTable = "GET /page/data/tables/a.b"

func answer[T any](c client, request string) (view T) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.expect(http.StatusOK, request, "")), &view))
	return view
}

func TestThePageShowsWhatItCanOfATable(t *testing.T) {
	c := start(t, "")
	require.Equal(t, new(false), answer[tableView](c, pageOfTable).Exists)
	c.expect(http.StatusNotFound, pageOfTable+"/rows", "")
	c.expect(http.StatusBadRequest, "GET /page/data/tables/A.b", "")

	table := committest.Open(t, c.files)
	table.Append(1, 2)
	view := answer[tableView](c, pageOfTable)
	require.EqualValues(t, 2, view.Description.Rows)
	require.Len(t, view.Commits, 1)
	require.Len(t, view.Problems, 1, "nobody explains the settings")
	table.Append(3)
	require.EqualValues(t, 3, answer[tableView](c, pageOfTable).Description.Rows)

	head := table.Newest()
	require.NoError(t, c.files.Put(t.Context(), file.VersionKey(head.Name, head.Version), store.Bytes([]byte("{damaged"))))
	view = answer[tableView](c, pageOfTable)
	require.Nil(t, view.Exists)
	require.Contains(t, view.Problems[1], "is damaged")
}

func TestThePageTellsAnEmptyTextFromANull(t *testing.T) {
	root := committest.With(committest.With(committest.Columns(), 10, "empty", schema.String), 11, "absent", schema.String)
	require.Equal(t, []*cell{{Text: "9007199254740993"}, {Text: ""}, nil}, cellsOf(root, committest.Row(9007199254740993, "")))
}

func TestARejectsPageHasItsWholeBodyAndItsExactSequence(t *testing.T) {
	c := start(t, "")
	table := committest.Open(t, c.files)
	body := make([]byte, 2*shownBodyBytes)
	change := table.Stage(1)
	change.Rejected = 1
	require.NoError(t, rejects.Put(t.Context(), table.Store, change.Write, []rejects.Reject{{Sequence: 1<<53 + 1, Body: body}}))
	require.NoError(t, table.Finish(change))

	require.Contains(t, c.expect(http.StatusOK, pageOfTable+"/rejects", ""), `"sequence":"9007199254740993"`)
	listed := answer[rejectsView](c, pageOfTable+"/rejects").Rejects[0]
	require.Empty(t, listed.Stored)
	whole := answer[rejectView](c, pageOfTable+"/rejects/"+listed.Position)
	require.True(t, whole.Body.Cut)
	require.Equal(t, body, whole.Stored)
	c.expect(http.StatusNotFound, pageOfTable+"/rejects/1-1", "")
	c.expect(http.StatusBadRequest, pageOfTable+"/rejects?before=x", "")
}

func TestViewersShareAReportAndGetTheOldOneWhileTheNextHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gathered atomic.Int64
		cache := reportCache{gather: func(ctx context.Context) (*status.Report, error) {
			if gathered.Add(1) > 1 {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			time.Sleep(time.Second)
			return &status.Report{Services: map[string]int{service.Gateway: 1}}, nil
		}}
		began := time.Now()
		first := cache.get(t.Context())
		require.Equal(t, began, first.began)
		time.Sleep(3 * time.Second)
		require.Same(t, first, cache.get(t.Context()))
		require.EqualValues(t, 1, gathered.Load())

		time.Sleep(time.Second)
		for range 3 {
			require.Same(t, first, cache.get(t.Context()))
		}
		require.EqualValues(t, 2, gathered.Load())
		require.Greater(t, time.Since(first.began), first.usualAge())

		time.Sleep(longestGather - 3*reportWait)
		synctest.Wait()
		require.ErrorIs(t, cache.get(t.Context()).err, context.DeadlineExceeded)
	})
}
