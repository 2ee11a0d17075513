package settings

import (
	"maps"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

const (
	keyPin = "lakemill.column."
	// mirrorsPostgres is the reason that a line gives for a value which a mirror needs.
	mirrorsPostgres = "the table mirrors one of PostgreSQL's"
)

func postgresTableKey() *Key {
	return &Key{
		Name: pgsource.TableKey,
		Doc:  "Makes one table a [mirror of this PostgreSQL table](postgres.md). postgres-source sets it.",
		kind: typed("database.schema.table", func(t *Table) *string { return &t.Postgres }, func(text string) (string, string, error) {
			return text, text, nil
		}),
	}
}

func postgresKeyKey() *Key {
	return &Key{
		Name: pgsource.KeyKey,
		Doc:  "That table's key, which is the mirror's record key. It is empty if only inserts are mirrored. postgres-source sets it.",
		kind: list("columns, separated by commas", func(t *Table) *[]string { return &t.postgresKey }, checkKeyColumns),
	}
}

// impliedByPostgres has the values that a mirror with some key needs of other keys.
func impliedByPostgres(key string) []Entry {
	return []Entry{
		{Key: keyRecordKey, Value: key},
		{Key: keyOrdering},
		{Key: keyDedupeBy},
		{Key: keyLandingFormat, Value: string(datafile.Parquet)},
		{Key: keyTargetFormat, Value: string(datafile.Parquet)},
		{Key: keyShards, Value: "1"},
		{Key: keySourceStream},
		{Key: keySourceSubjects},
		{Key: keyKV},
		{Key: keyFormat, Value: decode.JSON},
		{Key: keyEnvelope},
		{Key: keyFraming, Value: "none"},
		{Key: "lakemill.transform.unnest"},
		{Key: keyDeleteFilter},
		{Key: keyRouteBy},
		{Key: keyExpireEnabled, Value: "false"},
	}
}

// fillFromPostgres gives a mirror the values that it needs, in place of those that are meant for all tables or for its
// namespace. It leaves the table's own entries, which checkPostgres refuses if they differ.
func (r *Resolved) fillFromPostgres(entries []Entry, table events.Table) {
	if r.line(pgsource.TableKey).Value == "" {
		return
	}
	imply := func(line *Line, value string) {
		isOwn := slices.ContainsFunc(entries, Entry{Table: table, Key: line.Key}.SameKey)
		if !isOwn && line.Value != value {
			line.replace(value, OriginDefault, mirrorsPostgres)
		}
	}
	key := r.line(pgsource.KeyKey).Value
	for _, implied := range impliedByPostgres(key) {
		imply(r.line(implied.Key), implied.Value)
	}
	imply(r.line(keyTableType), "MERGE_ON_READ")
	r.leaveRoutes()

	for i := range r.Lines {
		line := &r.Lines[i]
		if computed, isSet := strings.CutPrefix(line.Key, keySet); isSet && namesAny(computed, splitList(key)) {
			imply(line, "")
		}
		if decidesRows(line.Key) {
			imply(line, "")
		}
	}
	for i := range r.Lines {
		line := &r.Lines[i]
		if pinned, isPin := strings.CutPrefix(line.Key, keyPin); isPin && !isComputed(pinned, r.Shown()) {
			imply(line, "")
		}
	}
}

// decidesRows reports whether a key is one of Hudi's that say which of a key's events becomes its row.
func decidesRows(name string) bool {
	isNamed := func(key *Key) bool { return key.Name == name }
	namesKey := name == "hoodie.table.recordkey.fields" || name == "hoodie.table.precombine.field"
	return namesKey || slices.ContainsFunc(slices.Concat(operationKeys(), mergeKeys()), isNamed)
}

// namesAny reports whether a dotted name is that of one of the columns, or lies inside one.
func namesAny(name string, columns []string) bool {
	return slices.ContainsFunc(columns, func(column string) bool { return transform.Path(column).Holds(name) })
}

// isComputed reports whether a column's values come from lakemill, and not from PostgreSQL.
func isComputed(column string, values map[string]string) bool {
	computed := []string{transform.NATSColumn}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if name, isSet := strings.CutPrefix(key, keySet); isSet && values[key] != "" {
			computed = append(computed, name)
		}
	}
	return namesAny(column, computed)
}

// checkPostgres refuses the keys that would keep a mirror from having the rows of its PostgreSQL table.
func (t *Table) checkPostgres() error {
	if t.Postgres == "" {
		return nil
	}
	refuse := func(key, why string) error {
		return &conflict{key, "the table mirrors " + t.Postgres + " of PostgreSQL, " + why + "; remove this key"}
	}
	for _, implied := range impliedByPostgres(t.Values[pgsource.KeyKey]) {
		if value := t.Values[implied.Key]; value != implied.Value {
			return refuse(implied.Key, "so it cannot have the value "+value)
		}
	}
	if operation := t.Values[keyOperation]; operation != "" && !strings.EqualFold(operation, "upsert") {
		return refuse(keyOperation, "whose updates replace rows")
	}
	for _, computed := range t.Transforms.Set {
		if namesAny(computed.Name, t.postgresKey) {
			return refuse(keySet+computed.Name, "whose key must go on telling its rows apart")
		}
	}
	for _, column := range slices.Sorted(maps.Keys(t.Pins)) {
		if !isComputed(column, t.Values) {
			return refuse(keyPin+column, "which gives the columns their types")
		}
	}
	return nil
}

// WithKey returns a mirror's settings with the key that its rows have, which the stored settings may not have caught up with.
func (t *Table) WithKey(names []string) *Table {
	keyed := *t
	keyed.RecordKey = names
	return &keyed
}
