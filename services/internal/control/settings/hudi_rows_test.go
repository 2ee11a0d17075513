package settings_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

// The beginnings of the cases' settings.
const (
	write       = " hoodie.datasource.write."
	keyed       = write + "recordkey.field=id" + write + "precombine.field=rev"
	partitioned = keyed + write + "partitionpath.field=ts"
	timebased   = " hoodie.keygen.timebased."
	daily       = partitioned + write + "keygenerator.type=TIMESTAMP" + timebased + "output.dateformat=yyyy/MM/dd"
	payload     = write + "payload.class=org.apache.hudi.common.model."
	mergeMode   = " hoodie.write.record.merge.mode="
)

// layoutOf spells a table's record key, ordering and partitions, and whether a key is unique only in its partition.
func layoutOf(s *settings.Resolved) string {
	return fmt.Sprint(s.RecordKey, s.Ordering, s.PartitionBy, s.KeyPerPartition)
}

func TestHudiKeysThatChangeTheRowsHaveTheirEffect(t *testing.T) {
	const byEvent, byStream, byDay = "[id] [rev] [] false", "[id] [] [] false", "[id] [rev] [day(ts)] true"
	for _, c := range []struct{ words, want string }{
		{keyed + write + "operation=UPSERT", byEvent},
		{keyed + write + "operation=insert", "[] [] [] false"},
		{partitioned + write + "operation=bulk_insert hoodie.combine.before.insert=false", "[] [] [ts] false"},
		{keyed + write + "operation=insert table.a.b.hoodie.datasource.write.operation=", byEvent},
		{keyed + " hoodie.record.merge.mode=COMMIT_TIME_ORDERING", byStream},
		{keyed + mergeMode + "EVENT_TIME_ORDERING" + payload + "OverwriteWithLatestAvroPayload", byEvent},
		{keyed + mergeMode + "CUSTOM" + payload + "OverwriteWithLatestAvroPayload", byStream},
		{keyed + payload + "DefaultHoodieRecordPayload", byEvent},
		{keyed + payload + "debezium.PostgresDebeziumAvroPayload lakemill.source.format=debezium", byEvent},
		{keyed + " hoodie.record.merge.strategy.id=ce9acb64-bde0-424c-9b91-f6ebba25356d", byStream},
		{keyed + write + "record.merger.impls=org.apache.hudi.HoodieSparkRecordMerger", byEvent},
		{keyed + " hoodie.table.recordkey.fields=id hoodie.payload.ordering.field=rev", byEvent},
		{"hoodie.table.recordkey.fields=a,b hoodie.table.precombine.field=c hoodie.table.partition.fields=d", "[a b] [c] [d] true"},
		{daily, byDay},
		{daily + timebased + "timezone=GMT+00:00" + timebased + "output.timezone=Etc/UTC", byDay},
		{daily + timebased + "input.dateformat=yyyy-MM-dd'T'HH:mm:ssZ,yyyy-MM-dd'T'HH:mm:ss.SSSZ", byDay},
		{daily + timebased + "timestamp.type=UNIX_TIMESTAMP" + timebased + "input.timezone=Asia/Tokyo", byDay},
		{daily + write + "keygenerator.class=org.apache.hudi.keygen.SimpleKeyGenerator", "[id] [rev] [ts] true"},
		{partitioned + " hoodie.table.keygenerator.type=NON_PARTITION_AVRO", byEvent},
		{partitioned + " hoodie.index.type=HBASE", "[id] [rev] [ts] false"},
		{
			partitioned + write + "keygenerator.class=ComplexKeyGenerator hoodie.table.keygenerator.class=ComplexAvroKeyGenerator",
			"[id] [rev] [ts] true",
		},
		// These would do nothing in Hudi either.
		{partitioned + " hoodie.bloom.index.update.partition.path=false" + timebased + "timezone=Asia/Tokyo", "[id] [rev] [ts] true"},
		{payload + "PartialUpdateAvroPayload" + write + "insert.drop.duplicates=true", "[] [] [] false"},
	} {
		require.Equal(t, c.want, layoutOf(settingstest.Resolve(t, c.words)), c.words)
	}

	notices := settingstest.Resolve(t, keyed+write+"operation=insert").Notices
	require.Equal(t, []string{"test: each event is appended, so a key can have several rows; upsert keeps one"}, notices)
	notices = settingstest.Resolve(t, keyed+mergeMode+"COMMIT_TIME_ORDERING").Notices
	require.Len(t, notices, 1)
	require.Contains(t, notices[0], "precombine.field is ignored")
}

func TestANoticeNamesTheLineOfAKeyFromHoodieProperties(t *testing.T) {
	const key = "hoodie.table.recordkey.fields=id"
	for words, want := range map[string]string{
		key: "test: there is no hoodie.datasource.write.precombine.field",
		key + " hoodie.table.precombine.field=ts hoodie.compaction.payload.class=OverwriteWithLatestAvroPayload": "test: " +
			"hoodie.datasource.write.precombine.field is ignored, because the merge mode",
		"hoodie.table.partition.fields=a lakemill.partition-by=b": "test: hoodie.datasource.write.partitionpath.field is ignored",
	} {
		notices := settingstest.Resolve(t, words).Notices
		require.Len(t, notices, 1, words)
		require.Contains(t, notices[0], want)
	}
}

func TestHudiKeysThatCannotHaveTheirEffectAreRefusedAtTheirLine(t *testing.T) {
	const inserted = keyed + write + "operation=insert"
	for _, c := range []struct{ words, want string }{
		{write + "operation=insert_overwrite", "only upsert, insert and bulk_insert"},
		{"lakemill.source.format=debezium" + inserted, "need upsert"},
		{keyed + write + "insert.drop.duplicates=true", "cannot drop"},
		{inserted + " hoodie.datasource.insert.dup.policy=drop", "cannot drop"},
		{inserted + " hoodie.combine.before.insert=true", "cannot drop"},
		{inserted + " hoodie.merge.allow.duplicate.on.inserts=false", "cannot drop"},
		{keyed + " hoodie.payload.ordering.field=ts", "differs from"},
		{keyed + mergeMode + "CUSTOM", "whole row"},
		{keyed + mergeMode + "LATEST", "it takes"},
		{keyed + payload + "PartialUpdateAvroPayload", "whole row"},
		{keyed + payload + "debezium.MySqlDebeziumAvroPayload", "lakemill.source.format=debezium"},
		{keyed + " hoodie.write.record.merge.strategy.id=1", "no Java classes"},
		{keyed + write + "record.merger.impls=com.example.Merger", "no Java classes"},
		{keyed + " hoodie.table.partial.update.mode=IGNORE_DEFAULTS", "whole row"},
		{keyed + " hoodie.payload.delete.field=op", "_hoodie_is_deleted"},
		{keyed + " hoodie.record.merge.property.hoodie.payload.delete.field=Op", "_hoodie_is_deleted"},
		{keyed + " hoodie.compaction.record.merger.strategy=1", "no Java classes"},
		{partitioned + write + "keygenerator.class=ComplexKeyGenerator hoodie.table.keygenerator.class=SimpleKeyGenerator", "differs from"},
		{write + "keygenerator.type=CUSTOM", "lakemill.partition-by"},
		{daily + " hoodie.deltastreamer.keygen.timebased.timezone=GMT+8:00", "in UTC"},
		{daily + timebased + "output.timezone=Europe/London", "in UTC"},
		{daily + timebased + "input.timezone=GMT+0:30", "their offset"},
		{daily + timebased + "input.dateformat=yyyy-MM-dd,MM/dd/yyyy", "ISO 8601"},
		{daily + " hoodie.keygen.datetime.parser.class=com.example.Parser", "ISO 8601"},
		{partitioned + " hoodie.index.class=com.example.Index", "hoodie.index.type"},
		{partitioned + " hoodie.index.type=GLOBAL_BLOOM hoodie.bloom.index.update.partition.path=false", "always moves"},
		{"hoodie.deltastreamer.transformer.sql=SELECT", "no SQL"},
		{"hoodie.streamer.source.kafka.append.offsets=true", "lakemill.source.columns"},
		{"table.a.b.hoodie.partition.ttl.inline=true", "for its age"},
	} {
		lines := strings.Fields(c.words)
		folder(t, map[string]string{"f": strings.Join(lines, "\n")})
		file, err := settings.Load("f")
		require.NoError(t, err)
		require.Empty(t, file.Warnings)
		_, err = settings.Check(file.Entries)
		require.ErrorIs(t, err, settings.ErrInvalid, c.words)
		require.ErrorContains(t, err, fmt.Sprintf("f:%d: ", len(lines)), c.words)
		require.ErrorContains(t, err, c.want, c.words)
	}
}

func TestABackslashSwallowsNoKeyUnremarked(t *testing.T) {
	for next, warned := range map[string]bool{
		"hoodie.datasource.write.recordkey.field=id": true,
		"table.a.b.hoodie.table.type MERGE_ON_READ":  true,
		"  spark.master = local":                     true,
		"include=other":                              true,
		`  username="a" password="hunter2";`:         false,
		"broker.example.com:9092":                    false,
		"":                                           false,
	} {
		folder(t, map[string]string{"f": "include=g\ninclude=g", "g": "\nhoodie.base.path=C:\\lake\\\r\n" + next})
		_, warnings := load(t, "f", "a.b")
		warnings = warnings[:len(warnings)-1] // the last lists hoodie.base.path
		if !warned {
			require.Empty(t, warnings, next)
			continue
		}
		require.Len(t, warnings, 1, next)
		require.Contains(t, warnings[0], `g:2: this line ends in \, so line 3`)
	}
}
