package retention

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

const (
	// idleProbeInterval is how often the server is tested while the ingest stream does not grow.
	idleProbeInterval = 5 * time.Second
	// ceilingLife is how long a server that was full is taken to be no larger, since its limit can be raised.
	ceilingLife = time.Hour
)

// room tells the Purger when committed messages must go before their time.
//
// The limits of the stream and the account can be read. The server's own max_file_store cannot, so
// room learns it by testing writes: the size of the stream when one is refused is its ceiling.
type room struct {
	// probedAt and probedSequence are the time of the last test write, and where the stream ended then.
	probedAt       time.Time
	probedSequence uint64
	// ceiling is the stream's bytes when the server was found full, at fullAt.
	ceiling uint64
	fullAt  time.Time
}

// nearlyFull reports whether half of any limit is used, which leaves the other half for what comes in before the next round.
func (r *room) nearlyFull(ctx context.Context, b *bus.Bus, info *jetstream.StreamInfo) bool {
	state := info.State
	if halfUsed(state.Bytes, info.Config.MaxBytes) || halfUsed(state.Msgs, info.Config.MaxMsgs) {
		return true
	}
	storage, err := b.AccountStorage(ctx, info.Config.Replicas)
	if err == nil && halfUsed(storage.Used, storage.Limit) {
		return true
	}
	if time.Since(r.fullAt) < ceilingLife && halfUsed(state.Bytes, int64(r.ceiling)) {
		return true
	}
	if state.LastSeq == r.probedSequence && time.Since(r.probedAt) < idleProbeInterval {
		return false
	}
	r.probedAt = time.Now()
	r.probedSequence = state.LastSeq
	if !errors.Is(b.Probe(ctx), bus.ErrFull) {
		return false
	}
	r.ceiling = state.Bytes
	r.fullAt = time.Now()
	return true
}

func halfUsed(used uint64, limit int64) bool { return limit > 0 && used >= uint64(limit)/2 }
