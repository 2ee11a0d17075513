package committest

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// Edit is what an engine does to a table's metadata in one commit.
type Edit func(next *catalog.Metadata)

// Propose commits an engine's edits the way the gateway does.
func (t *Table) Propose(edits ...Edit) error {
	proposal := func(head *catalog.Table) (*catalog.Metadata, error) { return edited(head, edits), nil }
	policy := commit.Policy{Optimistic: true, MirrorsPostgres: t.Policy.MirrorsPostgres}
	_, err := t.Run(t.T.Context(), commit.Transaction{Policy: policy, Outbox: noOutbox{}, Proposal: proposal})
	return err
}

// noOutbox announces nothing.
type noOutbox struct{}

func (noOutbox) Publish(context.Context, *catalog.Table) error { return nil }

func (noOutbox) PublishedThrough(*catalog.Table) int64 { return 0 }

// Impose commits an engine's edits past every check of lakemill's, as happens in a REST catalog.
func (t *Table) Impose(edits ...Edit) {
	head := t.Newest()
	_, err := t.Catalog.Commit(t.T.Context(), head, edited(head, edits))
	require.NoError(t.T, err)
	t.Newest()
}

func edited(head *catalog.Table, edits []Edit) *catalog.Metadata {
	next := head.Clone()
	for _, edit := range edits {
		edit(next)
	}
	return next
}

// SetBranch makes a branch or moves it. On main that is a rollback.
func SetBranch(name string, snapshotID int64) Edit {
	return func(next *catalog.Metadata) {
		next.Refs[name] = catalog.Ref{SnapshotID: snapshotID, Type: "branch"}
		if name == catalog.MainBranch {
			next.CurrentSnapshotID = snapshotID
		}
	}
}

// SetColumns gives the table a new schema.
func SetColumns(root *schema.Field) Edit {
	return func(next *catalog.Metadata) {
		next.CurrentSchemaID = next.Schemas[len(next.Schemas)-1].ID + 1
		next.Schemas = append(next.Schemas, catalog.NewSchema(schema.Stored{ID: next.CurrentSchemaID, Root: root}))
		next.LastColumnID = max(next.LastColumnID, root.MaxID())
	}
}

// SortBy gives the table a new default sort order.
func SortBy(fieldID int) Edit {
	return func(next *catalog.Metadata) {
		field := catalog.SortField{SourceID: fieldID, Transform: "identity", Direction: "asc", NullOrder: "nulls-first"}
		next.DefaultSortOrderID = len(next.SortOrders)
		next.SortOrders = append(next.SortOrders, catalog.SortOrder{ID: next.DefaultSortOrderID, Fields: []catalog.SortField{field}})
	}
}

// Insert writes a data file now, and returns the edit that appends it to main. The file has no column
// statistics, and the snapshot's summary has no counts: Iceberg requires neither.
func (t *Table) Insert(format datafile.Format, root *schema.Field, rows ...[]byte) Edit {
	var data bytes.Buffer
	writer, err := datafile.NewWriter(format, &data, root)
	require.NoError(t.T, err)
	for _, r := range rows {
		require.NoError(t.T, writer.Write(r))
	}
	summary, err := writer.Close()
	require.NoError(t.T, err)
	summary.Columns = nil
	file, err := catalog.NewFile(t.putEngineFile("data", data.Bytes()), format, t.Spec, nil, summary)
	require.NoError(t.T, err)
	return func(next *catalog.Metadata) { t.appendFile(next, file) }
}

func (t *Table) putEngineFile(folder string, data []byte) (url string) {
	key := fmt.Sprintf("%s%s/engine%d", catalog.Folder(Name), folder, rand.Int64())
	require.NoError(t.T, t.Store.Put(t.T.Context(), key, store.Bytes(data)))
	return t.Store.URL(key)
}

func (t *Table) appendFile(next *catalog.Metadata, file catalog.File) {
	next.LastSequence++
	fields := catalog.SnapshotFields{
		ID: rand.Int64(), ParentID: new(next.CurrentSnapshotID), Sequence: next.LastSequence,
		TimestampMS: time.Now().UnixMilli(), SchemaID: next.CurrentSchemaID,
	}
	columns, err := next.SchemaByID(next.CurrentSchemaID).Iceberg()
	require.NoError(t.T, err)
	var encoded bytes.Buffer
	writer, err := iceberg.NewManifestWriter(2, &encoded, *iceberg.UnpartitionedSpec, columns, fields.ID)
	require.NoError(t.T, err)
	require.NoError(t.T, writer.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &fields.ID, nil, nil, file.DataFile)))
	require.NoError(t.T, writer.Close())
	manifest, err := writer.ToManifestFile(t.putEngineFile("metadata", encoded.Bytes()), int64(encoded.Len()))
	require.NoError(t.T, err)

	inherited, err := t.Head().Manifests(t.T.Context(), next.Current())
	require.NoError(t.T, err)
	manifests := append([]iceberg.ManifestFile{manifest}, inherited...)
	var list bytes.Buffer
	require.NoError(t.T, iceberg.WriteManifestList(2, &list, fields.ID, fields.ParentID, &fields.Sequence, 0, manifests))
	fields.ManifestList = t.putEngineFile("metadata", list.Bytes())
	next.Snapshots = append(next.Snapshots, catalog.NewSnapshot(fields, catalog.Summary{"operation": commit.Append}))
	SetBranch(catalog.MainBranch, fields.ID)(next)
}

// With returns the columns and one more.
func With(root *schema.Field, id int, name string, kind schema.Kind) *schema.Field {
	grown := root.Clone()
	grown.Children = append(grown.Children, &schema.Field{ID: id, Name: name, Type: schema.Type{Kind: kind}})
	return grown
}

// Row makes a row of ints for long columns, float64s for double ones and strings.
func Row(values ...any) (r []byte) {
	for i, value := range values {
		r = row.AppendTag(r, i)
		switch v := value.(type) {
		case int:
			r = row.AppendWord(r, uint64(v))
		case float64:
			r = row.AppendWord(r, math.Float64bits(v))
		case string:
			r = row.AppendBytes(r, []byte(v))
		}
	}
	return append(r, row.End)
}

// StageRows starts a change with one data file, whose columns follow those that the table has now.
func (t *Table) StageRows(root *schema.Field, rows ...[]byte) *commit.Change {
	c := t.Begin()
	head := t.Head()
	c.Before = head.Columns()
	c.LastColumnIDBefore = head.LastColumnID
	c.Columns = root
	c.LastColumnID = max(head.LastColumnID, root.MaxID())
	t.put(c, catalog.Content{Kind: iceberg.EntryContentData}, root, rows)
	return c
}

// StageRewrite starts a change that replaces every file with one of these rows.
func (t *Table) StageRewrite(root *schema.Field, rows ...[]byte) *commit.Change {
	c := t.StageRows(root, rows...)
	c.Operation = commit.Overwrite
	for _, file := range t.Files() {
		c.Remove = append(c.Remove, file.FilePath())
	}
	return c
}

// RequireRows compares the table's rows with JSON objects, given in the order of their text.
func (t *Table) RequireRows(want ...string) {
	t.T.Helper()
	files := t.Files()
	head := t.Head()
	var got []string
	require.NoError(t.T, scan.Files(t.T.Context(), head, files, head.Columns(), func(r []byte) error {
		text, _ := row.AppendJSON(nil, head.Columns(), r, 0)
		got = append(got, string(text))
		return nil
	}))
	slices.Sort(got)
	require.JSONEq(t.T, "["+strings.Join(want, ",")+"]", "["+strings.Join(got, ",")+"]")
}

// WithSnapshot returns metadata with one more snapshot on main. The snapshot has no manifest list.
func WithSnapshot(base *catalog.Metadata, id int64) *catalog.Metadata {
	next := base.Clone()
	if len(next.Schemas) == 0 {
		next.Schemas = []*catalog.Schema{catalog.NewSchema(schema.Stored{Root: Columns()})}
		next.LastColumnID = 1
	}
	next.LastSequence++
	fields := catalog.SnapshotFields{ID: id, Sequence: next.LastSequence}
	next.Snapshots = append(next.Snapshots, catalog.NewSnapshot(fields, catalog.Summary{"operation": "append"}))
	next.SnapshotLog = append(next.SnapshotLog, catalog.SnapshotLogEntry{SnapshotID: id})
	SetBranch(catalog.MainBranch, id)(next)
	return next
}
