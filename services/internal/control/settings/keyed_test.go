package settings_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

const (
	dedupeInNamespace = "table.a.*.lakemill.dedupe-by=id "
	keyOfOneTable     = "table.a.b.hoodie.datasource.write.recordkey.field=id "
)

func TestDedupeIsRefusedWhereItCannotKeepTheFirstEvent(t *testing.T) {
	for words, want := range map[string]string{
		keyOfOneTable: "a key's last",
		"hoodie.datasource.write.recordkey.field=k":                                                "a key's last",
		"table.a.b.lakemill.source.format=debezium":                                                "only appends",
		"table.a.b.lakemill.shards=2 hoodie.write.concurrency.mode=optimistic_concurrency_control": "one writer",
		"table.a.b.lakemill.transform.drop=ID":                                                     "needs id",
		"table.a.b.lakemill.column.id=double":                                                      "cannot be an id",
		"table.a.b.lakemill.column.id=map<string,long>":                                            "cannot be an id",
		"table.a.b.lakemill.dedupe-by=id,ID":                                                       "comes twice",
	} {
		var written []settings.Entry
		for word := range strings.FieldsSeq(dedupeInNamespace + words) {
			key, value, _ := strings.Cut(word, "=")
			written = append(written, settings.Entry{Key: key, Value: value, Source: "test"})
		}
		entries, _, err := settings.Normalize(written)
		if err == nil {
			_, err = settings.Check(entries)
		}
		require.ErrorIs(t, err, settings.ErrInvalid, words)
		require.ErrorContains(t, err, want, words)
	}
}

func TestATableCanBeExemptFromItsNamespacesDedupe(t *testing.T) {
	words := dedupeInNamespace + keyOfOneTable + "table.a.b.lakemill.dedupe-by="
	_, err := settings.Check(settingstest.Entries(t, words))
	require.NoError(t, err)
	require.Empty(t, settingstest.Resolve(t, words).DedupeBy)
}

func TestDedupeGoesWithARecordKeyThatHudisInsertLeavesUnused(t *testing.T) {
	s := settingstest.Resolve(t, dedupeInNamespace+keyOfOneTable+"hoodie.datasource.write.operation=insert")
	require.Equal(t, []string{"id"}, s.DedupeBy)
	require.Empty(t, s.RecordKey)
}
