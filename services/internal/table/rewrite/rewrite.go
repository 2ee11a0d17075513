// Package rewrite reads data files and writes their rows again: in another format, schema, partition
// spec or order. It streams, through scratch files, so its memory does not grow with its input.
package rewrite

import (
	"context"
	"encoding/binary"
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
	// Moves, if set, learns where the rows of each Run that ends well have gone.
	Moves *Moves
}

// Run rewrites the data files among inputs, less what the delete files among them delete, and returns the new files.
// They keep the plan's sequence number, so that they do not count as new rows, and deletes that commit meanwhile
// still apply to them.
func (j Job) Run(ctx context.Context, inputs []catalog.File) ([]catalog.File, error) {
	splitter, err := partition.NewSplitter(j.Spec, j.Columns)
	if err != nil {
		return nil, err
	}
	if j.Deletes == nil {
		j.Deletes = scan.NewDeletes(j.Table, inputs)
	}

	out := output{job: j, splitter: splitter}
	defer out.close()
	var groups []*movedGroup
	for _, files := range j.byPartition(inputs) {
		group := &movedGroup{}
		groups = append(groups, group)
		if err := j.rewriteGroup(ctx, files, group, &out); err != nil {
			closeGroups(groups)
			// The write may go on without this rewrite, and then nothing would clean up after it.
			withdrawErr := j.Write.Withdraw(ctx, out.storedKeys)
			return nil, errors.Join(err, withdrawErr)
		}
	}
	if j.Moves != nil {
		j.Moves.add(groups, out.files)
	}
	return out.files, nil
}

// byPartition groups the data files, and keeps their order. All files of other specs than the job's make one group.
func (j Job) byPartition(inputs []catalog.File) (groups [][]catalog.File) {
	indexOf := map[string]int{}
	for _, file := range inputs {
		if !file.IsData() {
			continue
		}
		key := ""
		if int(file.SpecID()) == j.Spec.ID {
			key = j.Table.PartitionKey(file)
		}
		index, known := indexOf[key]
		if !known {
			index = len(groups)
			indexOf[key] = index
			groups = append(groups, nil)
		}
		groups[index] = append(groups[index], file)
	}
	return groups
}

// rewriteGroup writes the rows of one of byPartition's groups to files of their own.
func (j Job) rewriteGroup(ctx context.Context, files []catalog.File, group *movedGroup, out *output) error {
	// Files of another spec can hold any partition's rows, and sorting brings those together.
	mixed := int(files[0].SpecID()) != j.Spec.ID && len(j.Spec.Fields) > 0
	read := j.read
	if mixed || len(j.SortBy) > 0 {
		read = j.readSorted
	}
	earlier := len(out.files)
	if err := read(ctx, files, group, func(r []byte) error { return out.add(ctx, r, mixed) }); err != nil {
		return err
	}
	if err := out.finish(ctx); err != nil {
		return err
	}
	group.setOutputs(earlier, out.files[earlier:])
	return nil
}

// read calls each with the rows that stay, as rows of Columns.
func (j Job) read(ctx context.Context, files []catalog.File, group *movedGroup, each func([]byte) error) error {
	root := j.Columns
	if j.Convert != nil {
		root = j.From
	}
	for _, file := range files {
		var kept scan.Bitmap
		err := j.Deletes.Rows(ctx, file, root, func(position int64, r []byte) error {
			if j.Convert != nil {
				r = j.Convert(r)
			}
			if j.Keep != nil && !j.Keep(r) {
				return nil
			}
			if j.Moves != nil {
				kept = kept.With(position, file.Count())
			}
			return each(r)
		})
		if err != nil {
			return err
		}
		group.addInput(file, kept)
		if j.Progress != nil {
			j.Progress(file)
		}
	}
	return nil
}

// readSorted is read in the order of the rows' partitions, and within each in that of SortBy.
func (j Job) readSorted(ctx context.Context, files []catalog.File, group *movedGroup, each func([]byte) error) error {
	splitter, err := partition.NewSplitter(j.Spec, j.Columns)
	if err != nil {
		return err
	}
	s := sorter{scratch: j.Scratch, runBytes: sortMemory}
	defer s.close()
	// Each row goes through the sort behind the number of rows that were taken before it.
	var key, numbered []byte
	var taken uint64
	err = j.read(ctx, files, group, func(r []byte) error {
		key = append(key[:0], splitter.Key(r)...)
		key = row.AppendSortKey(key, j.Columns, j.SortBy, r)
		numbered = binary.AppendUvarint(numbered[:0], taken)
		numbered = append(numbered, r...)
		taken++
		return s.add(key, numbered)
	})
	if err != nil {
		return err
	}

	if j.Moves != nil && taken > 0 {
		group.order, err = newPermutation(j.Scratch, int64(taken))
		if err != nil {
			return err
		}
	}
	var place int64
	return s.drain(ctx, func(numbered []byte) error {
		number, size := binary.Uvarint(numbered)
		if group.order != nil {
			group.order.set(int64(number), place)
		}
		place++
		return each(numbered[size:])
	})
}
