package settings_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

func adjustable() []string {
	return []string{"hoodie.write.concurrency.mode", "hoodie.write.lock.provider", "hoodie.cleaner.policy.failed.writes"}
}

func TestWriteConfigCases(t *testing.T) {
	for _, c := range settingstest.Cases(t, "write-config.tsv") {
		values := settingstest.Resolve(t, c[0]).Values
		for i, key := range adjustable() {
			require.Equal(t, c[1+i], values[key], "%s under %q", key, c[0])
		}
	}
}

func TestResolvingTwiceChangesNothing(t *testing.T) {
	choices := map[string][]string{
		"hoodie.table.type": {"COPY_ON_WRITE", "MERGE_ON_READ"}, "write.format.default": {"parquet", "avro"}, "lakemill.write.format": {"parquet", "avro"},
		adjustable()[0]: {"single_writer", "optimistic_concurrency_control"}, adjustable()[1]: {"", "nats", "NoopLockProvider"}, adjustable()[2]: {"EAGER", "LAZY", "NEVER"},
	}
	for _, section := range settings.Registry() {
		for _, key := range section.Keys {
			if key.Default == "true" || key.Default == "false" {
				choices[key.Name] = []string{"true", "false"}
			}
		}
	}
	delete(choices, "data-expire.enabled") // it needs further keys
	defaults, adjusted := settingstest.Resolve(t, "").Values, 0
	for seed := range uint64(500) {
		random, written, words := rand.New(rand.NewPCG(seed, 0)), map[string]string{}, ""
		for _, key := range slices.Sorted(maps.Keys(choices)) {
			if random.IntN(3) == 0 {
				written[key] = choices[key][random.IntN(len(choices[key]))]
				words += " " + key + "=" + written[key]
			}
		}
		first := settingstest.Resolve(t, words)
		words = ""
		for _, line := range first.Lines {
			words += " " + line.Key + "=" + line.Value
			want, given := written[line.Key]
			if !given && line.Key != "lakemill.write.format" {
				want, given = defaults[line.Key], true
			}
			if given && line.Value != want {
				require.Contains(t, adjustable(), line.Key, "seed %d", seed)
				require.Equal(t, settings.OriginAdjusted, line.Origin)
				require.Equal(t, want, *line.Replaced)
				adjusted++
			}
		}
		second := settingstest.Resolve(t, words)
		require.Equal(t, first.Values, second.Values, "seed %d", seed)
		require.Empty(t, second.Event("a.b", 1).Adjustments)
	}
	require.Positive(t, adjusted)
}

func folder(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func load(t *testing.T, path string, table events.Table) (*settings.Resolved, []string) {
	file, err := settings.Load(path)
	require.NoError(t, err)
	resolved, err := settings.Resolve(file.Entries, table)
	require.NoError(t, err)
	return resolved, file.Warnings
}

func TestPropertiesAsPeopleSaveThem(t *testing.T) {
	clean := "# a comment \\\n! another\nhoodie.compact.inline=true\nlakemill.partition-by : day(ts), \\\n    bucket(4, caf\\u00e9\\ud83d\\ude00)\n" +
		"lakemill.commit.interval 1s\nlakemill.column.first\\ name\\:x=string\nlakemill.commit.interval = 2 min\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\xef\xbb\xbf" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"spaces": strings.ReplaceAll(clean, "\n", " \t\n"), "TRUE": strings.ReplaceAll(clean, "true", "TRUE"), "UTF-16": utf16,
		"Latin-1": strings.ReplaceAll(clean, `\u00e9`, "\xe9"), "no last line break": strings.TrimSpace(clean),
	} {
		folder(t, map[string]string{"f": text})
		s, warnings := load(t, "f", "a.b")
		require.Empty(t, warnings, name)
		require.True(t, s.Maintenance.CompactInline, name)
		require.Equal(t, "[day(ts) bucket(4, café😀)]", fmt.Sprint(s.PartitionBy), name)
		require.Equal(t, 2*time.Minute, s.CommitInterval, name)
		require.Contains(t, s.Pins, "first name:x", name)
	}
}

func TestHudiMultiTableFiles(t *testing.T) {
	folder(t, map[string]string{
		"conf/main.properties": "hoodie.table.type=COPY_ON_WRITE\ninclude=common/base.properties\nlakemill.on-mismatch=reject\n" +
			"hoodie.deltastreamer.ingestion.tablesToBeIngested=db.Trips, db.users, plain, db.none\n" +
			"hoodie.deltastreamer.ingestion.db.Trips.configFile=trips.properties\nhoodie.streamer.ingestion.db.users.configFile=here/users.properties\n" +
			"hoodie.deltastreamer.table.users.criticalTable=TRUE\nsasl.jaas.config=password=hunter2\nspark.master=local\n",
		"conf/common/base.properties": "hoodie.datasource.write.table.type=MERGE_ON_READ\nlakemill.on-mismatch=fail\nspark.master=x\n",
		"conf/trips.properties": "include=common/base.properties\nhoodie.datasource.write.partitionpath.field=ts\n" +
			"hoodie.datasource.write.keygenerator.class=org.apache.hudi.keygen.TimestampBasedKeyGenerator\n" +
			"hoodie.deltastreamer.keygen.timebased.timestamp.type=UNIX_TIMESTAMP\nhoodie.deltastreamer.keygen.timebased.output.dateformat='hour'=yyyy/MM\n",
		"here/users.properties": "hoodie.datasource.write.partitionpath.field=a, b\nhoodie.datasource.write.keygenerator.class=org.apache.hudi.keygen.ComplexAvroKeyGenerator\n",
		"conf/default_plain_config.properties": "hoodie.datasource.write.partitionpath.field=a\n" +
			"hoodie.datasource.write.keygenerator.class=org.apache.hudi.keygen.NonpartitionedKeyGenerator\n",
	})
	trips, warnings := load(t, "conf/main.properties", "db.trips")
	require.Equal(t, "[month(ts)]", fmt.Sprint(trips.PartitionBy))
	require.True(t, trips.Pins["ts"].Epoch && trips.MergeOnRead)
	require.Equal(t, "fail", trips.OnMismatch)
	require.Len(t, warnings, 2)
	require.Contains(t, warnings[0], "db_none_config.properties")
	require.Equal(t, "these keys have no effect in lakemill and are ignored: sasl.jaas.config, spark.master", warnings[1])

	users, _ := load(t, "conf/main.properties", "db.users")
	require.Equal(t, "[a b]", fmt.Sprint(users.PartitionBy))
	require.Equal(t, "reject", users.OnMismatch)
	require.True(t, users.Failure.IsCritical("db.users") && !users.Failure.IsCritical("db.trips"))
	at := slices.IndexFunc(users.Lines, func(l settings.Line) bool { return l.Key == "hoodie.table.type" })
	require.Equal(t, "conf/common/base.properties:1", users.Lines[at].Reason)

	plain, _ := load(t, "conf/main.properties", "default.plain")
	require.Empty(t, plain.PartitionBy)
	require.Equal(t, "a", plain.Values["hoodie.datasource.write.partitionpath.field"])
}

func TestWrongSettingsSayWhereAndWhat(t *testing.T) {
	for line, want := range map[string]string{
		"hoodie.table.type=MOR":                                     "COPY_ON_WRITE or MERGE_ON_READ",
		"write.format.default=ORC":                                  "does not write ORC",
		"lakemill.comit.interval=1s":                                "did you mean lakemill.commit.interval?",
		"table.a.b.lakemill.colum.x=long":                           "did you mean lakemill.column.x?",
		"lakemill.commit.interval=5":                                "a duration such as",
		"lakemill.commit.interval=0s":                               "above 0",
		"hoodie.write.lock.provider=com.example.Lock":               "nats, or Hudi's",
		"hoodie.streamer.failed_table_limit=-1":                     "from 0 up",
		"hoodie.metadata.enable=yes":                                "true or false",
		"hoodie.datasource.write.keygenerator.class=a.b.Custom":     "lakemill.partition-by",
		"lakemill.partition-by=week(ts)":                            "not a transform",
		"lakemill.partition-by=bucket(0, id)":                       "not a transform",
		"lakemill.partition-by=day(ts), hour(ts)":                   "repeats",
		"lakemill.column.x=decimal(40,2)":                           "precision of 1 to 38",
		"table.orders.lakemill.on-mismatch=fail":                    "table.default.orders.lakemill.on-mismatch",
		"table.A.b.lakemill.on-mismatch=fail":                       "not a table name",
		"table.a.b.hoodie.streamer.failed_table_limit=1":            "whole job",
		"table.a.b.lakemill.source.subjects=x.>":                    "needs lakemill.source.stream",
		"table.a.b.lakemill.source.subjects=x.>,x.y":                "overlap",
		"lakemill.source.stream=ORDERS":                             "table.NS.NAME",
		"snapshot.keep.min-count=500":                               "above lakemill.snapshot.max-count",
		"lakemill.shards=2":                                         "hoodie.write.concurrency.mode",
		"include=missing":                                           "cannot read missing",
		"include=f":                                                 "cycle",
		`spark.password=hunter2\u12`:                                "four hexadecimal digits",
		"hoodie.streamer.ingestion.tablesToBeIngested=db.not valid": "not a table name",
	} {
		folder(t, map[string]string{"f": "\n" + line})
		file, err := settings.Load("f")
		if err == nil {
			_, err = settings.Check(file.Entries)
		}
		require.ErrorIs(t, err, settings.ErrInvalid, line)
		require.ErrorContains(t, err, "f:2: ", line)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestNotices(t *testing.T) {
	for words, want := range map[string]string{
		"hoodie.write.concurrency.mode=NON_BLOCKING_CONCURRENCY_CONTROL":  "is taken as optimistic_concurrency_control",
		"hoodie.write.lock.provider=ZookeeperBasedLockProvider":           "a lease on the bus stands in",
		"self-optimizing.rewrite-all-avro=true write.format.default=avro": "rewrite-all-avro is ignored",
		"hoodie.clustering.plan.strategy.sort.columns=_hoodie_record_key": "skips them",
	} {
		require.Contains(t, strings.Join(settingstest.Resolve(t, words).Notices, "\n"), want)
	}
	require.Empty(t, settingstest.Resolve(t, "").Notices)
}
