package commit

import (
	"context"
	"sync"
)

// Turn is a mutex that serves its waiters in order, and that one can give up waiting for. Its zero value is free.
type Turn struct {
	once sync.Once
	held chan struct{}
}

func (t *Turn) channel() chan struct{} {
	t.once.Do(func() { t.held = make(chan struct{}, 1) })
	return t.held
}

// Lock waits for the turn.
func (t *Turn) Lock() { t.channel() <- struct{}{} }

// LockUnlessDone waits for the turn until the context ends, and reports whether it got it.
func (t *Turn) LockUnlessDone(ctx context.Context) bool {
	select {
	case t.channel() <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// Unlock gives the turn to the next waiter.
func (t *Turn) Unlock() { <-t.channel() }
