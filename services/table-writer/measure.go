package tablewriter

import (
	"context"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// measure keeps the gauges for the shards that this replica has. To count a deep backlog the server reads all
// of it, so after each shard there is a rest twenty times as long as that one took.
func (w *writer) measure(ctx context.Context) {
	type sample struct {
		gauge *prometheus.GaugeVec
		table events.Table
	}
	shown, avro := map[sample]float64{}, avroCounts{}
	for pause := time.Second; notify.Sleep(ctx, pause); pause = 2 * time.Second {
		values, counted, m := map[sample]float64{}, avroCounts{}, w.metrics
		for _, t := range w.tables.All() {
			t.mu.Lock()
			inputs, s := t.inputs, t.inForce
			t.mu.Unlock()
			if inputs == nil {
				continue
			}
			began := time.Now()
			var state commit.State
			head := t.committer.Head()
			if head != nil {
				state, _ = commit.StateOf(head) // a table that cannot be read has taken nothing
			}
			if lag, waited, err := checkpoint.Lag(ctx, w.Bus, w.Store, t.name, s.Source(), inputs, state); err == nil {
				values[sample{m.lag, t.name}] += float64(lag)
				values[sample{m.freshness, t.name}] = max(values[sample{m.freshness, t.name}], waited.Seconds())
			}
			// The writer tells of the Avro backlog, so that it shows also while no optimizer runs.
			if head != nil && t.shard == 0 && s.LandingFormat != s.TargetFormat && s.LandingFormat == datafile.Avro {
				if backlog, err := avro.of(ctx, w.Catalog, head, counted); err == nil {
					values[sample{m.avroFiles, t.name}], values[sample{m.avroBytes, t.name}] = backlog.files, backlog.bytes
				}
			}
			// A round can be long, and its first values should not wait for its end.
			for _, gauge := range []*prometheus.GaugeVec{m.lag, m.freshness} {
				if value, ok := values[sample{gauge, t.name}]; ok && s.Shards <= 1 {
					gauge.WithLabelValues(string(t.name)).Set(value)
				}
			}
			if !notify.Sleep(ctx, min(20*time.Since(began), 5*time.Second)) {
				return
			}
		}
		for old := range shown {
			if _, still := values[old]; !still {
				old.gauge.DeleteLabelValues(string(old.table))
			}
		}
		for each, value := range values {
			each.gauge.WithLabelValues(string(each.table)).Set(value)
		}
		shown, avro = values, counted
	}
}

type avroCount struct{ files, bytes float64 }

// avroCounts has the live Avro data files of each manifest, by its path.
type avroCounts map[string]avroCount

// of counts those of a table's newest version. It reads only the manifests that it does not have, and
// puts all into next.
func (known avroCounts) of(ctx context.Context, from catalog.Reader, head *catalog.Table, next avroCounts) (total avroCount, err error) {
	if head, err = from.Load(ctx, head.Name, head); err != nil {
		return total, err
	}
	manifests, err := head.Manifests(ctx, head.Current())
	for _, manifest := range manifests {
		count, counted := known[manifest.FilePath()]
		if !counted && manifest.ManifestContent() == iceberg.ManifestContentData {
			if err := head.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error {
				if file := entry.DataFile(); entry.Status() != iceberg.EntryStatusDELETED && file.FileFormat() == iceberg.AvroFile {
					count = avroCount{count.files + 1, count.bytes + float64(file.FileSizeBytes())}
				}
				return nil
			}); err != nil {
				return total, err
			}
		}
		next[manifest.FilePath()], total = count, avroCount{total.files + count.files, total.bytes + count.bytes}
	}
	return total, err
}
