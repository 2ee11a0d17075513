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
	server, err := web.Start(web.Options{Host: "127.0.0.1", Token: token}, slog.New(slog.DiscardHandler))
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
	assert.NoError(t, web.Options{Host: "0.0.0.0", Token: "secret"}.Check())
	assert.NoError(t, web.Options{Host: "0.0.0.0", Insecure: true}.Check())
	assert.NoError(t, web.Options{Host: "::1"}.Check())
}
