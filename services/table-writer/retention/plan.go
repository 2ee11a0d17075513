package retention

import (
	"cmp"
	"slices"
)

// maxSubjectPurges bounds a round, since purging one subject costs the server about as much as purging the whole head.
const maxSubjectPurges = 50

// backlog is the messages of one subject of the ingest stream.
type backlog struct {
	subject string
	// first is the sequence of the oldest message.
	first uint64
	// keepFrom is the sequence of the oldest message that must stay, or one past the stream's last.
	keepFrom uint64
	// removable is the sequence up to which its messages are committed and old enough. None lies between it and keepFrom.
	removable uint64
	// urgent is set when the subject is near its cap.
	urgent bool
	// stuck is set when the message at keepFrom is overdue for its commit, or names no table.
	stuck bool
}

// plan returns the sequence below which the whole stream can go, and the subjects to purge by themselves: those near
// their cap and, while a stuck table holds the head back, all that have something to remove. last is the stream's
// last sequence.
func plan(backlogs []backlog, last uint64) (head uint64, singles []backlog) {
	head = last + 1
	heldBack := false
	for _, b := range backlogs {
		head = min(head, b.keepFrom)
		heldBack = heldBack || b.stuck
	}

	for _, b := range backlogs {
		if b.keepFrom > max(head, b.first) && (b.urgent || heldBack) {
			singles = append(singles, b)
		}
	}
	slices.SortFunc(singles, byUrgency)
	return head, singles[:min(len(singles), maxSubjectPurges)]
}

// byUrgency puts the subjects near their cap first, and then those that have waited longest.
func byUrgency(a, b backlog) int {
	switch {
	case a.urgent == b.urgent:
		return cmp.Compare(a.first, b.first)
	case a.urgent:
		return -1
	default:
		return 1
	}
}
