package task

import (
	"sync"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Report is the reply to a Request: how far its task has come.
type Report struct {
	Done  bool   `json:"done"`
	Error string `json:"error,omitempty"`
	// Halted is set, with the reason in Error, if the job is halted.
	Halted bool `json:"halted,omitempty"`
	// Dropped comes only with a Drop.
	Dropped *Dropped `json:"dropped,omitempty"`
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
	Filtered     int64 `json:"filtered,omitempty"`
	Duplicates   int64 `json:"duplicates,omitempty"`
	Routed       int64 `json:"routed,omitempty"`
	// Restored counts the rescued values that a retype moved into their column.
	Restored int64 `json:"restored"`

	Removed
	// Erased comes only with an erasure.
	Erased *Erased `json:"erased,omitempty"`

	// Rewound comes only with a rewind.
	Rewound *Rewound `json:"rewound,omitempty"`
}

// Planned is a file to rewrite.
type Planned struct {
	Path   string `json:"path"`
	Format string `json:"format"`
	Bytes  int64  `json:"bytes"`
	Why    string `json:"why"`
}

// Progress is a task in a Queue, with its report so far. It is safe for concurrent use. A nil Progress stands for
// work that nobody asked for, and ignores every update.
type Progress struct {
	Request
	// done is closed once the report is final.
	done chan struct{}

	// The queue's mutex guards askedAt, the time of the last repeat, and begun.
	askedAt time.Time
	begun   bool

	mu     sync.Mutex
	report Report
}

// Update changes the report.
func (p *Progress) Update(change func(*Report)) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.report)
}

// Read counts an input file.
func (p *Progress) Read(file catalog.File) {
	p.Update(func(r *Report) { r.ReadBytes = min(r.ReadBytes+file.FileSizeBytes(), r.PlannedBytes) })
}

// Committed counts a commit.
func (p *Progress) Committed(change *commit.Change) {
	p.Update(func(r *Report) {
		r.RemovedFiles += int64(len(change.Remove))
		r.AddedFiles += int64(len(change.Add))
		r.AddedRows += change.Rows
		r.Rejected += change.Rejected
		r.Rescued += change.Rescued
		r.Filtered += change.Filtered
		r.Duplicates += change.Duplicates
		r.Routed += change.Routed
		for _, file := range change.Add {
			r.AddedBytes += file.FileSizeBytes()
		}
	})
}

func (p *Progress) current() Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.report
}
