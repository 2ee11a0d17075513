package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	lakemill "github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestRequestsForChangesThatAreWrong(t *testing.T) {
	c := start(t, "")
	require.Contains(t, c.expect(http.StatusNotFound, "GET /changes/a.b", ""), "NoSuchTableException")
	committest.Open(t, c.files).Append(1)
	for _, query := range []string{"after=", "after=x", "after=1.5e18", "since=1", "after=1&snapshot=1", "after=1&after=2", "after=%zz"} {
		c.expect(http.StatusBadRequest, "GET /changes/a.b?"+query, "")
	}
	c.expect(http.StatusBadRequest, "GET /changes/a.b.c", "")
	require.Contains(t, c.expect(http.StatusNotFound, "GET /changes/a.b?snapshot=7", ""), "NoSuchSnapshotException")
	require.Contains(t, c.expect(http.StatusGone, "GET /changes/a.b?after=7", ""), "load the table again")
}

func TestATableWithNoCommitHasAnEmptyAnswerThatSaysSo(t *testing.T) {
	c := start(t, "")
	c.createTable()
	answer := c.send(httptest.NewRequest(http.MethodGet, "/changes/a.b", nil))
	require.Equal(t, "0", answer.Header().Get("Content-Length"))
	require.Equal(t, "0", answer.Header().Get(events.SnapshotIDHeader))
}

func manyIDs() []int64 { return make([]int64, feedBuffer/10) }

func TestAnErrorAfterTheFirstLinesIsNoEnd(t *testing.T) {
	c := start(t, "")
	table := committest.Open(t, c.files)
	table.Append(manyIDs()...)
	first := fmt.Sprint(table.Newest().CurrentSnapshotID)
	key, err := table.Newest().Key(table.Append(1))
	require.NoError(t, err)
	require.NoError(t, c.files.Delete(t.Context(), key))
	server := httptest.NewServer(c.routes)
	defer server.Close()

	answer, err := server.Client().Get(server.URL + "/changes/a.b?after=0")
	require.NoError(t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Regexp(t, `"snapshotId":"`+first+`"}\n{"error":{.*"code":410}}\n$`, string(text[len(text)-1000:]))

	changes, err := lakemill.Gateway{URL: server.URL}.ChangesAfter(t.Context(), "a.b", "0")
	require.NoError(t, err)
	defer changes.Close()
	for err == nil {
		_, err = changes.Next()
	}
	require.ErrorIs(t, err, lakemill.ErrGone)
	c.expect(http.StatusGone, "GET /changes/a.b?after="+first, "")
}

// A proxy can turn a connection that broke into an answer that ends well.
func TestTheClientKnowsEachCutFromAnEnd(t *testing.T) {
	c := start(t, "")
	table := committest.Open(t, c.files)
	table.Append(1)
	table.Append(2, 3)
	whole := c.send(httptest.NewRequest(http.MethodGet, "/changes/a.b?after=0", nil))
	for length := range whole.Body.Len() + 1 {
		cut := roundTripper(func(r *http.Request) (*http.Response, error) {
			body := io.NopCloser(strings.NewReader(whole.Body.String()[:length]))
			return &http.Response{Request: r, StatusCode: http.StatusOK, Header: whole.Header(), ContentLength: -1, Body: body}, nil
		})
		changes, err := lakemill.Gateway{HTTPClient: &http.Client{Transport: cut}}.ChangesAfter(t.Context(), "a.b", "0")
		require.NoError(t, err)
		for err == nil {
			_, err = changes.Next()
		}
		require.Equal(t, length == whole.Body.Len(), errors.Is(err, io.EOF), "after %d bytes: %v", length, err)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// stalledAnswer is that of a client which takes nothing until it is released.
type stalledAnswer struct {
	*httptest.ResponseRecorder
	stalled  func()
	released <-chan struct{}
}

func (a stalledAnswer) Write(data []byte) (int, error) {
	a.stalled()
	<-a.released
	return len(data), nil
}

func TestSlowConsumersHoldUpOnlyEachOther(t *testing.T) {
	c := start(t, "")
	committest.Open(t, c.files).Append(1)
	released := make(chan struct{})
	var stalling, consumers sync.WaitGroup
	stalling.Add(fewestFeeds)
	for range fewestFeeds {
		answer := stalledAnswer{httptest.NewRecorder(), sync.OnceFunc(stalling.Done), released}
		consumers.Go(func() { c.routes.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/changes/a.b", nil)) })
	}
	stalling.Wait()

	c.expect(http.StatusOK, "GET "+tablePath, "")
	impatient, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	refused := c.send(httptest.NewRequestWithContext(impatient, http.MethodGet, "/changes/a.b", nil))
	require.Contains(t, refused.Body.String(), "SlowDownException")
	close(released)
	consumers.Wait()
	c.expect(http.StatusOK, "GET /changes/a.b", "")
}

func TestAKeysNamesAreASCIIInTheHeader(t *testing.T) {
	require.Equal(t, `["bl\u00e5","\ud83d\ude00\n"]`, asciiJSON([]string{"blå", "😀\n"}))
}
