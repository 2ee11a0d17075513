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

// existedID is the field that tells whether the key had a row. No table's ids come near it.
const existedID = math.MaxInt32 - 200

// Key is one deleted key.
type Key struct {
	// Row has the key's and the ordering columns, as a row of the stub schema.
	Row []byte
	// Existed is false if the table had no row for the key.
	Existed bool
}

// File is the deleted keys of one write.
type File struct {
	Name string
	// After is the sequence number that the write followed, and At its time.
	After int64
	At    time.Time
}

func parse(key string) (f File, ok bool) {
	f.Name = path.Base(key)
	var millis int64
	_, err := fmt.Sscanf(strings.TrimPrefix(f.Name, commit.WriteOf(key)), "%d-%d.avro", &f.After, &millis)
	f.At = time.UnixMilli(millis)
	return f, err == nil && strings.HasSuffix(key, ".avro")
}

func fileSchema(stub *schema.Field) *schema.Field {
	root := schema.Empty()
	root.Children = append([]*schema.Field{{ID: existedID, Name: "_lakemill_existed", Required: true, Type: schema.Type{Kind: schema.Boolean}}},
		&schema.Field{ID: existedID - 1, Name: "key", Required: true, Type: stub.Type, Children: stub.Children})
	return root
}

// Put stores a write's file, and returns its name for the commit.
func Put(ctx context.Context, files store.Store, write *commit.Write, stub *schema.Field, keys []Key, at time.Time) (string, error) {
	var data bytes.Buffer
	writer, err := datafile.NewWriter(datafile.Avro, &data, fileSchema(stub))
	var r []byte
	for i := 0; i < len(keys) && err == nil; i++ {
		existed := uint64(0)
		if keys[i].Existed {
			existed = 1
		}
		r = append(append(row.AppendTag(row.AppendWord(row.AppendTag(r[:0], 0), existed), 1), keys[i].Row...), row.End)
		err = writer.Write(r)
	}
	if err == nil {
		_, err = writer.Close()
	}
	if err != nil {
		return "", err
	}
	key := write.DeletedKey(fmt.Sprintf("%d-%d.avro", write.Sequence, at.UnixMilli()))
	return path.Base(key), files.Put(ctx, key, store.Bytes(data.Bytes()))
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
		existed, at := row.Word(r, 1)
		stopped = each(Key{r[at+1 : len(r)-1], existed != 0})
		return stopped
	})
	if err != nil && stopped == nil {
		return catalog.Damaged(table.Files().URL(key), err)
	}
	return err
}

// Of returns a snapshot's file, if it has one.
func Of(snapshot *catalog.Snapshot) (File, bool) {
	return parse(snapshot.Summary()[commit.SummaryDeletedFile])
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
		if ok && f.At.After(since) && f.After < head.LastSequence {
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
	unsettled, err := c.Unsettled(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(files, func(f File) bool {
		if traced.snapshots[commit.SnapshotOf(f.Name)] {
			return false
		}
		// Where the history cannot tell, a write with no marker counts: one that failed deletes its files before its marker.
		presumed := f.After < traced.unknownBefore && f.After >= state.Truncated && !unsettled[commit.WriteOf(f.Name)]
		return !presumed
	}), nil
}

// Expire deletes the files that are older than keep, also those of earlier tables of the name.
func Expire(ctx context.Context, files store.Store, head *catalog.Table, keep time.Duration) error {
	own := commit.TombstoneFolder(head.Name, head.UUID)
	objects, err := files.List(ctx, strings.TrimSuffix(own, head.UUID+"/"))
	for _, object := range objects {
		// A commit that the table does not have yet may still need its file.
		if f, ok := parse(object.Key); ok && err == nil && time.Since(f.At) >= keep && (f.After < head.LastSequence || !strings.HasPrefix(object.Key, own)) {
			err = files.Delete(ctx, object.Key)
		}
	}
	return err
}
