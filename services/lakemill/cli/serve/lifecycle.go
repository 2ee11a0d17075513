package serve

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
)

// starter runs one service until it ends.
type starter func(context.Context, service.Service, service.Env) error

func startOnce(ctx context.Context, s service.Service, env service.Env) error {
	return s.Start(ctx, command.Version, env)
}

// runInOrder starts the services together, and calls whenReady once all of them take requests. When the context ends
// or any of them fails, they stop in the reverse of their order, so that each finishes while those it needs still run.
func runInOrder(
	ctx context.Context, services []service.Service, env service.Env, start starter, whenReady func(context.Context) error,
) error {
	var ready sync.WaitGroup
	ready.Add(len(services))
	tasks, ending := errgroup.WithContext(ctx)

	// The last service's context is ending. Each other's ends once the service after it has stopped.
	next := ending
	for _, s := range slices.Backward(services) {
		own := next
		earlier, stopEarlier := context.WithCancel(context.WithoutCancel(ctx))
		next = earlier

		env := env
		env.Ready = sync.OnceFunc(ready.Done)
		stopped := make(chan struct{})
		tasks.Go(func() error {
			defer close(stopped)
			defer env.Ready()
			err := start(own, s, env)
			if own.Err() != nil && errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		})
		tasks.Go(func() error {
			<-stopped
			<-own.Done()
			stopEarlier()
			return nil
		})
	}

	tasks.Go(func() error {
		ready.Wait()
		// A service that failed to start also counts as ready, a moment before its error ends the rest.
		if !notify.Sleep(ending, 10*time.Millisecond) {
			return nil
		}
		return whenReady(ending)
	})
	return tasks.Wait()
}
