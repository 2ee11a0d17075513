package debezium

import (
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Debezium's ExtractNewRecordState makes an event its row. What it adds of the envelope starts with addedPrefix.
const (
	addedPrefix = "__"
	opKey       = "__op"
	deletedKey  = "__deleted"
)

func isFlattened(event tape.Value) bool {
	return event.Get(opKey).Exists() || event.Get(deletedKey).Exists()
}

// readFlattened leaves the mark of a delete out of the row. The mark is text, or from MongoDB a boolean.
func (d *debezium) readFlattened(p *payload) {
	p.flattened = true
	p.op = p.Get(opKey)
	mark := p.Get(deletedKey)
	switch {
	case mark.Exists() && strings.Trim(string(mark.JSON()), `"`) == "true":
		p.op = p.Tape.AppendString("d")
	case p.op.Kind() == tape.Null:
		p.op = p.Tape.AppendString("u")
	}
	if mark.Kind() == tape.True || mark.Kind() == tape.False {
		p.origin = rowbuild.Document
	}

	members := slices.DeleteFunc(p.row.members(p.Value, d.placeholder), func(m tape.Member) bool { return m.Name == deletedKey })
	if p.op.Content() == "d" {
		p.before = members
	} else {
		p.after = members
	}
}
