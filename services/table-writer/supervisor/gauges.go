package supervisor

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

const (
	firstMeasurePause = time.Second
	measurePause      = 2 * time.Second
	// To count a deep backlog the server reads all of it. So after each shard there is a rest, restFactor times as long as
	// that shard took, and longestRest at most.
	restFactor  = 20
	longestRest = 5 * time.Second
)

// Measure keeps the gauges of the shards that this replica has, until the context ends.
func (p *Pool) Measure(ctx context.Context) {
	pause := firstMeasurePause
	for notify.Sleep(ctx, pause) {
		p.gauges.round(ctx, p.supervisors.All())
		pause = measurePause
	}
}

// gauges are the metrics that must be asked for, from the streams and the warehouse. They belong to one goroutine.
type gauges struct {
	env       service.Env
	lag       *prometheus.GaugeVec
	freshness *prometheus.GaugeVec
	avroFiles *prometheus.GaugeVec
	avroBytes *prometheus.GaugeVec
	viewLag   *prometheus.GaugeVec

	// shown has the values of the last round.
	shown readings
	avro  avroCounter
}

// series is one table's value of one gauge.
type series struct {
	gauge *prometheus.GaugeVec
	table events.Table
}

func (s series) set(value float64) { s.gauge.WithLabelValues(string(s.table)).Set(value) }

type readings map[series]float64

func newGauges(env service.Env) *gauges {
	byTable := func(name, help string) *prometheus.GaugeVec {
		return promauto.With(env.Metrics).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"table"})
	}
	return &gauges{
		env:       env,
		lag:       byTable("lakemill_lag_messages", "Messages that wait for a commit by this replica."),
		freshness: byTable("lakemill_freshness_seconds", "How long the oldest of those has waited, and 0 if there is none."),
		avroFiles: byTable("lakemill_avro_files", "Avro data files of a table that lands as Avro and is rewritten to Parquet."),
		avroBytes: byTable("lakemill_avro_bytes", "The size of those files."),
		viewLag:   byTable("lakemill_view_lag_seconds", "The age of the oldest change that the table's read-optimized view lacks, or 0."),
	}
}

func (g *gauges) round(ctx context.Context, supervisors []*supervisor) {
	values := readings{}
	g.avro.beginRound()
	for _, s := range supervisors {
		progress := s.pipeline.Progress.Read()
		if progress.Inputs == nil {
			continue
		}
		began := time.Now()
		head := s.committer.Head()
		g.measureLag(ctx, s.name, head, progress, values)

		// The writer tells of the Avro backlog, so that it shows also while no optimizer runs.
		landing := progress.Settings.LandingFormat
		if head != nil && s.shard == 0 && landing == datafile.Avro && landing != progress.Settings.TargetFormat {
			g.measureAvro(ctx, s, values)
		}
		g.measureView(ctx, s, landing, values)
		if !notify.Sleep(ctx, min(restFactor*time.Since(began), longestRest)) {
			return
		}
	}
	g.show(values)
}

// measureLag adds one shard's lag to its table's values. If that cannot be found out, it adds nothing.
func (g *gauges) measureLag(
	ctx context.Context, name events.Table, head *catalog.Table, progress pipeline.ProgressReading, values readings,
) {
	messages, waited, err := g.lagOf(ctx, name, head, progress)
	if err != nil {
		return
	}
	lag := series{gauge: g.lag, table: name}
	freshness := series{gauge: g.freshness, table: name}
	values[lag] += float64(messages)
	values[freshness] = max(values[freshness], waited.Seconds())

	// A round can be long, so a value that no other shard adds to does not wait for its end.
	if progress.Settings.Shards <= 1 {
		lag.set(values[lag])
		freshness.set(values[freshness])
	}
}

// lagOf goes by the pipeline's own position, which takes no request to the store. A pipeline that has found none goes
// by what is stored.
func (g *gauges) lagOf(
	ctx context.Context, name events.Table, head *catalog.Table, progress pipeline.ProgressReading,
) (messages uint64, longest time.Duration, err error) {
	if len(progress.Committed) == 0 {
		var state commit.State
		if head != nil {
			state, _ = commit.StateOf(head) // a table that cannot be read has taken nothing
		}
		locator := checkpoint.Locator{Bus: g.env.Bus, Files: g.env.Store, Table: name, Source: progress.Settings.Source()}
		lag, err := locator.Lag(ctx, progress.Inputs, state)
		return lag.Messages, lag.Waited, err
	}

	for _, input := range progress.Inputs {
		stream := g.env.Bus.Stream(input.Stream)
		after := progress.Committed[input.Stream].Sequence
		age, waiting, err := oldestAge(ctx, stream, input.Filters, after)
		if err != nil {
			return 0, 0, err
		}
		if !waiting {
			continue
		}
		count, err := stream.Count(ctx, after, input.Filters)
		if err != nil {
			return 0, 0, err
		}
		messages += count
		longest = max(longest, age)
	}
	return messages, longest, nil
}

// measureAvro loads the table only if the bus has a commit that the writer does not know, such as a rewrite.
func (g *gauges) measureAvro(ctx context.Context, s *supervisor, values readings) {
	name := s.name
	head, err := g.announcedHead(ctx, s)
	if err != nil {
		return
	}
	backlog, err := g.avro.count(ctx, head)
	if err != nil {
		return
	}
	values[series{gauge: g.avroFiles, table: name}] = float64(backlog.files)
	values[series{gauge: g.avroBytes, table: name}] = float64(backlog.bytes)
}

// show sets the gauges to a round's values, and removes the series that it has no value for.
func (g *gauges) show(values readings) {
	for old := range g.shown {
		if _, still := values[old]; !still {
			old.gauge.DeleteLabelValues(string(old.table))
		}
	}
	for each, value := range values {
		each.set(value)
	}
	g.shown = values
}

// announcedHead returns a version of an opened table that has its last announced commit. It asks the store only if the
// writer knows no such version.
func (g *gauges) announcedHead(ctx context.Context, s *supervisor) (*catalog.Table, error) {
	event, err := outbox.LastCommit(ctx, g.env.Bus, s.name)
	if err != nil {
		return nil, err
	}
	head := s.committer.Head()
	if event.TableID == head.UUID && event.SequenceNumber > head.LastSequence {
		return s.committer.Load(ctx)
	}
	return head, nil
}
