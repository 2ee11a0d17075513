// Package retry repeats work that failed, with growing pauses. Only the commit loop has a retry of its own,
// because it plans each try on the outcome of the one before.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// jitter is the share by which a pause is drawn shorter or longer, so that replicas that failed together do not
// try again together.
const jitter = 0.2

// Policy says which errors are worth another try, how long to pause between tries, and when to give up.
type Policy struct {
	// Pause is the pause after the first failure.
	Pause time.Duration
	// MaxPause is the most that the pause grows to, by doubling. If it is zero, the pause does not grow.
	MaxPause time.Duration
	// MaxTries counts the first try too. Zero means no limit.
	MaxTries uint
	// MaxTime is the time after which no further try begins. Zero means no limit.
	MaxTime time.Duration
	// When reports whether an error is worth another try. If it is nil, every error is.
	When func(error) bool
}

// Do calls work until it succeeds, the policy gives up or the context ends. It calls work at least once.
// It returns work's last error even if the context ended, since that error tells what was being waited for.
func (p Policy) Do(ctx context.Context, work func() error) error {
	var last error
	try := func() (struct{}, error) {
		last = work()
		if last != nil && p.When != nil && !p.When(last) {
			return struct{}{}, backoff.Permanent(last)
		}
		return struct{}{}, last
	}
	// The library's own result is the context's error once that has ended.
	_, _ = backoff.Retry(ctx, try,
		backoff.WithBackOff(p.Backoff()), backoff.WithMaxTries(p.MaxTries), backoff.WithMaxElapsedTime(p.MaxTime))
	return last
}

// Backoff gives a policy's pauses one at a time: NextBackOff after each failure, and Reset after a success.
type Backoff = backoff.BackOff

// Backoff is for a loop that never gives up, and that waits for other things beside its pause.
// It uses only Pause and MaxPause.
func (p Policy) Backoff() Backoff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     p.Pause,
		MaxInterval:         max(p.MaxPause, p.Pause),
		Multiplier:          2,
		RandomizationFactor: jitter,
	}
}
