package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// guard stands before every route but the health checks.
func (s *Server) guard(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, route := s.Routes.Handler(r)
	isWrite := r.Method != http.MethodGet && r.Method != http.MethodHead
	isFromBrowser := r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != ""
	switch {
	case isWrite && isFromBrowser:
		// None of lakemill's own pages writes, so no origin is let in.
		Refuse(w, http.StatusForbidden, "ForbiddenException", "a web page cannot write to lakemill")
	case s.options.Token == "" && !s.options.Insecure && !isLocalName(r.Host):
		Refuse(w, http.StatusForbidden, "ForbiddenException", "with no --http-token, lakemill answers only to localhost or an IP address")
	case !s.admits(r):
		// A browser sends a password only when it is asked for one.
		if r.URL.Path == "/" || strings.HasPrefix(r.URL.Path, "/page/") || strings.Contains(r.Header.Get("Accept"), "text/html") {
			w.Header().Add("WWW-Authenticate", `Basic realm="lakemill: any name, and the token as the password"`)
		}
		w.Header().Add("WWW-Authenticate", "Bearer")
		Refuse(w, http.StatusUnauthorized, "NotAuthorizedException", "give the value of --http-token as a bearer token")
	case route == "" && s.running() == nil:
		// A 404 would say that a table does not exist.
		Refuse(w, http.StatusServiceUnavailable, "ServiceUnavailableException", errNotRunning.Error())
	default:
		s.Routes.ServeHTTP(w, r)
	}
}

// isLocalName is false for any name that a web site could point at this machine to read from it.
func isLocalName(hostAndPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostAndPort}).Hostname())
	return host == "localhost" || host == "host.docker.internal" || net.ParseIP(host) != nil
}

// admits also takes the token as a password, which is what a browser can send.
func (s *Server) admits(r *http.Request) bool {
	_, given, _ := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = token
	}
	want, got := sha256.Sum256([]byte(s.options.Token)), sha256.Sum256([]byte(given))
	return s.options.Token == "" || subtle.ConstantTimeCompare(want[:], got[:]) == 1
}
