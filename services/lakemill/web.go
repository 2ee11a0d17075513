package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lakemill/lakemill/services/internal/fault"
)

// web is the HTTP port that every process has.
type web struct {
	url    string
	server *http.Server
	// check is nil while the services are starting or stopping.
	check atomic.Pointer[func(context.Context) error]
}

func startWeb(host string, port int, registry *prometheus.Registry) (*web, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return nil, fault.New(fault.Lasting, fmt.Errorf("cannot serve HTTP: %w", err), "choose another --http-port")
	}
	w, routes := &web{url: "http://" + listener.Addr().String()}, http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(out http.ResponseWriter, _ *http.Request) { fmt.Fprintln(out, "ok") })
	routes.HandleFunc("GET /readyz", w.ready)
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	w.server = &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	go func() { _ = w.server.Serve(listener) }()
	return w, nil
}

func (w *web) setCheck(check func(context.Context) error) { w.check.Store(&check) }

func (w *web) ready(out http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), 3*time.Second)
	defer cancel()
	err := errors.New("the services are starting or stopping")
	if check := w.check.Load(); check != nil && *check != nil {
		err = (*check)(ctx)
	}
	if err != nil {
		http.Error(out, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(out, "ok")
}

func (w *web) stop() { _ = w.server.Close() }
