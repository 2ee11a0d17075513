package commit

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// maxReplans bounds how often one write is planned again. Each time another commit has succeeded.
const maxReplans = 100

// commitOrReplan commits the transaction's change. If that is stale and the transaction has Replan, the write goes on
// with the files that it has, as if it had begun on the newest version.
func (c *Committer) commitOrReplan(ctx context.Context, tx *Transaction) (*catalog.Table, error) {
	write := tx.Change.Write
	for {
		head, refusal := c.Commit(ctx, tx.Change)
		mendable := errors.Is(refusal, ErrStale) && !errors.Is(refusal, ErrFenced)
		if !mendable || tx.Replan == nil || write.replans == maxReplans {
			return head, refusal
		}
		newest, err := c.Load(ctx)
		if err != nil {
			return nil, err
		}
		if !newest.Exists() || newest.UUID != write.tableID {
			return nil, refusal
		}
		if err := write.moveTo(ctx, newest); err != nil {
			return nil, err
		}
		if err := tx.Replan(ctx, newest); err != nil {
			return nil, err
		}
	}
}

// moveTo makes a write that surely has not committed follow a newer version, and deletes the manifests that it has so far.
func (w *Write) moveTo(ctx context.Context, head *catalog.Table) error {
	manifests, err := w.store.List(ctx, catalog.Folder(w.table)+"metadata/"+w.Name())
	if err != nil {
		return err
	}
	var keys []string
	for _, manifest := range manifests {
		keys = append(keys, manifest.Key)
	}

	w.replans++
	w.Sequence = head.LastSequence
	w.snapshotID = head.CurrentSnapshotID
	w.columns = head.Columns()
	w.lastColumnID = head.LastColumnID
	return w.Withdraw(ctx, keys)
}

// planName keeps the manifests of a write's plans apart, since they are cached by name. It is "" for the first plan.
func (w *Write) planName() string {
	if w.replans == 0 {
		return ""
	}
	return fmt.Sprintf("plan%d-", w.replans+1)
}
