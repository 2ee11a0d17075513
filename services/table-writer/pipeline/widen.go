package pipeline

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

const (
	// widenLimit is the size from which a table is not rewritten for the sake of one fraction.
	widenLimit = 1 << 30
	// maxLostWidenings is how many rewrites in a row may lose a race. While other shards keep committing, a rewrite may
	// never get through.
	maxLostWidenings = 5
)

// widener tells the decoder whether a long column can become a double, when a fraction comes for it. The batch's
// commit then rewrites the table. If it cannot, the value is rescued.
type widener struct {
	committer *commit.Committer
	inFlight  *inFlight
	setbacks  *setbacks
}

// canWiden first waits for the sealed batches to commit, since the answer depends on their values too.
func (w *widener) canWiden(ctx context.Context, fieldID int) (bool, error) {
	if err := w.inFlight.drain(ctx); err != nil {
		return false, err
	}
	if w.setbacks.lostWidenings >= maxLostWidenings {
		return false, nil
	}
	head, err := w.committer.Load(ctx)
	if err != nil {
		return false, err
	}
	return widens(ctx, head, fieldID, widenLimit)
}

// widens reports whether a table of fewer than limit bytes can be rewritten with a long column as a double, and lose nothing.
func widens(ctx context.Context, head *catalog.Table, fieldID int, limit int64) (bool, error) {
	columns := head.Columns().Clone()
	path := columns.FindID(fieldID)
	if path == nil {
		return false, commit.ErrStale
	}
	if commit.Declared(head.Metadata)(fieldID) || commit.CanReplace(head.Metadata, path.Last()) != nil {
		return false, nil
	}
	totals, err := head.Totals(ctx, head.Current())
	if err != nil || totals.Bytes >= limit {
		return false, err
	}

	files, err := head.LiveFiles(ctx, head.Current())
	if err != nil {
		return false, err
	}
	readable, err := allValuesReadable(ctx, head, files)
	if err != nil || !readable {
		return false, err
	}
	// Widening gives the column a new id, and an equality delete names its columns by id too.
	if slices.ContainsFunc(files, func(f catalog.File) bool { return slices.Contains(f.EqualityFieldIDs(), fieldID) }) {
		return false, nil
	}

	// Reading the column as a double fails on the first value that would be rounded. Files with small bounds have none.
	path.Last().Kind = schema.Double
	doubtful := slices.DeleteFunc(files, func(f catalog.File) bool {
		return !f.IsData() || exactAsDouble(f.LowerBoundValues()[fieldID]) && exactAsDouble(f.UpperBoundValues()[fieldID])
	})
	err = scan.Files(ctx, head, doubtful, columns.Select(path), func([]byte) error { return nil })
	if errors.Is(err, datafile.ErrRounded) {
		return false, nil
	}
	return err == nil, err
}

// allValuesReadable reports whether a rewrite can read all the values of the files. It cannot once an engine has
// brought back a file from before a retype.
func allValuesReadable(ctx context.Context, head *catalog.Table, files []catalog.File) (bool, error) {
	former, err := commit.FormerIDs(head.Metadata)
	if err != nil {
		return false, err
	}
	retyped := slices.DeleteFunc(former, func(f commit.FormerID) bool { return f.Widened })
	for _, file := range files {
		held, err := commit.HeldBy(ctx, head, file, retyped)
		if err != nil || len(held) > 0 {
			return false, err
		}
	}
	return true, nil
}

// exactAsDouble reports whether a long column's bound is known, and in the range where a double holds every whole number.
func exactAsDouble(bound []byte) bool {
	if len(bound) != 8 {
		return false
	}
	n := int64(binary.LittleEndian.Uint64(bound))
	return n >= -1<<53 && n <= 1<<53
}
