// Package scan reads a table's rows: those of some files less what their delete files delete (scan.go, deletes.go),
// those that one commit took in (changes.go), and those by which two snapshots differ (difference.go, filedelta.go,
// pairing.go, workspace.go). It also verifies a table's files against its metadata (verify.go).
package scan

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// DamageError says that one file of a table is missing or cannot be read as what it should be.
type DamageError struct {
	Path string
	Err  error
}

func (e *DamageError) Error() string { return e.Err.Error() }
func (e *DamageError) Unwrap() error { return e.Err }

// File calls each with every row that one file stores, deleted or not, as a row of root. A row is
// valid only during its call.
func File(ctx context.Context, table *catalog.Table, file catalog.File, root *schema.Field, each func(row []byte) error) error {
	key, err := table.Key(file.FilePath())
	if err != nil {
		return err
	}
	root, err = withFormerIDs(ctx, table, file, root)
	if err != nil {
		return err
	}
	mapping, err := mappingFor(table, file, root)
	if err != nil {
		return err
	}
	each = withPartitionValues(table, file, root, each)

	var rows int64
	// stopped is an error of the caller's, which says nothing about the file.
	var stopped error
	stored := store.ReaderAt(ctx, table.Files(), key, file.FileSizeBytes())
	err = datafile.ReadMapped(file.Format(), stored, root, mapping, func(row []byte) error {
		rows++
		if rows%4096 == 0 && ctx.Err() != nil {
			stopped = ctx.Err()
		} else {
			stopped = each(row)
		}
		return stopped
	})
	if stopped != nil {
		return err
	}
	return readOutcome(table, file, rows, err)
}

// readOutcome explains the error of a read that the caller did not stop, or says that the file has another number of rows.
func readOutcome(table *catalog.Table, file catalog.File, rows int64, err error) error {
	if errors.Is(err, datafile.ErrRounded) {
		return err
	}
	path := file.FilePath()
	if errors.Is(err, datafile.ErrUnmapped) {
		return &DamageError{path, unmappedError(table, file, err)}
	}
	if err == nil && rows != file.Count() {
		err = fmt.Errorf("it has %d rows, and the table's metadata says %d", rows, file.Count())
	}
	if _, fromStore := errors.AsType[*store.ReadError](err); err != nil && !fromStore {
		err = catalog.Damaged(path, err)
	}
	return asDamage(file, err)
}

// asDamage makes a DamageError of an error from reading a file, unless the cause is trouble with the store.
func asDamage(file catalog.File, err error) error {
	path := file.FilePath()
	_, fromStore := errors.AsType[*store.ReadError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrNotFound):
		return &DamageError{path, fault.Permanentf("restore the file from a backup", "%s is missing: %w", path, store.ErrNotFound)}
	case fromStore && !errors.Is(err, store.ErrTooShort):
		return err
	}
	return &DamageError{path, err}
}

// Files reads the data files among files in turn, less the rows that the delete files among them
// delete.
func Files(ctx context.Context, table *catalog.Table, files []catalog.File, root *schema.Field, each func(row []byte) error) error {
	deletes := NewDeletes(table, files)
	for _, file := range files {
		if !file.IsData() {
			continue
		}
		if err := deletes.File(ctx, file, root, each); err != nil {
			return err
		}
	}
	return nil
}
