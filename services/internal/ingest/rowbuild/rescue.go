package rowbuild

import (
	"bytes"
	"fmt"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// rescued is a value that fits no column.
type rescued struct {
	path string
	// value is a token.
	value uint32
	// why is empty if the value has the wrong type for the column.
	why    string
	column *Column
}

// rescue keeps a value that has no place in the struct c. Inside a list it reports false instead,
// and the whole list is rescued.
func (b *Builder) rescue(c *Column, r rescued) bool {
	if c.repeated {
		return false
	}
	b.rescued = append(b.rescued, r)
	return b.spendOnRow(workPerRescue + len(r.path))
}

func (b *Builder) explain(r rescued) string {
	why := r.why
	if why == "" {
		why = "the column is " + r.column.TypeName()
	}
	return fmt.Sprintf("%q cannot take %s: %s", r.path, Describe(b.tape.Value(r.value)), why)
}

// explainLack says why the event in hand has no value for a column that needs one.
func (b *Builder) explainLack(role, path string) string {
	for _, r := range b.rescued {
		if LeadsTo(r.path, path) {
			return fmt.Sprintf("%s, and %s", b.explain(r), role)
		}
	}
	return fmt.Sprintf("%q is %s, and the event has no value for it", path, role)
}

// Describe gives the start of a value, for the reason of a reject.
func Describe(value tape.Value) string {
	const longest = 60
	text := value.JSON()
	if len(text) > longest {
		return string(bytes.ToValidUTF8(text[:longest], nil)) + "…"
	}
	return string(text)
}

// addRescued puts the rescued values into the row in hand, as one JSON object.
func (b *Builder) addRescued() {
	text := []byte{'{'}
	uses := make(map[string]int, len(b.rescued))
	for _, r := range b.rescued {
		if r.column != nil {
			if b.pending.misfits == nil {
				b.pending.misfits = map[string]int64{}
			}
			b.pending.misfits[r.path]++
		}

		// A path that comes again gets a number.
		key := r.path
		for uses[key] > 0 {
			key = fmt.Sprintf("%s_%d", r.path, uses[r.path])
			uses[r.path]++
		}
		uses[key]++

		text = row.AppendQuoted(text, []byte(key))
		text = append(text, ':')
		text = b.tape.Value(r.value).AppendJSON(text)
		text = append(text, ',')
	}
	text[len(text)-1] = '}'

	path := schema.Path{b.rescuedColumn().Field}
	joined, _ := row.Replace(b.scratch[:0], b.root.Field, b.out, 0, path, row.AppendBytes(nil, text))
	b.scratch = b.out
	b.out = joined
	b.batch.Rescued += int64(len(b.rescued))
}
