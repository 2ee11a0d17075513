package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/lakemill/lakemill/services/gateway/update"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/web"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	// Each request takes a slot, and one more for each slotBytes of its body, so memory is bounded.
	mostRequests = 256
	slotBytes    = 256 << 10
	largestBody  = 16 << 20
	// longestRequest leaves room for hooks, and for the files of a large table to be deleted.
	longestRequest = 5 * time.Minute
	// longestWait is how long a request waits for its slots.
	longestWait = 10 * time.Second
)

// refusal is an error with its status, and its type in the REST protocol.
type refusal struct {
	status int
	kind   string
	error
}

func (r *refusal) Unwrap() error { return r.error }

func refuse(status int, kind, format string, args ...any) error {
	return &refusal{status, kind, fmt.Errorf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "BadRequestException", format, args...)
}

// classify gives an error its status, and its type in the REST protocol. It must never give a 4xx for a commit that
// may have happened: the engine would delete its files.
func classify(err error) (status int, kind string) {
	given, isRefusal := errors.AsType[*refusal](err)
	_, vetoed := errors.AsType[*hooks.Veto](err)
	switch {
	case fault.ClassOf(err) == fault.Unknown:
		return http.StatusInternalServerError, "CommitStateUnknownException"
	case isRefusal:
		return given.status, given.kind
	case errors.Is(err, catalog.ErrNoTable):
		return http.StatusNotFound, "NoSuchTableException"
	case errors.Is(err, update.ErrUnmet), errors.Is(err, commit.ErrStale):
		return http.StatusConflict, "CommitFailedException"
	case errors.Is(err, commit.ErrInvalid):
		return http.StatusBadRequest, "BadRequestException"
	case errors.Is(err, commit.ErrSingleWriter), vetoed:
		return http.StatusForbidden, "ForbiddenException"
	case fault.ClassOf(err) == fault.Permanent:
		return http.StatusInternalServerError, "InternalServerError"
	}
	return http.StatusServiceUnavailable, "ServiceUnavailableException"
}

// handler returns the body of a 200, or nil for a 204.
type handler func(w http.ResponseWriter, r *http.Request) (any, error)

// notModified is a handler's result for a 304.
type notModified struct{}

// handle adds a route, whose handler runs within the gateway's limits.
func (g *gateway) handle(pattern string, h handler) {
	g.HTTP.Routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		result, err := g.callWithinLimits(w, r, h)
		if err != nil {
			g.replyWithError(w, r, err)
			return
		}
		switch result.(type) {
		case notModified:
			w.WriteHeader(http.StatusNotModified)
		case nil:
			w.WriteHeader(http.StatusNoContent)
		default:
			web.Reply(w, http.StatusOK, result)
		}
	})
}

func (g *gateway) replyWithError(w http.ResponseWriter, r *http.Request, err error) {
	status, kind := classify(err)
	if status >= http.StatusInternalServerError && r.Context().Err() == nil {
		g.Log.Warn("a request failed", "method", r.Method, "path", r.URL.Path, "error", fault.Describe(err))
	}
	web.Refuse(w, status, kind, fault.Describe(err))
}

// slotsFor is how many slots a request takes. A body of unknown length counts as the largest.
func slotsFor(r *http.Request) int64 {
	if r.ContentLength < 0 {
		return largestBody / slotBytes
	}
	return 1 + r.ContentLength/slotBytes
}

// callWithinLimits bounds a handler's memory, body and time, and turns its panic into an error.
func (g *gateway) callWithinLimits(w http.ResponseWriter, r *http.Request, h handler) (result any, err error) {
	if r.ContentLength > largestBody {
		return nil, errTooLarge
	}
	slots := slotsFor(r)
	waiting, cancel := context.WithTimeout(r.Context(), longestWait)
	defer cancel()
	if err := g.slots.Acquire(waiting, slots); err != nil {
		w.Header().Set("Retry-After", "1")
		return nil, refuse(http.StatusServiceUnavailable, "SlowDownException", "the gateway is busy or stopping")
	}
	defer g.slots.Release(slots)

	ctx := r.Context()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		ctx = context.WithoutCancel(ctx) // a change is not left half done because its client went away
	}
	ctx, cancel = context.WithTimeout(ctx, longestRequest)
	defer cancel()
	r.Body = http.MaxBytesReader(w, r.Body, largestBody)
	err = fault.Guard(func() (err error) {
		result, err = h(w, r.WithContext(ctx))
		return err
	})
	return result, err
}

var errTooLarge = refuse(http.StatusRequestEntityTooLarge, "BadRequestException",
	"a request's body can have %d MiB at most", largestBody>>20)

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, errTooLarge
	}
	if err != nil {
		return nil, badRequest("cannot read the body: %v", err)
	}
	return body, nil
}

func readJSON[T any](r *http.Request) (request T, err error) {
	body, err := readBody(r)
	if err != nil {
		return request, err
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return request, badRequest("the body is not what this route takes: %v", err)
	}
	return request, nil
}
