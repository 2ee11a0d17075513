package pipeline

import (
	"context"
	"slices"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// columnSummaryBytes is roughly the memory that a file's summary takes for each column.
const columnSummaryBytes = 100

// Cores bounds how many batches the pipelines of a replica encode at once. It has an element for each busy core.
type Cores chan struct{}

// NewCores returns so many free cores.
func NewCores(count int) Cores { return make(Cores, count) }

func (c Cores) acquire()   { c <- struct{}{} }
func (c Cores) release()   { <-c }
func (c Cores) count() int { return cap(c) }
func (c Cores) free() int  { return cap(c) - len(c) }

// encodeStage turns sealed batches into files, several at once, and passes the batches on in their order.
//
// It takes a further batch while an earlier one is being encoded, but not while one waits for its commit. So a slow
// store makes batches larger, and not more.
type encodeStage struct {
	settings *settings.Table
	cores    Cores
	memory   *Memory
	inFlight *inFlight

	// queue has the batches that were taken and not passed on, oldest first.
	queue []encoding
	// queueBytes is the memory of those batches when they came, and passedBytes that of the last one that was passed on.
	queueBytes  int64
	passedBytes int64
}

// encoding is a batch that is being turned into files.
type encoding struct {
	batch *batch
	// held is the batch's memory when it came.
	held int64
	// done gets the outcome. Until then the batch belongs to the goroutine that encodes it.
	done chan error
}

// run works until sealed is closed and every batch has been passed on, and then closes encoded. It gives an error to
// abort, which must end ctx. Once ctx has ended it drops every batch.
func (e *encodeStage) run(ctx context.Context, abort func(error), sealed <-chan *batch, encoded chan<- *batch) {
	defer close(encoded)
	for sealed != nil || len(e.queue) > 0 {
		// A nil channel takes its case out of the select.
		var next <-chan *batch
		if e.hasRoom() {
			next = sealed
		}
		var oldestDone <-chan error
		if len(e.queue) > 0 {
			oldestDone = e.queue[0].done
		}

		select {
		case b, ok := <-next:
			if !ok {
				sealed = nil
				continue
			}
			e.start(ctx, b)
		case err := <-oldestDone:
			if err != nil {
				abort(fault.At(StageEncode, err))
			}
			e.passOn(ctx, e.removeOldest(), encoded)
		}
	}
}

func (e *encodeStage) hasRoom() bool {
	if len(e.queue) == 0 {
		return true
	}
	oldestIsDone := len(e.queue[0].done) > 0
	return !oldestIsDone && len(e.queue) < e.cores.count() && e.memory.spares(e.queueBytes+e.passedBytes)
}

// start queues a batch, and encodes it on a core of its own.
func (e *encodeStage) start(ctx context.Context, b *batch) {
	done := make(chan error, 1)
	e.queue = append(e.queue, encoding{batch: b, held: b.held, done: done})
	e.queueBytes += b.held

	// The rows must first be merged with the commit before them, so the commit stage makes their files.
	if ctx.Err() != nil || usesIndex(b.under(e.settings)) {
		done <- nil
		return
	}
	e.cores.acquire()
	go func() {
		err := fault.Guard(func() error { return e.encode(b) })
		e.cores.release()
		done <- err
	}()
}

// encode replaces a batch's rows with files.
func (e *encodeStage) encode(b *batch) error {
	rows := b.rows.Rows
	if rows.Len() == 0 {
		return nil
	}
	if _, err := b.encodeRows(b.dataFiles(e.settings), rows.All()); err != nil {
		return err
	}
	rows.Release()

	held := b.besideRows()
	for _, file := range b.files {
		held += file.data.held() + int64(columnSummaryBytes*len(file.summary.Columns))
	}
	e.inFlight.resize(b, held)
	return nil
}

func (e *encodeStage) removeOldest() *batch {
	oldest := e.queue[0]
	e.queue = slices.Delete(e.queue, 0, 1)
	e.queueBytes -= oldest.held
	e.passedBytes = oldest.batch.held
	return oldest.batch
}

// passOn gives a batch to the commit stage. Once ctx has ended it drops that batch, and so every later one.
func (e *encodeStage) passOn(ctx context.Context, b *batch, encoded chan<- *batch) {
	if ctx.Err() != nil {
		e.inFlight.end(b)
		return
	}
	select {
	case encoded <- b:
	case <-ctx.Done():
		e.inFlight.end(b)
	}
}
