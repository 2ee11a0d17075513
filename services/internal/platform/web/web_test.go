package web_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/web"
)

func start(t *testing.T, token string) *web.Server {
	server, err := web.Start(web.Options{Host: "127.0.0.1", Tokens: web.Tokens{Full: token}}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	server.Routes.HandleFunc("/route", func(http.ResponseWriter, *http.Request) {})
	return server
}

// status makes a request with the headers given as names and values in turn.
func status(t *testing.T, method, url string, headers ...string) int {
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestEveryRouteButTheHealthChecksAsksForTheToken(t *testing.T) {
	url := start(t, "secret").URL
	assert.Equal(t, 200, status(t, "GET", url+"/healthz"))
	assert.Equal(t, 401, status(t, "GET", url+"/route"))
	assert.Equal(t, 401, status(t, "GET", url+"/route", "Authorization", "Bearer wrong"))
	assert.Equal(t, 200, status(t, "GET", url+"/route", "Authorization", "Bearer secret"))
}

func TestAWebPageCannotUseAPortWithNoToken(t *testing.T) {
	url := start(t, "").URL + "/route"
	assert.Equal(t, 200, status(t, "POST", url))
	assert.Equal(t, 403, status(t, "POST", url, "Origin", "http://page.test"))
	assert.Equal(t, 403, status(t, "GET", url, "Host", "page.test"))
}

func TestNothingIsReadyOrMissingUntilTheServicesRun(t *testing.T) {
	server := start(t, "")
	assert.Equal(t, 503, status(t, "GET", server.URL+"/readyz"))
	assert.Equal(t, 503, status(t, "GET", server.URL+"/absent"))
	server.SetCheck(func(context.Context) error { return nil })
	assert.Equal(t, 200, status(t, "GET", server.URL+"/readyz"))
	assert.Equal(t, 404, status(t, "GET", server.URL+"/absent"))
	server.SetCheck(func(context.Context) error { return io.EOF })
	assert.Equal(t, 503, status(t, "GET", server.URL+"/readyz"))
}

func TestAnOpenAddressNeedsATokenOrConsent(t *testing.T) {
	assert.ErrorContains(t, web.Options{Host: "0.0.0.0"}.Check(), "--http-token")
	assert.NoError(t, web.Options{Host: "0.0.0.0", Tokens: web.Tokens{Full: "secret"}}.Check())
	assert.NoError(t, web.Options{Host: "0.0.0.0", Insecure: true}.Check())
	assert.NoError(t, web.Options{Host: "::1"}.Check())
}

func TestANarrowTokenHasOnlyItsOwnRoutes(t *testing.T) {
	tokens := web.Tokens{Read: "reader", Ingest: "sender"}
	server, err := web.Start(web.Options{Host: "127.0.0.1", Tokens: tokens}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	for _, route := range []string{"/", web.IngestRoute, web.ScanReportRoute, web.ProfileRoutes + "heap"} {
		server.Routes.HandleFunc(route, func(http.ResponseWriter, *http.Request) {})
	}

	for _, c := range []struct {
		method, path   string
		reader, sender int
	}{
		{"GET", "/v1/namespaces", 200, 403},
		{"HEAD", "/v1/namespaces/a", 200, 403},
		{"POST", "/v1/namespaces/a/tables/b/metrics", 200, 403},
		{"POST", "/v1/namespaces/a/tables/metrics", 403, 403},
		{"POST", "/v1/namespaces/a/tables/b%2Fmetrics", 403, 403},
		{"DELETE", "/v1/namespaces/a/tables/b", 403, 403},
		{"POST", "/ingest/a.b", 403, 200},
		{"POST", "/ingest/../v1/namespaces", 403, 403},
		{"GET", "/debug/pprof/heap", 403, 403},
	} {
		url := server.URL + c.path
		assert.Equal(t, c.reader, status(t, c.method, url, "Authorization", "Bearer reader"), c)
		assert.Equal(t, c.sender, status(t, c.method, url, "Authorization", "Bearer sender"), c)
		assert.Equal(t, 401, status(t, c.method, url, "Authorization", "Bearer "), c)
		assert.Equal(t, 401, status(t, c.method, url), c)
	}
}

func TestTwoTokensCannotBeTheSame(t *testing.T) {
	assert.ErrorContains(t, web.Options{Host: "::1", Tokens: web.Tokens{Full: "a", Read: "a"}}.Check(), "must differ")
}
