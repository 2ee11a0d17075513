// Package notify has the ways in which goroutines here wait for each other.
package notify

import (
	"context"
	"sync"
	"time"
)

// Sleep waits, and reports false if the context ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Every calls work at once, and then again after each pause, until the context ends.
func Every(ctx context.Context, pause time.Duration, work func()) {
	work()
	for Sleep(ctx, pause) {
		work()
	}
}

// Signal wakes one waiter, however often it is raised before that.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Lower takes back a Raise that nobody has received, and reports whether there was one. It never blocks.
func (s Signal) Lower() bool {
	select {
	case <-s:
		return true
	default:
		return false
	}
}

// Broadcast wakes every waiter. Its zero value is ready.
type Broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next is closed by the next Raise. Take it before looking at what it guards.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Raise wakes those who wait now.
func (b *Broadcast) Raise() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}
