// Package rowbuild makes rows of events, and grows the schema to fit them. It has the rules of docs/input.md for
// inference, coercion and rescue, the same for every format.
//
// Each event becomes a row under the schema as the events before it left it. So the same events
// give the same rows however they fall into batches. An event that is rejected leaves no trace.
package rowbuild

import (
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/table/drift"
)

// Options are the table's settings that bear on its rows.
type Options struct {
	// Pins are by the column's dotted name in lower case.
	Pins map[string]schema.Pin
	// OnMismatch is "rescue", "reject" or "fail".
	OnMismatch string
	// Fixed names the columns, in lower case, whose type may never change.
	Fixed []string
	// Named are further columns that the settings name. Align renames none of them, nor any that is pinned or fixed.
	Named []string
	// Added are top-level names, in lower case, that only a key from AddedKey may give a new column.
	Added []string
	// Numbers are what earlier batches had as theirs.
	Numbers map[int]schema.FieldNumber
	// Key makes the table keyed. Ordering are its ordering columns, and Scope those that a key is unique
	// within. All are dotted names.
	Key, Ordering, Scope []string
	// KeyIsID says that Key is only an id which each row must have. No event then updates or deletes a row.
	KeyIsID bool
	// Partitioned is set if the rows will be split by partition.
	Partitioned bool
	// FromEngine says whether an engine made the column with this id, which then stays an int. Nil means that none did.
	FromEngine func(id int) bool
	// CanWiden says whether the committed values of the long column with this id can be rewritten
	// as doubles.
	CanWiden func(id int) (bool, error)

	// Source is what earlier batches had in their Drift.
	Source drift.Source
	// RetypedByUser has the ids that `lakemill retype` may have given columns.
	RetypedByUser []int
	// CanRetype returns what keeps a committed column from changing its type, worded to follow "it", or "".
	// Nil means that none can change.
	CanRetype func(RetypeCheck) (obstacle string, err error)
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
	// Retyped are the columns that have followed their database to a new type and id. The table's rows must go through
	// a Conversion before the batch commits.
	Retyped []Retyped
	// Drift is nil unless some row had an Origin, or the table's key is a database's.
	Drift *drift.Update
	// EndsInDelete is set if the last event is a delete with an Origin, which may be the first half of a change of key.
	EndsInDelete bool
	// Numbers has, by field id, the fields that fill the columns. It is nil unless some event had numbered fields.
	Numbers map[int]schema.FieldNumber
	// Events counts those that were taken in.
	Events int64
	// Ops has, for a keyed table, what each row stands for.
	Ops []Op
	// Unchanged has, by the index of a row, the columns that keep their earlier value.
	Unchanged map[int][]int
	// Columnless is the same for the unchanged keys that have no column.
	Columnless map[int][]string
	// Rescued counts the values that went into _rescued.
	Rescued int64
	// Misfits counts the rescued values that have a column, by its name.
	Misfits map[string]int64
}

// Change is what one row does to the table.
type Change struct {
	// Op is always Upsert for a table with no key.
	Op Op
	// Row is an object of the row's values. A Truncate has none.
	Row tape.Value
	// Types are the types that the event declares for new columns, by dotted name.
	Types map[string]schema.Pin
	// Unchanged are the keys that Row has no value for, because their columns keep the earlier one.
	Unchanged []string
	// Origin is set on Debezium's events.
	Origin Origin
	// ChangedAt is when the database made the change, in milliseconds since 1970, or 0 if that is unknown.
	ChangedAt int64
	// Unordered lets the row lack ordering values. It then loses to any row that has them.
	Unordered bool
}

// Builder builds the rows of one table, in order. It is not safe for concurrent use.
type Builder struct {
	options Options
	columns
	numbering
	following
	// outlines are the last that were asked for, the newest first.
	outlines [4]*outline
	batch    Batch
	// keyPaths leads to the key and ordering columns, once all of them are part of the table.
	keyPaths []schema.Path

	// limit is the weight that the batch may reach, and borrowed what Borrow has counted against it.
	limit, borrowed int64
	lists           listCells
	pending         pending

	draft
	scratch []byte
}

// draft is the row in hand, with all that is known of it until it is accepted or rejected.
type draft struct {
	tape     *tape.Tape
	declared map[string]schema.Pin
	out      []byte
	// members are those of the objects that are open.
	members []member
	rescued []rescued
	// longs are the values written so far inside the outermost list, in case their column widens.
	longs []placed
	// widened are the columns that the row makes doubles.
	widened []*Column
	// lacking is a required column that the row has no value for.
	lacking *Column
	// unordered is Change.Unordered.
	unordered bool
	// isTableRow is set if the Change's origin is TableRow.
	isTableRow bool
	// err is a failure of Options.CanWiden, or ErrNoRoom.
	err error
}

// New starts from a table's schema and the highest field id that it has used.
func New(root *schema.Field, lastID int, options Options) (*Builder, error) {
	b := &Builder{options: options, limit: noLimit, batch: Batch{Rows: new(row.Buffer), Schema: root, LastID: lastID}}
	b.source = options.Source
	if err := b.adopt(root.Clone(), options); err != nil {
		return nil, err
	}
	return b, nil
}

// Events counts those that the unsealed rows have taken in.
func (b *Builder) Events() int64 { return b.batch.Events }

// Seal hands over the rows so far, with the schema that they need.
func (b *Builder) Seal() Batch {
	b.Keep()
	if len(b.root.children) == 0 {
		// Neither file format can hold rows of no columns.
		b.rescuedColumn()
	}
	if b.changed {
		b.batch.Widened = b.assignIDs(b.root.Field, &b.batch.LastID)
		b.batch.Schema = b.root.Clone()
		b.changed = false
	}
	b.batch.Numbers = b.sealNumbers()
	if b.batch.Drift == nil && b.source.TableWideKey {
		b.batch.Drift = new(drift.Update)
	}
	if b.batch.Drift != nil {
		b.batch.Drift.Source = b.source
		b.batch.EndsInDelete = b.endsInDelete()
	}

	sealed := b.batch
	b.batch = Batch{Rows: new(row.Buffer), Schema: sealed.Schema, LastID: sealed.LastID}
	if sealed.Widened {
		for path := range b.root.All() {
			path.Last().Was = 0
		}
		b.batch.Schema = b.root.Clone()
	}

	b.spent = 0
	b.lists = listCells{}
	b.markBatch()
	// A quiet table must hold no buffers.
	b.freeBuffers()
	return sealed
}

// Add makes a row, or returns the reason to reject its event. After any error but ErrNoRoom the builder is of
// no more use.
func (b *Builder) Add(change *Change) (reason string, err error) {
	if change.Op == Truncate {
		b.batch.Rows.Append([]byte{row.End})
		b.batch.Ops = append(b.batch.Ops, Truncate)
		b.batch.Events++
		return "", nil
	}

	if change.Origin != NoOrigin {
		b.undo = b.undo[:0]
		if err := b.follow(change); err != nil {
			return "", err
		}
	}

	// The row may add a column for another letter case of an unchanged key, so those are looked up first.
	unchanged, columnless := b.findUnchanged(change.Unchanged)
	b.begin(change.Row.Tape, change.Types)
	b.unordered = change.Unordered
	b.isTableRow = change.Origin == TableRow
	if change.Op == Upsert && b.AwaitsOutline(change.Types) {
		b.addOutline(change.Row)
	}
	b.object(b.root, change.Row.At)
	b.spendOnRow(len(b.widened) * b.batch.Rows.Size() / rowBytesPerWork)
	if b.err != nil {
		b.rollBack(0)
		return "", b.err
	}
	return b.finish(change.Op, unchanged, columnless)
}

// finish accepts the row in hand, or takes it back with its columns and says why.
func (b *Builder) finish(op Op, unchanged []int, columnless []string) (reason string, err error) {
	reason, err = b.check(op, unchanged)
	if reason != "" || err != nil {
		b.rollBack(0)
		return reason, err
	}
	b.noteColumnless(columnless)
	b.accept(op, unchanged)
	return "", nil
}

// begin starts a row of values from the tape.
func (b *Builder) begin(t *tape.Tape, declared map[string]schema.Pin) {
	b.tape = t
	b.declared = declared
	b.out = b.out[:0]
	b.rescued = b.rescued[:0]
	b.longs = b.longs[:0]
	b.widened = b.widened[:0]
	b.lacking = nil
	b.unordered = false
	b.isTableRow = false
	b.undo = b.undo[:0]
}

// endUnchanged undoes what the row in hand did to the columns. It reports whether the row fits them as they are.
func (b *Builder) endUnchanged() bool {
	fits := len(b.undo) == 0 && len(b.rescued) == 0 && b.lacking == nil
	b.rollBack(0)
	return fits
}

// check returns the reason to reject the row in hand, or the error with which it fails the table.
func (b *Builder) check(op Op, unchanged []int) (reason string, err error) {
	if len(b.options.Key) > 0 {
		if reason := b.checkKeys(op); reason != "" {
			return reason, nil
		}
	}
	switch {
	case op != Upsert:
		return "", nil
	case b.lacking != nil && !slices.Contains(unchanged, b.lacking.top().index):
		return b.explainLack("required", b.lacking.path), nil
	case len(b.rescued) > 0 && b.options.OnMismatch == "reject":
		return b.explain(b.rescued[0]), nil
	case len(b.rescued) > 0 && b.options.OnMismatch == "fail":
		return "", advice.Setting(errors.New(b.explain(b.rescued[0])), "keep such values in the column _rescued", "lakemill.on-mismatch=rescue")
	}
	return "", nil
}

// accept puts the row in hand into the batch.
func (b *Builder) accept(op Op, unchanged []int) {
	if len(b.rescued) > 0 && op == Upsert {
		b.addRescued()
	}
	if len(unchanged) > 0 {
		b.rescuedColumn() // the merge says there which values it could not find
	}
	if len(b.undo) > 0 {
		b.version++
		b.pending.undo = append(b.pending.undo, b.undo...)
	}
	for _, c := range b.widened {
		b.convertRows(c, toDouble)
		b.pending.widened = append(b.pending.widened, c)
	}

	if len(unchanged) > 0 {
		if b.batch.Unchanged == nil {
			b.batch.Unchanged = map[int][]int{}
		}
		b.batch.Unchanged[b.batch.Rows.Len()] = unchanged
	}
	b.batch.Rows.Append(b.out)
	if len(b.options.Key) > 0 {
		b.batch.Ops = append(b.batch.Ops, op)
	}
	// An old key belongs to the event of the upsert before it.
	if op != OldKey && op != OldKeyGone {
		b.batch.Events++
	}
}
