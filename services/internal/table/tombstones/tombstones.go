// Package tombstones stores the keys that each commit to a keyed table deletes, with their ordering
// values. Iceberg forgets a deleted row, and a late, older event must still lose to its delete.
package tombstones

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// existedID is the field that tells whether the key had a row, and keyID the struct with the key. No table's ids come near them.
const (
	existedID = math.MaxInt32 - 200
	keyID     = existedID - 1
)

// Key is one deleted key.
type Key struct {
	// Row has the key's and the ordering columns, as a row of the key tuple's schema.
	Row []byte
	// Existed is false if the table had no row for the key.
	Existed bool
}

// File is the tombstone file of one write. Its name is the write's, followed by <After>-<At in milliseconds>.avro.
type File struct {
	Name string
	// After is the sequence number that the write followed, and At its time.
	After int64
	At    time.Time
}

// parse reads a file's name, and reports false if it is no tombstone file's.
func parse(key string) (f File, ok bool) {
	f.Name = path.Base(key)
	var millis int64
	_, err := fmt.Sscanf(strings.TrimPrefix(f.Name, commit.WriteOf(key)), "%d-%d", &f.After, &millis)
	f.At = time.UnixMilli(millis)
	return f, err == nil && strings.HasSuffix(key, ".avro")
}

// fileSchema is that of a tombstone file: whether the key had a row, and then the key tuple as a struct.
func fileSchema(keyTuple *schema.Field) *schema.Field {
	root := schema.Empty()
	root.Children = []*schema.Field{
		{ID: existedID, Name: "_lakemill_existed", Required: true, Type: schema.Type{Kind: schema.Boolean}},
		{ID: keyID, Name: "key", Required: true, Type: keyTuple.Type, Children: keyTuple.Children},
	}
	return root
}

// appendRow appends the key as a row of fileSchema.
func (k Key) appendRow(r []byte) []byte {
	var existed uint64
	if k.Existed {
		existed = 1
	}
	r = row.AppendTag(r, 0)
	r = row.AppendWord(r, existed)
	r = row.AppendTag(r, 1)
	r = append(r, k.Row...)
	return append(r, row.End)
}

// keyOf undoes appendRow. Both columns are required, and each has a tag of one byte.
func keyOf(r []byte) Key {
	existed, next := row.Word(r, 1)
	return Key{Row: r[next+1 : len(r)-1], Existed: existed != 0}
}

// Put stores a write's tombstone file, and returns its name for the commit.
func Put(ctx context.Context, files store.Store, write *commit.Write, keyTuple *schema.Field, keys []Key, at time.Time) (string, error) {
	data, err := encode(keyTuple, keys)
	if err != nil {
		return "", err
	}
	key := write.TombstoneKey(fmt.Sprintf("%d-%d.avro", write.Sequence, at.UnixMilli()))
	return path.Base(key), files.Put(ctx, key, store.Bytes(data))
}

func encode(keyTuple *schema.Field, keys []Key) ([]byte, error) {
	var data bytes.Buffer
	writer, err := datafile.NewWriter(datafile.Avro, &data, fileSchema(keyTuple))
	if err != nil {
		return nil, err
	}
	var r []byte
	for _, key := range keys {
		r = key.appendRow(r[:0])
		if err := writer.Write(r); err != nil {
			return nil, err
		}
	}
	_, err = writer.Close()
	return data.Bytes(), err
}

// Read calls each with the keys of a file, as rows of any selection of the table's columns. A row is
// valid only during its call.
func Read(ctx context.Context, table *catalog.Table, file File, columns *schema.Field, each func(Key) error) error {
	key := commit.TombstoneFolder(table.Name, table.UUID) + file.Name
	data, _, err := table.Files().Get(ctx, key)
	if err != nil {
		return err
	}
	var stopped error
	err = datafile.Read(datafile.Avro, store.Bytes(data), fileSchema(columns), func(r []byte) error {
		stopped = each(keyOf(r))
		return stopped
	})
	if err != nil && stopped == nil {
		return catalog.Damaged(table.Files().URL(key), err)
	}
	return err
}

// Of returns a snapshot's file, if it has one.
func Of(snapshot *catalog.Snapshot) (File, bool) {
	return parse(snapshot.Summary()[commit.SummaryTombstoneFile])
}

// InForce returns the files, written after a time, whose deletes hold in head's current snapshot, oldest
// first. Those of a commit that failed, was rolled back or came before a truncate do not.
func InForce(ctx context.Context, c *commit.Committer, head *catalog.Table, since time.Time) ([]File, error) {
	objects, err := c.Store.List(ctx, commit.TombstoneFolder(head.Name, head.UUID))
	if err != nil {
		return nil, err
	}
	var files []File
	for _, object := range objects {
		f, ok := parse(object.Key)
		if ok && !f.isLastRow() && f.At.After(since) && f.After < head.LastSequence {
			files = append(files, f)
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	slices.SortFunc(files, func(a, b File) int { return cmp.Compare(a.After, b.After) })

	traced, err := traceLine(ctx, head, files[0].After)
	if err != nil {
		return nil, err
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	unsettled, err := c.Unsettled(ctx, head)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(files, func(f File) bool {
		if traced.snapshots[commit.SnapshotOf(f.Name)] {
			return false
		}
		// Where the history cannot tell, a settled write counts: one that failed deletes its files before its marker.
		presumed := f.After < traced.unknownBefore && f.After >= state.Truncated && !unsettled.Has(f.Name)
		return !presumed
	}), nil
}

// Expire deletes the files that are older than keep, also those of earlier tables of the name.
func Expire(ctx context.Context, files store.Store, head *catalog.Table, keep time.Duration) error {
	own := commit.TombstoneFolder(head.Name, head.UUID)
	objects, err := files.List(ctx, strings.TrimSuffix(own, head.UUID+"/"))
	if err != nil {
		return err
	}
	for _, object := range objects {
		f, ok := parse(object.Key)
		if !ok || time.Since(f.At) < keep {
			continue
		}
		if strings.HasPrefix(object.Key, own) && f.After >= head.LastSequence {
			// A commit that the table does not have yet may still need its file.
			continue
		}
		if err := files.Delete(ctx, object.Key); err != nil {
			return err
		}
	}
	return nil
}
