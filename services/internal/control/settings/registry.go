package settings

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// The keys that code names.
const (
	keyTableType      = "hoodie.table.type"
	keyLastingFormat  = "write.format.default"
	keyLandingFormat  = "lakemill.write.format"
	keySourceStream   = "lakemill.source.stream"
	keySourceSubjects = "lakemill.source.subjects"
	keyRoute          = "lakemill.source.route"
	keyShards         = "lakemill.shards"
	keyPartitionBy    = "lakemill.partition-by"
	keyPartitionPath  = "hoodie.datasource.write.partitionpath.field"
	keyGenerator      = "hoodie.datasource.write.keygenerator.class"
	keyTimeType       = "hoodie.keygen.timebased.timestamp.type"
	keyTimeUnit       = "hoodie.keygen.timebased.timestamp.scalar.time.unit"
	keyTimeFormat     = "hoodie.keygen.timebased.output.dateformat"
	keyMode           = "hoodie.write.concurrency.mode"
	keyLockProvider   = "hoodie.write.lock.provider"
	keyFailedWrites   = "hoodie.cleaner.policy.failed.writes"
	keyRewriteAllAvro = "self-optimizing.rewrite-all-avro"
	keySortColumns    = "hoodie.clustering.plan.strategy.sort.columns"
	keyKeepCount      = "snapshot.keep.min-count"
	keyMaxSnapshots   = "lakemill.snapshot.max-count"
	keyRecordKey      = "hoodie.datasource.write.recordkey.field"
	keyOrdering       = "hoodie.datasource.write.precombine.field"
	keyIndexType      = "hoodie.index.type"
	keyTables         = "hoodie.streamer.ingestion.tablesToBeIngested"
)

// Section is a group of keys.
type Section struct {
	Title string
	Keys  []*Key
}

// Registry is every key. Validation, explanations and the reference page all come from it.
var Registry = sync.OnceValue(func() []Section {
	return []Section{
		{"Writing", writingKeys()},
		{"Keyed tables", keyedKeys()},
		{"Concurrency", concurrencyKeys()},
		{"Upkeep", upkeepKeys()},
		{"Failure policy", failureKeys()},
		{"Hooks", hookKeys()},
		{"Hudi's partitions and tables", hudiKeysSection()},
	}
})

func format(field func(*Table) *datafile.Format) kind {
	choice := oneOf(field, "parquet", "avro")
	return kind{choice.Allowed, func(t *Table, argument, text string) (string, error) {
		if strings.EqualFold(text, "orc") {
			return "", errors.New("lakemill does not write ORC")
		}
		return choice.set(t, argument, text)
	}}
}

func writingKeys() []*Key {
	return []*Key{{
		Name: keyTableType, Aliases: []string{"hoodie.datasource.write.table.type"}, Default: "COPY_ON_WRITE",
		Doc:  "`COPY_ON_WRITE` lands events in the lasting format, with upkeep in the writer. `MERGE_ON_READ` lands them as Avro, with compaction in avro-optimizer.",
		kind: either(func(t *Table) *bool { return &t.MergeOnRead }, "COPY_ON_WRITE", "MERGE_ON_READ"),
	}, {
		Name: keyLastingFormat, Default: "parquet",
		Doc:  "The table's lasting format, which upkeep writes.",
		kind: format(func(t *Table) *datafile.Format { return &t.TargetFormat }),
	}, {
		Name: keyLandingFormat,
		Doc:  "The format in which new events land. By default that follows the table type.",
		kind: format(func(t *Table) *datafile.Format { return &t.LandingFormat }),
	}, {
		Name: "lakemill.commit.interval", Default: "5s",
		Doc:  "The longest that an event waits in the writer. A full buffer commits sooner, and an idle table commits nothing.",
		kind: duration(func(t *Table) *time.Duration { return &t.CommitInterval }, time.Millisecond),
	}, {
		Name: keySourceStream,
		Doc:  "A stream of your own to read. Set for one table, it creates and feeds that table. Set for all tables, it needs a route.",
		kind: typed("a stream's name", func(t *Table) *string { return &t.SourceStream }, func(text string) (string, string, error) {
			if text == events.IngestStream {
				return "", "", errors.New("every table reads that stream already")
			}
			return text, text, allowedIf(!strings.ContainsAny(text, " \t\r\n.*>/\\"))
		}),
	}, {
		Name: keySourceSubjects,
		Doc:  "Which subjects of that stream to read. By default all.",
		kind: list("subject filters, separated by commas", func(t *Table) *[]string { return &t.SourceSubjects }, subject.CheckFilters),
	}, {
		Name: keyRoute, Job: true,
		Doc: "Sends that stream's subjects to tables. A token that the table's name does not use becomes a column.",
		kind: typed("routes such as orders.{region}.{type} -> shop.orders_{type}, separated by commas", func(t *Table) *[]subject.Route { return &t.Routes },
			func(text string) ([]subject.Route, string, error) {
				routes, err := subject.ParseRoutes(text)
				return routes, text, err
			}),
	}, {
		Name: "lakemill.source.start", Default: "all",
		Doc: "Where a subject of that stream starts. It is decided once, when the subject or its route is first set.",
		kind: kind{"all, new, or a time such as 2026-03-01 or 2026-03-01T10:00:00Z", func(t *Table, _, text string) (string, error) {
			if word, err := spell(text, []string{"all", "new"}); err == nil {
				t.SourceNew = word == "new"
				return word, nil
			}
			for _, layout := range []string{time.RFC3339Nano, time.DateOnly} {
				if at, err := time.Parse(layout, text); err == nil {
					t.SourceStart = at
					return text, nil
				}
			}
			return "", errNotAllowed
		}},
	}, {
		Name: "lakemill.source.columns", Default: "false", Doc: "Adds `_nats.subject`, `_nats.sequence` and `_nats.time` to every row.",
		kind: boolean(func(t *Table) *bool { return &t.SourceColumns }),
	}, {
		Name: "lakemill.rejects.keep", Default: "30d", Doc: "How long rejects are kept. Cleaning deletes them.",
		kind: duration(func(t *Table) *time.Duration { return &t.RejectsKeep }, 0),
	}, {
		Name: "lakemill.ingest.keep", Default: "1h",
		Doc:  "How long committed messages stay on the ingest stream.",
		kind: duration(func(t *Table) *time.Duration { return &t.IngestKeep }, 0),
	}, {
		Name: keyShards, Default: "1",
		Doc:  "How many writers share the table, by the subject's last token. It needs `optimistic_concurrency_control`.",
		kind: whole(func(t *Table) *int { return &t.Shards }, 1),
	}, {
		Name: keyPartitionBy,
		Doc:  "The table's partitions, such as `day(ts), bucket(16, user_id)`. A change applies to new files.",
		kind: typed("columns and year(c), month(c), day(c), hour(c), bucket(N, c) or truncate(N, c), separated by commas",
			func(t *Table) *[]partition.Term { return &t.PartitionBy }, func(text string) ([]partition.Term, string, error) {
				terms, err := partition.Parse(text)
				return terms, text, err
			}),
	}, {
		Name: "lakemill.column.<path>",
		Doc:  "Pins the type of a column that does not exist yet.",
		kind: kind{schema.PinSpellings, func(t *Table, path, text string) (string, error) {
			pin, err := schema.ParsePin(text)
			if strings.EqualFold(path, schema.RescuedColumn) {
				return "", fmt.Errorf("%s is lakemill's own column", path)
			}
			t.Pins[strings.ToLower(path)] = pin
			return strings.ToLower(strings.ReplaceAll(text, " ", "")), err
		}},
	}, {
		Name: "lakemill.on-mismatch", Default: "rescue",
		Doc:  "For a value that fits no column: `rescue` it into `_rescued`, `reject` the event, or `fail` the table.",
		kind: oneOf(func(t *Table) *string { return &t.OnMismatch }, "rescue", "reject", "fail"),
	}}
}

func upkeepKeys() []*Key {
	flag := func(name, value, doc string, field func(*Maintenance) *bool, aliases ...string) *Key {
		return &Key{Name: name, Aliases: aliases, Default: value, Doc: doc, kind: boolean(func(t *Table) *bool { return field(&t.Maintenance) })}
	}
	millis := func(name, value, doc string, least int64, field func(*Maintenance) *time.Duration) *Key {
		return &Key{Name: name, Default: value, Doc: doc, kind: count(func(t *Table) *time.Duration { return field(&t.Maintenance) }, time.Millisecond, "milliseconds", least)}
	}
	return []*Key{
		flag("hoodie.table.services.enabled", "true", "`false` turns off all automatic upkeep.", func(u *Maintenance) *bool { return &u.Enabled }),
		flag("hoodie.compact.inline", "false", "Compacts a `MERGE_ON_READ` table in its writer.", func(u *Maintenance) *bool { return &u.CompactInline }),
		flag("hoodie.clustering.async.enabled", "false", "Moves the compaction of any table to avro-optimizer.", func(u *Maintenance) *bool { return &u.ClusterAsync }),
		{
			Name: keySortColumns, Doc: "Rewritten files are sorted by these columns. `_hoodie_…` columns are skipped.",
			kind: list("columns, separated by commas", func(t *Table) *[]string { return &t.Maintenance.SortColumns }, nil),
		},
		flag("self-optimizing.enabled", "true", "Automatic compaction.", func(u *Maintenance) *bool { return &u.Compact }),
		flag(keyRewriteAllAvro, "false", "Any Avro file makes its partition due, and is always rewritten. Ignored when the lasting format is `avro`.",
			func(u *Maintenance) *bool { return &u.RewriteAllAvro }),
		{
			Name: "self-optimizing.target-size", Default: "134217728", Doc: "The file size to aim for, in bytes.",
			kind: whole(func(t *Table) *int64 { return &t.Maintenance.TargetSize }, 1),
		},
		{
			Name: "self-optimizing.fragment-ratio", Default: "8", Doc: "A file up to the target size divided by this is a fragment.",
			kind: whole(func(t *Table) *int64 { return &t.Maintenance.FragmentRatio }, 1),
		},
		{
			Name: "self-optimizing.min-target-size-ratio", Default: "0.75",
			Doc:  "A larger file up to the target size times this is undersized. Those merge once together they reach the target.",
			kind: ratio(func(t *Table) *float64 { return &t.Maintenance.MinTargetRatio }),
		},
		{
			Name: "self-optimizing.minor.trigger.file-count", Default: "12", Doc: "A partition's fragments merge at this count.",
			kind: whole(func(t *Table) *int { return &t.Maintenance.MinorCount }, 1),
		},
		millis("self-optimizing.minor.trigger.interval", "3600000", "Two fragments are enough this long after the last minor run, or the table's creation.", -1,
			func(u *Maintenance) *time.Duration { return &u.MinorInterval }),
		{
			Name: "self-optimizing.major.trigger.duplicate-ratio", Default: "0.1", Doc: "A file is rewritten when more than this share of its rows is deleted.",
			kind: ratio(func(t *Table) *float64 { return &t.Maintenance.DeletedRatio }),
		},
		millis("self-optimizing.full.trigger.interval", "-1", "The time between two full rewrites.", -1, func(u *Maintenance) *time.Duration { return &u.FullInterval }),
		flag("self-optimizing.full.rewrite-all-files", "true", "`false` makes the periodic full rewrite skip files that are already in shape.",
			func(u *Maintenance) *bool { return &u.FullRewritesAll }),
		millis("self-optimizing.min-plan-interval", "60000", "The time between two plans for one table.", 0, func(u *Maintenance) *time.Duration { return &u.PlanInterval }),
		flag("hoodie.archive.automatic", "true", "Old snapshots leave the metadata, for a log that `lakemill log` still reads.", func(u *Maintenance) *bool { return &u.Archive }),
		flag("hoodie.archive.async", "false", "Moves archiving to avro-optimizer.", func(u *Maintenance) *bool { return &u.ArchiveAsync }),
		{
			Name: "snapshot.keep.duration", Default: "720min", Doc: "How long a snapshot stays readable.",
			kind: duration(func(t *Table) *time.Duration { return &t.Maintenance.KeepDuration }, 0),
		},
		{
			Name: keyKeepCount, Default: "1", Doc: "How many snapshots stay readable at any age. So do those of a tag or branch, and those not yet announced.",
			kind: whole(func(t *Table) *int { return &t.Maintenance.KeepCount }, 1),
		},
		{
			Name: keyMaxSnapshots, Default: "200",
			Doc:  "How many snapshots the metadata holds. Older ones are archived early, but keep their files for the duration.",
			kind: whole(func(t *Table) *int { return &t.Maintenance.MaxSnapshots }, 1),
		},
		flag("hoodie.clean.automatic", "true", "Deletes the files that no snapshot needs.", func(u *Maintenance) *bool { return &u.Clean }),
		flag("hoodie.clean.async", "false", "Moves cleaning to avro-optimizer.", func(u *Maintenance) *bool { return &u.CleanAsync }, "hoodie.clean.async.enabled"),
		{
			Name: "lakemill.clean.grace", Default: "1h", Doc: "How long a file outlives its last snapshot, for queries under way.",
			kind: duration(func(t *Table) *time.Duration { return &t.Maintenance.CleanGrace }, 0),
		},
		flag("gc.enabled", "true", "With `false`, here or as a property of the Iceberg table, no file of the table is ever deleted.", func(u *Maintenance) *bool { return &u.GC }),
		flag("clean-orphan-file.enabled", "false", "Cleaning also deletes unknown files under the table's folder.", func(u *Maintenance) *bool { return &u.CleanOrphans }),
		{
			Name: "clean-orphan-file.min-existing-time-minutes", Default: "2880", Doc: "How old an unknown file must be.",
			kind: count(func(t *Table) *time.Duration { return &t.Maintenance.OrphanAge }, time.Minute, "minutes", 0),
		},
	}
}

func failureKeys() []*Key {
	return []*Key{{
		Name: "hoodie.streamer.table.<table>.criticalTable", Job: true,
		Doc: "The job halts as soon as this table counts as failed. `<table>` is `<ns>.<name>`, or a name in any namespace.",
		kind: kind{"true or false", func(t *Table, table, text string) (string, error) {
			table = strings.ToLower(table)
			if _, err := events.ParseTable(table); err != nil {
				return "", err
			}
			critical, spelling, err := parseBool(text)
			if critical {
				t.Failure.Critical = append(t.Failure.Critical, table)
			}
			return spelling, err
		}},
	}, {
		Name: "hoodie.streamer.failed_table_limit_enabled", Default: "false", Job: true, Doc: "Turns on the limit.",
		kind: boolean(func(t *Table) *bool { return &t.Failure.LimitEnabled }),
	}, {
		Name: "hoodie.streamer.failed_table_limit", Default: "0", Job: true,
		Doc:  "The job halts when more tables than this are failed at the same time.",
		kind: whole(func(t *Table) *int { return &t.Failure.Limit }, 0),
	}, {
		Name: "lakemill.retry.timeout", Default: "2m",
		Doc:  "How long an error that may pass is retried before the table counts as failed. Any other error counts at once.",
		kind: duration(func(t *Table) *time.Duration { return &t.Failure.RetryTimeout }, 0),
	}}
}
