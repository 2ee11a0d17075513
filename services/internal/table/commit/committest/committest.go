// Package committest builds small tables of ids for tests, through the real commit loop.
package committest

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// Name is the table's.
const Name events.Table = "a.b"

// Table is one committer's view of a table with the one column "id".
type Table struct {
	*commit.Committer
	T      testing.TB
	Owner  string
	Policy commit.Policy
	Spec   partition.Spec
}

// Open returns a committer that is the table's writer.
func Open(t testing.TB, files store.Store) *Table {
	return &Table{
		Committer: &commit.Committer{Store: files, Catalog: file.New(files), Table: Name},
		T:         t,
		Owner:     commit.OwnerWriter,
		Policy:    commit.Policy{Cleaning: commit.Eager, Heartbeat: time.Minute, Misses: 2},
		Spec:      partition.Spec{Fields: []partition.Field{}},
	}
}

// Columns is the table's schema.
func Columns() *schema.Field {
	root := schema.Empty()
	root.Children = []*schema.Field{{ID: 1, Name: "id", Type: schema.Type{Kind: schema.Long}}}
	return root
}

// Newest loads the table.
func (t *Table) Newest() *catalog.Table {
	head, err := t.Load(context.Background())
	require.NoError(t.T, err)
	return head
}

// Begin starts a change that has no files yet.
func (t *Table) Begin() *commit.Change {
	write, err := t.NewWrite(t.Newest(), t.Owner, t.Policy)
	require.NoError(t.T, err)
	require.NoError(t.T, write.Begin(t.T.Context()))
	state, err := commit.StateOf(t.Head())
	require.NoError(t.T, err)
	return &commit.Change{
		Input:     commit.Input{LastRewind: state.LastRewind()},
		Kind:      commit.Batch,
		Operation: commit.Append,
		Write:     write,
		Shape:     t.shape(),
	}
}

func (t *Table) shape() commit.Shape {
	return commit.Shape{Columns: Columns(), Before: schema.Empty(), LastColumnID: 1, Spec: t.Spec}
}

func (t *Table) put(c *commit.Change, content catalog.Content, root *schema.Field, rows [][]byte) catalog.File {
	var data bytes.Buffer
	w, err := datafile.NewWriter(datafile.Avro, &data, root)
	require.NoError(t.T, err)
	for _, r := range rows {
		require.NoError(t.T, w.Write(r))
	}
	summary, err := w.Close()
	require.NoError(t.T, err)
	splitter, err := partition.NewSplitter(t.Spec, root)
	require.NoError(t.T, err)
	splitter.Key(rows[0])
	key := c.Write.DataKey(datafile.Avro)
	require.NoError(t.T, t.Store.Put(t.T.Context(), key, store.Bytes(data.Bytes())))
	file, err := content.NewFile(t.Store.URL(key), datafile.Avro, t.Spec, splitter.Values(), summary)
	require.NoError(t.T, err)
	c.Add = append(c.Add, file)
	return file
}

func idRows(ids []int64) (rows [][]byte) {
	for _, id := range ids {
		rows = append(rows, append(row.AppendWord(row.AppendTag(nil, 0), uint64(id)), row.End))
	}
	return rows
}

// Stage starts a change with one data file, whose ids must be of one partition.
func (t *Table) Stage(ids ...int64) *commit.Change {
	c := t.Begin()
	t.put(c, catalog.Content{Kind: iceberg.EntryContentData}, Columns(), idRows(ids))
	c.Rows = int64(len(ids))
	return c
}

// Finish commits a change, and ends its write.
func (t *Table) Finish(c *commit.Change) error {
	defer c.Write.End(t.T.Context())
	defer func() { _ = t.WriteHint(t.T.Context()) }()
	_, err := t.Commit(t.T.Context(), c)
	return err
}

// Append commits one data file, and returns its path.
func (t *Table) Append(ids ...int64) string {
	c := t.Stage(ids...)
	require.NoError(t.T, t.Finish(c))
	return c.Add[0].FilePath()
}

// AppendInSeries commits one data file through Committer.Run. beforeCommit, if set, is called once the file is stored.
func (t *Table) AppendInSeries(series *commit.Series, id int64, beforeCommit func(*commit.Change)) error {
	c := &commit.Change{Kind: commit.Batch, Shape: t.shape()}
	_, err := t.Run(t.T.Context(), commit.Transaction{
		Policy: t.Policy,
		Change: c,
		Base:   t.Newest(),
		Owner:  t.Owner,
		Series: series,
		WriteFiles: func(context.Context, *catalog.Table) error {
			t.put(c, catalog.Content{Kind: iceberg.EntryContentData}, Columns(), idRows([]int64{id}))
			if beforeCommit != nil {
				beforeCommit(c)
			}
			return nil
		},
	})
	return err
}

// StageDeleteAt starts a change that deletes rows of a file by position.
func (t *Table) StageDeleteAt(path string, positions ...int64) *commit.Change {
	c := t.Begin()
	var rows [][]byte
	for _, position := range positions {
		rows = append(rows, datafile.AppendDelete(nil, []byte(path), position))
	}
	t.put(c, catalog.Content{Kind: iceberg.EntryContentPosDeletes}, datafile.PositionSchema(), rows)
	c.Operation = commit.Delete
	c.Needs = []string{path}
	return c
}

// DeleteAt commits one position delete file for a row in each of several files.
func (t *Table) DeleteAt(positions map[string]int64) {
	c := t.Begin()
	var rows [][]byte
	for _, path := range slices.Sorted(maps.Keys(positions)) {
		rows = append(rows, datafile.AppendDelete(nil, []byte(path), positions[path]))
	}
	t.put(c, catalog.Content{Kind: iceberg.EntryContentPosDeletes}, datafile.PositionSchema(), rows)
	c.Operation = commit.Delete
	require.NoError(t.T, t.Finish(c))
}

// Delete commits an equality delete.
func (t *Table) Delete(ids ...int64) {
	c := t.Begin()
	t.put(c, catalog.Content{Kind: iceberg.EntryContentEqDeletes, EqualityIDs: []int{1}}, Columns(), idRows(ids))
	c.Operation = "delete"
	require.NoError(t.T, t.Finish(c))
}

// Files returns the table's live files.
func (t *Table) Files() []catalog.File {
	head := t.Newest()
	files, err := head.LiveFiles(t.T.Context(), head.Current())
	require.NoError(t.T, err)
	return files
}

// IDs returns the ids in the table, in order.
func (t *Table) IDs() []int64 {
	ids := []int64{}
	require.NoError(t.T, scan.Files(t.T.Context(), t.Newest(), t.Files(), Columns(), func(r []byte) error {
		word, _ := row.Word(r, 1)
		ids = append(ids, int64(word))
		return nil
	}))
	slices.Sort(ids)
	return ids
}
