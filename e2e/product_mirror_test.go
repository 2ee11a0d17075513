package e2e

// The model test's mirror: a table that follows a KV bucket of Protobuf values.

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
)

const (
	productMirror = "kv.mirror"
	productBucket = "MIRRORED"
)

// mirrorModel is the bucket, with the value that each key has in it.
type mirrorModel struct {
	bucket jetstream.KeyValue
	values map[string]mirroredValue
	// counter is the name of the schema's third field, and version counts the schemas.
	counter string
	version int
}

type mirroredValue struct {
	id    int64
	part  string
	count int
}

func (v mirroredValue) encode() []byte {
	body := protowire.AppendTag(nil, 1, protowire.VarintType)
	body = protowire.AppendVarint(body, uint64(v.id))
	body = protowire.AppendTag(body, 2, protowire.BytesType)
	body = protowire.AppendString(body, v.part)
	body = protowire.AppendTag(body, 3, protowire.VarintType)
	return protowire.AppendVarint(body, uint64(v.count))
}

// changeBucket checks the mirror against the earlier changes, and leaves the new ones waiting for the next step.
func (r *productRun) changeBucket() {
	if r.mirror.bucket == nil {
		r.beginMirror()
	}
	r.requireMirror()
	for range r.between(2, 8) {
		r.changeKey(fmt.Sprint("k", r.IntN(5)))
	}
	if r.oneIn(3) {
		r.note("the bucket's delete markers are removed")
		require.NoError(r.t, r.mirror.bucket.PurgeDeletes(r.ctx(), jetstream.DeleteMarkersOlderThan(-1)))
	}
}

func (r *productRun) beginMirror() {
	bucket, err := r.js.CreateKeyValue(r.ctx(), jetstream.KeyValueConfig{Bucket: productBucket, History: uint8(r.between(1, 2))})
	require.NoError(r.t, err)
	r.mirror = mirrorModel{bucket: bucket, values: map[string]mirroredValue{}}
	const own = "table." + productMirror + "."
	r.setAll(own+"lakemill.source.kv="+productBucket, own+"lakemill.source.format=protobuf", r.nextMirrorSchema(),
		own+"hoodie.table.type="+r.oneOf("COPY_ON_WRITE", "MERGE_ON_READ"))
	r.putKey("first")
}

// nextMirrorSchema returns the setting for a schema whose third field has a new name.
func (r *productRun) nextMirrorSchema() string {
	r.mirror.version++
	r.mirror.counter = fmt.Sprint("count_v", r.mirror.version)
	text := fmt.Sprintf(`syntax = "proto3"; message Value { int64 id = 1; string part = 2; int64 %s = 3; }`, r.mirror.counter)
	return "table." + productMirror + ".lakemill.source.schema=" + r.file("value.proto", text)
}

// renameMirroredField must keep the values of the rows that are not written again.
func (r *productRun) renameMirroredField() {
	r.changeBucket()
	r.setAll(r.nextMirrorSchema())
	// A flush hands the writer the new schema, and the next value then renames the column.
	r.flushMirror()
	r.putKey("k0")
}

func (r *productRun) putKey(key string) {
	r.lastID++
	value := mirroredValue{id: r.lastID, part: r.oneOf("a", "b", "c"), count: r.IntN(100)}
	r.note("the bucket's %s is %+v", key, value)
	_, err := r.mirror.bucket.Put(r.ctx(), key, value.encode())
	require.NoError(r.t, err)
	r.mirror.values[key] = value
}

func (r *productRun) changeKey(key string) {
	var err error
	switch r.oneOf("put", "put", "put", "deleted", "purged", "broken") {
	case "put":
		r.putKey(key)
		return
	case "deleted":
		err = r.mirror.bucket.Delete(r.ctx(), key)
	case "purged":
		err = r.mirror.bucket.Purge(r.ctx(), key)
	case "broken":
		_, err = r.mirror.bucket.Put(r.ctx(), key, []byte{0x12, 0x7f})
	}
	require.NoError(r.t, err)
	r.note("the bucket's %s has no sound value", key)
	delete(r.mirror.values, key)
}

// flushMirror tries again, since a store fault of an earlier step may have failed the table for a while.
func (r *productRun) flushMirror() {
	eventually(r.t, "a flush of the mirror", func() bool {
		err := r.client.Flush(r.ctx(), productMirror)
		if err != nil {
			r.note("the flush of the mirror fails: %v", err)
		}
		return err == nil
	})
}

func (r *productRun) requireMirror() {
	if r.mirror.bucket == nil {
		return
	}
	r.flushMirror()
	var want, got []string
	for _, key := range slices.Sorted(maps.Keys(r.mirror.values)) {
		value := r.mirror.values[key]
		want = append(want, fmt.Sprintln(key, value.id, value.part, value.count))
	}
	stored := r.readTable(newProductTable(productMirror))
	for _, row := range stored.rows {
		named := stored.named(row)
		got = append(got, fmt.Sprintln(named["_key"], named["id"], named["part"], named[r.mirror.counter]))
	}
	require.ElementsMatch(r.t, want, got, "the mirror's rows")
	r.checkMirrorFollowers(productMirror, stored)
	r.outcome("the mirror equalled its bucket")
}
