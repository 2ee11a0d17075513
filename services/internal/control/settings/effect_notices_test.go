package settings

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func noticesOfCheck(t *testing.T, words string) []string {
	t.Helper()
	var written []Entry
	for word := range strings.FieldsSeq(words) {
		key, value, _ := strings.Cut(word, "=")
		written = append(written, Entry{Key: key, Value: value, Source: "test"})
	}
	entries, _, err := Normalize(written)
	require.NoError(t, err)
	notices, err := Check(entries)
	require.NoError(t, err)
	return notices
}

func TestASettingThatCannotWorkIsTakenWithAWarning(t *testing.T) {
	const ordered = keyOrdering + "=ts table.a.b." + keyRecordKey
	for words, want := range map[string]string{
		"table.a.b.lakemill.ingest.keep=1s":               "a.b: test: all tables share the ingest stream",
		"table.a.*.lakemill.ingest.keep=1s":               "a.*: test, for a.*: all tables share the ingest stream",
		"table.a.b.lakemill.source.start=new":             "has no effect until the table reads a stream",
		ordered + "=id.":                                  `a.b: test: ` + keyRecordKey + ` names "id."`,
		ordered + "=_nats.subject":                        "only with lakemill.source.columns=true",
		"lakemill.dedupe-by=_nats.sequence":               "only with lakemill.source.columns=true",
		"table.a.b.lakemill.partition-by=day(_nats.time)": "only with lakemill.source.columns=true",
	} {
		notices := noticesOfCheck(t, words)
		require.Len(t, notices, 1, words)
		require.Contains(t, notices[0], want)
	}
	require.Empty(t, noticesOfCheck(t, "lakemill.ingest.keep=1s lakemill.source.columns=true "+ordered+"=_nats.subject,user.id"))
}

func TestANoticeNamesTheWidestScopeThatHasIt(t *testing.T) {
	notices := noticesOfCheck(t, "table.a.b."+keyRecordKey+"=id table.a.c."+keyRecordKey+"=id")
	require.Len(t, notices, 2)
	require.Contains(t, notices[0], "a.b: test: there is no "+keyOrdering)
	require.Contains(t, notices[1], "a.c: test: there is no "+keyOrdering)
	require.Len(t, noticesOfCheck(t, keyRecordKey+"=id table.a.b.lakemill.commit.interval=1s"), 1)
}
