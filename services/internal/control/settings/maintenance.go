package settings

import (
	"time"
)

func maintenanceKeys() []*Key {
	flag := func(name, value, doc string, field func(*Maintenance) *bool, aliases ...string) *Key {
		return &Key{Name: name, Aliases: aliases, Default: value, Doc: doc, kind: boolean(func(t *Table) *bool { return field(&t.Maintenance) })}
	}
	millis := func(name, value, doc string, least int64, field func(*Maintenance) *time.Duration) *Key {
		inTable := func(t *Table) *time.Duration { return field(&t.Maintenance) }
		return &Key{Name: name, Default: value, Doc: doc, kind: count(inTable, time.Millisecond, "milliseconds", least)}
	}
	return []*Key{
		flag("hoodie.table.services.enabled", "true", "`false` turns off all automatic maintenance.",
			func(m *Maintenance) *bool { return &m.Enabled }),
		flag("hoodie.compact.inline", "false", "Compacts a `MERGE_ON_READ` table in its writer.",
			func(m *Maintenance) *bool { return &m.CompactInline }),
		flag("hoodie.clustering.async.enabled", "false", "Moves the compaction of any table to avro-optimizer.",
			func(m *Maintenance) *bool { return &m.ClusterAsync }),
		{
			Name: keySortColumns, Doc: "Rewritten files are sorted by these columns. `_hoodie_…` columns are skipped.",
			kind: list("columns, separated by commas", func(t *Table) *[]string { return &t.Maintenance.SortColumns }, nil),
		},
		flag("self-optimizing.enabled", "true", "Automatic compaction.", func(m *Maintenance) *bool { return &m.Compact }),
		flag(keyRewriteAllAvro, "false",
			"Any Avro file or equality delete makes its partition due, so each plan moves the read-optimized view. "+
				"Ignored when the target format is `avro`.",
			func(m *Maintenance) *bool { return &m.RewriteAllAvro }),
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
			Doc: "A file above a fragment's size, up to the target size times this, is undersized. " +
				"Those merge once together they reach the target.",
			kind: ratio(func(t *Table) *float64 { return &t.Maintenance.MinTargetRatio }),
		},
		{
			Name: "self-optimizing.minor.trigger.file-count", Default: "12",
			Doc:  "A partition's fragments merge at this count. One that is [much larger](avro-optimizer.md#fragments) than the rest waits.",
			kind: whole(func(t *Table) *int { return &t.Maintenance.MinorCount }, 1),
		},
		millis("self-optimizing.minor.trigger.interval", "3600000",
			"Two fragments merge this long after the last minor run, or the table's creation, "+
				"and in a partition that has had no new file for as long.", -1,
			func(m *Maintenance) *time.Duration { return &m.MinorInterval }),
		{
			Name: "self-optimizing.major.trigger.duplicate-ratio", Default: "0.1",
			Doc:  "A file is rewritten when more than this share of its rows is deleted.",
			kind: ratio(func(t *Table) *float64 { return &t.Maintenance.DeletedRatio }),
		},
		millis("self-optimizing.full.trigger.interval", "-1", "The time between two full rewrites.", -1,
			func(m *Maintenance) *time.Duration { return &m.FullInterval }),
		flag("self-optimizing.full.rewrite-all-files", "true", "`false` makes the periodic full rewrite skip files that are already in shape.",
			func(m *Maintenance) *bool { return &m.FullRewritesAll }),
		millis("self-optimizing.min-plan-interval", "60000", "The time between two plans for one table.", 0,
			func(m *Maintenance) *time.Duration { return &m.PlanInterval }),
		flag("hoodie.archive.automatic", "true", "Old snapshots leave the metadata, for a log that `lakemill log` still reads.",
			func(m *Maintenance) *bool { return &m.Archive }),
		flag("hoodie.archive.async", "false", "Moves archiving to avro-optimizer.", func(m *Maintenance) *bool { return &m.ArchiveAsync }),
		{
			Name: "snapshot.keep.duration", Default: "720min", Doc: "How long a snapshot stays readable.",
			kind: duration(func(t *Table) *time.Duration { return &t.Maintenance.KeepDuration }, 0),
		},
		{
			Name: keyKeepCount, Default: "1",
			Doc:  "How many snapshots stay readable at any age. So do those of a tag or branch, and those not yet announced.",
			kind: whole(func(t *Table) *int { return &t.Maintenance.KeepCount }, 1),
		},
		{
			Name: keyMaxSnapshots, Default: "200",
			Doc:  "How many snapshots the metadata holds. Older ones are archived early, but keep their files for the duration.",
			kind: whole(func(t *Table) *int { return &t.Maintenance.MaxSnapshots }, 1),
		},
		flag("hoodie.clean.automatic", "true", "Deletes the files that no snapshot needs.", func(m *Maintenance) *bool { return &m.Clean }),
		flag("hoodie.clean.async", "false", "Moves cleaning to avro-optimizer.", func(m *Maintenance) *bool { return &m.CleanAsync },
			"hoodie.clean.async.enabled"),
		{
			Name: "lakemill.clean.grace", Default: "1h", Doc: "How long a file outlives its last snapshot, for queries under way.",
			kind: duration(func(t *Table) *time.Duration { return &t.Maintenance.CleanGrace }, 0),
		},
		flag("gc.enabled", "true", "With `false`, here or as a property of the Iceberg table, no file of the table is ever deleted.",
			func(m *Maintenance) *bool { return &m.GC }),
		flag("clean-orphan-file.enabled", "false", "Cleaning also deletes unknown files under the table's folder.",
			func(m *Maintenance) *bool { return &m.CleanOrphans }),
		{
			Name: "clean-orphan-file.min-existing-time-minutes", Default: "2880", Doc: "How old an unknown file must be.",
			kind: count(func(t *Table) *time.Duration { return &t.Maintenance.OrphanAge }, time.Minute, "minutes", 0),
		},
	}
}

// Maintenance is the settings of the table services.
type Maintenance struct {
	Enabled, CompactInline, ClusterAsync bool
	Archive, ArchiveAsync                bool
	Clean, CleanAsync                    bool

	Compact, RewriteAllAvro bool
	SortColumns             []string
	TargetSize              int64
	FragmentRatio           int64
	MinTargetRatio          float64
	MinorCount              int
	// An interval below zero never passes.
	MinorInterval, FullInterval, PlanInterval time.Duration
	DeletedRatio                              float64
	FullRewritesAll                           bool

	KeepDuration, CleanGrace time.Duration
	KeepCount, MaxSnapshots  int
	GC, CleanOrphans         bool
	OrphanAge                time.Duration
}
