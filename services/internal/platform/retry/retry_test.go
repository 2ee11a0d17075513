package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	errBusy   = errors.New("busy")
	errBroken = errors.New("broken")
)

func TestWorkIsRepeatedUntilThePolicyGivesUp(t *testing.T) {
	isBusy := func(err error) bool { return errors.Is(err, errBusy) }
	for name, c := range map[string]struct {
		policy  Policy
		results []error
	}{
		"success":                {Policy{Pause: time.Hour}, []error{errBusy, errBroken, nil}},
		"an error not worth it":  {Policy{Pause: time.Second, When: isBusy}, []error{errBusy, errBroken}},
		"too many tries":         {Policy{Pause: time.Second, MaxTries: 2}, []error{errBusy, errBusy}},
		"too long":               {Policy{Pause: time.Second, MaxTime: 2500 * time.Millisecond}, []error{errBusy, errBusy, errBusy}},
		"the end of the context": {Policy{Pause: 48 * time.Hour}, []error{errBusy}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
				defer cancel()
				tries := 0
				err := c.policy.Do(ctx, func() error {
					tries++
					return c.results[tries-1]
				})
				require.Len(t, c.results, tries)
				require.Equal(t, c.results[tries-1], err)
			})
		})
	}
}

func TestPausesDoubleUpToTheirLimit(t *testing.T) {
	pauses := Policy{Pause: time.Second, MaxPause: 5 * time.Second}.Backoff()
	for _, seconds := range []float64{1, 2, 4, 5, 5} {
		require.InEpsilon(t, seconds, pauses.NextBackOff().Seconds(), jitter+0.01)
	}
	pauses.Reset()
	require.InEpsilon(t, 1, pauses.NextBackOff().Seconds(), jitter+0.01)
}
