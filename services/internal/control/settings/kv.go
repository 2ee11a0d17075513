package settings

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/kv"
)

const keyKV = "lakemill.source.kv"

var bucketName = regexp.MustCompile(`^[\w-]*$`)

func kvKey() *Key {
	return &Key{
		Name: keyKV,
		Doc:  "Makes one table a [mirror of this KV bucket](kv.md), keyed by `_key`.",
		kind: typed("a bucket's name", func(t *Table) *string { return &t.Bucket }, func(text string) (string, string, error) {
			return text, text, allowedIf(bucketName.MatchString(text))
		}),
	}
}

// impliedByBucket has the values that a mirror needs of other keys.
func impliedByBucket(bucket string) []Entry {
	return []Entry{
		{Key: keySourceStream, Value: kv.Stream(bucket)},
		{Key: keySourceSubjects},
		{Key: keySourceStart, Value: "all"},
		{Key: keyRecordKey, Value: kv.KeyColumn},
		{Key: keyOrdering},
	}
}

// fillFromBucket gives a mirror the values that it needs, in place of those that are meant for all tables or for its
// namespace. It leaves the table's own entries, which checkBucket refuses if they differ.
func (r *Resolved) fillFromBucket(entries []Entry, table events.Table) {
	bucket := r.line(keyKV).Value
	if bucket == "" {
		return
	}
	for _, implied := range impliedByBucket(bucket) {
		line := r.line(implied.Key)
		isOwn := slices.ContainsFunc(entries, Entry{Table: table, Key: implied.Key}.SameKey)
		if !isOwn && line.Value != implied.Value {
			line.replace(implied.Value, OriginDefault, "the table mirrors a bucket")
		}
	}
}

// checkBucket refuses the keys that would keep a mirror from having one row for each key of its bucket.
func (t *Table) checkBucket() error {
	if t.Bucket == "" {
		return nil
	}
	refuse := func(other string) error {
		return &conflict{keyKV, "a mirror has the last value of each key of its bucket, so it cannot have " + other}
	}
	for _, implied := range impliedByBucket(t.Bucket) {
		if value := t.Values[implied.Key]; value != implied.Value {
			return refuse(implied.Key + "=" + value)
		}
	}
	for _, key := range []string{"lakemill.route-by", "lakemill.transform.unnest", keyDeleteFilter, keyDedupeBy} {
		if t.Values[key] != "" {
			return refuse(key + "; give that an empty value for this table")
		}
	}
	switch {
	case t.Debezium():
		return refuse("Debezium's envelope")
	case len(t.RecordKey) == 0:
		return refuse(keyOperation + "=" + t.Values[keyOperation])
	case t.KeyPerPartition:
		return refuse("keys that are unique only in a partition; set " + keyIndexType + "=GLOBAL_SIMPLE")
	}
	if err := t.reserveMirrorColumn(kv.KeyColumn, schema.String); err != nil {
		return err
	}
	return t.reserveMirrorColumn(kv.RevisionColumn, schema.Long)
}

// reserveMirrorColumn pins a column by which a mirror is compared with its bucket, and refuses what would change it.
func (t *Table) reserveMirrorColumn(column string, kind schema.Kind) error {
	changed := slices.Concat(t.Transforms.Hash, t.Transforms.Drop)
	var names []string
	for _, path := range changed {
		names = append(names, string(path))
	}
	for _, computed := range t.Transforms.Set {
		names = append(names, computed.Name)
	}
	for name := range t.Pins {
		names = append(names, name)
	}
	for _, name := range names {
		if top, _, _ := strings.Cut(name, "."); strings.EqualFold(top, column) {
			return &conflict{keyKV, "a mirror is compared with its bucket by " + column + ", so that cannot be set, hashed, dropped or pinned"}
		}
	}
	t.Pins[column] = schema.Pin{Type: schema.Type{Kind: kind}}
	return nil
}
