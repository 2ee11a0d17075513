// Package rewrite reads data files and writes their rows again: in another format, schema, partition
// spec or order. It streams, through scratch files, so its memory does not grow with its input.
package rewrite

import (
	"context"
	"errors"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// Job says what the new files are to be like.
type Job struct {
	Store store.Store
	// Table is the version that the rewrite is planned on.
	Table   *catalog.Table
	Write   *commit.Write
	Columns *schema.Field
	// Convert, if set, makes a row of Columns from one that was read as From.
	Convert func([]byte) []byte
	From    *schema.Field
	Spec    partition.Spec
	Format  datafile.Format
	// TargetSize is where one file ends and the next begins.
	TargetSize int64
	// SortBy orders the rows of each partition. The paths are of Columns, and lead through structs.
	SortBy []schema.Path
	// Scratch is a folder for temporary files.
	Scratch string
	// Progress, if set, is told of each input file that has been read.
	Progress func(catalog.File)

	// Keep, if set, says which rows of Columns stay.
	Keep func([]byte) bool
	// Deletes, if set, take the place of the delete files among the inputs.
	Deletes *scan.Deletes
}

// Run rewrites the data files among inputs, less what the delete files among them delete, and returns
// the new files. They keep the plan's sequence number, so that
// they do not count as new rows, and deletes that commit meanwhile still apply to them.
func (j Job) Run(ctx context.Context, inputs []catalog.File) ([]catalog.File, error) {
	splitter, err := partition.NewSplitter(j.Spec, j.Columns)
	if err != nil {
		return nil, err
	}
	out := output{job: j, splitter: splitter}
	defer out.close()
	byPartition := map[string][]catalog.File{}
	var order []string
	if j.Deletes == nil {
		j.Deletes = scan.NewDeletes(j.Table, inputs)
	}
	for _, file := range inputs {
		if !file.IsData() {
			continue
		}
		key := j.Table.PartitionKey(file)
		if int(file.SpecID()) != j.Spec.ID {
			key = ""
		}
		if byPartition[key] == nil {
			order = append(order, key)
		}
		byPartition[key] = append(byPartition[key], file)
	}
	for _, key := range order {
		// Files of another spec can hold any partition's rows, and sorting brings those together.
		mixed := key == "" && len(j.Spec.Fields) > 0
		add := func(row []byte) error { return out.add(ctx, row, mixed) }
		if mixed || len(j.SortBy) > 0 {
			err = j.sorted(ctx, byPartition[key], add)
		} else {
			err = j.read(ctx, byPartition[key], add)
		}
		if err == nil {
			err = out.finish(ctx)
		}
		if err != nil {
			// The write may go on without this rewrite, and then nothing would clean up after it.
			return nil, errors.Join(err, j.Write.Withdraw(ctx, out.keys))
		}
	}
	return out.files, nil
}

func (j Job) read(ctx context.Context, files []catalog.File, each func([]byte) error) error {
	root, take := j.Columns, each
	if j.Convert != nil {
		root, take = j.From, func(r []byte) error { return each(j.Convert(r)) }
	} else if j.Keep != nil {
		take = func(r []byte) error {
			if !j.Keep(r) {
				return nil
			}
			return each(r)
		}
	}
	for _, file := range files {
		if err := j.Deletes.File(ctx, file, root, take); err != nil {
			return err
		}
		if j.Progress != nil {
			j.Progress(file)
		}
	}
	return nil
}

func (j Job) sorted(ctx context.Context, files []catalog.File, each func([]byte) error) error {
	splitter, err := partition.NewSplitter(j.Spec, j.Columns)
	if err != nil {
		return err
	}
	s := sorter{scratch: j.Scratch, runBytes: sortMemory}
	defer s.close()
	var key []byte
	if err := j.read(ctx, files, func(r []byte) error {
		key = row.AppendSortKey(append(key[:0], splitter.Key(r)...), j.Columns, j.SortBy, r)
		return s.add(key, r)
	}); err != nil {
		return err
	}
	return s.drain(ctx, each)
}
