package settings

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
)

// The origins of a value.
const (
	OriginDefault  = "default"
	OriginUser     = "user"
	OriginAdjusted = "adjusted"
)

// Line explains one key.
type Line struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Origin string `json:"origin"`
	// Reason names the file and line, or the rule.
	Reason string `json:"reason"`
	// Replaced is the value that this one took the place of, and ReplacedFrom where that came from.
	Replaced     *string `json:"replaced,omitempty"`
	ReplacedFrom string  `json:"replacedFrom,omitempty"`
}

// Resolved is a table's settings with their explanation.
type Resolved struct {
	*Table
	// Lines are in the registry's order. Unlike the Table, they have secrets masked.
	Lines []Line
	// Notices say where a value is taken as another, or has no effect.
	Notices []string
}

// Resolve gives a table's effective settings from normalized entries. With an empty table it gives
// those of any table that has no entries of its own.
func Resolve(entries []Entry, table events.Table) (*Resolved, error) {
	r := &Resolved{}
	for _, section := range Registry() {
		for _, key := range section.Keys {
			r.addKey(key, entries, table)
		}
	}
	if landing := r.line(keyLandingFormat); landing.Origin == OriginDefault {
		landing.Value, landing.Reason = r.line(keyLastingFormat).Value, "COPY_ON_WRITE lands as "+keyLastingFormat
		if r.line(keyTableType).Value == "MERGE_ON_READ" {
			landing.Value, landing.Reason = string(datafile.Avro), "MERGE_ON_READ lands as Avro"
		}
	}
	// A route is for the stream of all tables, and not for one that a table has of its own.
	ownStream := table != "" && slices.ContainsFunc(entries, Entry{Table: table, Key: keySourceStream}.SameKey)
	if route := r.line(keyRoute); ownStream && route.Value != "" {
		route.replace("", OriginDefault, "the table has a stream of its own")
	}
	if mode := r.line(keyMode); mode.Value == nonBlocking {
		mode.Value = optimistic
		r.Notices = append(r.Notices, mode.Reason+": "+nonBlocking+" is taken as "+optimistic)
	}
	written, err := parseEach(r.Shown())
	if err != nil {
		return nil, Invalid("%v", err)
	}
	for _, wanted := range adjust(written) {
		if line := r.line(wanted.key); line.Value != wanted.value {
			line.replace(wanted.value, OriginAdjusted, wanted.reason)
		}
	}
	if r.Table, err = Parse(r.Shown()); err != nil {
		if c, ok := errors.AsType[*conflict](err); ok {
			return nil, Invalid("%s: %v", r.line(c.key).Reason, err)
		}
		return nil, Invalid("%v", err)
	}
	if table == "" && r.SourceStream != "" && len(r.Routes) == 0 {
		return nil, Invalid("%s: %s for all tables does not say which table a message is for; add "+keyRoute+", or set it for one, as table.NS.NAME.%[2]s",
			r.line(keySourceStream).Reason, keySourceStream)
	}
	r.notice(written, entries, table)
	for i := range r.Lines {
		line := &r.Lines[i]
		if line.Value = Masked(line.Key, line.Value); line.Replaced != nil {
			line.Replaced = new(Masked(line.Key, *line.Replaced))
		}
	}
	return r, nil
}

func (r *Resolved) addKey(key *Key, entries []Entry, table events.Table) {
	first := len(r.Lines)
	if !key.isFamily() {
		r.Lines = append(r.Lines, Line{Key: key.Name, Value: key.Default, Origin: OriginDefault, Reason: "the default"})
	}
	for _, scope := range slices.Compact([]events.Table{"", table}) {
		for _, entry := range entries {
			if entry.Table != scope {
				continue
			}
			if _, ok := match(key.Name, entry.Key); !ok {
				continue
			}
			at := slices.IndexFunc(r.Lines[first:], func(l Line) bool { return strings.EqualFold(l.Key, entry.Key) })
			if at < 0 {
				r.Lines = append(r.Lines, Line{Key: entry.Key, Value: entry.Value, Origin: OriginUser, Reason: entry.Source})
			} else {
				r.Lines[first+at].replace(entry.Value, OriginUser, entry.Source)
			}
		}
	}
	slices.SortFunc(r.Lines[first:], func(a, b Line) int { return cmp.Compare(a.Key, b.Key) })
}

func (l *Line) replace(value, origin, reason string) {
	if l.Replaced, l.ReplacedFrom = nil, ""; value != l.Value {
		l.Replaced, l.ReplacedFrom = new(l.Value), l.Reason
	}
	l.Value, l.Origin, l.Reason = value, origin, reason
}

func (r *Resolved) line(key string) *Line {
	return &r.Lines[slices.IndexFunc(r.Lines, func(l Line) bool { return l.Key == key })]
}

// Shown are the values as the Lines have them.
func (r *Resolved) Shown() map[string]string {
	values := make(map[string]string, len(r.Lines))
	for _, line := range r.Lines {
		values[line.Key] = line.Value
	}
	return values
}

func (r *Resolved) notice(written *Table, entries []Entry, table events.Table) {
	add := func(holds bool, key, text string) {
		if line := r.line(key); holds && line.Origin == OriginUser {
			r.Notices = append(r.Notices, line.Reason+": "+text)
		}
	}
	provider := r.line(keyLockProvider).Value
	add(r.Lock == BusLock && provider != "nats", keyLockProvider, "a lease on the bus stands in for "+className(provider))
	add(written.Maintenance.RewriteAllAvro && !r.Maintenance.RewriteAllAvro, keyRewriteAllAvro, keyRewriteAllAvro+" is ignored, because "+keyLastingFormat+" is avro")
	add(slices.ContainsFunc(r.Maintenance.SortColumns, IsHudiColumn), keySortColumns, "lakemill has no _hoodie_ columns, so sorting skips them")
	add(len(written.PartitionBy) > 0 && len(r.hudi.partitionFields) > 0, keyPartitionPath, keyPartitionPath+" is ignored, because "+keyPartitionBy+" is set")
	add(len(r.RecordKey) > 0 && len(r.Ordering) == 0 && !r.Debezium, keyRecordKey,
		"there is no "+keyOrdering+", so a key's last event on the stream wins; Hudi takes that field from its command line")
	add(r.NamesFiles() && r.Maintenance.ClusterAsync, "hoodie.clustering.async.enabled", "this keyed table is compacted in its writer all the same, since its updates name files")
	add(r.KeyPerPartition && r.Debezium, keyPartitionPath,
		"a key is unique only within its partition, and a database's is unique in its table; set "+keyIndexType+"=GLOBAL_SIMPLE")
	// What is set for all tables may be meant for those that have a key of their own.
	add(len(r.RecordKey) == 0 && slices.ContainsFunc(entries, Entry{Table: table, Key: keyOrdering}.SameKey) &&
		(table != "" || !slices.ContainsFunc(entries, func(e Entry) bool { return e.Key == keyRecordKey })), keyOrdering, keyOrdering+" is ignored, because there is no "+keyRecordKey)
	for _, key := range []string{keyTimeType, keyTimeUnit, keyTimeFormat} {
		add(r.hudi.generator != "TimestampBased", key, key+" is ignored, because the key generator is not TimestampBased")
	}
}

// IsHudiColumn reports whether a column is one of those that Hudi adds to every row.
func IsHudiColumn(name string) bool { return strings.HasPrefix(name, "_hoodie_") }

// Event gives the settings as they are announced.
func (r *Resolved) Event(table events.Table, revision int64) events.Config {
	event := events.Config{Table: table, Revision: revision, Settings: r.Shown(), Adjustments: []events.Adjustment{}}
	for _, line := range r.Lines {
		if line.Origin == OriginAdjusted {
			event.Adjustments = append(event.Adjustments, events.Adjustment{Key: line.Key, Value: line.Value, Replaced: *line.Replaced, Reason: line.Reason})
		}
	}
	return event
}

// NamedTables are the tables that the entries mention by their full name, in order.
func NamedTables(entries []Entry) []events.Table {
	var tables []events.Table
	for _, entry := range entries {
		if entry.Table != "" {
			tables = append(tables, entry.Table)
		}
		if entry.Key != keyTables {
			continue
		}
		for _, name := range splitList(entry.Value) {
			if table, err := hudiTable(name); err == nil {
				tables = append(tables, table)
			}
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

// Check resolves every table that the entries tell apart, and returns their notices.
func Check(entries []Entry) (notices []string, err error) {
	for _, table := range append([]events.Table{""}, NamedTables(entries)...) {
		resolved, err := Resolve(entries, table)
		if err == nil {
			err = resolved.checkExpressions()
		}
		if err != nil {
			return nil, err
		}
		for _, notice := range resolved.Notices {
			if !slices.Contains(notices, notice) {
				notices = append(notices, notice)
			}
		}
	}
	return append(notices, strayHookKeys(entries)...), nil
}
