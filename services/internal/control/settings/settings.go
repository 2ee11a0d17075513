// Package settings is the registry of keys, and the pure functions that turn what a user wrote into
// each table's effective settings.
//
//	Load       files              -> entries, as written
//	Normalize  entries            -> entries under their registered keys, each value checked
//	Resolve    entries, a table   -> every key's value, with where it came from
//	Parse      values             -> Table, typed
package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/dataexpiry"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// Table is one table's effective settings. It never changes.
type Table struct {
	// Values are what the fields were parsed from.
	Values map[string]string

	MergeOnRead bool
	// TargetFormat is what maintenance writes, and LandingFormat what the writer does.
	TargetFormat, LandingFormat datafile.Format
	CommitInterval              time.Duration
	SourceStream                string
	SourceSubjects              []string
	Routes                      []subject.Route
	// Bucket is empty unless the table mirrors a KV bucket. SourceStream is then its stream.
	Bucket string
	// Postgres is empty unless the table mirrors the PostgreSQL table of this name.
	Postgres    string
	postgresKey []string
	// SourceStart is where a new table starts. It is zero for all, and SourceNew is set for new.
	SourceStart              time.Time
	SourceNew, SourceColumns bool
	SourceHeaders            []string
	RejectsKeep              time.Duration
	Shards                   int
	IngestKeep               time.Duration
	PartitionBy              []partition.Term
	// Pins are by the column's dotted name in lower case.
	Pins       map[string]schema.Pin
	OnMismatch string

	// RecordKey is empty unless the table is keyed. Ordering is empty for stream order.
	RecordKey, Ordering []string
	// KeyPerPartition is set if a key is unique only within its partition.
	KeyPerPartition bool
	DeleteKeep      time.Duration
	// DedupeBy has the columns of an event's id, if the table drops duplicates. It then has no RecordKey.
	DedupeBy []string

	Transforms transform.Settings
	// HashGeneration numbers the hash keys that the table has had.
	HashGeneration   int
	MostRoutedTables int

	Metadata        bool
	Optimistic      bool
	Lock            LockKind
	FailedWrites    string
	Heartbeat       time.Duration
	HeartbeatMisses int

	Maintenance Maintenance
	DataExpiry  dataexpiry.Options
	Failure     Failure
	// The hooks are in the order of their names.
	PreHooks, PostHooks []Hook

	hudi   hudiKeys
	format formatSettings
}

// Reads reports whether the table is fed by a stream of the user's.
func (t *Table) Reads(table events.Table) bool { return t.Source().Feeds(table) }

// Source is the part of the settings that says which messages the table takes.
func (t *Table) Source() checkpoint.Source {
	return checkpoint.Source{
		Shards:   t.Shards,
		Stream:   t.SourceStream,
		Subjects: t.SourceSubjects,
		Routes:   t.Routes,
		Bucket:   t.Bucket,
		FromTime: t.SourceStart,
		FromNew:  t.SourceNew,
	}
}

// AsyncCompaction reports whether avro-optimizer compacts the table, rather than its writer.
func (t *Table) AsyncCompaction() bool {
	return (t.MergeOnRead && !t.Maintenance.CompactInline || t.Maintenance.ClusterAsync) && !t.NamesFiles()
}

// NamesFiles reports whether the writer's updates rewrite files or delete from them by position. Its index then has each
// row's place, and must follow the rows that compaction moves. So compaction runs in the writer.
func (t *Table) NamesFiles() bool {
	return t.mayUpdate() && !t.MergeOnRead || t.DeletesByPosition()
}

// mayUpdate reports whether the writer may replace rows. A mirror of PostgreSQL can get a key before its settings do.
func (t *Table) mayUpdate() bool { return len(t.RecordKey) > 0 || t.Postgres != "" }

// DeletesByPosition reports whether the table is keyed, and merges on read with position deletes in place of equality
// deletes. That is so if it lands as Parquet, or if a field inside a struct tells its rows apart: many releases of Trino
// fail on equality deletes by such a field.
func (t *Table) DeletesByPosition() bool {
	if !t.mayUpdate() || !t.MergeOnRead {
		return false
	}
	isNested := func(name string) bool { return strings.Contains(name, ".") }
	nestedScope := t.KeyPerPartition && slices.ContainsFunc(t.PartitionBy, func(term partition.Term) bool { return isNested(term.Column) })
	return t.LandingFormat == datafile.Parquet || nestedScope || slices.ContainsFunc(t.RecordKey, isNested)
}

// Equal reports whether two tables have the same settings.
func (t *Table) Equal(other *Table) bool { return other != nil && maps.Equal(t.Values, other.Values) }

// Parse types the values that Resolve gave.
func Parse(values map[string]string) (*Table, error) {
	t, err := parseEach(values)
	if err != nil {
		return nil, err
	}
	return t, t.derive()
}

// parseEach looks at one key at a time.
func parseEach(values map[string]string) (*Table, error) {
	t := &Table{Values: values, Pins: map[string]schema.Pin{}}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		key, argument := lookUp(name)
		if key == nil {
			return nil, fmt.Errorf("this version of lakemill does not know the setting %s", name)
		}
		// A member of a family that is empty has been switched off.
		if values[name] == "" && key.isFamily() {
			continue
		}
		if _, err := key.set(t, argument, values[name]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return t, nil
}

// conflict is an error in how several keys go together. It is reported at the line of key.
type conflict struct {
	key     string
	problem string
}

func (c *conflict) Error() string { return c.key + ": " + c.problem }

// derive settles what depends on more than one key.
func (t *Table) derive() error {
	if err := t.checkPostgres(); err != nil {
		return err
	}
	if err := t.checkFormat(); err != nil {
		return err
	}
	if err := t.applyRowRules(); err != nil {
		return err
	}
	if len(t.SourceSubjects) > 0 && t.SourceStream == "" {
		return &conflict{keySourceSubjects, "it needs " + keySourceStream}
	}
	if err := t.deriveRoutes(); err != nil {
		return err
	}
	const mostShards = 256
	if t.Shards > mostShards {
		return &conflict{keyShards, fmt.Sprintf("it can be %d at most", mostShards)}
	}
	if t.Shards > 1 && len(t.RecordKey) > 0 {
		return &conflict{keyShards, "a keyed table has one writer, so that each key's events keep their order; remove it, or " + keyRecordKey}
	}
	if t.Shards > 1 && !t.Optimistic {
		return &conflict{keyShards, "shards commit side by side, so it needs " + keyMode + "=" + optimistic}
	}
	if t.Maintenance.KeepCount > t.Maintenance.MaxSnapshots {
		return &conflict{keyKeepCount, fmt.Sprintf("it is above %s, which is %d", keyMaxSnapshots, t.Maintenance.MaxSnapshots)}
	}
	if t.TargetFormat == datafile.Avro {
		t.Maintenance.RewriteAllAvro = false
	}
	if err := t.deriveHudiPartitions(); err != nil {
		return err
	}
	if t.Postgres != "" {
		t.KeyPerPartition = false
	}
	if err := t.checkBucket(); err != nil {
		return err
	}
	if err := t.checkTransforms(); err != nil {
		return err
	}
	if err := t.checkDedupe(); err != nil {
		return err
	}
	if err := t.checkDataExpiry(); err != nil {
		return err
	}
	if err := t.deriveHeaders(); err != nil {
		return err
	}
	return t.deriveHooks()
}
