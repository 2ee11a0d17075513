package pipeline

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// This file has when a batch whose commit interval is over is sealed. A commit costs as much as thousands of events. So a
// writer that cannot keep up leaves such a batch open, and makes larger commits in place of more.

const (
	// A backlog adds two intervals to a batch's wait, and usualBacklogGrace at most.
	usualBacklogGrace = 10 * time.Second
	// Where that is longer, it adds gracePerBatch for each open batch of the replica, and mostGraceIntervals at most.
	gracePerBatch      = 150 * time.Millisecond
	mostGraceIntervals = 20
)

// backlogGrace is how long a backlog may keep a batch open past its interval.
func backlogGrace(interval time.Duration, openBatches int) time.Duration {
	usual := min(2*interval, usualBacklogGrace)
	amongMany := min(time.Duration(openBatches)*gracePerBatch, mostGraceIntervals*interval)
	return max(usual, amongMany)
}

// pacer seals the open batch of a decode stage once that is due and has its turn.
type pacer struct {
	decoding *decodeStage
	queue    *CommitQueue
	// admitted is raised when the queue has a place for the batch.
	admitted notify.Signal
}

func newPacer(decoding *decodeStage, queue *CommitQueue) *pacer {
	return &pacer{decoding: decoding, queue: queue, admitted: notify.NewSignal()}
}

// sealIfDue must be called when the decode stage's timer fires, when a sealed batch ends, and when admitted is raised.
func (p *pacer) sealIfDue(ctx context.Context) error {
	d := p.decoding
	open := d.open
	// A batch that was sealed now could only wait for the commit before it.
	if open == nil || time.Now().Before(open.due) || d.inFlight.any() {
		return nil
	}
	if open.place == nil && !p.waitsForBacklog(open) {
		open.place = p.queue.join(p.admitted)
	}
	if open.place == nil || !open.place.isAdmitted() {
		d.inFlight.queued.Store(true)
		return nil
	}
	return d.seal(ctx)
}

// waitsForBacklog reports whether the batch stays open for its stream's backlog. If so, it sets the timer for the next look.
func (p *pacer) waitsForBacklog(open *batch) bool {
	d := p.decoding
	grace := backlogGrace(d.planner.settings.CommitInterval, d.memory.openBatches())
	if time.Since(open.due) >= grace || !open.input.subscription.Behind() {
		return false
	}
	d.due.Reset(min(grace, usualBacklogGrace) / 10)
	return true
}
