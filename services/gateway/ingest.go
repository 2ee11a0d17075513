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
	"github.com/lakemill/lakemill/services/internal/platform/retry"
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
	name, subject, err := ingestSubject(r.PathValue("table"))
	if err != nil {
		return nil, err
	}
	m := nats.NewMsg(subject)
	for _, header := range []string{events.EncodingHeader, events.TypesHeader} {
		if value := r.Header.Get(header); value != "" {
			m.Header.Set(header, value)
		}
	}
	// An id also makes the gateway's own retries safe.
	id := cmp.Or(r.Header.Get("Idempotency-Key"), r.Header.Get(nats.MsgIdHdr), rand.Text())
	m.Header.Set(nats.MsgIdHdr, events.MessageID(name, id))
	m.Data = readBody(r)
	return g.publishEvents(r.Context(), name, m)
}

// ingestSubject reads namespace.table, or namespace.table.shard.
func ingestSubject(path string) (name events.Table, subject string, err error) {
	tokens := strings.SplitN(path, ".", 3)
	name, err = events.ParseTable(strings.Join(tokens[:min(len(tokens), 2)], "."))
	if err != nil {
		return name, "", badRequest("%v", err)
	}
	subject = events.KindIngest.Subject(name)
	if len(tokens) < 3 {
		return name, subject, nil
	}
	shard := tokens[2]
	if !shardToken.MatchString(shard) {
		return name, "", badRequest("%.100q names no shard", shard)
	}
	return name, subject + "." + shard, nil
}

// publishEvents stores a message. Only the first try's answer says all: after a try that went unanswered, a
// duplicate may be that try's own message, and a refusal does not mean that nothing was stored.
func (g *gateway) publishEvents(ctx context.Context, name events.Table, m *nats.Msg) (any, error) {
	const mostTries, timeout = 3, 4 * time.Second
	var ack *jetstream.PubAck
	tries := 0
	isRefusal := func(err error) bool {
		_, refused := errors.AsType[*jetstream.APIError](err)
		return refused && tries == 1
	}
	policy := retry.Policy{
		MaxTries: mostTries,
		When:     func(err error) bool { return !isRefusal(err) && !errors.Is(err, nats.ErrMaxPayload) },
	}
	err := policy.Do(ctx, func() (err error) {
		tries++
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		ack, err = g.Bus.JS.PublishMsg(ctx, m)
		return err
	})

	switch {
	case err == nil:
		return stored{name, ack.Stream, ack.Sequence, ack.Duplicate && tries == 1}, nil
	case errors.Is(err, nats.ErrMaxPayload):
		return nil, refuse(http.StatusRequestEntityTooLarge, "BadRequestException",
			"the bus takes %d bytes a message; send fewer events at once, or compress them with Content-Encoding: gzip",
			g.Bus.Conn.MaxPayload())
	case isRefusal(err):
		return nil, fault.New(fault.Retryable, fmt.Errorf("the events were not stored: %w", err),
			"`lakemill status` shows why the bus refuses them")
	}
	return nil, fault.New(fault.Retryable, fmt.Errorf("the bus does not answer: %w", err),
		"the events may have been stored, so repeat the request only under its Idempotency-Key")
}
