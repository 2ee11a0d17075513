// Package bucket finds where a mirror differs from its KV bucket.
//
// A key can leave a bucket with no message to say so: its value expires with no marker, the marker of its delete is
// compacted before it is read, the stream is purged, or the bucket is made again. No sequence tells those from an
// overwritten value, so the table is compared with the bucket. A key can also lack its row, since an engine has removed
// that, or an earlier filter has left it out.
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

// Findings are told what a comparison finds.
type Findings struct {
	// Stale gets each row that is not from its key's last message.
	Stale func(Difference) error
	// Rowless gets each key's last value that has neither a row nor a reject. The values that the table's filter leaves out
	// are among them, so they can be many. If Rowless is nil, they are not looked for.
	Rowless func(jetstream.Msg, *jetstream.MsgMetadata) error
}

// Run leaves out the keys that have a message after Position, which will be read.
func (c Comparison) Run(ctx context.Context, findings Findings) error {
	wantsRowless := findings.Rowless != nil && c.Position > 0
	if !c.Table.Exists() || !c.Table.MayHaveRows() && !wantsRowless {
		return nil
	}
	listed, err := c.list(ctx)
	if err != nil {
		return err
	}
	if err := c.findStale(ctx, listed, findings.Stale); err != nil {
		return err
	}
	if !wantsRowless {
		return nil
	}
	return c.findRowless(ctx, listed, findings.Rowless)
}

// findStale also takes each key that has a row out of the listing.
func (c Comparison) findStale(ctx context.Context, listed *listing, each func(Difference) error) error {
	return c.eachRow(ctx, func(key string, revision uint64) error {
		if c.agrees(revision, listed.take(key)) {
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

// listing has the last sequence of each key, by a digest of the key. It lacks the keys whose delete the table has read.
type listing struct {
	seed      maphash.Seed
	revisions map[uint64]uint64
	// bucket is the one that the subjects name. In a bucket that mirrors another, that is the other.
	bucket string
}

func (l *listing) digest(key string) uint64 { return maphash.String(l.seed, key) }

// take removes a key, and returns its last sequence, or 0.
func (l *listing) take(key string) uint64 {
	digest := l.digest(key)
	revision := l.revisions[digest]
	delete(l.revisions, digest)
	return revision
}

func (c Comparison) list(ctx context.Context) (*listing, error) {
	l := &listing{seed: maphash.MakeSeed(), revisions: map[uint64]uint64{}}
	all := bus.Range{Through: c.Info.State.LastSeq, Filters: []string{">"}}
	err := c.Stream.Read(ctx, all, true, func(m jetstream.Msg, meta *jetstream.MsgMetadata) error {
		bucket, key, ok := kv.ParseSubject(m.Subject())
		if !ok {
			return nil
		}
		l.bucket = bucket
		// A delete that is still to be read is listed, so that the server need not be asked about its row.
		if kv.Deletes(m.Headers()) && meta.Sequence.Stream <= c.Position {
			delete(l.revisions, l.digest(key))
		} else {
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
	if paths[0] == nil || !c.Table.MayHaveRows() {
		return nil // it has no key column if it has had only rejects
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
