package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// A server tells no client about its max_file_store or its disk, so the only test is a write. That goes
// to a stream of its own, which keeps one message.
const (
	probeStream  = "LAKEMILL_PROBE"
	probeSubject = "lakemill.probe"
	// probeBytes is a block of most file systems, so that each write needs new space.
	probeBytes   = 4096
	probeTimeout = 2 * time.Second
	// probeLife is how long one outcome answers every caller.
	probeLife = 500 * time.Millisecond
)

// ErrNoProbe means that the test write could not be tried.
var ErrNoProbe = errors.New("it is not known whether the bus takes writes")

var errProbeForbidden = fault.New(fault.Permanent, fmt.Errorf("%w: this NATS user may not publish on %s", ErrNoProbe, probeSubject),
	"give it the permissions of deployments/nats/permissions.conf, and start lakemill again")

// prober remembers the last test write.
type prober struct {
	mu      sync.Mutex
	triedAt time.Time
	outcome error
}

// ensureProbeStream only warns if it fails, since lakemill works without the stream.
func (b *Bus) ensureProbeStream(ctx context.Context, replicas int) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := b.unlessForbidden(ctx, probeStream, func(ctx context.Context) error {
		if err := b.checkRoomForProbe(ctx, replicas); err != nil {
			return err
		}
		config := jetstream.StreamConfig{
			Name:        probeStream,
			Description: "The last write by which lakemill tested this server.",
			Subjects:    []string{probeSubject},
			MaxMsgs:     1,
		}
		_, err := b.ensureStream(ctx, config, Limits{Replicas: replicas}, smallestBytes)
		return err
	})
	if err != nil {
		b.Log.Warn("a full NATS server will go unnoticed", "error", fault.Describe(err))
	}
}

// checkRoomForProbe keeps a new probe stream from taking the last place under an account's max_streams.
// The bucket of the named subscriptions needs one, and is made only when the first of them starts.
func (b *Bus) checkRoomForProbe(ctx context.Context, replicas int) error {
	account, err := b.JS.AccountInfo(ctx)
	if err != nil {
		return Explain(err)
	}
	tier, ok := account.Tiers[fmt.Sprintf("R%d", max(replicas, 1))]
	if !ok {
		tier = account.Tier
	}
	limit := tier.Limits.MaxStreams
	if limit <= 0 || limit-tier.Streams > 1 {
		return nil
	}
	_, err = b.JS.Stream(ctx, probeStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fault.Permanentf(fmt.Sprintf("raise max_streams of the NATS account to %d, and start lakemill again", tier.Streams+2),
			"the account has no stream to spare for %s", probeStream)
	}
	return Explain(err)
}

// unlessForbidden calls request, and ends it with errProbeForbidden if the server denies a subject that contains name.
// The server says so on the connection and sends no reply, so the request would otherwise wait out its timeout.
func (b *Bus) unlessForbidden(ctx context.Context, name string, request func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for notify.Sleep(ctx, 20*time.Millisecond) {
			last := b.Conn.LastError()
			if errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), name) {
				cancel(errProbeForbidden)
			}
		}
	})
	err := request(ctx)
	cancel(nil)
	watching.Wait()
	if err != nil && errors.Is(context.Cause(ctx), errProbeForbidden) {
		return errProbeForbidden
	}
	return err
}

// Probe reports whether the server stores a message now. The error has ErrFull in its chain if a limit
// is the cause, and ErrNoProbe if the write could not be tried.
func (b *Bus) Probe(ctx context.Context) error {
	p := &b.prober
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.triedAt) < probeLife || errors.Is(p.outcome, errProbeForbidden) {
		return p.outcome
	}
	// Others share the outcome, so it must not depend on this caller's patience.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	p.outcome = b.unlessForbidden(ctx, probeSubject, func(ctx context.Context) error {
		_, err := b.JS.Publish(ctx, probeSubject, make([]byte, probeBytes), jetstream.WithRetryAttempts(0))
		return explainProbe(err)
	})
	p.triedAt = time.Now()
	return p.outcome
}

func explainProbe(err error) error {
	code := errorCode(err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		return fault.New(fault.Retryable, fmt.Errorf("%w: the stream %s does not answer", ErrNoProbe, probeStream),
			"a service makes that stream when it starts, and logs why if it cannot")
	case code == codeServerFull, code == codeAccountFull:
		return Explain(fmt.Errorf("%w: %w", ErrFull, err))
	}
	return fault.New(fault.Retryable, fmt.Errorf("the bus refuses writes: a test write failed: %w", err),
		"see the NATS server's log; if its disk is full, free space and then restart the server")
}
