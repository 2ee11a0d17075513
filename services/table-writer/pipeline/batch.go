package pipeline

import (
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
	"github.com/lakemill/lakemill/services/table-writer/upsert"
)

// batch is the messages of one commit, all from one stream. It belongs to one stage at a time.
type batch struct {
	// input is where the messages came from. A batch of a replay has none, and has retire.
	input  *input
	retire *commit.Retirement
	// repairs takes the place of input in a batch that brings a mirror in line with its bucket.
	repairs *input
	// first and last are the batch's first and last message, and before is the point just before the first.
	first  uint64
	last   checkpoint.Point
	before checkpoint.Point
	// firstNanos is when the stream stored the first message, or 0 if there is none.
	firstNanos int64
	// tally is what the server's own count is compared with.
	tally tally
	// received has, by chain, the sections of parcels that the batch has taken.
	received map[string]commit.Receipt
	// segments is nil unless the batch has taken some of postgres-source's. One with a piece of a segment has no input.
	segments *segments
	// published has the files of `publish --once` that the batch takes further. repeated counts the events of the
	// pieces that it drops.
	published commit.PublishedFiles
	repeated  int64
	// due is when the commit interval has passed.
	due time.Time
	// place is the batch's in the commit queue, or nil if it has asked for none.
	place *place
	// held is what the batch has of the memory budget.
	held int64
	// heavy is held from when the batch takes a heavy message until its files are stored.
	heavy turn

	// These are set when the batch is sealed. rejectBytes is the memory that the rejects take.
	rows        rowbuild.Batch
	fieldNames  map[string][]string
	rejects     []rejects.Reject
	rejectBytes int64
	filtered    int64
	routed      *parcel.Load
	fold        *checkpoint.Fold
	change      commit.Change
	// mostPartitions is how many the rows may fall into.
	mostPartitions int
	// unchangedRoom is how many bytes a keyed table's rows may take from the rows that they replace.
	unchangedRoom int64

	// files are made by the encode stage, or for a table with an index by the merge.
	files []encodedFile
	// merged is what the batch does to a table with an index, and placement where its commit puts the rows.
	merged    *upsert.Outcome
	placement upsert.Placement
	// parcels hold the routed events, once the batch's files have their names.
	parcels []parcel.Name
	// deletePuts store a keyed table's position delete files.
	deletePuts []put
}

// besideRows is the memory of the batch's rejects and routed events.
func (b *batch) besideRows() int64 {
	if b.routed == nil {
		return b.rejectBytes
	}
	return b.rejectBytes + b.routed.Size()
}

// streamIdentity tells later whether the stream is still the one that the batch came from.
func (b *batch) streamIdentity() checkpoint.StreamIdentity {
	return checkpoint.StreamIdentity{Created: b.input.start.Info.Created, Point: b.last}
}
