package source

import (
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/position"
)

// A user's stream drops messages by its own limits, and the server then passes over them in silence.
// So the feed of such a stream, which has one tap, looks at the stream before each pull.

// lookout is what a feed knows between two looks at its stream.
type lookout struct {
	// lookedAt is zero before a consumer's first pull. last was then the stream's last sequence.
	lookedAt time.Time
	last     uint64
	// drained is set if the pull after that look left the consumer with nothing more to give.
	drained bool
	// dense is set while each sequence must follow the one before.
	dense bool
}

// watchForGaps reports false if it has failed the tap, or cannot tell.
func (f *feed) watchForGaps() (bool, error) {
	if f.stream.Name == events.IngestStream {
		return true, nil
	}
	info, err := f.stream.Info(f.reader.ctx)
	if err != nil {
		return false, err
	}
	tap, state := f.taps[0], info.State
	f.advanceTap(tap)
	whole := slices.Equal(tap.start.Filters, []string{">"})
	if f.lookout.drained {
		tap.cursor = max(tap.cursor, min(f.lookout.last, state.LastSeq))
		// A pull was waiting all the while, and would have been given any message of the tap's.
		if !whole && time.Since(f.lookout.lookedAt) < 2*pullWait {
			tap.cursor = max(tap.cursor+1, state.FirstSeq) - 1
		}
	}
	if state.FirstSeq > tap.cursor+1 && info.Created.Equal(tap.start.Info.Created) {
		tap.fail(position.Gap(tap.table, f.stream.Name, tap.cursor, state.FirstSeq))
		return false, nil
	}
	tap.passed(tap.cursor)
	f.lookout = lookout{lookedAt: time.Now(), last: state.LastSeq, dense: whole && state.NumDeleted == 0}
	return true, nil
}

// skips reports whether the consumer passed over messages in the middle of a pull. The feed then
// starts again, and its first look says why.
func (f *feed) skips(previous, sequence uint64) bool {
	return f.lookout.dense && sequence > max(previous, f.taps[0].cursor)+1
}
