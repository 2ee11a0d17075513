package web

import (
	"net"
	"net/http"
	"net/url"
	"strings"
)

// guard stands before every route but the health checks.
func (s *Server) guard(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, route := s.Routes.Handler(r)
	granted := s.options.Tokens.granted(r)
	isFromBrowser := r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != ""
	switch {
	case isWrite(r) && isFromBrowser:
		// None of lakemill's own pages writes, so no origin is let in.
		Refuse(w, http.StatusForbidden, "ForbiddenException", "a web page cannot write to lakemill")
	case !s.options.Tokens.Any() && !s.options.Insecure && !isLocalName(r.Host):
		Refuse(w, http.StatusForbidden, "ForbiddenException", "with no --http-token, lakemill answers only to localhost or an IP address")
	case granted == noRight:
		// A browser sends a password only when it is asked for one.
		if r.URL.Path == "/" || strings.HasPrefix(r.URL.Path, "/page/") || strings.Contains(r.Header.Get("Accept"), "text/html") {
			w.Header().Add("WWW-Authenticate", `Basic realm="lakemill: any name, and the token as the password"`)
		}
		w.Header().Add("WWW-Authenticate", "Bearer")
		Refuse(w, http.StatusUnauthorized, "NotAuthorizedException",
			"give the value of --http-token, or of a narrower token, as a bearer token")
	case route == "" && s.running() == nil:
		// A 404 would say that a table does not exist.
		Refuse(w, http.StatusServiceUnavailable, "ServiceUnavailableException", errNotRunning.Error())
	case granted != fullRight && granted != needed(r, route):
		Refuse(w, http.StatusForbidden, "ForbiddenException", granted.limit())
	default:
		s.Routes.ServeHTTP(w, r)
	}
}

// isLocalName is false for any name that a web site could point at this machine to read from it.
func isLocalName(hostAndPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostAndPort}).Hostname())
	return host == "localhost" || host == "host.docker.internal" || net.ParseIP(host) != nil
}
