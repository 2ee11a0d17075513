// Package staging keeps the data files of a copy that is on its way into a mirror of PostgreSQL.
//
// No snapshot has those files until the copy's last commit. Each commit before it stores its files with a list of them, as
// a part of its write. A list names the one before it, and the table's state names only the last. So the metadata does not
// grow with the copy, and a list holds no address that a relocation would have to change.
package staging

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Layout is how the files of a copy are written. Its columns may grow from one list to the next, and its partitions stay.
type Layout struct {
	Schema       *schema.Stored   `json:"schema"`
	LastColumnID int              `json:"lastColumnId"`
	PartitionBy  []partition.Term `json:"partitionBy,omitempty"`
}

// List is the files that one commit has staged.
type List struct {
	Layout
	// Previous is the name of the copy's list before this one, or "".
	Previous string `json:"previous,omitempty"`
	Files    []File `json:"files,omitempty"`
}

// File is a staged Parquet file.
type File struct {
	Name string `json:"name"`
	// Partition has a value of a row for each term of the layout, and nil for a null.
	Partition [][]byte         `json:"partition,omitempty"`
	Summary   datafile.Summary `json:"summary"`
}

// NewFile describes the file with a key. Its partition is of a spec with the layout's terms.
func NewFile(key string, spec partition.Spec, values partition.Values, summary datafile.Summary) File {
	file := File{Name: path.Base(key), Partition: make([][]byte, len(spec.Fields)), Summary: summary}
	for i, field := range spec.Fields {
		if value := values[field.ID]; value != nil {
			file.Partition[i] = partition.AppendValue(nil, value)
		}
	}
	return file
}

// Put stores a list under a key from commit.Write.StagedKey.
func (l *List) Put(ctx context.Context, files store.Store, key string) error {
	data, err := store.EncodeRecord(l)
	if err != nil {
		return err
	}
	return files.Put(ctx, key, store.Bytes(data))
}

// Read returns one of a table's lists.
func Read(ctx context.Context, table *catalog.Table, name string) (*List, error) {
	list := new(List)
	err := store.ReadRecord(ctx, table.Files(), listKey(table, name), list)
	if errors.Is(err, store.ErrNotFound) {
		// The copy may just have ended, and then the next version of the table needs the list no more.
		hint := "if that lasts, restore it, or run `lakemill drop " + string(table.Name) + "`, and the table is loaded again"
		return nil, fault.New(fault.Retryable, errors.New("a list of a load's files is missing: "+table.URL(listKey(table, name))), hint)
	}
	return list, err
}

func listKey(table *catalog.Table, name string) string {
	return catalog.Folder(table.Name) + "metadata/" + name
}

// Copy is all that a table has staged.
type Copy struct {
	table *catalog.Table
	// ListKeys are the keys of the lists.
	ListKeys []string
	files    []File
}

// Load reads the lists of a version of a table. The result is empty if nothing is staged.
func Load(ctx context.Context, table *catalog.Table) (*Copy, error) {
	state, err := commit.StateOf(table)
	if err != nil {
		return nil, err
	}
	staged := &Copy{table: table}
	var newestFirst [][]File
	for name := state.StagedList; name != ""; {
		list, err := Read(ctx, table, name)
		if err != nil {
			return nil, err
		}
		staged.ListKeys = append(staged.ListKeys, listKey(table, name))
		newestFirst = append(newestFirst, list.Files)
		name = list.Previous
	}
	for _, files := range slices.Backward(newestFirst) {
		staged.files = append(staged.files, files...)
	}
	return staged, nil
}

// Keys are those of the lists and of their files.
func (c *Copy) Keys() []string {
	keys := slices.Clone(c.ListKeys)
	for _, file := range c.files {
		keys = append(keys, c.keyOf(file))
	}
	return keys
}

func (c *Copy) keyOf(file File) string { return catalog.Folder(c.table.Name) + "data/" + file.Name }

// DataFiles describes the files for a commit that gives the table some columns, and a spec with the layout's terms.
func (c *Copy) DataFiles(columns *schema.Field, spec partition.Spec) ([]catalog.File, error) {
	var all []catalog.File
	for _, file := range c.files {
		values := partition.Values{}
		for i, field := range spec.Fields {
			values[field.ID] = nil
			if stored := file.Partition[i]; stored != nil {
				values[field.ID] = partition.ValueOf(field.ResultType(columns.FindID(field.SourceID).Last().Type), stored)
			}
		}
		described, err := catalog.NewFile(c.table.URL(c.keyOf(file)), datafile.Parquet, spec, values, file.Summary)
		if err != nil {
			return nil, err
		}
		all = append(all, described)
	}
	return all, nil
}
