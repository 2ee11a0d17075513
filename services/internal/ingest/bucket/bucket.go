// Package bucket finds the rows of a mirror that its KV bucket no longer has.
//
// A key can leave a bucket with no message to say so: its value expires with no marker, the marker of its delete is
// compacted before it is read, the stream is purged, or the bucket is made again. No sequence tells those from an
// overwritten value, so the table is compared with the bucket.
package bucket

import (
	"context"
	"hash/maphash"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/kv"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// Comparison is one comparison of a table with its bucket.
type Comparison struct {
	Stream bus.Stream
	// Info is the stream just before the comparison.
	Info *jetstream.StreamInfo
	// Table has committed the stream's messages through Position, and none after it.
	Table    *catalog.Table
	Position uint64
}

// Difference is a row that is not from its key's last message.
type Difference struct {
	// Subject is the key's, and Last is its last message. That has no Sequence if the key has none.
	Subject string
	Last    bus.Stored
}

// Run calls each with the differences. It leaves out the keys that have a message after Position, which will be read.
func (c Comparison) Run(ctx context.Context, each func(Difference) error) error {
	if !c.Table.Exists() || !c.Table.MayHaveRows() {
		return nil
	}
	listed, err := c.list(ctx)
	if err != nil {
		return err
	}
	return c.eachRow(ctx, func(key string, revision uint64) error {
		if c.agrees(revision, listed.revisions[listed.digest(key)]) {
			return nil
		}
		// The listing misses a key that is overwritten meanwhile, so only the stream's own answer counts.
		subject := kv.Subject(listed.bucket, key)
		if _, _, valid := kv.ParseSubject(subject); !valid {
			return nil // only an engine can have written the row
		}
		last, err := c.Stream.Last(ctx, subject)
		if err != nil || c.agrees(revision, last.Sequence) {
			return err
		}
		return each(Difference{Subject: subject, Last: last})
	})
}

// agrees reports whether a row needs no repair, given the sequence of its key's last message, or 0.
func (c Comparison) agrees(revision, last uint64) bool {
	return last != 0 && (last == revision || last > c.Position)
}

// listing has the last sequence of each key, by a digest of the key.
type listing struct {
	seed      maphash.Seed
	revisions map[uint64]uint64
	// bucket is the one that the subjects name. In a bucket that mirrors another, that is the other.
	bucket string
}

func (l *listing) digest(key string) uint64 { return maphash.String(l.seed, key) }

func (c Comparison) list(ctx context.Context) (*listing, error) {
	l := &listing{seed: maphash.MakeSeed(), revisions: map[uint64]uint64{}}
	all := bus.Range{Through: c.Info.State.LastSeq, Filters: []string{">"}}
	err := c.Stream.Read(ctx, all, true, func(m jetstream.Msg, meta *jetstream.MsgMetadata) error {
		if bucket, key, ok := kv.ParseSubject(m.Subject()); ok {
			l.bucket = bucket
			l.revisions[l.digest(key)] = meta.Sequence.Stream
		}
		return nil
	})
	if err != nil || l.bucket != "" {
		return l, err
	}

	newest, err := c.Stream.Last(ctx, ">")
	bucket, _, ok := kv.ParseSubject(newest.Subject)
	if !ok {
		bucket = c.Stream.Name // the bucket has no key, so a lookup under any name finds that
	}
	l.bucket = bucket
	return l, err
}

// eachRow gives the key of each row, with its revision or 0.
func (c Comparison) eachRow(ctx context.Context, each func(key string, revision uint64) error) error {
	columns := c.Table.Columns()
	paths := []schema.Path{columns.Find(kv.KeyColumn)}
	if paths[0] == nil {
		return nil // the table has had only rejects
	}
	if path := columns.Find(kv.RevisionColumn); path != nil {
		paths = append(paths, path)
	}
	root := columns.Select(paths...)
	keyPath := root.Find(kv.KeyColumn)
	revisionPath := root.Find(kv.RevisionColumn)

	files, err := c.Table.LiveFiles(ctx, c.Table.Current())
	if err != nil {
		return err
	}
	return scan.Files(ctx, c.Table, files, root, func(r []byte) error {
		at := row.Seek(root, r, keyPath)
		if at < 0 {
			return nil
		}
		key, _ := row.Bytes(r, at)
		return each(string(key), revisionIn(root, r, revisionPath))
	})
}

func revisionIn(root *schema.Field, r []byte, path schema.Path) uint64 {
	if path == nil {
		return 0
	}
	at := row.Seek(root, r, path)
	if at < 0 {
		return 0
	}
	revision, _ := row.Word(r, at)
	return revision
}
