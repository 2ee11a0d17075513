package eraser

import (
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// reader judges the events of messages and of rejects, by the rows that they would become if nothing were refused or
// left out. Only one goroutine may use it.
type reader struct {
	target *target
	// room is the memory that one message may take.
	room int64
	// decoders has one with the table's key, and for a keyed table one with none. Each reads what the one before rejects.
	decoders []*decode.Decoder
	// oldRows gives the rows that deletes and updates tell of. It is nil unless the table is keyed.
	oldRows *decode.Decoder
	// rows judges upserts, and keys what only names a key.
	rows, keys *judge
}

func newReader(t *target, options decode.Options, room int64) (*reader, error) {
	state, err := commit.StateOf(t.table)
	if err != nil {
		return nil, err
	}
	options.Transforms.Filter = nil
	options.Transforms.DeleteFilter = nil
	options.Transforms.RouteBy = nil
	options.Transforms.Require = nil
	options.FieldNames = state.FieldNames
	options.Rows.Numbers = state.Numbers
	options.Rows.FromEngine = commit.Declared(t.table.Metadata)
	options.Rows.OnMismatch = "rescue"
	options.Rows.CanWiden = func(int) (bool, error) { return false, nil }
	all := []decode.Options{options}
	r := &reader{target: t, room: room}
	if len(options.Rows.Key) > 0 && options.Bucket == "" {
		options.Rows.Key = nil
		options.Rows.Ordering = nil
		options.Rows.Scope = nil
		all = append(all, options)
		options.OldRows = true
		r.oldRows, err = decode.New(optional(t.table.Columns()), t.table.LastColumnID, options)
		if err != nil {
			return nil, err
		}
	}

	for _, options := range all {
		decoder, err := decode.New(optional(t.table.Columns()), t.table.LastColumnID, options)
		if err != nil {
			return nil, err
		}
		r.decoders = append(r.decoders, decoder)
	}
	r.rows, err = t.judgeOfRows()
	if err != nil {
		return nil, err
	}
	named := slices.Clone(t.key)
	for _, field := range t.scope.Fields {
		named = append(named, t.columns.FindID(field.SourceID))
	}
	r.keys, err = t.judgeOfKeys(t.columns.Select(named...))
	return r, err
}

// read calls each with a verdict for every event of some messages. It reports whether any part of them cannot be read.
func (r *reader) read(messages []*decode.Message, each func(verdict) error) (unreadable bool, err error) {
	for _, decoder := range r.decoders {
		rejected, tooLarge, err := r.readWith(decoder, messages, each)
		unreadable = unreadable || tooLarge
		if err != nil || len(rejected) == 0 {
			return unreadable, err
		}
		messages = nil
		for _, reject := range rejected {
			messages = append(messages, messageOf(reject))
		}
	}
	return true, nil
}

// readWith calls each with a verdict for every row that one decoder makes of some messages.
func (r *reader) readWith(
	decoder *decode.Decoder, messages []*decode.Message, each func(verdict) error,
) (rejected []rejects.Reject, tooLarge bool, err error) {
	for _, m := range messages {
		m.Room = r.room
		err := decoder.Decode(m)
		if errors.Is(err, decode.ErrNoRoom) {
			tooLarge = true
		} else if err != nil {
			return nil, false, err
		}
	}
	batch := decoder.Seal()
	defer batch.Rows.Rows.Release()
	return batch.Rejects, tooLarge, r.judgeRows(batch.Rows, each)
}

func (r *reader) judgeRows(batch rowbuild.Batch, each func(verdict) error) error {
	columns := r.target.columns
	projection := row.Project(batch.Schema, columns)
	// The decoder may have had to add _rescued, which the table then lacks.
	var added schema.Path
	if r.target.rescued == nil {
		added = batch.Schema.Find(schema.RescuedColumn)
	}

	index := -1
	var projected []byte
	for decoded := range batch.Rows.All() {
		index++
		j := r.rows
		if index < len(batch.Ops) && batch.Ops[index] != rowbuild.Upsert {
			j = r.keys
		}
		projected = projection.Append(projected[:0], decoded)
		v, err := j.judge(projected)
		if err != nil {
			// What the condition cannot judge is no row of the table, and must not stop the erasure of those.
			v = verdict{undecided: true}
		}
		v.undecided = v.undecided || added != nil && r.rescuesCondition(batch.Schema, decoded, added)
		if err := each(v); err != nil {
			return err
		}
	}
	return nil
}

// rescuesCondition reports whether a row's _rescued has a value for a column of the condition.
func (r *reader) rescuesCondition(root *schema.Field, decoded []byte, rescued schema.Path) bool {
	at := row.Seek(root, decoded, rescued)
	if at < 0 {
		return false
	}
	text, _ := row.Bytes(decoded, at)
	return slices.ContainsFunc(r.target.read, func(column schema.Path) bool { return rowbuild.RescuedValue(text, column) != nil })
}

// tally is what became of the events of some messages.
type tally struct {
	erased, others int
	// unclear is set if some part cannot be read or judged.
	unclear bool
	// oldRowMatches is set if the row that a delete or an update tells of matches. That condemns no key, since a database
	// fills the columns that it does not log with zeros.
	oldRowMatches bool
}

// hasTrace reports whether the messages tell of a row to erase.
func (t tally) hasTrace() bool { return t.erased > 0 || t.oldRowMatches }

// allErased reports whether the messages have events to erase, and surely no other.
func (t tally) allErased() bool { return t.erased > 0 && t.others == 0 && !t.unclear }

// tally reads some messages. All keys must have been gathered.
func (r *reader) tally(messages ...*decode.Message) (t tally, err error) {
	unreadable, err := r.read(messages, func(v verdict) error {
		switch {
		case r.target.erases(v):
			t.erased++
		case v.undecided:
			t.unclear = true
		default:
			t.others++
		}
		return nil
	})
	t.unclear = t.unclear || unreadable
	if err != nil || r.oldRows == nil {
		return t, err
	}
	_, _, err = r.readWith(r.oldRows, messages, func(v verdict) error {
		t.oldRowMatches = t.oldRowMatches || v.matches
		return nil
	})
	return t, err
}

func messageOf(r rejects.Reject) *decode.Message {
	return &decode.Message{
		Stream: r.Stream, Subject: r.Subject, Sequence: r.Sequence, Time: r.Time, Header: r.Headers, Body: r.Body,
		Form: r.Form, FromWarehouse: true,
	}
}
