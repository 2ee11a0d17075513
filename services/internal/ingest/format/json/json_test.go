package json

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/plain"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

type reject struct{ reason, body string }

// table is a sink that takes each event through the plain envelope, and keeps the rows as JSON.
type table struct {
	t       testing.TB
	options rowbuild.Options
	reader  *reader
	builder *rowbuild.Builder
	keys    envelope.Table
	plain   envelope.Envelope
	// slow keeps the reader off its fast path.
	slow bool
	// added, if set, is the value of a field that every row gets.
	added string
	// taped counts the events that took the tape and became upserts.
	taped int

	batch   rowbuild.Batch
	rows    []string
	rejects []reject
}

func newTable(t testing.TB, options rowbuild.Options) *table {
	options.CanWiden = func(int) (bool, error) { return true, nil }
	tb := &table{t: t, options: options, batch: rowbuild.Batch{Schema: schema.Empty()}}
	tb.keys = envelope.Table{Key: options.Key, Ordering: options.Ordering, Scope: options.Scope}
	tb.plain = plain.New(tb.keys)
	tb.restart()
	return tb
}

func (tb *table) restart() {
	var err error
	tb.builder, err = rowbuild.New(tb.batch.Schema, tb.batch.LastID, tb.options)
	require.NoError(tb.t, err)
	tb.reader = new(reader)
}

func (tb *table) Declare(*format.Types) {}

func (tb *table) Spare() int64 { return tb.builder.Spare() }

func (tb *table) Spend(bytes int64) { tb.builder.Spend(bytes) }

func (tb *table) Empty() { tb.Reject("empty", nil) }

func (tb *table) Reject(reason string, part []byte) {
	tb.rejects = append(tb.rejects, reject{reason, string(part)})
}

func (tb *table) Event(event tape.Value, _ []byte) error {
	if event.Kind() != tape.Array {
		tb.take(event)
	}
	for element := range event.Elements() {
		tb.take(element)
	}
	return nil
}

func (tb *table) take(event tape.Value) {
	action, err := tb.plain.Open(nil, event)
	if err != nil {
		tb.Reject(err.Error(), event.JSON())
		return
	}
	action.Row = tb.withAdded(event.Tape, action.Row.Members())
	change, _, err := tb.keys.Changes(&action)
	require.NoError(tb.t, err)
	reason, err := tb.builder.Add(&change)
	require.NoError(tb.t, err)
	if reason != "" {
		tb.Reject(reason, event.JSON())
	} else if action.Op == rowbuild.Upsert {
		tb.taped++
	}
}

func (tb *table) withAdded(t *tape.Tape, members []tape.Member) tape.Value {
	if tb.added != "" {
		added := tape.Member{Key: t.AppendString(rowbuild.AddedKey("n")), Value: t.AppendString(tb.added)}
		members = append([]tape.Member{added}, members...)
	}
	return t.AppendObject(members)
}

func (tb *table) Shortcut() (format.Shortcut, bool) {
	added, fits := tb.builder.EncodeFields(tb.withAdded(new(tape.Tape), nil))
	mark, _ := tb.plain.Transparent()
	return format.Shortcut{Rows: tb.builder, Added: added, Mark: mark}, fits && !tb.slow
}

func (tb *table) send(body string) *table {
	require.NoError(tb.t, tb.reader.Read(&message.Message{Body: []byte(body)}, tb))
	return tb
}

func (tb *table) commit() *table {
	tb.batch = tb.builder.Seal()
	for r := range tb.batch.Rows.All() {
		tb.rows = append(tb.rows, rowtest.JSON(tb.batch.Schema, r))
	}
	return tb
}

func (tb *table) types() string {
	var columns []string
	for path := range tb.batch.Schema.All() {
		if path.Last().Kind.IsPrimitive() {
			columns = append(columns, path.Name()+" "+path.Last().String())
		}
	}
	return strings.Join(columns, ", ")
}

func TestOnlyTheBadEventIsRejected(t *testing.T) {
	for body, want := range map[string][]string{
		"{\"n\":1}\n{\"n\":\n{\"n\":2}":                           {`{"n":`},
		"oops\nagain\n{\"n\":1}{\"n\":2}":                         {"oops", "again"},
		`[{"n":1},7,{"n":2}]`:                                     {"7"},
		"{\"n\":1}\n{\"n\":3} junk\r\n{\"n\":2}":                  {`{"n":3} junk`},
		"{\"n\":1}\n{\n  \"a\": [\n    {\"n\":9}\n}\n{\"n\":2}\n": {"{\n  \"a\": [\n    {\"n\":9}\n}"},
	} {
		tb := newTable(t, rowbuild.Options{}).send(body).commit()
		require.Equal(t, []string{`{"n":1}`, `{"n":2}`}, tb.rows, body)
		var got []string
		for _, reject := range tb.rejects {
			got = append(got, reject.body)
		}
		require.Equal(t, want, got)
	}
}

func FuzzMessage(f *testing.F) {
	f.Add([]byte(`{"a":[1,{"b":2}],"A":"2026-03-01T10:00:00Z"}` + "\n" + `[{"a":[0.5],"c":{"d":1e3}},{"":1}]`))
	f.Fuzz(func(t *testing.T, body []byte) {
		tb := newTable(t, rowbuild.Options{}).send(string(body)).commit().send(string(body)).commit()
		for _, text := range tb.rows {
			require.True(t, json.Valid([]byte(text)), text)
		}
		if json.Valid(body) && bytes.HasPrefix(body, []byte("{")) {
			require.Equal(t, 2, len(tb.rows)+len(tb.rejects))
		}
	})
}
