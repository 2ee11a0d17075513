package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// stored is the answer to a POST of events.
type stored struct {
	Table    events.Table `json:"table"`
	Stream   string       `json:"stream"`
	Sequence uint64       `json:"sequence"`
	// Duplicate is set if a request with the same Idempotency-Key was stored before.
	Duplicate bool `json:"duplicate"`
}

var shardToken = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)

// ingest makes one message of the body, so it is stored whole or not at all. What is wrong inside it
// becomes a reject, as on the bus.
func (g *gateway) ingest(_ http.ResponseWriter, r *http.Request) (any, error) {
	tokens := strings.SplitN(r.PathValue("table"), ".", 3)
	name, err := events.ParseTable(strings.Join(tokens[:min(len(tokens), 2)], "."))
	if err != nil {
		return nil, badRequest("%v", err)
	}
	m := nats.NewMsg(events.KindIngest.Subject(name))
	if len(tokens) == 3 {
		if m.Subject += "." + tokens[2]; !shardToken.MatchString(tokens[2]) {
			return nil, badRequest("%.100q names no shard", tokens[2])
		}
	}
	for _, header := range []string{events.EncodingHeader, events.TypesHeader} {
		if value := r.Header.Get(header); value != "" {
			m.Header.Set(header, value)
		}
	}
	// An id also makes the gateway's own retries safe.
	m.Header.Set(nats.MsgIdHdr, events.MessageID(name, cmp.Or(r.Header.Get("Idempotency-Key"), r.Header.Get(nats.MsgIdHdr), rand.Text())))
	if m.Data, err = readBody(r); err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		ctx, cancel := context.WithTimeout(r.Context(), 4*time.Second)
		ack, err := g.Bus.JS.PublishMsg(ctx, m)
		cancel()
		_, refused := errors.AsType[*jetstream.APIError](err)
		switch {
		case err == nil:
			return stored{name, ack.Stream, ack.Sequence, ack.Duplicate && attempt == 1}, nil
		case errors.Is(err, nats.ErrMaxPayload):
			return nil, refuse(http.StatusRequestEntityTooLarge, "BadRequestException",
				"the bus takes %d bytes a message; send fewer events at once, or compress them with Content-Encoding: gzip", g.Bus.Conn.MaxPayload())
		case refused && attempt == 1:
			return nil, fault.New(fault.Retryable, fmt.Errorf("the events were not stored: %w", err), "`lakemill status` shows why the bus refuses them")
		case attempt == 3:
			return nil, fault.New(fault.Retryable, fmt.Errorf("the bus does not answer: %w", err), "the events may have been stored, so repeat the request only under its Idempotency-Key")
		}
	}
}
