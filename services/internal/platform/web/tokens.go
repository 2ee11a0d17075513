package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
)

// Tokens are those that a port takes. Each may be "". With any of them, a request that has none is refused.
type Tokens struct {
	// Full allows all, Read only reading, and Ingest only posting events.
	Full, Read, Ingest string
}

// Any reports whether the port asks for a token.
func (t Tokens) Any() bool { return t != Tokens{} }

func (t Tokens) check() error {
	same := func(a, b string) bool { return a != "" && a == b }
	if same(t.Full, t.Read) || same(t.Full, t.Ingest) || same(t.Read, t.Ingest) {
		return errors.New("--http-token, --http-read-token and --http-ingest-token must differ")
	}
	return nil
}

// right is what a request needs, or what a token gives.
type right int

const (
	noRight right = iota
	readRight
	ingestRight
	fullRight
)

// granted is the right of a request's token. It also takes the token as a password, which is what a browser can send.
func (t Tokens) granted(r *http.Request) right {
	_, given, _ := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = token
	}
	switch {
	case !t.Any(), isToken(given, t.Full):
		return fullRight
	case isToken(given, t.Read):
		return readRight
	case isToken(given, t.Ingest):
		return ingestRight
	}
	return noRight
}

func isToken(given, token string) bool {
	want := sha256.Sum256([]byte(token))
	got := sha256.Sum256([]byte(given))
	return token != "" && subtle.ConstantTimeCompare(want[:], got[:]) == 1
}

// The routes whose method does not say which right they need.
const (
	// IngestRoute takes events.
	IngestRoute = "POST /ingest/{table}"
	// ScanReportRoute is where an engine reports on a scan that it has made. Nothing of that is kept.
	ScanReportRoute = "POST /v1/namespaces/{namespace}/tables/{table}/metrics"
	// ProfileRoutes starts the routes of the process's profiles.
	ProfileRoutes = "GET /debug/pprof/"
)

// needed is the right that a request needs. route is the pattern that takes it, or "".
func needed(r *http.Request, route string) right {
	switch {
	case route == IngestRoute:
		return ingestRight
	case strings.HasPrefix(route, ProfileRoutes):
		return fullRight
	case route == ScanReportRoute, !isWrite(r):
		return readRight
	}
	return fullRight
}

func isWrite(r *http.Request) bool { return r.Method != http.MethodGet && r.Method != http.MethodHead }

// limit says what a token that has not every right is for.
func (r right) limit() string {
	if r == ingestRight {
		return "this is the token of --http-ingest-token, which can only post events to /ingest/TABLE"
	}
	return "this is the token of --http-read-token, which can only read"
}
