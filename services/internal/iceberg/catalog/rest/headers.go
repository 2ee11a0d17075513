package rest

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// ownHeaders are set by lakemill or by HTTP itself, so a user's value would be lost or do harm.
var ownHeaders = []string{
	"Accept-Encoding", "Connection", "Content-Length", "Content-Type", "Host", "If-None-Match", "Transfer-Encoding",
	"X-Amz-Content-Sha256", "X-Amz-Date", "X-Amz-Security-Token",
}

// extraHeaders are the user's headers for each request to the catalog. Any value may be a secret.
type extraHeaders http.Header

// parseHeaders reads texts that have a header on each line. Its errors quote nothing that could be a value.
func parseHeaders(texts []string) (extraHeaders, error) {
	headers := http.Header{}
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		name, value, _ := strings.Cut(line, ":")
		name = http.CanonicalHeaderKey(name)
		value = strings.TrimSpace(value)
		switch {
		case !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || value == "":
			return nil, errors.New("--catalog-header takes 'NAME: VALUE', such as 'Polaris-Realm: analytics'")
		case name == delegationHeader:
			return nil, fmt.Errorf("pass --catalog-vended-credentials, and not the header %s", name)
		case slices.Contains(ownHeaders, name):
			return nil, fmt.Errorf("--catalog-header cannot give %s, which lakemill sets itself", name)
		}
		headers.Add(name, value)
	}
	return extraHeaders(headers), nil
}

// secrets returns each value, and also what follows a scheme such as "Bearer" in it.
func (h extraHeaders) secrets() (secrets []string) {
	for _, values := range h {
		for _, value := range values {
			secrets = append(secrets, value, value[strings.LastIndex(value, " ")+1:])
		}
	}
	return secrets
}

func (h extraHeaders) addTo(request *http.Request) { maps.Copy(request.Header, http.Header(h)) }

// onRequestsTo returns a transport that adds the headers for one server. So they go with a request for a token if the
// catalog gives those itself, as a realm of Polaris needs, and never to a separate identity provider.
func (h extraHeaders) onRequestsTo(server *url.URL, next http.RoundTripper) http.RoundTripper {
	return headerTransport{headers: h, server: server, next: next}
}

type headerTransport struct {
	headers extraHeaders
	server  *url.URL
	next    http.RoundTripper
}

func (t headerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme == t.server.Scheme && request.URL.Host == t.server.Host {
		request = request.Clone(request.Context())
		t.headers.addTo(request)
	}
	return t.next.RoundTrip(request)
}
