package upkeep

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/bus"
	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/fault"
)

// OrderSubject takes an Order and gives a Report. Whoever compacts the table answers.
func OrderSubject(table events.Table) string { return "lakemill.request.optimize." + string(table) }

// Order asks for a table's upkeep now. The client repeats it until the report is done, so if the
// table's keeper changes, the next one takes it up.
type Order struct {
	// ID is the same on each repeat.
	ID     string `json:"id"`
	Full   bool   `json:"full,omitempty"`
	DryRun bool   `json:"dryRun,omitempty"`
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
	RemovedFiles int   `json:"removedFiles"`
	AddedFiles   int   `json:"addedFiles"`
	AddedBytes   int64 `json:"addedBytes"`
}

// Planned is a file to rewrite.
type Planned struct {
	Path   string `json:"path"`
	Format string `json:"format"`
	Bytes  int64  `json:"bytes"`
	Why    string `json:"why"`
}

// order is an Order under way. A nil one, which stands for automatic upkeep, ignores all progress.
type order struct {
	Order
	askedAt time.Time
	begun   bool
	done    chan struct{}

	mu     sync.Mutex
	report Report
}

func (o *order) update(change func(*Report)) {
	if o != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		change(&o.report)
	}
}

func (o *order) planned(p *plan) {
	o.update(func(r *Report) {
		r.PlannedBytes, r.ReadBytes = 0, 0
		for _, t := range p.tasks {
			r.PlannedBytes += t.bytes()
			for i := 0; o.DryRun && i < len(t.files); i++ {
				r.Plan = append(r.Plan, Planned{t.files[i].FilePath(), string(t.files[i].Format()), t.files[i].FileSizeBytes(), t.why[i]})
			}
		}
	})
}

func (o *order) read(file catalog.File) {
	o.update(func(r *Report) { r.ReadBytes = min(r.ReadBytes+file.FileSizeBytes(), r.PlannedBytes) })
}

func (o *order) committed(change *commit.Change) {
	o.update(func(r *Report) {
		r.RemovedFiles, r.AddedFiles = r.RemovedFiles+len(change.Remove), r.AddedFiles+len(change.Add)
		for _, file := range change.Add {
			r.AddedBytes += file.FileSizeBytes()
		}
	})
}

func (o *order) finish(err error) {
	o.update(func(r *Report) {
		if r.Done = true; err != nil {
			r.Error = fault.Describe(err)
		}
	})
	close(o.done)
}

// take returns the order with this id, which it queues if it is new.
func (k *Keeper) take(asked Order) *order {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.orders = slices.DeleteFunc(k.orders, func(o *order) bool { return time.Since(o.askedAt) > time.Minute })
	at := slices.IndexFunc(k.orders, func(o *order) bool { return o.ID == asked.ID })
	if at < 0 {
		at, k.orders = len(k.orders), append(k.orders, &order{Order: asked, done: make(chan struct{})})
		k.wakeFiles.Raise()
	}
	k.orders[at].askedAt = time.Now()
	return k.orders[at]
}

func (k *Keeper) forget(o *order) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.orders = slices.DeleteFunc(k.orders, func(other *order) bool { return other == o })
}

func (k *Keeper) nextOrder() *order {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, o := range k.orders {
		if !o.begun {
			o.begun = true
			return o
		}
	}
	return nil
}

// Serve answers the orders for the tables that this replica compacts. keeper returns none while the
// service is not at work.
func (s *Shop) Serve(group *bus.Group, keeper func(events.Table) (*Keeper, bool)) error {
	endpoint := bus.Endpoint{Name: "optimize", Subject: OrderSubject("*.*"), Everyone: true}
	return bus.Serve(s.Endpoints, endpoint, func(ctx context.Context, subject string, asked Order) (report Report, err error) {
		table, err := events.ParseTable(strings.TrimPrefix(subject, OrderSubject("")))
		if err != nil {
			return report, fault.New(fault.Lasting, err, "")
		}
		if phase := s.gate.Phase(); phase.Halted {
			return Report{Done: true, Halted: true, Error: phase.Reason}, nil
		}
		_ = s.config.Refresh(ctx) // what was set before the order must hold for it
		current, err := s.config.Table(ctx, table)
		if err != nil || !s.compacts(current) || !group.Mine(string(table)) {
			return report, bus.ErrNotMine
		}
		k, ok := keeper(table)
		if !ok {
			return report, bus.ErrNotMine
		}
		o := k.take(asked)
		select {
		case <-o.done:
		case <-time.After(300 * time.Millisecond):
		case <-ctx.Done():
		}
		o.update(func(r *Report) { report = *r })
		return report, nil
	})
}
