package rowbuild

import (
	"errors"
	"math"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// This file weighs a batch, so that no message can take more memory or time than its caller allows.
//
// A weight is in bytes. Memory counts as itself. Work that needs no memory counts as one byte for about 10 ns, so a
// limit of 256 MiB is also one of a few seconds. The same events always weigh the same.
const (
	// A row of a keyed table needs bytesToMergeRow, and one of a partitioned table bytesToSplitRow.
	bytesToMergeRow = 200
	bytesToSplitRow = 32
	// bytesToFindRow is what a row of a keyed table needs besides, while the stored row that it replaces is looked for.
	bytesToFindRow = 50
	// A cell is a column's value or null, in a row or in an entry of a list. A file takes cellsPerByte of them
	// for a byte. The cells of one row are all in memory while the file is written or read.
	cellsPerByte    = 16
	bytesPerRowCell = 2
	// copiesToEncode is how many more times a row is in memory while it is encoded.
	copiesToEncode = 5

	// While its row is built, an event needs bytesPerToken for each value and key, bytesPerMember for each key of its
	// largest object, and bytesPerRescue for each value that is rescued.
	bytesPerToken  = 24
	bytesPerMember = 256
	bytesPerRescue = 160
	// growth is for a buffer that is copied as it grows.
	growth = 2

	// The work of trying a name for a column, of rescuing a value, and how many bytes of rows are walked for one.
	workPerName     = 64
	workPerRescue   = 16
	rowBytesPerWork = 4

	noLimit = math.MaxInt64 / 2
)

// ErrNoRoom means that the batch has passed the limit that Allow has set. Discard must follow.
var ErrNoRoom = errors.New("the message needs more memory than it may take")

// Size is the memory that the unsealed rows hold, with what it will take to merge them by key.
func (b *Builder) Size() int { return b.batch.Rows.Size() + len(b.batch.Ops)*bytesToMergeRow }

// Pack compresses the unsealed rows. It changes Held, and hardly changes Size.
func (b *Builder) Pack() { b.batch.Rows.Pack() }

// Held is Size, less what Pack has saved.
func (b *Builder) Held() int { return b.Size() - b.batch.Rows.Size() + b.batch.Rows.Held() }

// Weight is what it takes to hold the unsealed rows and to encode them, with the work that went into them.
func (b *Builder) Weight() int64 {
	rows := b.batch.Rows
	cells := int64(rows.Len())*int64(b.leaves) + b.lists.cells
	largestRow := int64(rows.Largest())*copiesToEncode + b.lists.rowCells*bytesPerRowCell
	return b.soFar() + cells/cellsPerByte + largestRow
}

// soFar is the part of Weight that does not wait for the encoding.
func (b *Builder) soFar() int64 {
	weight := int64(b.Size()) + int64(len(b.batch.Ops))*bytesToFindRow + b.spent
	if b.options.Partitioned {
		weight += int64(b.batch.Rows.Len()) * bytesToSplitRow
	}
	return weight
}

// Allow lets the batch gain so much weight, or with 0 any.
func (b *Builder) Allow(weight int64) {
	b.limit = noLimit
	if weight > 0 {
		b.limit = b.Weight() + weight
	}
	b.borrowed = 0
}

// Spend adds to the weight what the caller has kept or done for the batch.
func (b *Builder) Spend(weight int64) { b.spent += weight }

// Borrow counts memory that the caller needs until the next Allow, and that is free again when the batch is encoded.
func (b *Builder) Borrow(bytes int64) { b.borrowed += bytes }

// Spare is the weight that is left of what was allowed. It is negative once that is passed.
func (b *Builder) Spare() int64 { return b.limit - b.soFar() - b.borrowed }

// Fits reports whether the batch is within its limit, and can be encoded within it.
func (b *Builder) Fits() bool {
	b.lists.update(&b.columns, b.batch.Rows)
	return b.Spare() >= 0 && b.Weight() <= b.limit
}

// HasRoomFor reports whether a row can be made of an object, with its tape in memory.
func (b *Builder) HasRoomFor(event tape.Value) bool {
	// No event with fewer tokens is worth a walk.
	const manyTokens = 1 << 12
	tokens := event.Size()
	weight := int64(growth * (event.Tape.Size() + event.Tape.ContentSize()))
	weight += int64(tokens) * bytesPerToken
	if tokens > manyTokens {
		weight += int64(event.MostMembers()) * bytesPerMember
	}
	return !event.Tape.IsFull() && weight <= b.Spare()
}

// spendOnRow adds work that the row in hand has caused. It reports false if that row must be given up.
func (b *Builder) spendOnRow(work int) bool {
	b.spent += int64(work)
	if b.err == nil && b.Spare() < int64(len(b.rescued))*bytesPerRescue {
		b.err = ErrNoRoom
	}
	return b.err == nil
}
