//go:build interop

package postgressource

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// writer stands in for table-writer and its catalog. It keeps each row as PostgreSQL's text.
type writer struct {
	catalog.Catalog
	t *testing.T

	mu     sync.Mutex
	tables map[events.Table]*textTable
	// isLossy makes it pass over each segment, as if the bus had lost it.
	isLossy bool
}

type textTable struct {
	state  commit.State
	joiner segment.Joiner
	// rows and staged have each value by its column's number.
	rows, staged []map[int]string
	// taken has the head of each segment that landed.
	taken []segment.Head
}

func startWriter(t *testing.T, b *bus.Bus) *writer {
	w := &writer{t: t, tables: map[events.Table]*textTable{}}
	consumer, err := b.JS.OrderedConsumer(t.Context(), events.IngestStream, jetstream.OrderedConsumerConfig{})
	require.NoError(t, err)
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		tokens := strings.Split(m.Subject(), ".")
		name := events.Table(tokens[2] + "." + tokens[3])
		w.take(name, m)
		_ = b.Publish(t.Context(), bus.Event{Kind: events.KindCommit, Subject: events.KindCommit.Subject(name), Body: events.Commit{Table: name}})
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		consuming.Stop()
		<-consuming.Closed()
	})
	return w
}

func (w *writer) Load(_ context.Context, name events.Table, _ *catalog.Table) (*catalog.Table, error) {
	metadata := &catalog.Metadata{Properties: map[string]string{}}
	var err error
	w.with(name, func(table *textTable) { err = table.state.Store(metadata) })
	return catalog.NewTable(nil, catalog.Identity{Name: name}, metadata), err
}

func (w *writer) with(name events.Table, work func(*textTable)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.tables[name] == nil {
		w.tables[name] = &textTable{}
	}
	work(w.tables[name])
}

func (w *writer) setLossy(isLossy bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isLossy = isLossy
}

func (w *writer) state(name events.Table) (state pgmirror.State) {
	w.with(name, func(table *textTable) { state = table.state.Postgres })
	return state
}

func (w *writer) take(name events.Table, m jetstream.Msg) {
	metadata, err := m.Metadata()
	assert.NoError(w.t, err)
	w.with(name, func(table *textTable) {
		table.state.Checkpoints = []commit.Checkpoint{{Stream: events.IngestStream, Sequence: metadata.Sequence.Stream, Time: metadata.Timestamp}}
		s, err := table.joiner.Add(m.Headers(), m.Data())
		assert.NoError(w.t, err)
		if s == nil || w.isLossy || !s.Continues(table.state.Postgres) {
			return
		}
		assert.NoError(w.t, s.Check(), name)
		assert.NoError(w.t, table.apply(s), name)
		table.state.Postgres = s.After(table.state.Postgres)
		table.taken = append(table.taken, s.Head)
	})
}

func (table *textTable) apply(s *segment.Segment) error {
	switch s.Kind {
	case segment.Copy:
		if s.Index == 0 {
			table.staged = nil
		}
		for line := range strings.Lines(string(s.Lines)) {
			table.staged = append(table.staged, valuesOf(line, s.Shape))
		}
		if s.Last {
			table.rows = table.staged
		}
	case segment.Alter:
		for number, text := range s.Defaults {
			for _, row := range table.rows {
				row[number] = string(segment.AppendValue(nil, []byte(text)))
			}
		}
	case segment.Changes:
		return table.applyChanges(s)
	}
	return nil
}

func valuesOf(line string, shape pgmirror.Shape) map[int]string {
	row := map[int]string{}
	for place, value := range strings.Split(strings.TrimSuffix(line, "\n"), "\t") {
		row[shape.Columns[place].Number] = value
	}
	return row
}

func (table *textTable) applyChanges(s *segment.Segment) error {
	var position pgmirror.Position
	var oldKey map[int]string
	for line := range strings.Lines(string(s.Lines)) {
		kind, rest := line[0], line[1:]
		switch kind {
		case segment.At:
			fields := strings.Fields(rest)
			lsn, _ := strconv.ParseUint(fields[0], 10, 64)
			position.LSN = pgmirror.LSN(lsn)
			position.Changes, _ = strconv.ParseUint(fields[1], 10, 64)
			continue
		case segment.OldKey:
			oldKey = valuesOf(rest, s.Shape)
			continue
		}
		position.Changes++
		if table.state.Postgres.Position.Before(position) {
			if err := table.applyChange(kind, valuesOf(rest, s.Shape), oldKey, s.Shape); err != nil {
				return err
			}
		}
		oldKey = nil
	}
	return nil
}

func (table *textTable) applyChange(kind byte, row, oldKey map[int]string, shape pgmirror.Shape) error {
	switch kind {
	case segment.Truncate:
		table.rows = nil
		return nil
	case segment.Insert:
		table.rows = append(table.rows, row)
		return nil
	}
	if oldKey == nil {
		oldKey = row
	}
	at := slices.IndexFunc(table.rows, func(stored map[int]string) bool {
		return !slices.ContainsFunc(shape.Key, func(number int) bool { return stored[number] != oldKey[number] })
	})
	switch {
	case at < 0 && kind == segment.Delete:
	case at < 0:
		// A row can be missing until a look has found what brought it with no change in the log.
		table.rows = append(table.rows, row)
	case kind == segment.Delete:
		table.rows = slices.Delete(table.rows, at, at+1)
	case kind == segment.Update:
		for number, value := range row {
			if value != segment.Unchanged {
				table.rows[at][number] = value
			}
		}
	default:
		return fmt.Errorf("a line starts with %q", kind)
	}
	return nil
}

// text returns a table as COPY would print it, with its header, and with its rows in the order of their text.
func (w *writer) text(name events.Table) (lines []string) {
	w.with(name, func(table *textTable) {
		var header []string
		for _, column := range table.state.Postgres.Shape.Columns {
			header = append(header, column.Name)
		}
		for _, row := range table.rows {
			var values []string
			for _, column := range table.state.Postgres.Shape.Columns {
				value, found := row[column.Number]
				if !found {
					value = segment.Null
				}
				values = append(values, value)
			}
			lines = append(lines, strings.Join(values, "\t"))
		}
		slices.Sort(lines)
		lines = slices.Insert(lines, 0, strings.Join(header, "\t"))
	})
	return lines
}

// taken returns the heads of the segments of one kind that a table has taken.
func (w *writer) taken(name events.Table, kind segment.Kind) (heads []segment.Head) {
	w.with(name, func(table *textTable) {
		heads = slices.DeleteFunc(slices.Clone(table.taken), func(head segment.Head) bool { return head.Kind != kind })
	})
	return heads
}
