package tablewriter

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/fault"
	"github.com/lakemill/lakemill/services/internal/order"
	"github.com/lakemill/lakemill/services/internal/partition"
	"github.com/lakemill/lakemill/services/internal/position"
	"github.com/lakemill/lakemill/services/internal/schema"
	"github.com/lakemill/lakemill/services/internal/settings"
	"github.com/lakemill/lakemill/services/internal/wake"
	"github.com/lakemill/lakemill/services/table-writer/decode"
	"github.com/lakemill/lakemill/services/table-writer/source"
)

// The stages, as failure events name them.
const (
	stageOpen     = "open"
	stageSource   = "source"
	stageDecode   = "decode"
	stageMerge    = "merge"
	stageEncode   = "encode"
	stageUpload   = "upload"
	stageCommit   = "commit"
	stageAnnounce = "announce"
)

// attempt writes a table under one value of its settings, until the first error. Each batch is
// planned on the one before it, which may not have committed yet; if that fails, all after it go too.
type attempt struct {
	*table
	settings        *settings.Table
	policy          commit.Policy
	settingsChanged <-chan struct{}

	// refused is the batch that an earlier attempt had vetoed, until its messages have been read.
	refused *vetoed
	// replay, if set, makes the attempt read the table's rejects and not its streams.
	replay  *order.Progress
	sources []*input
	decoder *decode.Decoder
	// began is the table as the attempt found it.
	began *catalog.Metadata
	// state, columns, lastID and specs are the table as it will be once the sealed batches commit.
	state   commit.State
	columns *schema.Field
	lastID  int
	specs   []partition.Spec

	// open is the batch being filled, or nil. due fires at its deadline, and squeezed when memory is short.
	open     *batch
	due      *time.Timer
	squeezed wake.Signal
	sealed   chan *batch
	// unended counts the sealed batches that have not ended, and ended is raised when one does.
	unended atomic.Int32
	ended   wake.Signal
	// commits and cleanAt belong to the commit stage.
	commits int
	cleanAt time.Time
}

// input is one stream that the attempt reads.
type input struct {
	*position.Start
	tap   *source.Tap
	spent []source.Message
	// position is the last message that was taken, and scanned how far the stream is known to hold no other.
	position, scanned uint64
}

func (a *attempt) run(ctx context.Context) error {
	// The stages finish what is in hand after ctx has ended, and stop at the first error of any.
	finishing, done := a.gate.Finishing(ctx)
	defer done()
	working, abort := context.WithCancelCause(finishing)
	defer abort(nil)
	if err := a.begin(ctx, working); err != nil {
		return err
	}
	a.sealed, a.squeezed, a.ended, a.due = make(chan *batch), wake.NewSignal(), wake.NewSignal(), time.NewTimer(time.Hour)
	defer a.due.Stop()
	encoded := make(chan *batch)
	var stages sync.WaitGroup
	stages.Go(func() { a.encodeAll(working, abort, encoded) })
	stages.Go(func() { a.commitAll(working, abort, encoded) })
	err := fault.Guard(func() error {
		if a.replay != nil {
			return a.replayAll(working)
		}
		return a.decodeAll(ctx, working)
	})
	close(a.sealed)
	stages.Wait()
	if cause := context.Cause(working); cause != nil {
		return cause
	}
	return err
}

// begin loads the table, and settles what an earlier attempt left.
func (a *attempt) begin(ctx, working context.Context) error {
	defer a.reader.Expect()()
	inputs, err := position.Inputs(ctx, a.Bus, a.name, a.settings, a.shard)
	if err != nil {
		return fault.At(stageSource, err)
	}
	a.update(func() { a.inputs, a.inForce = inputs, a.settings })
	head, err := a.committer.Load(ctx)
	if err == nil {
		a.state, err = commit.StateOf(head)
	}
	if err != nil {
		return fault.At(stageOpen, err)
	}
	if err := a.catchUp(ctx, head); err != nil {
		return err
	}
	a.began, a.columns, a.lastID, a.specs = head.Metadata, head.Columns(), head.LastColumnID, slices.Clone(head.Specs)
	options := decode.Options{Pins: a.settings.Pins, OnMismatch: a.settings.OnMismatch, CanWiden: func(id int) (bool, error) { return a.canWiden(working, id) }}
	for _, term := range a.settings.PartitionBy {
		options.Fixed = append(options.Fixed, strings.ToLower(term.Column))
	}
	if err := a.keyOptions(&options); err != nil {
		return fault.At(stageDecode, err)
	}
	if a.decoder, err = decode.New(a.columns, a.lastID, options); err != nil {
		return fault.At(stageDecode, err)
	}
	if a.reserveNames(); a.replay != nil {
		return nil
	}
	return fault.At(stageSource, a.findStarts(ctx, inputs))
}

// catchUp does what a crash after the table's last commit may have left undone.
func (a *attempt) catchUp(ctx context.Context, head *catalog.Table) error {
	if !head.Exists() || commit.Foreign(head) {
		return nil
	}
	if own, ok := a.Catalog.(catalog.Warehouse); ok {
		if err := own.RepairHint(ctx, head); err != nil {
			return fault.At(stageOpen, err)
		}
	}
	return fault.At(stageAnnounce, a.announcer.Announce(ctx, head))
}

// reserveNames keeps a new column from taking a partition field's name, which Iceberg forbids.
func (a *attempt) reserveNames() {
	for _, spec := range a.specs {
		for _, field := range spec.Fields {
			a.decoder.Reserve(field.Name)
		}
	}
}

func (a *attempt) findStarts(ctx context.Context, inputs []position.Input) error {
	committed, anchors, waiting := map[string]uint64{}, map[string]position.Anchor{}, false
	for _, each := range inputs {
		start, err := position.Find(ctx, a.Bus, each, a.state)
		if err != nil {
			return err
		}
		if start.Warning != "" {
			a.Log.Warn(start.Warning, "table", a.name)
		}
		in := &input{Start: start, position: start.After, scanned: start.After}
		if each.Stream != events.IngestStream {
			if err := position.FixSince(ctx, a.Bus, a.Store, a.name, a.settings); err != nil {
				return err
			}
			if in.scanned, err = start.Scanned(ctx, a.Bus, a.Store, a.name, a.settings); err != nil {
				return err
			}
			if first := start.Info.State.FirstSeq; first > in.scanned+1 {
				return position.Gap(a.name, each.Stream, in.scanned, first)
			}
		}
		next, err := a.Bus.Stream(each.Stream).Next(ctx, in.scanned, each.Filters...)
		if err != nil {
			return err
		}
		anchors[each.Stream] = position.Anchor{Created: start.Info.Created, Mark: start.Anchor}
		a.sources, committed[each.Stream], waiting = append(a.sources, in), in.scanned, waiting || next.Sequence != 0
	}
	a.update(func() { a.committed, a.anchors, a.wanted = committed, anchors, map[string]uint64{} })
	if waiting {
		return nil
	}
	return a.health.Fine(ctx)
}
