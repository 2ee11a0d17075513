package settings_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

func lineOf(r *settings.Resolved, key string) settings.Line {
	return r.Lines[slices.IndexFunc(r.Lines, func(l settings.Line) bool { return l.Key == key })]
}

func TestANamespacesKeyLiesBetweenTheJobsAndTheTables(t *testing.T) {
	const key = "lakemill.commit.interval"
	entries := settingstest.Entries(t, "table.a.own."+key+"=3s table.a.*."+key+"=2s "+key+"=1s table.a.other.lakemill.on-mismatch=fail")
	require.Equal(t, []events.Table{"", "a.*", "a.other", "a.own"}, settings.Scopes(entries))
	for table, seconds := range map[events.Table]time.Duration{"": 1, "ab.new": 1, "a.*": 2, "a.new": 2, "a.other": 2, "a.own": 3} {
		resolved, err := settings.Resolve(entries, table)
		require.NoError(t, err)
		require.Equal(t, seconds*time.Second, resolved.CommitInterval, table)

		shared, err := settings.Resolve(entries, settings.ScopeOf(table, settings.NamedTables(entries), settings.NamedNamespaces(entries)))
		require.NoError(t, err)
		require.Equal(t, resolved.Values, shared.Values, table)
	}
	resolved, err := settings.Resolve(entries, "a.own")
	require.NoError(t, err)
	require.Equal(t, "test, for a.*", lineOf(resolved, key).ReplacedFrom)
}

func TestAnEmptyValueSwitchesOffAnInheritedKey(t *testing.T) {
	plain := settingstest.Resolve(t, "").Table
	for _, setting := range []string{
		"lakemill.partition-by=day(ts)", "lakemill.commit.interval=1h", "lakemill.write.format=avro", "lakemill.column.id=uuid",
		"qbeast.preCommitHook.audit=exec:audit", "hoodie.datasource.write.recordkey.field=id", "hoodie.table.recordkey.fields=id",
		"hoodie.datasource.write.operation=insert",
	} {
		key, _, _ := strings.Cut(setting, "=")
		for _, words := range []string{"table.a.*." + setting + " table.a.b." + key + "=", setting + " table.a.*." + key + "=", "table.a.b." + key + "="} {
			// Parse is how a service reads the values.
			off, err := settings.Parse(settingstest.Resolve(t, words).Values)
			require.NoError(t, err, words)
			off.Values = plain.Values
			require.Equal(t, plain, off, words)
		}
	}
	line := lineOf(settingstest.Resolve(t, "table.a.*.lakemill.column.id=uuid table.a.b.lakemill.column.id="), "lakemill.column.id")
	require.Equal(t, "switched off by test", line.Reason)
	require.Equal(t, "uuid", *line.Replaced)
}

func TestEveryKeyOfATableCanBeSwitchedOff(t *testing.T) {
	for _, section := range settings.Registry() {
		for _, key := range section.Keys {
			if key.Job {
				continue
			}
			prefix, rest, isFamily := strings.Cut(key.Name, "<")
			if _, suffix, _ := strings.Cut(rest, ">"); isFamily {
				prefix += "x" + suffix
			}
			_, err := settings.Check(settingstest.Entries(t, "table.a.b."+prefix+"="))
			require.NoError(t, err, key.Name)
		}
	}
}

func TestWrongKeysOfANamespaceAreRefused(t *testing.T) {
	const shards = "hoodie.write.concurrency.mode=optimistic_concurrency_control table.a.*.lakemill.shards=2 "
	for words, want := range map[string]string{
		"table.a.*.lakemill.source.stream=S":                            "set it for one, as table.a.NAME.lakemill.source.stream",
		"table.a.*.lakemill.source.subjects=x":                          "does not say which table",
		"table.a.*.hoodie.streamer.failed_table_limit=1":                "is for the whole job; leave out table.a.*.",
		"table.A.*.lakemill.shards=1":                                   `"A" is not a namespace`,
		"table.*.*.lakemill.shards=1":                                   `"*" is not a namespace`,
		"table.*.lakemill.shards=1":                                     "is for every table",
		"table.a.b*.lakemill.shards=1":                                  "is not a table name",
		"table.a.*.lakemill.shard=1":                                    "did you mean lakemill.shards",
		"table.a.*.lakemill.shards=2":                                   "test, for a.*: lakemill.shards: shards commit side by side",
		shards + "table.a.b.hoodie.datasource.write.recordkey.field=id": "(for a.b, which also has the keys of a.*)",
	} {
		var written []settings.Entry
		for word := range strings.FieldsSeq(words) {
			key, value, _ := strings.Cut(word, "=")
			written = append(written, settings.Entry{Key: key, Value: value, Source: "test"})
		}
		entries, _, err := settings.Normalize(written)
		if err == nil {
			_, err = settings.Check(entries)
		}
		require.ErrorIs(t, err, settings.ErrInvalid, words)
		require.ErrorContains(t, err, want)
	}
}
