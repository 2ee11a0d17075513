package commit

import (
	"context"
	"sync"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// freshCommit is the age up to which a commit's table is taken to be still there, with no request to make sure.
const freshCommit = 50 * time.Millisecond

// hintState is what a committer knows of the hint by which outside readers find the table's newest version.
type hintState struct {
	// writing keeps an older hint from overwriting a newer one.
	writing sync.Mutex

	mu sync.Mutex
	// owed is the last version that the committer made, until a hint to it is stored.
	owed   *catalog.Table
	owedAt time.Time
	// soleWriter is set if the committer is that of the table's only writer. Any other must expect to be overtaken by a
	// commit whose hint is not written again. The only writer repairs the hint when it finds a version that it did not make.
	soleWriter bool
	// triedAt is when the last hint was sent.
	triedAt time.Time
}

func (h *hintState) owe(table *catalog.Table) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.owed = table
	h.owedAt = time.Now()
}

// noteRole learns from a transaction whose committer this is. Maintenance may share the writer's, so it tells nothing.
func (h *hintState) noteRole(tx *Transaction) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case tx.Policy.Optimistic:
		h.soleWriter = false
	case tx.Owner == OwnerWriter:
		h.soleWriter = true
	}
}

// begin returns the version that is owed a hint, or nil, since when it is, and whether to expect others' hints.
func (h *hintState) begin() (owed *catalog.Table, since time.Time, shared bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.owed != nil {
		h.triedAt = time.Now()
	}
	return h.owed, h.owedAt, !h.soleWriter
}

// settle records that a version has had its hint. A later commit is still owed one.
func (h *hintState) settle(table *catalog.Table) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.owed == table {
		h.owed = nil
	}
}

// HintedAt is when the committer last sent a hint.
func (c *Committer) HintedAt() time.Time {
	c.hint.mu.Lock()
	defer c.hint.mu.Unlock()
	return c.hint.triedAt
}

// WriteHint returns once the committer's last commit, or a later version, has had its hint. After an error the hint is
// still owed. A caller need not mind that, since the next commit or the next start writes it too.
func (c *Committer) WriteHint(ctx context.Context) error {
	c.hint.writing.Lock()
	defer c.hint.writing.Unlock()
	owed, since, shared := c.hint.begin()
	if owed == nil {
		return nil
	}
	if !owed.Outside {
		if err := c.hintAtHead(ctx, time.Since(since) > freshCommit, shared); err != nil {
			return err
		}
	}
	c.hint.settle(owed)
	return nil
}

func (c *Committer) hintAtHead(ctx context.Context, late, shared bool) (err error) {
	head := c.Head()
	if late {
		// A hint must neither go back behind another's commit, nor come back into the folder of a dropped table.
		head, err = c.Load(ctx)
		if err != nil {
			return err
		}
	}

	// The hint may overwrite that of a commit which has just overtaken it. Whoever writes last sees that commit.
	const mostRewrites = 3
	for range mostRewrites {
		if err := c.Catalog.Hint(ctx, head); err != nil || !shared {
			return err
		}
		newest, err := c.Peek(ctx)
		if err != nil || newest.Version == head.Version {
			return err
		}
		head = newest
	}
	return nil
}
