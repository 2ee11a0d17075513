package gateway

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"golang.org/x/sync/semaphore"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/web"
	"github.com/lakemill/lakemill/services/internal/table/changes"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

const (
	// One request for changes is worked on at once for each memoryPerFeed of --memory, and at least fewestFeeds are. Each
	// reads one data file at a time, in about 16 MiB.
	memoryPerFeed = 64 << 20
	fewestFeeds   = 2
	// One of them at once compares files for each memoryPerComparison. That takes up to 64 MiB more.
	memoryPerComparison = 256 << 20
	// feedBuffer is how many bytes of an answer are collected before they are sent. An error within the first so many
	// still gets its own status.
	feedBuffer = 64 << 10
	// longestStall is how long a client may take over one such piece.
	longestStall = time.Minute
)

// routeChanges serves a table's changes, as docs/changes.md describes them. An answer may take any time, so the route is
// in no lane.
func (g *gateway) routeChanges() {
	slots := semaphore.NewWeighted(max(g.Memory/memoryPerFeed, fewestFeeds))
	workspace := scan.Workspace{Scratch: g.Scratch, Turns: semaphore.NewWeighted(max(g.Memory/memoryPerComparison, 1))}
	g.HTTP.Routes.HandleFunc("GET /changes/{table}", func(w http.ResponseWriter, r *http.Request) {
		waiting, cancel := context.WithTimeout(r.Context(), longestWait)
		defer cancel()
		if err := slots.Acquire(waiting, 1); err != nil {
			g.replyWithError(w, r, errBusy)
			return
		}
		defer slots.Release(1)

		answer := &feedAnswer{ResponseWriter: w}
		answer.setDeadline(time.Time{})
		err := fault.Guard(func() error { return g.sendChanges(answer, r, workspace) })
		answer.setDeadline(time.Now().Add(longestStall))
		if err == nil {
			return
		}
		err = refusalOfFeed(err)
		if !answer.begun {
			w.Header().Del(events.SnapshotIDHeader)
			w.Header().Del(events.RecordKeyHeader)
			g.replyWithError(w, r, err)
			return
		}
		g.breakOff(w, r, err)
	})
}

func (g *gateway) sendChanges(answer *feedAnswer, r *http.Request, workspace scan.Workspace) error {
	feed, err := g.feedFor(r)
	if err != nil {
		return err
	}
	key, err := feed.Key(r.Context())
	if err != nil {
		return err
	}
	header := answer.Header()
	header.Set("Content-Type", "application/x-ndjson")
	header.Set("Cache-Control", "no-store")
	header.Set(events.SnapshotIDHeader, strconv.FormatInt(feed.SnapshotID(), 10))
	if key != nil {
		header.Set(events.RecordKeyHeader, asciiJSON(key))
	}
	if r.Method == http.MethodHead {
		return nil
	}

	out := bufio.NewWriterSize(answer, feedBuffer)
	err = feed.Write(r.Context(), out, workspace)
	if err != nil && !answer.begun {
		return err
	}
	if !answer.begun {
		// A length tells an empty answer from one that was cut off before its first line.
		header.Set("Content-Length", strconv.Itoa(out.Buffered()))
	}
	flushErr := out.Flush()
	if err != nil {
		return err
	}
	return flushErr
}

// feedFor reads a request's path and query.
func (g *gateway) feedFor(r *http.Request) (*changes.Feed, error) {
	name, err := events.ParseTable(r.PathValue("table"))
	if err != nil {
		return nil, badRequest("%v", err)
	}
	parameter, id, err := parseFeedQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	ctx := r.Context()
	table, err := g.table(name).Load(ctx)
	if err != nil {
		return nil, err
	}
	// An outside catalog may show lakemill the tables of others, which its tokens are not for.
	if !table.Exists() || commit.Foreign(table) {
		return nil, fmt.Errorf("%w: %s", catalog.ErrNoTable, name)
	}
	switch parameter {
	case "after":
		return changes.After(ctx, table, id)
	case "snapshot":
		return changes.Of(ctx, table, id)
	}
	return changes.Load(g.Catalog, table), nil
}

// parseFeedQuery returns a query's only parameter, or "". It refuses any other query: a misspelled one would give the
// whole table, and a consumer would add that to its copy.
func parseFeedQuery(raw string) (parameter string, id int64, err error) {
	if raw == "" {
		return "", 0, nil
	}
	query, err := url.ParseQuery(raw)
	for _, parameter := range []string{"after", "snapshot"} {
		if err == nil && len(query) == 1 && len(query[parameter]) == 1 {
			id, err = changes.ParseID(query.Get(parameter))
			return parameter, id, err
		}
	}
	return "", 0, fmt.Errorf("%.100q is not a query of this route: give after=ID, snapshot=ID, or none for the whole table", raw)
}

// refusalOfFeed gives the errors of package changes their status.
func refusalOfFeed(err error) error {
	switch {
	case errors.Is(err, changes.ErrGone):
		return refuse(http.StatusGone, "ChangesGoneException", "%v; load the table again, by this route with no query", err)
	case errors.Is(err, changes.ErrNoSnapshot):
		return refuse(http.StatusNotFound, "NoSuchSnapshotException", "%v", err)
	}
	return err
}

// breakOff ends an answer that has begun, so that no client takes it for whole: with a line that has the error, and with
// no last chunk.
func (g *gateway) breakOff(w http.ResponseWriter, r *http.Request, err error) {
	var problem web.Problem
	problem.Error.Code, problem.Error.Type = classify(err)
	problem.Error.Message = fault.Describe(err)
	if problem.Error.Code >= http.StatusInternalServerError && r.Context().Err() == nil {
		g.Log.Warn("a request failed", "method", r.Method, "path", r.URL.Path, "error", problem.Error.Message)
	}
	// The client may have gone.
	_ = json.NewEncoder(w).Encode(problem)
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

// feedAnswer is an answer that may go on for as long as its client takes it.
type feedAnswer struct {
	http.ResponseWriter
	// begun is set once the status has been sent.
	begun bool
}

func (a *feedAnswer) Write(data []byte) (int, error) {
	a.begun = true
	a.setDeadline(time.Now().Add(longestStall))
	// The work on the next lines may take longer, and a deadline that has passed cannot be moved.
	defer a.setDeadline(time.Time{})
	return a.ResponseWriter.Write(data)
}

// setDeadline sets that for writing. The zero time means none.
func (a *feedAnswer) setDeadline(deadline time.Time) {
	_ = http.NewResponseController(a.ResponseWriter).SetWriteDeadline(deadline) // only a test's recorder refuses
}

// asciiJSON encodes names for a header, of which clients do not agree how to read other characters.
func asciiJSON(names []string) string {
	text, _ := json.Marshal(names) // text always encodes
	var escaped strings.Builder
	for _, unit := range utf16.Encode([]rune(string(text))) {
		if unit < unicode.MaxASCII {
			escaped.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.String()
}
