package commit

import (
	"cmp"
	"context"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// The stages that Run records in its errors, with fault.At. A failure to write the files has the stage "upload" for a
// Batch and "rewrite" for a Retype or a Compaction. An error that has a stage already keeps it.
const (
	StageCommit   = "commit"
	StageAnnounce = "announce"
)

// Outbox publishes the events of a table's snapshots.
type Outbox interface {
	// Publish returns once every snapshot of the table is announced.
	Publish(ctx context.Context, table *catalog.Table) error
	// PublishedThrough is the sequence number up to which the table is known to be announced.
	PublishedThrough(table *catalog.Table) int64
}

// Transaction is one write to a table, from its first file to its announcement. It has either a Change, with Base,
// Owner and WriteFiles, or an engine's Proposal. Its functions are called on the goroutine that calls Run.
type Transaction struct {
	Policy Policy
	// Outbox announces the commit. Only a Fence, which the next announcement takes along, has none.
	Outbox Outbox
	// AnnounceTimeout, if set, bounds the announcement.
	AnnounceTimeout time.Duration

	// Change must have its Kind and Shape. WriteFiles may fill in the rest.
	Change *Change
	// Base is the version that the change was planned on.
	Base *catalog.Table
	// Owner is whose epoch the write runs under.
	Owner string
	// Series, if set, lets the write share its marker with those before and after it.
	Series *Series
	// WriteFiles stores the files under names from Change.Write, and lists them in the change. Its argument is Base,
	// or the new table if a REST catalog had to create it first. After an error nothing is committed.
	WriteFiles func(ctx context.Context, base *catalog.Table) error
	// Replan, if set, is called with the newest version when the change is stale. It makes the change fit that version, and
	// may keep the files that it has.
	Replan func(ctx context.Context, newest *catalog.Table) error

	// Proposal is an engine's commit, whose files are in the store already.
	Proposal Proposal
	// IgnoresEqualityDeletes is set if that engine is known to read data files without them.
	IgnoresEqualityDeletes bool

	// HintLater leaves it to the caller to call Committer.WriteHint.
	HintLater bool

	// Committed, if set, is called with the version that has the commit, before the commit is announced.
	Committed func(head *catalog.Table)
	// Announced, if set, is called after that, and before the hint is written and the write ends. Whoever waits for
	// the commit can be told here, and so does not wait for those requests too.
	Announced func()
}

// Run opens, commits, announces and ends a write.
//
// It returns a version exactly if the commit is known to have landed. An error beside a version has StageAnnounce,
// and the next Outbox.Publish makes up for it. If an error without a version is of class fault.Unknown, the snapshot
// may exist or may yet appear. After any other error it never will.
func (c *Committer) Run(ctx context.Context, tx Transaction) (*catalog.Table, error) {
	if tx.Proposal == nil {
		if err := c.open(ctx, &tx); err != nil {
			return nil, fault.At(StageCommit, err)
		}
		defer tx.Change.Write.End(ctx)
		// No upload may outlast the write, also after a panic.
		defer func() { _ = tx.Change.awaitFiles() }()
		if err := tx.writeFiles(ctx); err != nil {
			return nil, fault.At(rulesOf[tx.Change.Kind].fileStage, err)
		}
	}
	head, err := c.commitTransaction(ctx, &tx)
	if err != nil {
		return nil, fault.At(StageCommit, err)
	}
	c.hint.noteRole(&tx)
	if !tx.HintLater {
		defer func() { _ = c.WriteHint(ctx) }()
	}
	if tx.Committed != nil {
		tx.Committed(head)
	}
	if err := tx.announce(ctx, head); err != nil {
		return head, fault.At(StageAnnounce, err)
	}
	if tx.Announced != nil {
		tx.Announced()
	}
	return head, nil
}

// open gives the transaction's change its write. It stores no file.
func (c *Committer) open(ctx context.Context, tx *Transaction) (err error) {
	if rulesOf[tx.Change.Kind].shapesTable {
		tx.Base, err = c.Prepare(ctx, tx.Base, tx.Change)
		if err != nil {
			return err
		}
	}
	tx.Change.Write, err = c.NewWrite(tx.Base, tx.Owner, tx.Policy)
	if err == nil && tx.Series != nil {
		tx.Series.add(ctx, tx.Change.Write)
	}
	return err
}

// writeFiles begins the write, and then stores its files.
func (tx *Transaction) writeFiles(ctx context.Context) error {
	if err := tx.Change.Write.Begin(ctx); err != nil {
		return err
	}
	if tx.WriteFiles == nil {
		return nil
	}
	return tx.WriteFiles(ctx, tx.Base)
}

func (c *Committer) commitTransaction(ctx context.Context, tx *Transaction) (*catalog.Table, error) {
	if tx.Proposal != nil {
		return c.propose(ctx, tx)
	}
	if tx.Outbox != nil {
		tx.Change.announced = tx.Outbox.PublishedThrough(tx.Base)
	}
	head, err := c.commitOrReplan(ctx, tx)
	// If a file could not be stored, no version was tried, and that is the cause of whatever else went wrong.
	return head, cmp.Or(tx.Change.awaitFiles(), err)
}

func (tx *Transaction) announce(ctx context.Context, head *catalog.Table) error {
	if tx.Outbox == nil {
		return nil
	}
	if tx.AnnounceTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, tx.AnnounceTimeout)
		defer cancel()
	}
	return tx.Outbox.Publish(ctx, head)
}
