package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// meter records the requests that pass a gate, and can make each of them take longer.
type meter struct {
	// delay is added to each request, in nanoseconds.
	delay atomic.Int64

	mu       sync.Mutex
	requests []storeRequest
}

type storeRequest struct {
	// method is LIST for a listing, whose key is its prefix.
	method, key  string
	bytes        int64
	began, ended time.Time
}

func (r storeRequest) String() string { return r.method + " " + r.key }

// is compares the request with a method and a part of a key, such as "PUT /data/".
func (r storeRequest) is(kind string) bool {
	method, part, _ := strings.Cut(kind, " ")
	return r.method == method && strings.Contains(r.key, part)
}

func describeRequest(r *http.Request) storeRequest {
	request := storeRequest{method: r.Method, key: strings.TrimPrefix(r.URL.Path, "/lake/warehouse/"), began: time.Now()}
	if query := r.URL.Query(); query.Has("list-type") {
		request.method = "LIST"
		request.key = strings.TrimPrefix(query.Get("prefix"), "warehouse/")
	}
	if r.Method == http.MethodPut {
		// A body that is signed in chunks is longer than its object.
		size := cmp.Or(r.Header.Get("X-Amz-Decoded-Content-Length"), fmt.Sprint(r.ContentLength))
		request.bytes, _ = strconv.ParseInt(size, 10, 64)
	}
	return request
}

func newMeter(g *gate) *meter {
	m := &meter{}
	g.set(m.intercept)
	return m
}

// intercept records a request before it is answered, so that whoever has waited for it finds it in the record.
func (m *meter) intercept(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
	request := describeRequest(r)
	time.Sleep(time.Duration(m.delay.Load()))
	request.ended = time.Now()
	m.mu.Lock()
	m.requests = append(m.requests, request)
	m.mu.Unlock()
	pass(w)
}

// take returns the requests since the last take.
func (m *meter) take() []storeRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := m.requests
	m.requests = nil
	return taken
}

// about keeps the requests for a table's own files and records.
func about(table string, requests []storeRequest) []storeRequest {
	folder := strings.Replace(table, ".", "/", 1) + "/"
	return slices.DeleteFunc(slices.Clone(requests), func(r storeRequest) bool { return !strings.Contains(r.key, folder) })
}
