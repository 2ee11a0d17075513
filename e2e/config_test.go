package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

type explained struct{ Key, Value, Origin, Reason, Replaced string }

func (j *job) explain(table, key string, args ...string) explained {
	j.t.Helper()
	lines := ask[explained](j, append([]string{"config", "explain", table}, args...)...)
	return lines[slices.IndexFunc(lines, func(l explained) bool { return l.Key == key })]
}

func (j *job) lastFormat(table string) string {
	files := announced[events.FileAdded](j, events.KindFileAdded, table)
	return files[len(files)-1].Format
}

func TestSettingsChangeWhileRunning(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	const policy = "hoodie.cleaner.policy.failed.writes"
	up := j.up("lakemill.commit.interval=1h", policy+"=never", "fs.s3a.secret.key=hunter2", "spark.master=local")
	up.says("ignored: fs.s3a.secret.key, spark.master")
	j.commit("a.b", numbered(0, 2)...)
	j.commit("a.other", numbered(0, 2)...)
	require.Equal(t, explained{policy, "NEVER", "user", filepath.Join(j.dir, "job.properties") + ":2", "EAGER"}, j.explain("a.b", policy))

	change := []string{"config", "set", "table.a.b.hoodie.table.type=merge_on_read", "kafka.password=hunter2"}
	require.Contains(t, j.run(append(change, "--dry-run")...), "table.a.b."+policy+": NEVER -> LAZY  (rule 2")
	require.Equal(t, "NEVER", j.explain("a.b", policy).Value)

	j.send("a.b", numbered(2, 4)...)
	require.Contains(t, j.run(change...), "table.a.b.lakemill.write.format: parquet -> avro")
	j.flush("a.b")
	require.Equal(t, "avro", j.lastFormat("a.b"), "the very next commit has the new settings")
	j.requireIDs("a.b", 4)
	adjusted := j.explain("a.b", policy)
	require.Equal(t, [3]string{"LAZY", "adjusted", "NEVER"}, [3]string{adjusted.Value, adjusted.Origin, adjusted.Replaced})

	var configs []events.Config
	eventually(t, "the config event", func() bool { configs = announced[events.Config](j, events.KindConfig, "a.b"); return len(configs) == 2 })
	require.EqualValues(t, 2, configs[1].Revision)
	require.Len(t, configs[1].Adjustments, 3)
	require.Len(t, announced[events.Config](j, events.KindConfig, "a.other"), 1, "its result did not change")

	for refusal, words := range map[string][]string{
		"rescue, reject or fail":     {"lakemill.commit.interval=1s", "lakemill.on-mismatch=ignore"},
		"cannot take a new record":   {"lakemill.commit.interval=1s", "table.a.b.hoodie.datasource.write.recordkey.field=id"},
		"retype":                     {"lakemill.column.id=string"},
		"cannot partition by day(id": {"table.a.b.lakemill.partition-by=day(id)"},
		"KEY=VALUE":                  {"hunter2"},
	} {
		require.NotContains(t, j.fails(2, append([]string{"config", "set"}, words...), refusal).stderr, "hunter2")
	}
	require.Equal(t, "1h", j.explain("a.b", "lakemill.commit.interval").Value)

	require.Contains(t, j.run("config", "apply", j.file("next.properties", "lakemill.commit.interval=2h")), policy+": NEVER -> EAGER")
	j.run("config", "unset", "table.a.b.hoodie.table.type")
	require.Equal(t, "default", j.explain("a.b", policy).Origin)

	everything := up.stdout.String() + up.stderr.String() + j.run("config", "explain", "a.b")
	for _, name := range j.filesUnder("_lakemill/settings") {
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		everything += string(data)
	}
	for _, m := range j.stored(">") {
		everything += string(m.Data)
	}
	require.NotContains(t, everything, "hunter2")
}

func TestSettingsOutliveTheBusAndAnUnchangedFile(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	const key = "lakemill.commit.interval"
	resolver := j.start("config-resolver", j.config(key+"=1s", "lakemill.on-mismatch=reject"))
	j.run("config", "set", key+"=2s")
	before := j.run("config", "explain", "a.b")
	resolver.stop()

	j.wipeBus()
	resolver = j.start("config-resolver")
	require.Equal(t, before, j.run("config", "explain", "a.b"))
	resolver.stop()

	resolver = j.start("config-resolver", j.config(key+"=1s", "lakemill.on-mismatch=fail"))
	resolver.says("wins over this unchanged line")
	require.Equal(t, "2s", j.explain("a.b", key).Value)
	require.Equal(t, "fail", j.explain("a.b", "lakemill.on-mismatch").Value)

	j.start("config-resolver")
	for _, value := range []string{"3s", "4s", "5s"} {
		j.run("config", "set", key+"="+value)
		require.Equal(t, value, j.explain("a.b", key).Value, "two replicas agree")
	}
}

func TestNoTableStartsOnGuessedSettings(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	writer := j.start("table-writer")
	j.send("a.b", numbered(0, 2)...)
	writer.says("those with none wait")
	require.Empty(t, j.filesUnder("a/b"))
	require.Contains(t, j.status().Missing, "config-resolver")

	resolver := j.start("config-resolver", j.config("lakemill.write.format=avro"))
	j.flush("a.b")
	resolver.stop()
	j.commit("a.b", numbered(2, 4)...)
	require.Equal(t, "avro", j.lastFormat("a.b"), "it keeps running on the last settings")
	require.Equal(t, 2, j.describe("a.b").Formats["avro"].Files)
}

func TestAWrongFileStartsNothing(t *testing.T) {
	t.Parallel()
	j := bareJob(t)
	wrong := j.config("", "lakemill.comit.interval=1s", "hoodie.table.type=MOR")
	for _, args := range [][]string{{"up", wrong, "--nats-port=0", "--http-port=0"}, {"config", "explain", "t", wrong}, {"config", "apply", "job.properties"}} {
		j.fails(2, args, "job.properties:2", "lakemill.commit.interval", "job.properties:3", "COPY_ON_WRITE or MERGE_ON_READ")
	}
	require.NoDirExists(t, filepath.Join(j.dir, "lakemill-data"))
	require.Equal(t, "adjusted", j.explain("t", "hoodie.write.lock.provider", j.config("hoodie.clean.async.enabled=true")).Origin, "with no bus")
}
