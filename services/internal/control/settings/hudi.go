package settings

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// hudiKeys are the values that only feed other settings.
type hudiKeys struct {
	autoAdjust                     bool
	index                          string
	partitionFields, tables        []string
	generator                      string
	timeType, timeUnit, timeFormat string
	// insertsKeys is set if the operation has put the record key out of use.
	insertsKeys bool
	// hasMergeMode is set if a merge mode says which event wins, and ordersByStream if the user chose the last one.
	hasMergeMode, ordersByStream bool
}

// hasGlobalIndex reports whether the index type makes a key unique in the whole table.
func (h hudiKeys) hasGlobalIndex() bool {
	return strings.HasPrefix(h.index, "GLOBAL_") || slices.Contains([]string{"RECORD_INDEX", "HBASE", "FLINK_STATE"}, h.index)
}

// hudiTable reads a table's name from a Hudi file, where capitals are common.
func hudiTable(name string) (events.Table, error) { return events.ParseTable(strings.ToLower(name)) }

func hudiKeysSection() []*Key {
	timeKey := func(name, value, doc string, k kind) *Key {
		return &Key{Name: name, Aliases: []string{strings.Replace(name, "hoodie.", "hoodie.streamer.", 1)}, Default: value, Doc: doc, kind: k}
	}
	return []*Key{
		{
			Name: keyPartitionPath, Doc: "Identity partitions. `lakemill.partition-by` wins over it.",
			kind: list("columns, separated by commas", func(t *Table) *[]string { return &t.hudi.partitionFields }, nil),
		},
		{
			Name: keyGenerator,
			Doc: "Simple takes one partition field, Complex several and Nonpartitioned none. " +
				"TimestampBased partitions by year, month, day or hour, in UTC.",
			kind: typed("Hudi's Simple, Complex, Nonpartitioned or TimestampBased KeyGenerator class",
				func(t *Table) *string { return &t.hudi.generator }, parseGenerator),
		},
		timeKey(keyTimeType, "DATE_STRING",
			"For TimestampBased: what the partition field holds. Numbers are pinned as `epoch-…`; text must be ISO 8601.",
			oneOf(func(t *Table) *string { return &t.hudi.timeType }, "DATE_STRING", "MIXED", "UNIX_TIMESTAMP", "EPOCHMILLISECONDS",
				"EPOCHMICROSECONDS", "SCALAR")),
		timeKey(keyTimeUnit, "seconds", "The unit of `SCALAR`.",
			oneOf(func(t *Table) *string { return &t.hudi.timeUnit }, "seconds", "milliseconds", "microseconds", "nanoseconds")),
		timeKey(keyTimeFormat, "", "For TimestampBased: the finest unit in this pattern picks the transform.",
			typed("a date pattern such as yyyy/MM/dd", func(t *Table) *string { return &t.hudi.timeFormat },
				func(text string) (string, string, error) {
					transform := transformOf(text)
					return transform, text, allowedIf(text == "" || transform != "")
				})),
		{
			Name: keyTables, Job: true, Doc: "Tables that each take their own keys from a file of their own.",
			kind: list("tables, separated by commas", func(t *Table) *[]string { return &t.hudi.tables }, func(names []string) error {
				for _, name := range names {
					if _, err := hudiTable(name); err != nil {
						return err
					}
				}
				return nil
			}),
		},
	}
}

func parseGenerator(class string) (string, string, error) {
	name := strings.Replace(strings.TrimSuffix(className(class), "KeyGenerator"), "Avro", "", 1)
	if class == "" {
		return "", "", nil
	}
	generator, err := findChoice(name, []string{"Simple", "Complex", "Nonpartitioned", "TimestampBased"})
	if err != nil {
		return "", "", errors.New("lakemill runs no Java classes, so say how to partition in " + keyPartitionBy)
	}
	return generator, class, nil
}

var quotedInPattern = regexp.MustCompile(`'[^']*'`)

// transformOf gives the finest unit of a Java date pattern, or "".
func transformOf(pattern string) string {
	pattern = quotedInPattern.ReplaceAllString(pattern, "")
	for _, unit := range [][2]string{{"hour", "HhKk"}, {"day", "dD"}, {"month", "M"}, {"year", "yYu"}} {
		if strings.ContainsAny(pattern, unit[1]) {
			return unit[0]
		}
	}
	return ""
}

// deriveHudiPartitions turns Hudi's partition path and key generator into partition terms, unless lakemill's own key gives those.
func (t *Table) deriveHudiPartitions() error {
	h := t.hudi
	if !hasHudiPartitions(t) {
		return nil
	}
	if len(h.partitionFields) > 1 && (h.generator == "Simple" || h.generator == "TimestampBased") {
		return &conflict{keyPartitionPath, "the " + h.generator + " key generator takes one field; use Complex, or " + keyPartitionBy}
	}
	transform := "identity"
	if h.generator == "TimestampBased" {
		transform = h.timeFormat
		if transform == "" {
			return &conflict{keyGenerator, "TimestampBased needs " + keyTimeFormat}
		}
		epochUnits := map[string]string{
			"UNIX_TIMESTAMP": "seconds", "EPOCHMILLISECONDS": "milliseconds", "EPOCHMICROSECONDS": "microseconds", "SCALAR": h.timeUnit,
		}
		unit := epochUnits[h.timeType]
		column := strings.ToLower(h.partitionFields[0])
		if _, pinned := t.Pins[column]; unit != "" && !pinned {
			digits := 3 * slices.Index([]string{"seconds", "milliseconds", "microseconds", "nanoseconds"}, unit)
			t.Pins[column] = schema.Pin{Type: schema.Type{Kind: schema.TimestampTz}, Epoch: true, EpochDigits: digits}
		}
	}
	for _, field := range h.partitionFields {
		if term := (partition.Term{Transform: transform, Column: field}); !slices.Contains(t.PartitionBy, term) {
			t.PartitionBy = append(t.PartitionBy, term)
		}
	}
	t.KeyPerPartition = len(t.RecordKey) > 0 && !h.hasGlobalIndex()
	return nil
}
