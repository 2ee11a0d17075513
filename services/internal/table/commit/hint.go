package commit

import (
	"context"
	"sync"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// freshCommit is the age up to which a commit is taken to be the table's last, with no request to make sure.
const freshCommit = 200 * time.Millisecond

// hintState is what a committer knows of the hint by which outside readers find the table's newest version.
type hintState struct {
	// writing keeps an older hint from overwriting a newer one.
	writing sync.Mutex

	mu sync.Mutex
	// owed is the last version that the committer made, until a hint to it is stored.
	owed   *catalog.Table
	owedAt time.Time
	// triedAt is when the last hint was sent.
	triedAt time.Time
}

func (h *hintState) owe(table *catalog.Table) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.owed = table
	h.owedAt = time.Now()
}

// take returns the version that is owed a hint, or nil, and since when.
func (h *hintState) take() (*catalog.Table, time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	table := h.owed
	if table != nil {
		h.owed = nil
		h.triedAt = time.Now()
	}
	return table, h.owedAt
}

// HintedAt is when the committer last sent a hint.
func (c *Committer) HintedAt() time.Time {
	c.hint.mu.Lock()
	defer c.hint.mu.Unlock()
	return c.hint.triedAt
}

// WriteHint returns once the committer's last commit has had its hint. A failure is no error, since the hint is only
// for outside readers, and the next commit or the next start writes it again.
func (c *Committer) WriteHint(ctx context.Context) {
	c.hint.writing.Lock()
	defer c.hint.writing.Unlock()
	table, since := c.hint.take()
	if table == nil {
		return
	}
	// Someone else may have committed since, and the hint must not go back behind theirs.
	if time.Since(since) > freshCommit {
		_, _ = c.Peek(ctx)
	}
	if head := c.Head(); head.Version > table.Version {
		table = head
	}
	_ = c.Catalog.Hint(ctx, table)
}
