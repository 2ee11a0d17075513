package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHealthcheckFollowsAServiceWithATokenAndTLS(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	// The test server lends its certificate, which nothing else trusts.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	certFile := j.file("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	keyFile := j.file("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	port := freePort(t)
	j.env = []string{"LAKEMILL_HTTP_PORT=" + port}
	check := []string{"healthcheck"}
	j.fails(1, check, "no answer on port "+port, "LAKEMILL_HTTP_PORT")
	j.fails(2, []string{"healthcheck", "--http-port", "0"}, "fixed port")

	service := j.start("config-resolver", "--http-port", port, "--http-token", "s3cret", "--http-cert", certFile, "--http-key", keyFile)
	require.Equal(t, "ready\n", j.run(check...))
	require.JSONEq(t, `{"state":"ready"}`, j.run("healthcheck", "--json"))

	j.stopBus()
	j.fails(1, check, "not ready: ")
	require.Equal(t, "alive\n", j.run("healthcheck", "--live"))
	j.startBus()
	eventually(t, "the service to be ready again", func() bool { return j.try(check...).status == 0 })

	service.stop()
	j.fails(1, []string{"healthcheck", "--live"}, "no answer")
}

func TestHealthcheckDoesNotPassAnotherServer(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Welcome") }))
	defer other.Close()
	address, err := url.Parse(other.URL)
	require.NoError(t, err)
	bareJob(t).fails(1, []string{"healthcheck", "--http-port", address.Port()}, "does not answer as lakemill does")
}
