// Package task is long work that a user asks for on one table: optimize, retype or replay.
//
// The client repeats its order until the report is done. So no request stays open for long, and if
// the table moves to another replica, that one takes the order up.
package task

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// OptimizeSubject takes an Order and gives a Report. Whoever compacts the table answers.
func OptimizeSubject(table events.Table) string { return "lakemill.request.optimize." + string(table) }

// WriterSubject does the same for a retype, or with no column a replay. The table's writer answers.
func WriterSubject(table events.Table) string { return "lakemill.request.order." + string(table) }

// Request is what a user asks for.
type Request struct {
	// ID is the same on each repeat.
	ID     string `json:"id"`
	Full   bool   `json:"full,omitempty"`
	DryRun bool   `json:"dryRun,omitempty"`
	Column string `json:"column,omitempty"`
	Type   string `json:"type,omitempty"`
}

// Report is how far an order has come.
type Report struct {
	Done  bool   `json:"done"`
	Error string `json:"error,omitempty"`
	// Halted is set, with the reason in Error, if the job is halted.
	Halted bool `json:"halted,omitempty"`
	// Plan comes only with a dry run.
	Plan []Planned `json:"plan,omitempty"`

	PlannedBytes int64 `json:"plannedBytes"`
	ReadBytes    int64 `json:"readBytes"`
	RemovedFiles int64 `json:"removedFiles"`
	AddedFiles   int64 `json:"addedFiles"`
	AddedBytes   int64 `json:"addedBytes"`
	AddedRows    int64 `json:"addedRows"`
	Rejected     int64 `json:"rejected"`
	Rescued      int64 `json:"rescued"`
	// Restored counts the rescued values that a retype moved into their column.
	Restored int64 `json:"restored"`
}

// Planned is a file to rewrite.
type Planned struct {
	Path   string `json:"path"`
	Format string `json:"format"`
	Bytes  int64  `json:"bytes"`
	Why    string `json:"why"`
}

// Progress is an order under way. A nil one stands for work that nobody asked for, and ignores all.
type Progress struct {
	Request
	askedAt time.Time
	begun   bool
	done    chan struct{}

	mu     sync.Mutex
	report Report
}

// Update changes the report.
func (p *Progress) Update(change func(*Report)) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		change(&p.report)
	}
}

// Read counts an input file.
func (p *Progress) Read(file catalog.File) {
	p.Update(func(r *Report) { r.ReadBytes = min(r.ReadBytes+file.FileSizeBytes(), r.PlannedBytes) })
}

// Committed counts a commit.
func (p *Progress) Committed(c *commit.Change) {
	p.Update(func(r *Report) {
		r.RemovedFiles, r.AddedFiles = r.RemovedFiles+int64(len(c.Remove)), r.AddedFiles+int64(len(c.Add))
		r.AddedRows, r.Rejected, r.Rescued = r.AddedRows+c.Rows, r.Rejected+c.Rejected, r.Rescued+c.Rescued
		for _, file := range c.Add {
			r.AddedBytes += file.FileSizeBytes()
		}
	})
}

// Queue is one worker's orders.
type Queue struct {
	// Waiting is raised when there is a new one.
	Waiting notify.Signal

	mu     sync.Mutex
	orders []*Progress
}

// Take queues an order if it is new, and reports on it after a short wait.
func (q *Queue) Take(ctx context.Context, asked Request) (report Report) {
	q.mu.Lock()
	q.orders = slices.DeleteFunc(q.orders, func(p *Progress) bool { return time.Since(p.askedAt) > time.Minute })
	at := slices.IndexFunc(q.orders, func(p *Progress) bool { return p.ID == asked.ID })
	if at < 0 {
		at, q.orders = len(q.orders), append(q.orders, &Progress{Request: asked, done: make(chan struct{})})
	}
	p := q.orders[at]
	if p.askedAt = time.Now(); !p.begun {
		q.Waiting.Raise()
	}
	q.mu.Unlock()
	select {
	case <-p.done:
	case <-time.After(300 * time.Millisecond):
	case <-ctx.Done():
	}
	p.Update(func(r *Report) { report = *r })
	return report
}

// Next returns an order to begin, or nil.
func (q *Queue) Next() *Progress {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, p := range q.orders {
		if !p.begun {
			p.begun = true
			return p
		}
	}
	return nil
}

// Finish gives an order its outcome. One that failed as the context ended is forgotten instead, for
// the table's next worker to take up.
func (q *Queue) Finish(ctx context.Context, p *Progress, err error) {
	if err != nil && ctx.Err() != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.orders = slices.DeleteFunc(q.orders, func(other *Progress) bool { return other == p })
		return
	}
	p.Update(func(r *Report) {
		if r.Done = true; err != nil {
			r.Error = fault.Describe(err)
		}
	})
	close(p.done)
}
