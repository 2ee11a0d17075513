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

// Resolve gives a table's effective settings from normalized entries. With an empty table or a namespace's scope it
// gives those of any table there that has no narrower entries.
func Resolve(entries []Entry, table events.Table) (*Resolved, error) {
	// A job can have entries for thousands of tables, as one that mirrors a database does.
	scopes := scopesAbove(table)
	var applying []Entry
	for _, entry := range entries {
		if slices.Contains(scopes, entry.Table) {
			applying = append(applying, entry)
		}
	}

	r := &Resolved{}
	for _, section := range Registry() {
		for _, key := range section.Keys {
			r.addKey(key, applying, table)
		}
	}
	r.fillImplied(applying, table)

	// The rules look at the settings as the user wrote them.
	written, err := parseEach(r.Shown())
	if err != nil {
		return nil, Invalid("%v", err)
	}
	for _, wanted := range adjust(written) {
		if line := r.line(wanted.key); line.Value != wanted.value {
			line.replace(wanted.value, OriginAdjusted, wanted.reason)
		}
	}

	if err := r.parse(table); err != nil {
		return nil, err
	}
	r.addNotices(written, entries, table)
	r.addTransformNotices(entries, table)
	r.addColumnNotices()
	r.noticeOwnIngestKeep(entries, table)
	r.noticeIdleStart(entries, table)
	r.maskSecrets()
	return r, nil
}

// fillImplied sets the values that follow from other keys, or that stand for another value.
func (r *Resolved) fillImplied(entries []Entry, table events.Table) {
	r.fillFromTableProperties()
	landing := r.line(keyLandingFormat)
	switch {
	case landing.Origin != OriginDefault:
	case r.line(keyTableType).Value == "MERGE_ON_READ":
		landing.Value = string(datafile.Avro)
		landing.Reason = "MERGE_ON_READ lands as Avro"
	default:
		landing.Value = r.line(keyTargetFormat).Value
		landing.Reason = "COPY_ON_WRITE lands as " + keyTargetFormat
	}
	r.fillFromPostgres(entries, table)
	r.fillFromBucket(entries, table)
	ownStream := table != "" && slices.ContainsFunc(entries, Entry{Table: table, Key: keySourceStream}.SameKey)
	if ownStream || r.line(keyKV).Value != "" {
		r.leaveRoutes()
	}
	if mode := r.line(keyMode); mode.Value == nonBlocking {
		mode.Value = optimistic
		r.Notices = append(r.Notices, mode.Reason+": "+nonBlocking+" is taken as "+optimistic)
	}
}

// parse sets r.Table from the lines. It reports keys that do not go together at the line where the user set one.
func (r *Resolved) parse(table events.Table) (err error) {
	r.Table, err = Parse(r.Shown())
	if c, ok := errors.AsType[*conflict](err); ok && r.line(c.key).Origin != OriginDefault {
		return Invalid("%s: %v", r.line(c.key).Reason, err)
	}
	if err != nil {
		return Invalid("%v", err)
	}
	if table == "" && r.SourceStream != "" && len(r.Routes) == 0 {
		return Invalid("%s: %s for all tables does not say which table a message is for; "+
			"add "+keyRoute+", or set it for one, as table.NS.NAME.%[2]s", r.line(keySourceStream).Reason, keySourceStream)
	}
	return nil
}

func (r *Resolved) maskSecrets() {
	for i := range r.Lines {
		line := &r.Lines[i]
		line.Value = Masked(line.Key, line.Value)
		if line.Replaced != nil {
			line.Replaced = new(Masked(line.Key, *line.Replaced))
		}
	}
}

// addKey adds a key's line, or one line for each member of a family of keys. An entry for all tables replaces
// the default, one for the table's namespace replaces both, and one for the table replaces them all.
func (r *Resolved) addKey(key *Key, entries []Entry, table events.Table) {
	first := len(r.Lines)
	if !key.isFamily() && key.rule == nil {
		r.Lines = append(r.Lines, Line{Key: key.Name, Value: key.Default, Origin: OriginDefault, Reason: "the default"})
	}
	for _, scope := range scopesAbove(table) {
		for _, entry := range entries {
			if entry.Table != scope {
				continue
			}
			argument, ok := match(key.Name, entry.Key)
			if !ok {
				continue
			}
			at := slices.IndexFunc(r.Lines[first:], func(l Line) bool { return strings.EqualFold(l.Key, entry.Key) })
			switch {
			case at >= 0:
				r.Lines[first+at].apply(key, entry, argument)
			case !key.switchesOff(entry, argument):
				r.Lines = append(r.Lines, Line{Key: entry.Key, Value: entry.Value, Origin: OriginUser, Reason: entry.origin()})
			}
		}
	}
	slices.SortFunc(r.Lines[first:], func(a, b Line) int { return cmp.Compare(a.Key, b.Key) })
}

// replace gives the line a new value, and remembers the old one if that differs.
func (l *Line) replace(value, origin, reason string) {
	replaced := Line{Key: l.Key, Value: value, Origin: origin, Reason: reason}
	if value != l.Value {
		replaced.Replaced = new(l.Value)
		replaced.ReplacedFrom = l.Reason
	}
	*l = replaced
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

// Unabridged are the values that the Lines shorten, and that are no secrets.
func (r *Resolved) Unabridged() map[string]string {
	return map[string]string{keySchema: r.Values[keySchema]}
}

// addNotices tells the user of each key that they set and that has another effect than they may expect, or none.
func (r *Resolved) addNotices(written *Table, entries []Entry, table events.Table) {
	add := func(key, text string) {
		if line := r.line(key); line.Origin == OriginUser {
			r.Notices = append(r.Notices, line.Reason+": "+text)
		}
	}
	if provider := r.line(keyLockProvider).Value; r.Lock == BusLock && provider != "nats" {
		add(keyLockProvider, "a lease on the bus stands in for "+className(provider))
	}
	if written.Maintenance.RewriteAllAvro && !r.Maintenance.RewriteAllAvro {
		add(keyRewriteAllAvro, keyRewriteAllAvro+" is ignored, because "+keyTargetFormat+" is avro")
	}
	if slices.ContainsFunc(r.Maintenance.SortColumns, IsHudiColumn) {
		add(keySortColumns, "lakemill has no _hoodie_ columns, so sorting skips them")
	}
	if len(written.PartitionBy) > 0 && len(r.hudi.partitionFields) > 0 {
		add(keyPartitionPath, keyPartitionPath+" is ignored, because "+keyPartitionBy+" is set")
	}
	if len(r.RecordKey) > 0 && len(r.Ordering) == 0 && !r.Debezium() && r.Bucket == "" && r.Postgres == "" && !r.hudi.ordersByStream {
		add(keyRecordKey, "there is no "+keyOrdering+", so a key's last event on the stream wins; Hudi takes that field from its command line")
	}
	for _, hook := range r.PreHooks {
		if hook.RejectOnVeto && r.Postgres == "" {
			add(hookOptions+hook.Name+".on-veto", "the hook "+hook.Name+" makes rejects of every batch that it refuses, good events too; "+
				"if it has stopped a table, that may be the whole backlog. A replay lands them once the hook allows it")
		}
	}
	if r.hudi.insertsKeys {
		add(keyOperation, "each event is appended, so a key can have several rows; upsert keeps one")
	}
	if r.hudi.ordersByStream && len(written.Ordering) > 0 {
		add(keyOrdering, keyOrdering+" is ignored, because the merge mode or the payload makes a key's last event on the stream win")
	}
	if r.NamesFiles() && r.Maintenance.ClusterAsync {
		add("hoodie.clustering.async.enabled", "this keyed table is compacted in its writer all the same, since its updates name files")
	}

	setsOrdering := slices.ContainsFunc(entries, Entry{Table: table, Key: keyOrdering}.SameKey)
	// An ordering field for all tables, or for a namespace's, may be meant for those that have a key of their own.
	isShared := table == "" || IsNamespace(table)
	isForOthers := isShared && slices.ContainsFunc(entries, func(e Entry) bool { return e.Key == keyRecordKey })
	if len(r.RecordKey) == 0 && setsOrdering && !isForOthers && !r.hudi.insertsKeys {
		add(keyOrdering, keyOrdering+" is ignored, because there is no "+keyRecordKey)
	}
	if r.hudi.generator != "TimestampBased" {
		for _, key := range []string{keyTimeType, keyTimeUnit, keyTimeFormat} {
			add(key, key+" is ignored, because the key generator is not TimestampBased")
		}
	}
}

// IsHudiColumn reports whether a column is one of those that Hudi adds to every row.
func IsHudiColumn(name string) bool { return strings.HasPrefix(name, "_hoodie_") }

// Event gives the settings as they are announced.
func (r *Resolved) Event(table events.Table, revision int64) events.Config {
	event := events.Config{Table: table, Revision: revision, Settings: r.Shown(), Adjustments: []events.Adjustment{}}
	for _, line := range r.Lines {
		if line.Origin == OriginAdjusted {
			adjustment := events.Adjustment{Key: line.Key, Value: line.Value, Replaced: *line.Replaced, Reason: line.Reason}
			event.Adjustments = append(event.Adjustments, adjustment)
		}
	}
	return event
}

// NamedTables are the tables that the entries mention by their full name, in order.
func NamedTables(entries []Entry) []events.Table {
	var tables []events.Table
	for _, entry := range entries {
		if entry.Table != "" && !IsNamespace(entry.Table) {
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

// Check resolves every scope that the entries tell apart, and returns their notices. Each comes once, for the widest scope
// that has it, and begins with that scope unless it is the job.
func Check(entries []Entry) (notices []string, err error) {
	byScope := map[events.Table][]string{}
	for _, table := range Scopes(entries) {
		resolved, err := Resolve(entries, table)
		if err == nil {
			err = resolved.checkExpressions()
		}
		if err == nil {
			err = resolved.checkSchema(entries, table)
		}
		if err != nil {
			return nil, inScope(err, table, entries)
		}
		for _, notice := range resolved.Notices {
			hasIt := func(scope events.Table) bool { return slices.Contains(byScope[scope], notice) }
			if slices.ContainsFunc(scopesAbove(table), hasIt) {
				continue
			}
			byScope[table] = append(byScope[table], notice)
			if table != "" {
				notice = string(table) + ": " + notice
			}
			notices = append(notices, notice)
		}
	}
	return append(notices, strayHookKeys(entries)...), nil
}
