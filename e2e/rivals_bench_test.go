//go:build interop

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	s3 "github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// installed gives the path of a program that a benchmark can do without, or "".
func installed(name string) string {
	path := filepath.Join(os.Getenv("LAKEMILL_TOOLS"), "bin", name)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// idleRate is how fast a consumer that does nothing drains the backlog.
func idleRate(l *loaded) float64 {
	began, done := time.Now(), make(chan struct{})
	consumer, err := l.js.CreateConsumer(l.ctx(), events.IngestStream, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true})
	require.NoError(l.t, err)
	left := l.count
	consuming, err := consumer.Consume(func(jetstream.Msg) {
		if left--; left == 0 {
			close(done)
		}
	}, jetstream.PullMaxMessages(10_000))
	require.NoError(l.t, err)
	defer consuming.Stop()
	<-done
	return float64(l.count) / time.Since(began).Seconds()
}

func (j *job) variable(name string) string {
	for _, pair := range j.env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

func (j *job) s3Client() *s3.Client {
	keys := credentials.NewStaticV4(j.variable("AWS_ACCESS_KEY_ID"), j.variable("AWS_SECRET_ACCESS_KEY"), "")
	store, err := s3.New(strings.TrimPrefix(j.variable("AWS_ENDPOINT_URL"), "http://"), &s3.Options{Creds: keys, Region: "us-east-1"})
	require.NoError(j.t, err)
	return store
}

// bentoSchema has the fields that Bento can name: none with a dot or a leading underscore. Those are left
// out, and not renamed, which favours it. So does leaving out nested objects.
func bentoSchema(lines []string) (fields []object) {
	types := map[string]object{}
	for _, line := range lines {
		var event object
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.UseNumber()
		_ = decoder.Decode(&event) // what is no event has no fields
		for name, value := range event {
			field := object{"name": name, "optional": true}
			if list, ok := value.([]any); ok && len(list) > 0 {
				field, value = object{"name": name, "repeated": true}, list[0]
			}
			switch v := value.(type) {
			case string:
				field["type"] = "UTF8"
			case bool:
				field["type"] = "BOOLEAN"
			case json.Number:
				field["type"] = map[bool]string{true: "DOUBLE", false: "INT64"}[strings.ContainsAny(v.String(), ".eE")]
			}
			if field["type"] != nil && types[name]["type"] != "DOUBLE" && !strings.Contains(name, ".") && !strings.HasPrefix(name, "_") {
				types[name] = field
			}
		}
	}
	return slices.Collect(maps.Values(types))
}

// bento runs until it has stored and acknowledged 300,000 events, or all. It reports false if it cannot run.
// The mapping, unless it is empty, is for each order, and adds the field country.
func bento(l *loaded, mapping string) (drained, bool) {
	endpoint, key, secret := l.variable("AWS_ENDPOINT_URL"), l.variable("AWS_ACCESS_KEY_ID"), l.variable("AWS_SECRET_ACCESS_KEY")
	if installed("bento") == "" || endpoint == "" {
		return drained{}, false
	}
	name := fmt.Sprint("bento", l.runs)
	store := l.s3Client()
	require.NoError(l.t, store.MakeBucket(l.ctx(), name, s3.MakeBucketOptions{}))
	fields := bentoSchema(l.sample)
	var processors []object
	if mapping != "" {
		fields = append(fields, object{"name": "country", "type": "UTF8", "optional": true})
		processors = append(processors, object{"mapping": mapping})
	}
	processors = append(processors, object{"parquet_encode": object{"default_compression": "zstd", "schema": fields}})
	config, err := json.Marshal(object{
		"http": object{"enabled": false}, "logger": object{"level": "ERROR"}, "metrics": object{"none": object{}},
		"input": object{"batched": object{"policy": object{"count": 10_000, "period": "1s"}, "child": object{"nats_jetstream": object{
			"urls": []string{l.url}, "subject": "lakemill.ingest." + l.tables[0], "durable": name, "deliver": "all", "max_ack_pending": 60_000,
		}}}},
		"pipeline": object{"threads": 2, "processors": processors},
		"output": object{"aws_s3": object{
			"bucket": name, "path": "${! uuid_v4() }.parquet", "endpoint": endpoint, "region": "us-east-1", "force_path_style_urls": true,
			"credentials": object{"id": key, "secret": secret},
		}},
	})
	require.NoError(l.t, err)
	cmd := exec.Command(installed("bento"), "-c", l.file(name+".yaml", string(config)))
	cmd.Env = environment(append(l.env, "AWS_EC2_METADATA_DISABLED=true")...)
	began, p, acknowledged := time.Now(), spawn(l.t, cmd), 0
	for acknowledged < min(300_000, l.count) {
		time.Sleep(50 * time.Millisecond)
		require.True(l.t, p.running() && time.Since(began) < 2*patience, p.stdout.String()+p.stderr.String())
		if consumer, err := l.js.PushConsumer(l.ctx(), events.IngestStream, name); err == nil {
			acknowledged = int(consumer.CachedInfo().Delivered.Stream) - consumer.CachedInfo().NumAckPending
		}
	}
	took := time.Since(began)
	peak, cpu := p.usage()
	p.kill()
	require.NoError(l.t, l.js.DeleteConsumer(l.ctx(), events.IngestStream, name))
	var rows, size int64
	for listed := range store.ListObjectsIter(l.ctx(), name, s3.ListObjectsOptions{}) {
		require.NoError(l.t, listed.Err)
		content, err := store.GetObject(l.ctx(), name, listed.Key, s3.GetObjectOptions{})
		require.NoError(l.t, err)
		data, err := io.ReadAll(content)
		require.NoError(l.t, err)
		rows, size = rows+parquetRows(l.t, data), size+listed.Size
	}
	require.GreaterOrEqual(l.t, rows, int64(acknowledged))
	// All that it has stored counts, acknowledged or not.
	n := float64(rows)
	return drained{rate: n / took.Seconds(), peak: peak, cpuMicros: float64(cpu.Microseconds()) / n, storedBytes: float64(size) / n}, true
}

func parquetRows(t testing.TB, data []byte) int64 {
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	return file.NumRows()
}

// duckDB has events in a file, to turn into zstd Parquet on one thread.
type duckDB struct {
	*job
	count int
}

func newDuckDB(b *testing.B, lines []string) *duckDB {
	if installed("duckdb") == "" {
		return nil
	}
	d := &duckDB{bareJob(b), len(lines)}
	d.file("events.jsonl", lines...)
	syscall.Sync()
	return d
}

func (d *duckDB) convert() drained {
	cmd := exec.Command(installed("duckdb"), "-c", "SET threads=1; SET autoinstall_known_extensions=false; "+
		"COPY (FROM read_json('events.jsonl', format='newline_delimited')) TO 'events.parquet' (COMPRESSION zstd)")
	cmd.Dir, cmd.Env = d.dir, environment()
	began, p := time.Now(), spawn(d.t, cmd)
	var peak float64
	for ; p.running(); time.Sleep(10 * time.Millisecond) {
		now, _ := p.usage()
		peak = max(peak, now)
	}
	took, n := time.Since(began), float64(d.count)
	p.succeeds()
	data, err := os.ReadFile(filepath.Join(d.dir, "events.parquet"))
	require.NoError(d.t, err)
	require.EqualValues(d.t, d.count, parquetRows(d.t, data))
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return drained{rate: n / took.Seconds(), peak: peak, cpuMicros: float64(cpu.Microseconds()) / n, storedBytes: float64(len(data)) / n}
}
