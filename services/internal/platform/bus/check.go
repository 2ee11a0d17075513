package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// ErrFull means that the bus refuses writes because of a limit. Nothing is dropped, and it can still be read.
var ErrFull = errors.New("the bus is full and refuses writes")

// Check reports whether the bus answers, has streams that lakemill can rely on, and takes writes.
// If only the last cannot be found out, the error has ErrNoProbe in its chain.
func (b *Bus) Check(ctx context.Context) error {
	if !b.Conn.IsConnected() {
		return fault.New(fault.Retryable, errors.New("not connected to NATS"), "check that NATS is up")
	}
	if err := b.askEmbedded(ctx); err != nil {
		return err
	}
	ingest, err := b.checkStream(ctx, events.IngestStream)
	if err != nil {
		return err
	}
	announced, err := b.checkStream(ctx, events.EventStream)
	if err != nil {
		return err
	}
	const ingestHint = "committed messages are purged by themselves; mend any table that is not committing, or raise the limit"
	if err := checkRoom(ingest, ingestHint); err != nil {
		return err
	}
	if err := checkRoom(announced, "with `nats stream edit`, set its discard to old"); err != nil {
		return err
	}
	if err := b.checkAccountRoom(ctx, ingest); err != nil {
		return err
	}
	return b.Probe(ctx)
}

func (b *Bus) checkStream(ctx context.Context, name string) (*jetstream.StreamInfo, error) {
	info, err := b.Stream(name).Info(ctx)
	if err != nil {
		return nil, err
	}
	return info, checkFitness(info.Config)
}

// checkRoom takes a stream as full when it would refuse a message of its average size.
func checkRoom(info *jetstream.StreamInfo, hint string) error {
	config, state := info.Config, info.State
	var limit string
	switch {
	case config.Discard == jetstream.DiscardOld:
		return nil
	case config.MaxMsgs > 0 && state.Msgs >= uint64(config.MaxMsgs):
		limit = fmt.Sprintf("max_msgs of %d", config.MaxMsgs)
	case config.MaxBytes > 0 && state.Bytes+averageSize(state) > uint64(config.MaxBytes):
		limit = "max_bytes of " + humanize.IBytes(uint64(config.MaxBytes))
	default:
		return nil
	}
	return fault.New(fault.Retryable, fmt.Errorf("%w: the stream %s is at its %s", ErrFull, config.Name, limit), hint)
}

func averageSize(state jetstream.StreamState) uint64 { return state.Bytes / max(state.Msgs, 1) }

func (b *Bus) checkAccountRoom(ctx context.Context, ingest *jetstream.StreamInfo) error {
	storage, err := b.AccountStorage(ctx, ingest.Config.Replicas)
	if err != nil {
		return err
	}
	if storage.Limit <= 0 || storage.Used+averageSize(ingest.State) <= uint64(storage.Limit) {
		return nil
	}
	full := fmt.Errorf("%w: the NATS account is at its limit of %s", ErrFull, humanize.IBytes(uint64(storage.Limit)))
	return fault.New(fault.Retryable, full, makeRoomHint+"the file storage of the NATS account")
}

// Storage is an account's file storage, in bytes of one replica. Limit is not positive if there is none.
type Storage struct {
	Used  uint64
	Limit int64
}

// AccountStorage returns the storage that streams with so many replicas draw on.
func (b *Bus) AccountStorage(ctx context.Context, replicas int) (Storage, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	account, err := b.JS.AccountInfo(ctx)
	if err != nil {
		return Storage{}, Explain(fmt.Errorf("cannot read the limits of the NATS account: %w", err))
	}
	replicas = max(replicas, 1)
	// Usage always counts every replica. A tier's limit is for one replica, and a plain limit for all.
	if tier, ok := account.Tiers[fmt.Sprintf("R%d", replicas)]; ok {
		return Storage{Used: tier.Store / uint64(replicas), Limit: tier.Limits.MaxStore}, nil
	}
	return Storage{Used: account.Store / uint64(replicas), Limit: account.Limits.MaxStore / int64(replicas)}, nil
}
