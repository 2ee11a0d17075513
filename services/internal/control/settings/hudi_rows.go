package settings

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// hudiRowKeys are in the order in which their rules must run.
func hudiRowKeys() []*Key {
	return slices.Concat(tablePropertyKeys(), operationKeys(), mergeKeys(), partitioningKeys(), reshapingKeys())
}

func always(*Table) bool    { return true }
func isKeyed(t *Table) bool { return len(t.RecordKey) > 0 }

// hasHudiPartitions reports whether Hudi's partition field, and not lakemill's own key, partitions the table.
func hasHudiPartitions(t *Table) bool {
	return len(t.PartitionBy) == 0 && len(t.hudi.partitionFields) > 0 && t.hudi.generator != "Nonpartitioned"
}

func operationKeys() []*Key {
	const noDropping = "lakemill cannot drop or refuse an event because its key has a row; remove this line, and use upsert for one row " +
		"per key, or insert with " + keyDedupeBy + " to keep each id's first event"
	insertsKeys := func(t *Table) bool { return t.hudi.insertsKeys }
	hasKey := func(t *Table) bool { return isKeyed(t) || t.hudi.insertsKeys }
	const whenInserting = "Any other value is refused where events with a record key are inserted."
	return []*Key{
		rowKey(keyOperation, "upsert, insert or bulk_insert",
			"With `insert` or `bulk_insert` each event is appended, and the record key and the ordering field are not used.", applyOperation),
		rowKey("hoodie.datasource.write.insert.drop.duplicates", "false", "Any other value is refused with a record key.",
			only(hasKey, noDropping, "false")),
		rowKey("hoodie.datasource.insert.dup.policy", "none", whenInserting, only(insertsKeys, noDropping, "none")),
		rowKey("hoodie.combine.before.insert", "false", whenInserting, only(insertsKeys, noDropping, "false")),
		rowKey("hoodie.merge.allow.duplicate.on.inserts", "true", whenInserting, only(insertsKeys, noDropping, "true")),
	}
}

func applyOperation(t *Table, _, value string) error {
	switch strings.ToLower(value) {
	case "upsert":
		return nil
	case "insert", "bulk_insert":
		if t.Debezium() {
			return errors.New("change events update and delete rows, so they need upsert")
		}
		t.hudi.insertsKeys = isKeyed(t)
		t.RecordKey = nil
		t.Ordering = nil
		return nil
	}
	return errors.New("lakemill has only upsert, insert and bulk_insert; an event deletes its key's row with _hoodie_is_deleted")
}

// The two ways in which lakemill picks one of a key's events, by Hudi's names.
const (
	byEventTime  = "EVENT_TIME_ORDERING"
	byCommitTime = "COMMIT_TIME_ORDERING"
)

var errCustomMerge = errors.New("lakemill runs no Java classes, and an event replaces its key's whole row; remove this line, " +
	"and choose that event with " + keyMergeMode + "=" + byEventTime + " or " + byCommitTime)

func mergeKeys() []*Key {
	const whenKeyed = "Any other value is refused in a keyed table."
	return []*Key{
		rowKey(keyMergeMode, byEventTime+" or "+byCommitTime,
			"With `"+byCommitTime+"` a key's last event on the stream wins, whatever the ordering field. "+
				"`CUSTOM` is taken only with one of the payload classes below.",
			applyMergeMode, "hoodie.record.merge.mode"),
		rowKey(keyPayload, "DefaultHoodieRecordPayload, EventTimeAvroPayload or OverwriteWithLatestAvroPayload",
			"The last means `"+byCommitTime+"`, unless a merge mode is set. "+
				"Hudi's Debezium payloads need `lakemill.source.format=debezium`. "+whenKeyed,
			applyPayload, "hoodie.compaction.payload.class"),
		rowKey("hoodie.write.record.merge.strategy.id", "Hudi's id for event time, commit time or the payload",
			"That for commit time means `"+byCommitTime+"`, unless a merge mode is set. "+whenKeyed,
			applyStrategy, "hoodie.record.merge.strategy.id", "hoodie.datasource.write.record.merger.strategy",
			"hoodie.compaction.record.merger.strategy"),
		rowKey("hoodie.write.record.merge.custom.implementation.classes", "Hudi's default mergers", whenKeyed,
			checkMergers, "hoodie.datasource.write.record.merger.impls"),
		rowKey("hoodie.table.partial.update.mode", "NONE", whenKeyed,
			only(isKeyed, "an event replaces its key's whole row; send whole rows, and remove this line", "NONE")),
		rowKey("hoodie.payload.delete.field", "only an empty value", "Refused in a keyed table.",
			only(isKeyed, "only _hoodie_is_deleted marks an event as a delete; send that field, and remove this line"),
			"hoodie.record.merge.property.hoodie.payload.delete.field"),
	}
}

func applyMergeMode(t *Table, _, value string) error {
	switch mode := strings.ToUpper(value); {
	case !isKeyed(t):
	case mode == byEventTime:
		t.hudi.hasMergeMode = true
	case mode == byCommitTime:
		t.orderByStream()
		t.hudi.hasMergeMode = true
	case mode != "CUSTOM":
		return errors.New("it takes " + byEventTime + " or " + byCommitTime)
	case t.Values[keyPayload] == "":
		return errCustomMerge
	}
	return nil
}

// orderByStream makes a key's last event win, unless a merge mode has decided already.
func (t *Table) orderByStream() {
	if !t.hudi.hasMergeMode {
		t.Ordering = nil
		t.hudi.ordersByStream = true
	}
}

func applyPayload(t *Table, _, class string) error {
	if !isKeyed(t) {
		return nil
	}
	switch className(class) {
	case "DefaultHoodieRecordPayload", "EventTimeAvroPayload":
		return nil
	case "OverwriteWithLatestAvroPayload":
		t.orderByStream()
		return nil
	case "MySqlDebeziumAvroPayload", "PostgresDebeziumAvroPayload":
		if t.Debezium() {
			return nil
		}
		return errors.New("change events need lakemill.source.format=debezium")
	}
	return errCustomMerge
}

func applyStrategy(t *Table, _, id string) error {
	const (
		eventTime  = "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5"
		commitTime = "ce9acb64-bde0-424c-9b91-f6ebba25356d"
		payload    = "00000000-0000-0000-0000-000000000000"
	)
	switch {
	case !isKeyed(t), id == eventTime, id == payload:
		return nil
	case id == commitTime:
		t.orderByStream()
		return nil
	}
	return errCustomMerge
}

func checkMergers(t *Table, _, classes string) error {
	defaults := []string{"HoodieAvroRecordMerger", "HoodieSparkRecordMerger", "DefaultSparkRecordMerger"}
	for _, class := range splitList(classes) {
		if isKeyed(t) && !slices.Contains(defaults, className(class)) {
			return errCustomMerge
		}
	}
	return nil
}

func partitioningKeys() []*Key {
	byTime := func(t *Table) bool { return hasHudiPartitions(t) && t.hudi.generator == "TimestampBased" }
	byText := func(t *Table) bool {
		return byTime(t) && (t.hudi.timeType == "DATE_STRING" || t.hudi.timeType == "MIXED")
	}
	timeKey := func(name, accepted, doc string, rule rowRule) *Key {
		return rowKey("hoodie.keygen."+name, accepted, doc, rule, "hoodie.streamer.keygen."+name)
	}
	const forTimes = "Any other value is refused with TimestampBased."
	const forText = "Any other value is refused where TimestampBased reads text."
	const inUTC = "Iceberg partitions by time in UTC; remove this line, or send the local date as a field and partition by that"
	return []*Key{
		rowKey("hoodie.datasource.write.keygenerator.type", "SIMPLE, COMPLEX, TIMESTAMP or NON_PARTITION",
			"Names the key generator where no class does.", applyGeneratorType, "hoodie.table.keygenerator.type"),
		timeKey("timebased.timezone", "UTC", forTimes, matching(byTime, inUTC, utc)),
		timeKey("timebased.output.timezone", "UTC", forTimes, matching(byTime, inUTC, utc)),
		timeKey("timebased.input.timezone", "UTC", forText,
			matching(byText, "a time with no zone is partitioned as if it were UTC; send times with their offset, and remove this line", utc)),
		timeKey("timebased.input.dateformat", "patterns of ISO 8601", forText,
			matching(byText, "lakemill reads times as ISO 8601 or as numbers; send one of those, and remove this line", isoPatterns)),
		timeKey("datetime.parser.class", "HoodieDateTimeParser", forText,
			matching(byText, "lakemill runs no Java classes; send times as ISO 8601, and remove this line", defaultParser)),
		rowKey("hoodie.index.class", "only an empty value", "Refused where Hudi's field partitions a keyed table.", only(
			func(t *Table) bool { return isKeyed(t) && hasHudiPartitions(t) },
			"lakemill runs no Java classes; remove this line, and say where a key is unique with "+keyIndexType)),
		rowKey("hoodie.<index>.index.update.partition.path", "true",
			"Any other value is refused for the table's global index, since a row always moves to its event's partition.", checkRowsMove),
	}
}

var (
	utc           = regexp.MustCompile(`(?i)^(Z|(Etc/)?(UTC|GMT)?([+-]?0+(:00)?)?)$`)
	isoPatterns   = regexp.MustCompile(`^(\s*yyyy-MM-dd(('T'| )HH:mm:ss(\.S+)?(Z+|X+|'Z')?)?\s*,?)+$`)
	defaultParser = regexp.MustCompile(`\bHoodieDateTimeParser(Impl)?$`)
)

func applyGeneratorType(t *Table, _, value string) error {
	if t.hudi.generator != "" {
		return nil
	}
	generators := map[string]string{"SIMPLE": "Simple", "COMPLEX": "Complex", "TIMESTAMP": "TimestampBased", "NON_PARTITION": "Nonpartitioned"}
	generator, known := generators[strings.TrimSuffix(strings.ToUpper(value), "_AVRO")]
	if !known {
		return errors.New("lakemill has only SIMPLE, COMPLEX, TIMESTAMP and NON_PARTITION; " +
			"remove this line, and say how to partition in " + keyPartitionBy)
	}
	t.hudi.generator = generator
	return nil
}

func checkRowsMove(t *Table, index, value string) error {
	isTablesIndex := t.hudi.hasGlobalIndex() && strings.Contains(t.hudi.index, strings.ToUpper(index))
	if isTablesIndex && isKeyed(t) && hasHudiPartitions(t) && !strings.EqualFold(value, "true") {
		return errors.New("a row always moves to the partition of its key's winning event; remove this line")
	}
	return nil
}

// reshapingKeys are those with which Hudi changes, adds or removes columns and rows on the way.
func reshapingKeys() []*Key {
	const noCode = "lakemill runs no SQL and no Java classes; shape the events with lakemill.transform.*, and remove this line"
	code := func(name string) *Key { return rowKey(name, "only an empty value", "Refused.", only(always, noCode)) }
	off := func(name, reason string) *Key {
		return rowKey(name, "false", "Any other value is refused.", only(always, reason, "false"))
	}
	return []*Key{
		code("hoodie.streamer.transformer.class"),
		code("hoodie.streamer.transformer.sql"),
		code("hoodie.streamer.transformer.sql.file"),
		code("hoodie.streamer.source.json.kafka.processor.class"),
		code("hoodie.streamer.schemaprovider.schema_post_processor"),
		off("hoodie.streamer.source.sanitize.invalid.schema.field.names", "columns keep the names that events give them; remove this line"),
		off("hoodie.streamer.source.kafka.append.offsets", "lakemill.source.columns=true adds each message's subject, sequence and time instead"),
		off("hoodie.partition.ttl.inline", "lakemill deletes no row for its age; have an engine do that, and remove this line"),
	}
}
