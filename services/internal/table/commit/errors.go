package commit

import (
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// ErrStale means that the change no longer fits the table, and did not commit. Its work must be
// planned again on the newest metadata.
var ErrStale = errors.New("the table changed under the commit")

func stale(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrStale, fmt.Sprintf(format, args...))
}

// ErrFenced is an ErrStale for a write that a cleaner has given up.
var ErrFenced = fmt.Errorf("%w: this write was fenced", ErrStale)

// ErrInvalid is in the chain of the error for a proposal that no state of the table would make right.
var ErrInvalid = errors.New("the commit is not valid")

// Invalid returns a permanent error that has ErrInvalid in its chain.
func Invalid(format string, args ...any) error {
	return fault.New(fault.Permanent, fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...)), "")
}

// ErrSingleWriter is in the chain of the error for a commit that the concurrency mode does not allow.
var ErrSingleWriter = errors.New("has a single writer")

func singleWriter(table events.Table, from string) error {
	return fault.Permanentf("allow several writers: "+advice.Set(table, "hoodie.write.concurrency.mode=optimistic_concurrency_control"),
		"%s %w, so it takes no commit from %s", table, ErrSingleWriter, from)
}
