package pipeline

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// run is one pass of a pipeline. It opens the table, wires the stages together, and owns their goroutines.
type run struct {
	pipeline *Pipeline
	settings *settings.Table
	policy   commit.Policy
	watch    *settingsWatch
	// replay, if set, makes the run read the table's rejects and not its streams.
	replay *task.Progress

	inFlight *inFlight
	// large is the decode stage's turn at a message that may be large.
	large *turn
	// shed drops all that waits behind the commit in hand, and ends the run after that commit.
	shed func()
	// restart is like shed, for a table that was rewound.
	restart func()
	// lookFailed is set while the chores' last look at the table has ended in an error.
	lookFailed atomic.Bool
	// commits is known once the stages have ended.
	commits int
}

func newRun(p *Pipeline, s *settings.Table, policy commit.Policy) *run {
	return &run{
		pipeline: p,
		settings: s,
		policy:   policy,
		watch:    &settingsWatch{follower: p.shared.Settings, current: map[events.Table]*settings.Table{p.table.Name: s}},
		inFlight: newInFlight(&p.shared.Memory.Budget, usesIndex(s)),
		large:    &turn{places: p.shared.Memory.large},
	}
}

// execute runs the stages until one of them ends. It works under four contexts. Each of the last three also ends the next:
//
//   - ctx ends when the table is to stop. The source stage then seals what it has fetched.
//   - finishing outlasts ctx for as long as the job lets what is in hand be committed.
//   - working ends at the first error of the encode or the commit stage. Nothing is committed after that.
//   - reading ends when the run is shed. The commit in hand goes on, and every batch behind it is dropped.
func (r *run) execute(ctx context.Context) error {
	p := r.pipeline
	finishing, done := p.shared.Gate.Finishing(ctx)
	defer done()
	working, abort := context.WithCancelCause(finishing)
	defer abort(nil)
	reading, stopReading := context.WithCancelCause(working)
	defer stopReading(nil)
	r.shed = func() { stopReading(ErrShed) }
	r.restart = func() { stopReading(ErrRestart) }

	opened, err := r.open(ctx, reading)
	if err != nil {
		return err
	}

	sealed := make(chan *batch)
	encoded := make(chan *batch)
	decoding := r.newDecodeStage(opened.decoder, opened.planner, sealed)
	defer decoding.due.Stop()
	decoding.postgres = opened.postgres
	fetching := r.newSourceStage(opened.inputs, decoding)
	encoding := r.newEncodeStage()
	committing := r.newCommitStage(opened.inputs)
	if r.replay == nil {
		p.Activity.Idle()
		p.running.Store(r)
		defer p.running.Store(nil)
	}

	var stages sync.WaitGroup
	stages.Go(func() { encoding.run(reading, abort, sealed, encoded) })
	stages.Go(func() { committing.run(working, abort, encoded) })
	err = fault.Guard(func() error {
		if r.replay != nil {
			return replayRejects(reading, p.table.Committer.Head(), decoding, r.replay)
		}
		return fetching.run(ctx, reading)
	})
	close(sealed)
	stages.Wait()
	r.commits = committing.commits

	if r.replay == nil {
		p.scans.left = worthSaving(fetching.lastScans, p.Progress)
	}
	// The table may stay away for long, or go to another replica. If this fails, its next run here tries again.
	saving, cancel := context.WithTimeout(finishing, lastScanTimeout)
	defer cancel()
	_ = p.scans.saveLeft(saving)

	if cause := context.Cause(working); cause != nil {
		return cause
	}
	if cause := context.Cause(reading); cause != nil {
		return cause
	}
	return err
}

func (r *run) newSourceStage(inputs []*input, decoding *decodeStage) *sourceStage {
	p := r.pipeline
	return &sourceStage{
		inputs:      inputs,
		subscribe:   p.subscribe,
		decoding:    decoding,
		mirror:      r.newMirror(inputs, decoding),
		pacer:       newPacer(decoding, p.shared.Queue),
		inFlight:    r.inFlight,
		progress:    p.Progress,
		scans:       p.scans,
		watch:       r.watch,
		findInputs:  r.findInputs,
		recheck:     p.recheck,
		reread:      p.reread,
		taskWaiting: p.table.TaskWaiting,
	}
}

func (r *run) newDecodeStage(decoder *decode.Decoder, planner *planner, sealed chan<- *batch) *decodeStage {
	p := r.pipeline
	d := newDecodeStage(decoder, planner, p.shared.Memory, r.inFlight, sealed)
	d.cores = p.shared.Cores
	d.watch = r.watch
	d.inbox = inbox{files: p.shared.Store, table: p.table.Name, inFlight: r.inFlight}
	d.bus = p.shared.Bus
	d.large = r.large
	d.veto = p.setbacks.veto
	return d
}

func (r *run) newEncodeStage() *encodeStage {
	shared := r.pipeline.shared
	return &encodeStage{settings: r.settings, cores: shared.Cores, memory: shared.Memory, inFlight: r.inFlight}
}

func (r *run) newCommitStage(inputs []*input) *commitStage {
	p := r.pipeline
	shared := p.shared
	return &commitStage{
		table:            p.table,
		settings:         r.settings,
		policy:           r.policy,
		jobRun:           func() int64 { return shared.Gate.Phase().Run },
		noteCompleteness: func(ctx context.Context, b *batch) { r.noteCompleteness(ctx, inputs, b) },

		counter:  &counter{bus: shared.Bus, table: p.table.Name, metrics: shared.Metrics, setbacks: &p.setbacks},
		uploader: newUploader(shared, p.table.Committer, r.settings),
		chores:   r.newChores(),
		inFlight: r.inFlight,
		setbacks: &p.setbacks,
		activity: p.Activity,
		progress: p.Progress,
		replay:   r.replay,
		metrics:  shared.Metrics,
		log:      shared.Log,
	}
}

func (r *run) newChores() *chores {
	p := r.pipeline
	return &chores{
		table:      p.table,
		catalog:    p.shared.Catalog,
		policy:     r.policy,
		activity:   p.Activity,
		log:        p.shared.Log,
		tableCount: func() int { return int(p.shared.pipelines.Load()) },
		lookFailed: &r.lookFailed,
		afterLook:  func() { p.RestartIfRewound() },
	}
}

// keyed reports whether the table has one row for each key.
func keyed(s *settings.Table) bool { return len(s.RecordKey) > 0 }

// usesIndex reports whether a table's batches are merged with its index: it is keyed, or it drops duplicates.
func usesIndex(s *settings.Table) bool { return keyed(s) || len(s.DedupeBy) > 0 }
