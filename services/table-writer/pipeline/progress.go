package pipeline

import (
	"crypto/rand"
	"maps"
	"sync"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// Progress is where a pipeline and those who wait for it meet. The runs record what they read and how far they have
// committed, and flushes record how far they need that to go. It is safe for concurrent use.
type Progress struct {
	// Changed is raised when a waiting flush should call CheckFlush again.
	Changed notify.Broadcast
	// flushRequested tells the source stage to see whether a flush needs the open batch.
	flushRequested notify.Signal
	// comparisonRequested tells it that a flush waits only for a mirror to be compared with its bucket.
	comparisonRequested notify.Signal
	// scanRequested tells it to store its scans now.
	scanRequested notify.Signal

	mu sync.Mutex
	// inputs and settings are those of the last run. inputs is nil while this replica does not write the shard.
	inputs   []checkpoint.Input
	settings *settings.Table
	// committed is how far each stream is committed and announced. It is empty until a run has found its start.
	committed map[string]Position
	// wanted is, for each stream, the sequence that the nearest flush waits for.
	wanted map[string]uint64

	// tickets counts those that flushes of a mirror have taken, and ticketName tells them from another replica's.
	tickets    uint64
	ticketName string
	// lastComparison is the run's last of a mirror with its bucket, or nil.
	lastComparison *comparedAt

	// runs counts the runs that began, and lastFailed is the number of the last one that failed.
	runs       int
	lastFailed int
	// failedBeforeFlush is the last run that had failed when a flush arrived. Flushes ignore that failure, so that they
	// report the outcome of a fresh run and not an old error.
	failedBeforeFlush int
}

// Position is how far a table has committed on one stream.
type Position struct {
	Sequence uint64
	// Identity tells whether Sequence is about the stream that is there now.
	Identity checkpoint.StreamIdentity
}

// NewProgress returns the progress of a pipeline that has not run.
func NewProgress() *Progress {
	return &Progress{
		flushRequested:      notify.NewSignal(),
		comparisonRequested: notify.NewSignal(),
		scanRequested:       notify.NewSignal(),
		ticketName:          "comparison/" + rand.Text(),
		committed:           map[string]Position{},
		wanted:              map[string]uint64{},
	}
}

func (p *Progress) update(change func()) {
	p.mu.Lock()
	change()
	p.mu.Unlock()
	p.Changed.Raise()
}

// BeginRun forgets the positions, which the new run must find for itself.
func (p *Progress) BeginRun() {
	p.update(func() {
		p.runs++
		p.lastComparison = nil
		clear(p.committed)
	})
}

// SetInputs records what the run reads, and under which settings.
func (p *Progress) SetInputs(inputs []checkpoint.Input, s *settings.Table) {
	p.update(func() {
		p.inputs = inputs
		p.settings = s
	})
}

// StartAt records where the run starts on each stream. The waiting flushes then ask again for what they need.
func (p *Progress) StartAt(positions map[string]Position) {
	p.update(func() {
		p.committed = positions
		clear(p.wanted)
	})
}

// Advance records a commit that has been announced.
func (p *Progress) Advance(stream string, to Position) {
	p.update(func() { p.committed[stream] = to })
}

// RequestScan has the run store how far its streams had nothing for the table. Changed is raised if that is further than before.
func (p *Progress) RequestScan() { p.scanRequested.Raise() }

// RunFailed records that the last run ended in a failure, which has been reported.
func (p *Progress) RunFailed() {
	p.update(func() { p.lastFailed = p.runs })
}

// ClearInputs records that the shard reads nothing, since the table has fewer shards.
func (p *Progress) ClearInputs() {
	p.update(func() { p.inputs = nil })
}

// Leave records that the shard has left this replica, so that nothing known here holds any longer.
func (p *Progress) Leave() {
	p.update(func() {
		p.inputs = nil
		clear(p.committed)
	})
}

// ProgressReading is a Progress at one moment.
type ProgressReading struct {
	// Inputs is nil while this replica does not write the shard. Settings is nil until the first run.
	Inputs   []checkpoint.Input
	Settings *settings.Table
	// Committed is empty while the table is being opened.
	Committed map[string]Position
}

// Read returns the progress at this moment.
func (p *Progress) Read() ProgressReading {
	p.mu.Lock()
	defer p.mu.Unlock()
	return ProgressReading{Inputs: p.inputs, Settings: p.settings, Committed: maps.Clone(p.committed)}
}

// Reads reports whether the last run takes all that the inputs do.
func (p *Progress) Reads(inputs []checkpoint.Input) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return checkpoint.Within(inputs, p.inputs)
}

func (p *Progress) committedOn(stream string) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.committed[stream].Sequence
}
