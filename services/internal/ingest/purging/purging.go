// Package purging keeps the trimming of the ingest stream from taking messages that a rewind is about to need again.
//
// A purge cannot be made conditional, and rests on checkpoints that were read before it. So a round of purging
// subscribes to a subject, then lists the holds of rewinds, and only then reads a checkpoint. It stays subscribed until
// its last purge is done. A rewind stores its hold, and waits until that subject has no subscriber. Each round after
// that sees the hold, or the checkpoints that the rewind has committed.
package purging

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	// roundSubject has a subscriber for each round that is under way. Nobody answers on it.
	roundSubject = "lakemill.alive.purging"
	// askInterval is how long AwaitRounds waits for the server to say that there is no subscriber.
	askInterval = 200 * time.Millisecond
	// flushTimeout bounds the wait for the server to confirm a subscription.
	flushTimeout = 5 * time.Second
)

// Round is one round of purging. It makes no request until Holds is called, and is for one goroutine.
type Round struct {
	bus   *bus.Bus
	files store.Reader

	begun        bool
	subscription *nats.Subscription
	// reconnects is the connection's count of them from before the subscription.
	reconnects uint64
	holds      commit.Holds
	err        error
}

// NewRound returns a round that must be ended with End.
func NewRound(b *bus.Bus, files store.Reader) *Round { return &Round{bus: b, files: files} }

// Holds must be called before a table is loaded whose checkpoints the round is to purge by.
func (r *Round) Holds(ctx context.Context) (commit.Holds, error) {
	if !r.begun {
		r.begun = true
		r.err = r.begin(ctx)
	}
	return r.holds, r.err
}

func (r *Round) begin(ctx context.Context) (err error) {
	conn := r.bus.Conn
	r.reconnects = conn.Stats().Reconnects
	r.subscription, err = conn.Subscribe(roundSubject, func(*nats.Msg) {})
	if err != nil {
		return err
	}
	if err := conn.FlushTimeout(flushTimeout); err != nil {
		return err
	}
	r.holds, err = commit.ListHolds(ctx, r.files, "")
	return err
}

// Check must pass just before each purge. While the connection was down, a rewind may have taken the round to be over.
func (r *Round) Check() error {
	conn := r.bus.Conn
	if r.begun && (!conn.IsConnected() || conn.Stats().Reconnects != r.reconnects) {
		return errors.New("the connection to NATS was lost during the round")
	}
	return nil
}

// End lets the rewinds go on that wait for the round.
func (r *Round) End() {
	if r.subscription != nil {
		_ = r.subscription.Unsubscribe() // it fails only if the connection is closed, which ends the subscription too
	}
}

// AwaitRounds returns once each round that began before the call is over, on any replica.
func AwaitRounds(ctx context.Context, b *bus.Bus, patience time.Duration) error {
	for end := time.Now().Add(patience); time.Now().Before(end); {
		asking, cancel := context.WithTimeout(ctx, askInterval)
		_, err := b.Conn.RequestWithContext(asking, roundSubject, nil)
		cancel()
		switch {
		case errors.Is(err, nats.ErrNoResponders):
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && !errors.Is(err, context.DeadlineExceeded):
			return bus.Explain(err)
		}
	}
	return fault.New(fault.Retryable, errors.New("a table-writer is still trimming the ingest stream"),
		"try again; restart a replica that hangs, and end any subscription of yours that matches "+roundSubject)
}
