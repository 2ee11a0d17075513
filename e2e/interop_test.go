//go:build interop

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	miniogo "github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/pkg/hook"
)

// samples are the real events if LAKEMILL_SAMPLES names their folder, and else generated ones.
func samples(t testing.TB) map[string][]string {
	dir := os.Getenv("LAKEMILL_SAMPLES")
	if dir == "" {
		return map[string][]string{"orders": generated(20_000)}
	}
	return map[string][]string{
		"dns":         readLines(t, filepath.Join(dir, "dns.jsonl.gz")),
		"earthquakes": readLines(t, filepath.Join(dir, "earthquakes.jsonl")),
		"github":      readLines(t, filepath.Join(dir, "github-events.jsonl.gz")),
	}
}

func TestInteropSamplesComeBackValueForValue(t *testing.T) {
	j, _ := realJob(t)
	py, ch, all := newPyIceberg(j), newClickHouse(j), samples(t)
	settings := []string{"lakemill.commit.interval=1h", "self-optimizing.enabled=false"}
	for name := range all {
		settings = append(settings, "table.avro."+name+".hoodie.table.type=MERGE_ON_READ", "table.once."+name+".lakemill.write.format=avro")
	}
	j.up(settings...)
	for name, lines := range all {
		t.Run(name, func(t *testing.T) {
			j, want := j.with(t), parseLines[object](t, strings.Join(lines, "\n"))
			// The small first commits make columns appear, and widen, in later ones.
			for _, part := range [][]string{lines[:1], lines[1:40], lines[40 : len(lines)/2], lines[len(lines)/2:]} {
				j.commit("parquet."+name, part...)
				j.commit("avro."+name, part...)
			}
			// ClickHouse fails, in either format, on a list of structs inside a struct that has gained a field.
			// So it reads a table of one commit, and the files of the table that grew.
			j.commit("once."+name, lines...)
			requireRows(t, want, ch.rows(j, "once."+name), true)
			requireRows(t, want, py.scan(j, "parquet."+name, "").Rows, true)
			require.Equal(t, []string{"avro"}, slices.Collect(maps.Keys(j.describe("avro."+name).Formats)))
			requireRows(t, want, ch.fileRows(j, "avro."+name), true)

			j.run("config", "set", "table.avro."+name+".self-optimizing.enabled=true", "table.avro."+name+".self-optimizing.rewrite-all-avro=true")
			eventually(t, "the last Avro file to go", func() bool { return j.describe("avro." + name).Formats["avro"].Files == 0 })
			requireRows(t, want, py.scan(j, "avro."+name, "").Rows, true)
		})
	}
}

// rows reads an Avro table. ClickHouse finds Avro fields by name and not by id, so where a name had to
// be escaped it reads the table's files, and the other columns through the table as well.
func (c clickhouse) rows(j *job, table string) []object {
	var escaped []string
	for _, column := range c.query(j, table, "DESCRIBE %s").Rows {
		if name := column["name"].(string); strings.Contains(name, ".") {
			escaped = append(escaped, name)
		}
	}
	if len(escaped) == 0 {
		return c.query(j, table, "SELECT * FROM %s").Rows
	}
	rows := c.fileRows(j, table)
	var others []object
	for _, row := range rows {
		other := maps.Clone(row)
		maps.DeleteFunc(other, func(name string, _ any) bool { return slices.Contains(escaped, name) })
		others = append(others, other)
	}
	requireRows(j.t, others, c.query(j, table, "SELECT * EXCEPT (`"+strings.Join(escaped, "`, `")+"`) FROM %s").Rows, true)
	return rows
}

// fileRows reads a table's Avro files one by one, and gives escaped dots back to the columns' names.
func (c clickhouse) fileRows(j *job, table string) (rows []object) {
	for _, file := range j.describe(table).FileList {
		source := fmt.Sprintf("s3('%s/%s', '%s', '%s', 'Avro')", j.endpoint(), strings.TrimPrefix(file.Path, "s3://"), accessKey, secretKey)
		for _, stored := range c.run(j, "SELECT * FROM "+source).Rows {
			row := object{}
			for name, value := range stored {
				row[strings.ReplaceAll(name, "_x2E", ".")] = value
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func TestInteropInputCases(t *testing.T) {
	j, _ := realJob(t)
	py := newPyIceberg(j)
	eachCase(t, j, func(t *testing.T, j *job, c inputCase, table, format string) {
		if format == "avro" {
			j.run("optimize", table)
		}
		rows := py.scan(j, table, "").Rows
		requireRows(t, c.rows, rows, false)
	})
}

func TestInteropFiltersSkipFiles(t *testing.T) {
	j, _ := realJob(t)
	py, ch := newPyIceberg(j), newClickHouse(j)
	j.up("lakemill.commit.interval=1h", "self-optimizing.enabled=false", "table.a.avro.lakemill.write.format=avro")
	long := strings.Repeat("漢", 20)
	for _, table := range []string{"a.parquet", "a.avro"} {
		for file := range 4 {
			var bodies []string
			for id := 100 * file; id < 100*file+100; id++ {
				bodies = append(bodies, fmt.Sprintf(`{"id":%d,"x":%d.5,"s":"%d%s%d","at":"2026-03-0%dT10:00:00Z","o":{"k":%d}}`, id, id-200, file, long, id, file+1, id))
			}
			j.commit(table, bodies...)
		}
	}
	for filter, want := range map[string][2]int{
		"id >= 250 and id < 260": {10, 1}, "x < -101": {100, 1}, "s = '2" + long + "299'": {1, 1},
		"at >= '2026-03-03T00:00:00+00:00'": {200, 2}, "o.k = 7": {1, 1}, "id > 1000": {0, 0},
	} {
		got := py.scan(j, "a.parquet", filter)
		require.Equal(t, want, [2]int{len(got.Rows), got.Files}, filter)
	}

	// With a file gone, only a query that skips it by its statistics can succeed.
	j.removeObject(j.describe("a.avro").FileList[0].Path)
	require.Len(t, ch.query(j, "a.avro", "SELECT id FROM %s WHERE id >= 250 AND id < 260").Rows, 10)
	j.fails(1, []string{"verify", "a.avro"}, "is missing")
}

func (j *job) removeObject(url string) {
	s3, err := miniogo.New(strings.TrimPrefix(j.endpoint(), "http://"), &miniogo.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: "us-east-1"})
	require.NoError(j.t, err)
	require.NoError(j.t, s3.RemoveObject(j.ctx(), "lake", strings.TrimPrefix(url, "s3://lake/"), miniogo.RemoveObjectOptions{}))
}

// PyIceberg works out a filter's partitions by its own transforms, so it finds a row only if ours agree.
func TestInteropEveryTypeAndTransform(t *testing.T) {
	j, _ := realJob(t)
	py := newPyIceberg(j)
	bodies := []string{
		`{"b":true,"i":-7,"n":-1234567,"f":1.5,"x":-0.25,"d":"1969-12-31","c":"23:59:59.000001","ts":"1969-12-31T23:00:00","tz":"2026-03-01T10:00:00Z","s":"é漢😀x",` +
			`"u":"f1e2d3c4-0a0b-4c0d-8e0f-101112131415","raw":"AAEC/w==","fix":"AAEC","small":"-12.34","mid":"123456789012.345","wide":"-12345678901234567890.12"}`,
		`{"b":false,"i":70,"n":99,"f":-2.25,"x":3.5,"d":"2026-03-01","c":"00:00:00","ts":"2026-03-01T10:30:00","tz":"1901-12-13T20:45:52Z","s":"plain",` +
			`"u":"01e2d3c4-0a0b-4c0d-8e0f-101112131415","raw":"/w==","fix":"////","small":"5.00","mid":"-0.001","wide":"7.00"}`,
		`{}`,
	}
	filters := map[string]string{
		"b": "b = true", "i": "i = -7", "n": "n = -1234567", "x": "x = -0.25", "d": "d = '1969-12-31'", "ts": "ts = '1969-12-31T23:00:00'",
		"tz": "tz = '2026-03-01T10:00:00+00:00'", "s": "s = 'é漢😀x'", "small": "small = -12.34", "wide": "wide = -12345678901234567890.12",
	}
	settings := []string{
		"lakemill.column.i=int", "lakemill.column.f=float", "lakemill.column.c=time", "lakemill.column.u=uuid", "lakemill.column.raw=binary",
		"lakemill.column.fix=fixed[3]", "lakemill.column.small=decimal(9,2)", "lakemill.column.mid=decimal(18,3)", "lakemill.column.wide=decimal(30,2)",
	}
	specs := []string{
		"b, i, n, x, d, s", "ts, tz, small, c, f, raw", "bucket(16, n), bucket(7, s), bucket(5, d), bucket(9, tz), bucket(11, wide), bucket(3, i), bucket(4, u)",
		"truncate(10, i), truncate(1000, n), truncate(2, s), truncate(100, small), truncate(1, raw)", "year(d), month(ts), day(tz)", "hour(ts), year(tz), day(d)",
		"wide, u, fix",
	}
	for i, spec := range specs {
		settings = append(settings, fmt.Sprintf("table.a.t%d.lakemill.partition-by=%s", i, spec))
	}
	j.up(append(settings, "lakemill.write.format=avro")...)
	for i, spec := range specs {
		t.Run(spec, func(t *testing.T) {
			j, table := j.with(t), fmt.Sprintf("a.t%d", i)
			j.commit(table, bodies...)
			j.run("optimize", table)
			j.run("verify", table)
			require.Equal(t, 3, j.describe(table).Partitions)
			all := py.scan(j, table, "")
			requireRows(t, parseLines[object](t, strings.Join(bodies, "\n")), all.Rows, false)
			require.Equal(t, 1, all.Statistics)
			for column, filter := range filters {
				got := py.scan(j, table, filter)
				require.Equal(t, [2]int{1, 1}, [2]int{len(got.Rows), got.Files}, column)
			}
		})
	}
}

func TestInteropWrongKeys(t *testing.T) {
	j, _ := realJob(t)
	j.env = append(j.env, "AWS_SECRET_ACCESS_KEY=wrong-secret")
	up := j.launch("up")
	require.Equal(t, 1, up.wait())
	require.Regexp(t, `^lakemill: .*AWS_SECRET_ACCESS_KEY.*\n$`, up.stderr.String())
}

func TestInteropMinIOIsStoppedForAWhile(t *testing.T) {
	j, store := realJob(t)
	up := j.up("lakemill.commit.interval=20ms", "hoodie.streamer.table.b.criticalTable=true", "lakemill.retry.timeout=10min")
	p := j.publishSteadily("a.b", 2)
	j.awaitCommits("a.b", 2)
	store.kill()
	require.Contains(t, j.awaitState("a.b", "retrying").Hint, "AWS_ENDPOINT_URL")
	store.start()
	j.awaitState("a.b", "ok")
	require.True(t, up.running(), "a short outage halts nothing")

	j.run("config", "set", "lakemill.retry.timeout=500ms")
	store.kill()
	require.Equal(t, 3, up.wait())
	require.Contains(t, lastLine(up.stderr.String()), "the critical table a.b failed")
	store.start()
	j.start("up").says("paused")
	j.run("resume")
	sent := p.end()
	j.flush("a.b")
	require.NoError(t, checkIDs(newPyIceberg(j).scan(j, "a.b", "").Rows, sent))
	j.requireAnnounced("a.b")
}

func TestInteropAHookReadsItsFilesAndPyIcebergSeesItsTags(t *testing.T) {
	j, _ := realJob(t)
	j.serveHook("magic", func(_ context.Context, r hook.Request) (map[string]string, error) {
		_, content := httpGet(t, r.Actions[0].URL)
		return map[string]string{"starts": content[:4]}, nil
	})
	j.up("qbeast.preCommitHook.my_hook_1=magic")
	j.commit("a.b", numbered(0, 3)...)
	require.Equal(t, "PAR1", newPyIceberg(j).scan(j, "a.b", "").Summaries[0]["qbeast.preCommitHook.my_hook_1.starts"])
}

// randomValue uses few keys, so that their types clash.
func randomValue(r *rand.Rand, depth int, isObject bool) any {
	switch kind := r.IntN(8); {
	case isObject || kind < 2 && depth > 0:
		fields := object{}
		for range 1 + r.IntN(4) {
			fields[[]string{"a", "b", "c", "d-e", "é", "9"}[r.IntN(6)]] = randomValue(r, depth-1, false)
		}
		return fields
	case kind == 2 && depth > 0:
		list := make([]any, r.IntN(4))
		for i := range list {
			list[i] = randomValue(r, depth-1, false)
		}
		return list
	}
	return []any{nil, true, false, json.Number("0"), json.Number("-7"), json.Number("0.25"), json.Number("9007199254740993"), "", "x\n漢", "12", "2026-03-01T10:00:00Z"}[r.IntN(11)]
}

// sameUnderTheRules reports whether a value that was read is the one that was sent.
func sameUnderTheRules(sent, got any) bool {
	text, gotText := got.(string)
	spelled, _ := json.Marshal(sent)
	switch sent := sent.(type) {
	case object:
		fields, isObject := got.(object)
		for key, value := range sent {
			isObject = isObject && sameUnderTheRules(value, fields[key])
		}
		for key, value := range fields {
			isObject = isObject && (value == nil || sent[key] != nil)
		}
		if isObject {
			return true
		}
	case []any:
		if list, ok := got.([]any); ok {
			return slices.EqualFunc(sent, list, sameUnderTheRules)
		}
	case string:
		return fmt.Sprint(canonical(got, false)) == sent
	default:
		if reflect.DeepEqual(canonical(sent, false), canonical(got, false)) {
			return true
		}
	}
	return gotText && text == string(spelled) || got == nil && !hasScalar(sent)
}

func TestInteropARowPlusItsRescuedValuesIsTheEvent(t *testing.T) {
	j, _ := realJob(t)
	py := newPyIceberg(j)
	j.up("lakemill.commit.interval=1h", "lakemill.write.format=avro")
	for seed := range uint64(8) {
		r, table, sent := rand.New(rand.NewPCG(seed, 0)), fmt.Sprint("a.t", seed), map[string]any{}
		for id := range 150 {
			event := randomValue(r, 3, true).(object)
			event["id"], sent[fmt.Sprint(id)] = json.Number(fmt.Sprint(id)), event
			body, err := json.Marshal(event)
			require.NoError(t, err)
			if j.send(table, string(body)); r.IntN(25) == 0 {
				j.flush(table)
			}
		}
		j.flush(table)
		j.run("optimize", table, "--full")
		rows := py.fileRows(j, table)
		require.NoError(t, checkIDs(rows, len(sent)))
		for _, row := range rows {
			rescued, _ := row["_rescued"].(string)
			delete(row, "_rescued")
			for path, value := range parseLines[object](t, cmp.Or(rescued, "{}"))[0] {
				parent, keys := row, strings.Split(path, ".")
				for _, key := range keys[:len(keys)-1] {
					parent = parent[key].(object)
				}
				require.Nil(t, parent[keys[len(keys)-1]])
				parent[keys[len(keys)-1]] = value
			}
			require.True(t, sameUnderTheRules(sent[fmt.Sprint(row["id"])], row), "seed %d: %v came back as %v", seed, sent[fmt.Sprint(row["id"])], row)
		}
	}
}
