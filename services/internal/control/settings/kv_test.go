package settings_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

const mirrorsB = "table.a.b.lakemill.source.kv=B "

func TestAMirrorTakesNoSourceOrKeyThatIsMeantForAllTables(t *testing.T) {
	r := settingstest.Resolve(t, mirrorsB+"lakemill.source.stream=S lakemill.source.route=s.{t}->a.{t} lakemill.source.start=new "+
		"hoodie.datasource.write.recordkey.field=id hoodie.datasource.write.precombine.field=at")
	require.Equal(t, checkpoint.Source{Shards: 1, Stream: "KV_B", Bucket: "B"}, r.Source())
	require.Equal(t, []string{"_key"}, r.RecordKey)
	require.Empty(t, r.Ordering)
	require.Empty(t, r.Notices)
}

func TestWhatAMirrorCannotHaveIsRefused(t *testing.T) {
	for setting, words := range map[string]string{
		"lakemill.route-by='a.c'":                       "route-by",
		"lakemill.transform.unnest=list":                "unnest",
		"lakemill.dedupe-by=id":                         "dedupe-by",
		"hoodie.datasource.write.recordkey.field=id":    "recordkey.field=id",
		"hoodie.datasource.write.precombine.field=at":   "precombine.field=at",
		"hoodie.datasource.write.operation=insert":      "operation=insert",
		"hoodie.datasource.write.partitionpath.field=p": "GLOBAL_SIMPLE",
		"lakemill.source.stream=S":                      "stream=S",
		"lakemill.source.subjects=a.>":                  "subjects=a.>",
		"lakemill.source.start=new":                     "start=new",
		"lakemill.source.format=debezium":               "Debezium",
		"lakemill.shards=2":                             "one writer",
		"lakemill.transform.hash=_KEY":                  "by _key",
		"lakemill.transform.drop=_revision":             "by _revision",
		"lakemill.transform.set._key.a=1":               "by _key",
		"lakemill.column._key=long":                     "by _key",
	} {
		require.ErrorContains(t, refusal(t, mirrorsB+"table.a.b."+setting), words, setting)
	}
	for key, value := range map[string]string{"lakemill.source.kv": "B", "table.a.*.lakemill.source.kv": "B", "table.a.b.lakemill.source.kv": "B.C"} {
		_, _, err := settings.Normalize([]settings.Entry{{Key: key, Value: value}})
		require.ErrorIs(t, err, settings.ErrInvalid, key)
	}
}
