package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// chorePause is the time from a chore's failure to its next try.
const chorePause = 2 * time.Second

// errPublicationsChanged ends a session, since its stream was started with the publications as they were.
var errPublicationsChanged = errors.New("a publication was made, altered or dropped")

// chore is work that each tick does if it is due.
type chore struct {
	// name follows "cannot".
	name string
	work func(context.Context) error
	// trouble is the error of its last try, which was at failed, or nil.
	trouble error
	failed  time.Time
}

func (s *Session) newChores() []*chore {
	return []*chore{
		{name: "read PostgreSQL's catalog", work: s.lookIfDue},
		{name: "store the mirrors' settings", work: s.storeSettings},
		{name: "start a load", work: s.startRound},
		{name: "release PostgreSQL's log", work: s.releaseIfDue},
	}
}

// doChores returns an error only if the session cannot go on, since its end also ends a load that may have run for hours.
func (s *Session) doChores(ctx context.Context) error {
	for _, c := range s.chores {
		if c.trouble != nil && time.Since(c.failed) < chorePause {
			continue
		}
		c.trouble = nil
		err := withTimeout(ctx, c.work)
		if s.isFatal(err) {
			return err
		}
		if err != nil {
			c.trouble = fmt.Errorf("cannot %s: %w", c.name, err)
			c.failed = time.Now()
		}
	}
	return nil
}

func (s *Session) isFatal(err error) bool {
	return err != nil && (s.conn.IsClosed() || errors.Is(err, errPublicationsChanged) || errors.Is(err, store.ErrExists))
}

func withTimeout(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return work(ctx)
}
