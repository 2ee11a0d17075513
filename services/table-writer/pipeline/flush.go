package pipeline

import (
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

// A flush calls RequestFlush once, and then CheckFlush each time that Progress.Changed is raised. Of several flushes the
// nearest is served first, and then the next one's CheckFlush takes its place.

// FlushStatus is how a flush stands.
type FlushStatus struct {
	// Done says that the messages are committed and announced, provided that each of Identities still holds.
	Done bool
	// Identities has, by stream, what the positions of a flush that is done rest on.
	Identities map[string]checkpoint.StreamIdentity
	// LacksInputs says that the run does not read all of the flush's subjects.
	LacksInputs bool
	// RunFailed says that the last run has failed, and not already before the flush.
	RunFailed bool
}

// RequestFlush asks for each stream to be committed through a sequence. fresh says that the user has just asked, and
// that this is no repeat of a request. If the last run has failed then, the flush ignores that failure, and
// RequestFlush reports that the table should try again at once: the user may have mended the cause.
func (p *Progress) RequestFlush(through map[string]uint64, fresh bool) (retry bool) {
	p.update(func() {
		for stream, sequence := range through {
			if sequence > p.committed[stream].Sequence && sequence < p.wanted[stream] {
				p.wanted[stream] = sequence
			}
		}
		if fresh && p.runs > 0 && p.lastFailed == p.runs {
			p.failedBeforeFlush = p.runs
			retry = true
		}
	})
	p.flushRequested.Raise()
	return retry
}

// CheckFlush says whether the messages of the inputs are committed through the sequences. If they are not, and no
// nearer flush waits, it makes the source stage seal a batch for them.
func (p *Progress) CheckFlush(inputs []checkpoint.Input, through map[string]uint64) FlushStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	status := FlushStatus{
		LacksInputs: !checkpoint.Within(inputs, p.inputs),
		RunFailed:   p.lastFailed == p.runs && p.runs > p.failedBeforeFlush,
	}
	// A run that lacks a filter says nothing about that filter's messages.
	status.Done = !status.LacksInputs

	for stream, sequence := range through {
		committed, known := p.committed[stream]
		if known && committed.Sequence >= sequence {
			continue
		}
		status.Done = false
		if p.wanted[stream] <= committed.Sequence {
			p.wanted[stream] = sequence
			p.flushRequested.Raise()
		}
	}

	if status.Done {
		status.Identities = map[string]checkpoint.StreamIdentity{}
		for stream, position := range p.committed {
			status.Identities[stream] = position.Identity
		}
	}
	return status
}

// flushNeedsSeal reports whether an open batch, with the messages from first to last of a stream, must be sealed: it
// has the last message that a flush waits for, or it is in the way of a flush of another stream.
func (p *Progress) flushNeedsSeal(stream string, first, last uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for flushed, wanted := range p.wanted {
		if flushed == stream && first <= wanted && wanted <= last {
			return true
		}
		if flushed != stream && wanted > p.committed[flushed].Sequence {
			return true
		}
	}
	return false
}
