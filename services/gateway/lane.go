package gateway

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const (
	// mostRequests is how many requests of one lane are worked on at once.
	mostRequests = 256
	// The bytes of bodies that each lane holds, apart from the one body that may go past them.
	ingestBodyBytes  = 48 << 20
	catalogBodyBytes = 16 << 20
	// longestRequest leaves room for hooks, and for the files of a large table to be deleted.
	longestRequest = 5 * time.Minute
	// longestWait is how long a request waits for memory, or for its slot.
	longestWait = 10 * time.Second
)

var errBusy = refuse(http.StatusServiceUnavailable, "SlowDownException", "the gateway is busy or stopping")

// lane is the limits that some routes share. Ingest has a lane of its own, so that no upload holds up the catalog.
type lane struct {
	bodies bodyPool
	// slots bounds the requests that are worked on. A request takes one only when all of its body has come.
	slots *semaphore.Weighted
}

func newLane(bodyBytes int) *lane {
	return &lane{bodies: bodyPool{limit: bodyBytes}, slots: semaphore.NewWeighted(mostRequests)}
}

// call bounds a handler's memory, body and time, and turns its panic into an error.
func (l *lane) call(w http.ResponseWriter, r *http.Request, h handler) (result any, err error) {
	body, err := l.bodies.read(w, r)
	defer l.bodies.release(body)
	if err != nil {
		return nil, err
	}

	waiting, cancel := context.WithTimeout(r.Context(), longestWait)
	defer cancel()
	if err := l.slots.Acquire(waiting, 1); err != nil {
		return nil, errBusy
	}
	defer l.slots.Release(1)

	ctx := r.Context()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		ctx = context.WithoutCancel(ctx) // a change is not left half done because its client went away
	}
	ctx, cancel = context.WithTimeout(ctx, longestRequest)
	defer cancel()
	admitted := r.WithContext(ctx)
	admitted.Body = receivedBody{ReadCloser: http.NoBody, data: body.data}
	err = fault.Guard(func() (err error) {
		result, err = h(w, admitted)
		return err
	})
	return result, err
}

// shut waits for the requests that are worked on, or until the context ends. Later requests find no slot.
func (l *lane) shut(ctx context.Context) { _ = l.slots.Acquire(ctx, mostRequests) }
