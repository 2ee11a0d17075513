package tablewriter

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/hashkey"
	"github.com/lakemill/lakemill/services/internal/control/lock"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// mirrorOfOrders makes a.b a mirror. Its key setting lags behind in every test whose table has another key.
const mirrorOfOrders = "table.a.b.lakemill.source.postgres.table=shop.public.orders table.a.b.lakemill.source.postgres.key=id "

// mirror is a writer of the table a.b, with stand-ins for config-resolver and postgres-source.
type mirror struct {
	*testing.T
	url    string
	bus    *bus.Bus
	client *client.Client
	files  store.Store
	memory int64
	// endpoints are those of the stand-ins.
	endpoints  *bus.Endpoints
	effective  atomic.Pointer[config.Effective]
	stopWriter func()

	// sent is the state of a table that has taken all segments so far.
	sent pgmirror.State
	// partSize is the longest body of a message.
	partSize int
}

func startMirror(t *testing.T, words string) *mirror {
	m := newMirror(t, mirrorOfOrders+words)
	m.restart()
	return m
}

// newMirror starts no writer.
func newMirror(t *testing.T, words string) *mirror {
	m := &mirror{T: t, url: bustest.Server(t), files: storetest.Dir(t), memory: 64 << 20, partSize: 512 << 10, stopWriter: func() {}}
	m.bus = bustest.Connect(t, m.url)
	m.client = newClient(t, m.url)
	m.set(words)
	var err error
	m.endpoints, err = m.bus.Register(t.Context(), service.ConfigResolver, "0.0.0", "Stands in.")
	require.NoError(t, err)
	t.Cleanup(m.endpoints.Stop)
	get := func(context.Context, string, config.Query) (config.Effective, error) { return *m.effective.Load(), nil }
	require.NoError(t, bus.Serve(m.endpoints, bus.Endpoint{Name: "get", Subject: config.GetSubject}, get))
	t.Cleanup(func() { m.stopWriter() })
	return m
}

// set replaces the settings, and tells nobody.
func (m *mirror) set(words string) {
	m.effective.Store(&config.Effective{Digest: "of " + words, Values: settingstest.Resolve(m, words).Values})
}

// restart starts a writer that has nothing of the one before it.
func (m *mirror) restart() {
	m.stopWriter()
	ready := make(chan struct{})
	env := service.Env{
		Bus: bustest.Connect(m, m.url), Store: m.files, Catalog: file.New(m.files), Locks: &lock.Providers{},
		Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(), HashKey: testHashKey(m.T),
		Scratch: m.TempDir(), Memory: m.memory, Ready: func() { close(ready) },
	}
	s := service.Service{Name: "test", Run: func(ctx context.Context, env service.Env) error { return run(ctx, env, "group", quick) }}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(m, s.Start(ctx, "0.0.0", env)) })
	m.stopWriter = func() {
		stop()
		running.Wait()
	}
	<-ready
}

func testHashKey(t *testing.T) hashkey.Key {
	key, err := hashkey.New("a key that only these tests have ever had")
	require.NoError(t, err)
	return key
}

// shapeOf reads columns such as "1:id:long" and "2:tags:string:array". One that ends in "*" is a part of the key.
func shapeOf(columns string) (shape pgmirror.Shape) {
	for text := range strings.FieldsSeq(columns) {
		text, isKey := strings.CutSuffix(text, "*")
		parts := strings.Split(text+":", ":")
		column := pgmirror.Column{Name: parts[1], Type: parts[2], Form: pgmirror.Form(parts[3])}
		_, _ = fmt.Sscan(parts[0], &column.Number)
		shape.Columns = append(shape.Columns, column)
		if isKey {
			shape.Key = append(shape.Key, column.Number)
		}
	}
	return shape
}

// linesOf takes lines that have a bar in place of each tab.
func linesOf(lines []string) (text []byte) {
	for _, line := range lines {
		text = append(text, strings.ReplaceAll(line, "|", "\t")+"\n"...)
	}
	return text
}

func (m *mirror) partsOf(s *segment.Segment) []*nats.Msg {
	parts, err := s.Messages("a.b", m.partSize)
	require.NoError(m, err)
	return parts
}

func (m *mirror) publish(parts ...*nats.Msg) {
	for _, part := range parts {
		_, err := m.bus.JS.PublishMsg(m.Context(), part)
		require.NoError(m, err)
	}
}

// send publishes a segment, and counts it as taken.
func (m *mirror) send(s *segment.Segment) *segment.Segment {
	m.publish(m.partsOf(s)...)
	m.sent = s.After(m.sent)
	return s
}

// copySegment returns the next segment of the staged copy, or the first of a new one.
func (m *mirror) copySegment(shape pgmirror.Shape, last bool, rows ...string) *segment.Segment {
	head := segment.Head{Kind: segment.Copy, Load: m.sent.LastLoad() + 1, Shape: shape, Events: int64(len(rows)), Last: last}
	head.To = pgmirror.Position{LSN: m.sent.Position.LSN + 100}
	if staged := m.sent.Staged; staged != nil {
		head.Load = staged.Load
		head.Index = staged.Segments
	}
	return &segment.Segment{Head: head, Lines: linesOf(rows)}
}

// stage sends a segment of a copy that goes on, and load its last.
func (m *mirror) stage(columns string, rows ...string) {
	m.send(m.copySegment(shapeOf(columns), false, rows...))
}
func (m *mirror) load(columns string, rows ...string) {
	m.send(m.copySegment(shapeOf(columns), true, rows...))
}

// changes returns a segment with one transaction.
func (m *mirror) changes(lines ...string) *segment.Segment {
	from := m.sent.Position
	head := segment.Head{Kind: segment.Changes, Load: m.sent.Load, Shape: m.sent.Shape, From: from, To: pgmirror.Position{LSN: from.LSN + 10}}
	return &segment.Segment{Head: head, Lines: append(segment.AppendAt(nil, pgmirror.Position{LSN: from.LSN + 5}), linesOf(lines)...)}
}

func (m *mirror) change(lines ...string) *segment.Segment { return m.send(m.changes(lines...)) }

func (m *mirror) alter(columns string, defaults map[int]string) {
	m.send(&segment.Segment{Head: segment.Head{
		Kind: segment.Alter, Load: m.sent.Load, Before: m.sent.Shape, Shape: shapeOf(columns),
		From: m.sent.Position, To: m.sent.Position, Defaults: defaults,
	}})
}

// settle waits until the writer has committed what is on the bus, or has failed. It returns the failure.
func (m *mirror) settle() (failure string) {
	var request events.FlushRequest
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); {
		// The flush of a shard does not ask postgres-source.
		reply, err := bus.Ask[events.FlushReply](m.Context(), m.bus, service.TableWriter, events.FlushSubject("a.b")+".0", request)
		if err == nil && reply.State != events.FlushPending {
			return reply.Error
		}
		failure = fmt.Sprint(reply.Error, err)
		request.Through = reply.Through
		time.Sleep(time.Millisecond)
	}
	require.Fail(m, "the writer does not settle", failure)
	return failure
}

// head is the table once all that is on the bus has committed.
func (m *mirror) head() *catalog.Table {
	require.Empty(m, m.settle())
	return m.newest()
}

func (m *mirror) newest() *catalog.Table {
	head, err := catalog.Read(m.Context(), file.New(m.files), "a.b")
	require.NoError(m, err)
	return head
}

func (m *mirror) state() pgmirror.State {
	state, err := commit.StateOf(m.head())
	require.NoError(m, err)
	return state.Postgres
}

// rowsOf returns a table's rows as JSON, sorted.
func (m *mirror) rowsOf(head *catalog.Table) (rows []string) {
	files, err := head.LiveFiles(m.Context(), head.Current())
	require.NoError(m, err)
	require.NoError(m, scan.Files(m.Context(), head, files, head.Columns(), func(r []byte) error {
		text, _ := row.AppendJSON(nil, head.Columns(), r, 0)
		rows = append(rows, string(text))
		return nil
	}))
	require.Len(m, rows, int(commit.Rows(head.Current())), "the count in the snapshot's summary")
	slices.Sort(rows)
	return rows
}

func (m *mirror) requireRows(want ...string) {
	m.Helper()
	require.Equal(m, slices.Sorted(slices.Values(want)), m.rowsOf(m.head()))
}

// columns lists the table's own as "id:name:type".
func (m *mirror) columns() string {
	var columns []string
	for _, field := range m.head().Columns().Children {
		columns = append(columns, fmt.Sprintf("%d:%s:%s", field.ID, field.Name, field.TypeName()))
	}
	return strings.Join(columns, " ")
}

func (m *mirror) rejects() (all []rejects.Reject) {
	require.NoError(m, rejects.List(m.Context(), m.head(), func(r rejects.Reject) error {
		all = append(all, r)
		return nil
	}))
	return all
}

// stored counts the objects in the table's folder whose keys end in some text.
func (m *mirror) stored(suffix string) (count int) {
	objects, err := m.files.List(m.Context(), "a/b/")
	require.NoError(m, err)
	for _, object := range objects {
		if strings.HasSuffix(object.Key, suffix) {
			count++
		}
	}
	return count
}

// runTask returns the task's error with its hint, or "".
func (m *mirror) runTask(t task.Task) string {
	request := task.Request{ID: fmt.Sprint(time.Now().UnixNano()), Task: t}
	for {
		report, err := bus.Ask[task.Report](m.Context(), m.bus, service.TableWriter, request.Subject("a.b"), request)
		require.NoError(m, err)
		if report.Done {
			return report.Error
		}
	}
}
