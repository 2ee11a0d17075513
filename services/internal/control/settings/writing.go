package settings

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

func fileFormat(field func(*Table) *datafile.Format) kind {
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
		Doc: "`COPY_ON_WRITE` lands events in the target format, with maintenance in the writer. " +
			"`MERGE_ON_READ` lands them as Avro, with compaction in avro-optimizer.",
		kind: either(func(t *Table) *bool { return &t.MergeOnRead }, "COPY_ON_WRITE", "MERGE_ON_READ"),
	}, {
		Name: keyTargetFormat, Default: "parquet",
		Doc:  "The table's target format, which maintenance writes.",
		kind: fileFormat(func(t *Table) *datafile.Format { return &t.TargetFormat }),
	}, {
		Name: keyLandingFormat,
		Doc: "The format in which new events land. By default that follows the table type. With `parquet`, a keyed `MERGE_ON_READ` table " +
			"gets [position deletes](keyed-tables.md#position-deletes), and is compacted in its writer.",
		kind: fileFormat(func(t *Table) *datafile.Format { return &t.LandingFormat }),
	}, {
		Name: "lakemill.commit.interval", Default: "5s",
		Doc: "How long an event waits in the writer. A full buffer commits sooner, and an idle table commits nothing. " +
			"A writer that cannot keep up lets events wait longer, and makes larger commits.",
		kind: duration(func(t *Table) *time.Duration { return &t.CommitInterval }, time.Millisecond),
	}, {
		Name: keySourceStream,
		Doc:  "A stream of your own to read. Set for one table, it creates and feeds that table. Set for all tables, it needs a route.",
		kind: typed("a stream's name", func(t *Table) *string { return &t.SourceStream }, func(text string) (string, string, error) {
			if text == events.IngestStream {
				return "", "", errors.New("every table reads that stream already")
			}
			return text, text, allowedIf(isStreamName(text))
		}),
	}, {
		Name: keySourceSubjects,
		Doc:  "Which subjects of that stream to read. By default all.",
		kind: list("subject filters, separated by commas", func(t *Table) *[]string { return &t.SourceSubjects }, subject.CheckFilters),
	}, routeKey(), streamRouteKey(), kvKey(), postgresTableKey(), postgresKeyKey(), {
		Name: keySourceStart, Default: "all",
		Doc: "Where a subject of that stream starts. It is decided once, when the subject or its route is first set.",
		kind: kind{"all, new, or a time such as 2026-03-01 or 2026-03-01T10:00:00Z", func(t *Table, _, text string) (string, error) {
			if word, err := findChoice(text, []string{"all", "new"}); err == nil {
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
		Name: keySourceColumns, Default: "false", Doc: "Adds `_nats.subject`, `_nats.sequence` and `_nats.time` to every row.",
		kind: boolean(func(t *Table) *bool { return &t.SourceColumns }),
	}, headersKey(), {
		Name: "lakemill.rejects.keep", Default: "30d", Doc: "How long rejects are kept. Cleaning deletes them.",
		kind: duration(func(t *Table) *time.Duration { return &t.RejectsKeep }, 0),
	}, {
		Name: keyIngestKeep, Default: "1h",
		Doc:  "How long committed messages stay on the ingest stream. All tables share that stream, so the longest value holds for all.",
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
