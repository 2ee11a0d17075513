package pipeline

import (
	"slices"
	"sync"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// placesPerCore is enough for commits that wait for a distant store to keep the cores busy.
const placesPerCore = 16

// CommitQueue bounds how many batches a replica commits at once because their interval is over. The others stay open,
// and get their places in the order of asking. So more tables than the cores can commit on time make larger commits,
// and not slower ones.
//
// A batch that is full, flushed or short of memory needs no place. The queue is safe for concurrent use.
type CommitQueue struct {
	mu      sync.Mutex
	free    int
	waiting []*place
}

// NewCommitQueue returns the queue of a replica with so many cores.
func NewCommitQueue(cores int) *CommitQueue {
	return &CommitQueue{free: placesPerCore * max(cores, 2)}
}

// place is one batch's claim in the queue. The queue's mutex guards admitted and expiry.
type place struct {
	queue *CommitQueue
	// wake is raised when the batch is admitted.
	wake     notify.Signal
	admitted bool
	// expiry gives the place of a commit that hangs to the next batch. It is nil unless the place is held.
	expiry *time.Timer
}

// join asks for a place. The caller must leave it in the end.
func (q *CommitQueue) join(wake notify.Signal) *place {
	q.mu.Lock()
	defer q.mu.Unlock()
	p := &place{queue: q, wake: wake}
	q.waiting = append(q.waiting, p)
	q.admit()
	return p
}

// admit gives out the free places. It needs the mutex.
func (q *CommitQueue) admit() {
	for q.free > 0 && len(q.waiting) > 0 {
		next := q.waiting[0]
		q.waiting = q.waiting[1:]
		q.free--
		next.admitted = true
		next.expiry = time.AfterFunc(longCommit, next.leave)
		next.wake.Raise()
	}
}

// isAdmitted reports whether the batch may commit.
func (p *place) isAdmitted() bool {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return p.admitted
}

// leave frees the place, or stops waiting for it. It may be called again, and on nil.
func (p *place) leave() {
	if p == nil {
		return
	}
	q := p.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if p.expiry == nil {
		q.waiting = slices.DeleteFunc(q.waiting, func(other *place) bool { return other == p })
		return
	}
	p.expiry.Stop()
	p.expiry = nil
	q.free++
	q.admit()
}
