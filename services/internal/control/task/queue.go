package task

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

const (
	// replyAfter is how long a request waits for its task to end before it is told the progress so far.
	replyAfter = 300 * time.Millisecond
	// forgetAfter is how long a task stays in the queue once its client has stopped repeating the request.
	forgetAfter = time.Minute
)

// Queue is the tasks of one table's worker. Request handlers call Take. The worker calls Next, runs the task, and
// calls Finish.
type Queue struct {
	// Waiting is raised by each request for a task that has not begun.
	Waiting notify.Signal

	mu    sync.Mutex
	tasks []*Progress
}

// Take queues the request's task if it is new, and reports on it after a short wait.
func (q *Queue) Take(ctx context.Context, request Request) Report {
	progress := q.enqueue(request)
	select {
	case <-progress.done:
	case <-time.After(replyAfter):
	case <-ctx.Done():
	}
	return progress.current()
}

func (q *Queue) enqueue(request Request) *Progress {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tasks = slices.DeleteFunc(q.tasks, func(p *Progress) bool { return time.Since(p.askedAt) > forgetAfter })
	at := slices.IndexFunc(q.tasks, func(p *Progress) bool { return p.ID == request.ID })
	if at < 0 {
		at = len(q.tasks)
		q.tasks = append(q.tasks, &Progress{Request: request, done: make(chan struct{})})
	}
	progress := q.tasks[at]
	progress.askedAt = time.Now()
	if !progress.begun {
		q.Waiting.Raise()
	}
	return progress
}

// Next returns a task to begin, or nil.
func (q *Queue) Next() *Progress {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, progress := range q.tasks {
		if !progress.begun {
			progress.begun = true
			return progress
		}
	}
	return nil
}

// Finish gives a task its outcome. A task that failed as the context ended is forgotten instead, so that the next
// repeat of its request begins it again, here or on another replica.
func (q *Queue) Finish(ctx context.Context, progress *Progress, err error) {
	if err != nil && ctx.Err() != nil {
		q.forget(progress)
		return
	}
	progress.Update(func(r *Report) {
		r.Done = true
		if err != nil {
			r.Error = fault.Describe(err)
		}
	})
	close(progress.done)
}

func (q *Queue) forget(progress *Progress) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tasks = slices.DeleteFunc(q.tasks, func(other *Progress) bool { return other == progress })
}
