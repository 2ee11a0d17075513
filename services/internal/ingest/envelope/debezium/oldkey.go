package debezium

import (
	"bytes"

	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Debezium sends a change of primary key as a delete and then a create. The create may leave out large values, which
// only the old key's row has.

// OldKeyHeader is on that create. Its value is JSON.
const OldKeyHeader = "__debezium.oldkey"

// lastDelete names the old key where the sink sends no headers. Both halves of the change have the same source.
type lastDelete struct{ source, before []byte }

// remember keeps a delete's JSON. A large row is more than a key, and its database leaves nothing out.
func (l *lastDelete) remember(p *payload) {
	const largest = 8 << 10
	l.source = l.source[:0]
	source := p.Get(sourceKey)
	before := p.Get("before")
	if p.flattened || source.Kind() != tape.Object || source.Size() == 1 || len(source.JSON())+len(before.JSON()) > largest {
		return
	}
	l.source = source.AppendJSON(l.source)
	l.before = before.AppendJSON(l.before[:0])
}

// precedes reports whether an event is the create that belongs to the delete.
func (l *lastDelete) precedes(p *payload) bool {
	source := p.Get(sourceKey)
	return p.op.Content() == "c" && source.Exists() && bytes.Equal(source.JSON(), l.source)
}

// oldKey returns the key that an event's row had before, if that is known. One that cannot be read has no members, and so
// names no row.
func (d *debezium) oldKey(m *message.Message, p *payload) tape.Value {
	_, text := message.FindHeader(m.Header, OldKeyHeader)
	if text == "" && d.lastDelete.precedes(p) {
		text = string(d.lastDelete.before)
	}
	if text == "" {
		return tape.Value{}
	}
	if _, err := d.keyTape.Parse([]byte(text), 0); err != nil {
		d.keyTape.Reset()
		return d.keyTape.AppendObject(nil)
	}
	key := d.keyTape.Value(0)
	if inner := key.Get("payload"); inner.Exists() && key.Get("schema").Exists() {
		key = inner
	}
	return d.keyTape.AppendObject(p.row.members(key, d.placeholder))
}
