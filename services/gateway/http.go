package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/lakemill/lakemill/services/gateway/update"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/web"
	"github.com/lakemill/lakemill/services/internal/table/commit"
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

// handle adds a route of the catalog or the status page.
func (g *gateway) handle(pattern string, h handler) { g.handleIn(g.catalogLane, pattern, h) }

// handleIn adds a route, whose handler runs within a lane's limits.
func (g *gateway) handleIn(l *lane, pattern string, h handler) {
	g.HTTP.Routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		result, err := l.call(w, r, h)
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
	if errors.Is(err, errBusy) {
		w.Header().Set("Retry-After", "1")
	}
	web.Refuse(w, status, kind, fault.Describe(err))
}

func readJSON[T any](r *http.Request) (request T, err error) {
	if err := json.Unmarshal(readBody(r), &request); err != nil {
		return request, badRequest("the body is not what this route takes: %v", err)
	}
	return request, nil
}
