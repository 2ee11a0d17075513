package web

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
)

// The paths of the health checks, which need no token.
const (
	LivePath  = "/healthz"
	ReadyPath = "/readyz"
)

// Refusal is the answer of a health check that did not pass.
type Refusal struct {
	Status int
	Text   string
}

func (r Refusal) Error() string { return fmt.Sprintf("status %d: %s", r.Status, r.Text) }

// Probe asks a health check of the process that listens on host and port, over HTTP or HTTPS as that process serves.
// The error is a Refusal if something answered.
func Probe(ctx context.Context, host string, port int, path string) error {
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	address := net.JoinHostPort(host, strconv.Itoa(port))
	status, text, err := get(ctx, "http://"+address+path)
	if status == http.StatusBadRequest {
		// That is how a port with TLS answers plain HTTP.
		status, text, err = get(ctx, "https://"+address+path)
	}
	if err != nil {
		return err
	}
	if status != http.StatusOK || text != "ok" {
		return Refusal{status, text}
	}
	return nil
}

// get returns the status and the start of the body. It uses no proxy and follows no redirect.
func get(ctx context.Context, url string) (status int, text string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	// The certificate is not checked: it has the name that clients use and not this address, and the request has no secret.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1000))
	return response.StatusCode, strings.TrimSpace(string(body)), err
}
