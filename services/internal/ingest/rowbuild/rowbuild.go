// Package rowbuild turns messages into rows, and grows the schema to fit them. docs/input.md has its
// rules.
//
// Each event becomes a row under the schema as the events before it left it. So the same events
// give the same rows however they fall into batches. An event that is rejected leaves no trace.
package rowbuild

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Options are the table's settings that bear on decoding.
type Options struct {
	// Pins are by the column's dotted name in lower case.
	Pins map[string]schema.Pin
	// OnMismatch is "rescue", "reject" or "fail".
	OnMismatch string
	// Fixed names the columns, in lower case, whose type may never change.
	Fixed []string
	// Key makes the table keyed. Ordering are its ordering columns, and Scope those that a key is unique
	// within. All are dotted names.
	Key, Ordering, Scope []string
	// Debezium makes each event a change event.
	Debezium bool
	// CanWiden says whether the committed values of the long column with this id can be rewritten
	// as doubles.
	CanWiden func(id int) (bool, error)
}

// Reject is a message, or one event of it, that makes no row.
type Reject struct {
	Reason string
	// Body is a part of the message that was decoded.
	Body []byte
}

// Batch is the rows since the last Seal.
type Batch struct {
	Rows *row.Buffer
	// Schema is the same pointer for as long as it does not change.
	Schema *schema.Field
	// LastID is the highest field id that the table has used.
	LastID int
	// Widened is set when a column that has committed values became a double. Schema then names its
	// old id in Was, and the table's files must be rewritten in the same commit.
	Widened bool
	// Events counts those that were taken in.
	Events int64
	// Ops has, for a keyed table, what each row stands for.
	Ops []Op
	// Unchanged has, by the index of a row, the columns that keep their earlier value.
	Unchanged map[int][]int
	Rescued   int64
	// Misfits counts the rescued values that have a column, by its name.
	Misfits map[string]int64
}

// Decoder decodes the messages of one table, in order.
type Decoder struct {
	// Refuse, while it is set, is the reason for which every event is rejected.
	Refuse string
	// Added are fields to put into every event, each begun with AppendAddedKey and ended with a comma.
	Added []byte

	// OldKey is the JSON of the key that the next rows had before, or "".
	OldKey string

	options Options
	changes
	columns
	batch Batch

	// express has the message in hand, once it has been tried. plans has one for each core that has worked.
	express *express
	plans   []*plan
	// failures counts the events in a row that express gave up on, and passes those that it will not try.
	failures, passes int

	// The state of the event in hand.
	tape    tape.Tape
	out     []byte
	members []member
	rescued []rescued
	// longs are the values written so far inside the outermost list, in case their column widens.
	longs   []placed
	widened []*column
	// lacking is a required column that the event has no value for.
	lacking *column
	err     error

	scratch, joined []byte
	otherTape       tape.Tape
	declared        map[string]schema.Pin
	declaredText    string
}

// New starts from a table's schema and the highest field id that it has used.
func New(root *schema.Field, lastID int, options Options) (*Decoder, error) {
	d := &Decoder{options: options, batch: Batch{Rows: new(row.Buffer), Schema: root, LastID: lastID}}
	return d, d.adopt(root.Clone(), options)
}

// Size is the memory that the unsealed rows hold.
func (d *Decoder) Size() int { return d.batch.Rows.Size() + len(d.batch.Ops)*mergeBytes }

// Seal hands over the rows so far, with the schema that they need.
func (d *Decoder) Seal() Batch {
	if len(d.root.children) == 0 {
		// Neither file format can hold rows of no columns.
		d.rescuedColumn()
	}
	if d.changed {
		d.batch.Widened = d.assignIDs(d.root.Field, &d.batch.LastID)
		d.batch.Schema, d.changed = d.root.Clone(), false
	}
	sealed := d.batch
	d.batch = Batch{Rows: new(row.Buffer), Schema: sealed.Schema, LastID: sealed.LastID}
	if sealed.Widened {
		for path := range d.root.All() {
			path.Last().Was = 0
		}
		d.batch.Schema = d.root.Clone()
	}
	// A plan is learned again in a few events, and a quiet table then holds none.
	if d.plans = nil; cap(d.tape.Tokens) > 1<<16 || cap(d.out) > 1<<20 {
		d.tape, d.otherTape, d.out, d.members, d.scratch, d.joined = tape.Tape{}, tape.Tape{}, nil, nil, nil, nil
	}
	return sealed
}

// Message decodes a body that holds one object, an array of objects, or JSON Lines. It appends what
// makes no row to rejects. After an error the decoder is of no more use.
func (d *Decoder) Message(body []byte, rejects []Reject) ([]Reject, error) {
	first := tape.SkipSpace(body, len(body)-len(bytes.TrimPrefix(body, []byte("\xef\xbb\xbf"))))
	if first == len(body) && d.options.Debezium {
		return rejects, nil // a tombstone
	} else if first == len(body) {
		return append(rejects, Reject{"the message is empty", body}), nil
	}
	reject := func(reason string, start, end int) {
		if start == first && tape.SkipSpace(body, end) == len(body) {
			start, end = 0, len(body)
		}
		rejects = append(rejects, Reject{reason, body[start:end]})
	}
	defer func() {
		d.express.release()
		d.express = nil
	}()
	for start := first; start < len(body); {
		if next := d.tryExpress(body, start); next >= 0 {
			start = next
			continue
		}
		end, err := d.tape.Parse(body, start)
		next := tape.SkipSpace(body, end)
		if err == nil && !mayFollow(body, end, next) {
			err = &tape.SyntaxError{Offset: next, Problem: "more text after the value"}
		}
		if err != nil {
			end = brokenEnd(body, start)
			reject(notJSON(err, start, end), start, end)
			start = tape.SkipSpace(body, end)
			continue
		}
		tokens, token := d.tape.Tokens, uint32(0)
		if tokens[0].Kind == tape.Array {
			token = 1
		}
		for ; int(token) < len(tokens); token = tokens[token].Next {
			reason, err := d.take(token)
			if err != nil {
				return rejects, err
			}
			if reason != "" {
				reject(reason, int(tokens[token].Start), int(tokens[token].End))
			}
		}
		start = next
	}
	d.tape.Text = nil
	return rejects, nil
}

// mayFollow reports whether what is at next may come after a value that ends at end.
func mayFollow(body []byte, end, next int) bool {
	return next == len(body) || body[next] == '{' || bytes.ContainsAny(body[end:next], "\r\n")
}

func notJSON(err error, start, end int) string {
	if syntax, ok := errors.AsType[*tape.SyntaxError](err); ok {
		if syntax.Offset >= end {
			return "not JSON: the text ends early"
		}
		syntax.Offset -= start
	}
	return "not JSON: " + err.Error()
}

// brokenEnd finds the end of the broken event at start: its line, and the lines after it that look
// like the inside of a pretty-printed value. An object in there must not pass for an event.
func brokenEnd(body []byte, start int) int {
	inArray := body[start] == '['
	for end := start; ; {
		line := bytes.IndexByte(body[end:], '\n')
		if line < 0 {
			return len(body)
		}
		end += line + 1
		if end == len(body) || !inArray && !bytes.ContainsAny(body[end:end+1], " \t\r\n\"}],") {
			return len(bytes.TrimRight(body[:end], " \t\r\n"))
		}
		inArray = inArray && !bytes.HasSuffix(bytes.TrimRight(body[:end], " \t\r\n"), []byte("]"))
	}
}

// event makes a row of the value at token, or returns the reason to reject it.
func (d *Decoder) event(token uint32) (reason string, err error) {
	if d.tape.Tokens[token].Kind != tape.Object {
		return "an event must be a JSON object, not " + d.describe(token), nil
	}
	if d.Refuse != "" {
		return d.Refuse, nil
	}
	d.out, d.rescued, d.widened, d.undo = d.out[:0], d.rescued[:0], d.widened[:0], d.undo[:0]
	d.lacking = nil
	if d.object(d.root, token); d.err != nil {
		return "", d.err
	}
	if len(d.options.Key) > 0 {
		reason = d.checkKeys()
	}
	if reason == "" && d.lacking != nil && d.op == Upsert && !slices.Contains(d.unchanged, d.lacking.top().key) {
		reason = d.explainLack("required", d.lacking.path)
	}
	if reason != "" {
		d.rollBack(0)
		return reason, nil
	}
	if len(d.rescued) > 0 && d.op == Upsert {
		switch d.options.OnMismatch {
		case "reject":
			reason = d.explain(d.rescued[0])
			d.rollBack(0)
			return reason, nil
		case "fail":
			return "", fault.Permanentf("set lakemill.on-mismatch to rescue or reject", "%s", d.explain(d.rescued[0]))
		}
		d.addRescued()
	}
	if len(d.undo) > 0 {
		d.version++
	}
	for _, c := range d.widened {
		for r := range d.batch.Rows.All() {
			row.Visit(d.root.Field, r, 0, c.Field, func(at int) { toDouble(r[at:]) })
		}
	}
	if d.batch.Rows.Append(d.out); len(d.options.Key) > 0 {
		d.batch.Ops = append(d.batch.Ops, d.op)
	}
	return "", nil
}

func toDouble(word []byte) {
	binary.LittleEndian.PutUint64(word, math.Float64bits(float64(int64(binary.LittleEndian.Uint64(word)))))
}

// rescued is a value that fits no column.
type rescued struct {
	path  string
	value uint32
	// why is empty if the value has the wrong type for the column.
	why    string
	column *column
}

func (d *Decoder) explain(r rescued) string {
	why := r.why
	if why == "" {
		why = "the column is " + r.column.TypeName()
	}
	return fmt.Sprintf("%q cannot take %s: %s", r.path, d.describe(r.value), why)
}

// explainLack says why the event in hand has no value for a column that needs one.
func (d *Decoder) explainLack(role, path string) string {
	for _, r := range d.rescued {
		if leadsTo(r.path, path) {
			return fmt.Sprintf("%s, and %s", d.explain(r), role)
		}
	}
	return fmt.Sprintf("%q is %s, and the event has no value for it", path, role)
}

func (d *Decoder) describe(token uint32) string {
	const longest = 60
	text := d.tape.Raw(token)
	if len(text) > longest {
		return string(bytes.ToValidUTF8(text[:longest], nil)) + "…"
	}
	return string(text)
}

// addRescued puts the rescued values into the row in hand, as one JSON object.
func (d *Decoder) addRescued() {
	text := []byte{'{'}
	uses := make(map[string]int, len(d.rescued))
	for _, r := range d.rescued {
		if r.column != nil {
			if d.batch.Misfits == nil {
				d.batch.Misfits = map[string]int64{}
			}
			d.batch.Misfits[r.path]++
		}
		key := r.path
		for uses[key] > 0 {
			key = fmt.Sprintf("%s_%d", r.path, uses[r.path])
			uses[r.path]++
		}
		uses[key]++
		text = append(append(append(row.AppendQuoted(text, []byte(key)), ':'), d.tape.Raw(r.value)...), ',')
	}
	text[len(text)-1] = '}'
	path := schema.Path{d.rescuedColumn().Field}
	joined, _ := row.Replace(d.scratch[:0], d.root.Field, d.out, 0, path, row.AppendBytes(nil, text))
	d.out, d.scratch = joined, d.out
	d.batch.Rescued += int64(len(d.rescued))
}
