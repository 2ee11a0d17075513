// Package web is the HTTP port that every process has: its health checks, and the guard before all else.
package web

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Options say where to listen, and who may call.
type Options struct {
	Host string
	Port int
	// Tokens are asked of every request but the health checks.
	Tokens Tokens
	// Insecure allows an address other than loopback with no token.
	Insecure bool
	// Cert and Key are the files for TLS, or "".
	Cert, Key string
}

// IsLoopback reports whether only this machine can reach a host.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// Check refuses options that are unsafe or cannot work.
func (o Options) Check() error {
	switch {
	case o.Port < 0 || o.Port > 65535:
		return errors.New("--http-port takes 0 to 65535")
	case !IsLoopback(o.Host) && !o.Tokens.Any() && !o.Insecure:
		return fmt.Errorf("on %q anyone could use the HTTP port; set --http-token, or accept that with --insecure", o.Host)
	case (o.Cert == "") != (o.Key == ""):
		return errors.New("--http-cert and --http-key go together")
	case o.Cert != "":
		if _, err := tls.LoadX509KeyPair(o.Cert, o.Key); err != nil {
			return fmt.Errorf("cannot use --http-cert and --http-key: %w", err)
		}
	}
	return o.Tokens.check()
}

// Server is a port that is being served.
type Server struct {
	// Routes are behind the guard, and can be added to at any time.
	Routes *http.ServeMux
	// URL is the port's address as this machine reaches it.
	URL string

	options Options
	server  *http.Server
	// check is nil while the services are starting or stopping.
	check atomic.Pointer[func(context.Context) error]
}

// Start listens with options that have passed their Check.
func Start(options Options, log *slog.Logger) (*Server, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(options.Host, strconv.Itoa(options.Port)))
	if err != nil {
		return nil, fault.New(fault.Permanent, fmt.Errorf("cannot serve HTTP: %w", err), "choose another --http-port")
	}
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	s := &Server{Routes: http.NewServeMux(), URL: "http://" + address.String(), options: options}

	// Only the health checks are open. Every other path goes through the guard to Routes.
	open := http.NewServeMux()
	open.HandleFunc("GET "+LivePath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	open.HandleFunc("GET "+ReadyPath, s.ready)
	open.HandleFunc("/", s.guard)
	s.server = &http.Server{
		Handler:           open,
		MaxHeaderBytes:    256 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      7 * time.Minute,
		IdleTimeout:       2 * time.Minute,
	}
	if options.Cert == "" {
		go func() { _ = s.server.Serve(listener) }()
		return s, nil
	}
	s.URL = "https://" + address.String()
	go func() { _ = s.server.ServeTLS(listener, options.Cert, options.Key) }()
	return s, nil
}

// SetCheck gives /readyz its test, or with nil makes it fail.
func (s *Server) SetCheck(check func(context.Context) error) { s.check.Store(&check) }

func (s *Server) running() func(context.Context) error {
	if check := s.check.Load(); check != nil {
		return *check
	}
	return nil
}

var errNotRunning = errors.New("the services are starting or stopping")

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
	defer cancel()
	err := errNotRunning
	if check := s.running(); check != nil {
		err = check(ctx)
	}
	if err != nil {
		http.Error(w, fault.Describe(err), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// Stop lets the last replies go out, and closes the port.
func (s *Server) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = s.server.Shutdown(ctx)
	_ = s.server.Close()
}

// Reply answers with JSON.
func Reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

// Problem is the body of an error in Iceberg's REST protocol.
type Problem struct {
	Error struct {
		Message string `json:"message"`
		Type    string `json:"type"`
		Code    int    `json:"code"`
	} `json:"error"`
}

// Refuse answers with an error in the form of Iceberg's REST protocol.
func Refuse(w http.ResponseWriter, status int, kind, message string) {
	var p Problem
	p.Error.Code = status
	p.Error.Type = kind
	p.Error.Message = message
	Reply(w, status, p)
}
