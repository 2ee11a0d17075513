package tablewriter

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// The stages, as failure events name them.
const (
	stageSettings = "settings"
	stageOpen     = "open"
	stageSource   = "source"
	stageMemory   = "memory"
	stageDecode   = "decode"
	stageMerge    = "merge"
	stageEncode   = "encode"
	stageCount    = "count"
	stageLock     = "lock"
	stageUpload   = "upload"
	stageHooks    = "hooks"
	stageCommit   = "commit"
	stageAnnounce = "announce"
	stageClean    = "clean"
	stageOrder    = "order"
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
	replay  *task.Progress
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
	squeezed notify.Signal
	sealed   chan *batch
	// unended counts the sealed batches that have not ended, and ended is raised when one does.
	unended atomic.Int32
	ended   notify.Signal
	// holding is the attempt's share of the memory budget, but for the messages in its taps.
	holding atomic.Int64
	// shed drops all that waits behind the commit in hand, and ends the attempt after that commit.
	shed func()
	// lastStretches are the empty stretches at the time that reading ended.
	lastStretches []stretch
	// commits and cleanAt belong to the commit stage.
	commits int
	cleanAt time.Time
}

// input is one stream that the attempt reads.
type input struct {
	*checkpoint.Start
	tap   *source.Subscription
	spent []source.Message
	// position is the last message that was taken, or where reading began.
	position uint64
	// fetched is the last that came from the tap. It is past position if the attempt ended before taking it.
	fetched uint64
	// scanned is how far the warehouse says that the stream holds no other.
	scanned uint64
}

func (a *attempt) run(ctx context.Context) error {
	// The stages finish what is in hand after ctx has ended, and stop at the first error of any.
	finishing, done := a.gate.Finishing(ctx)
	defer done()
	working, abort := context.WithCancelCause(finishing)
	defer abort(nil)
	reading, stopReading := context.WithCancelCause(working)
	defer stopReading(nil)
	a.shed = func() { stopReading(errShed) }
	if err := a.begin(ctx, reading); err != nil {
		return err
	}
	a.sealed, a.squeezed, a.ended, a.due = make(chan *batch), notify.NewSignal(), notify.NewSignal(), time.NewTimer(time.Hour)
	defer a.due.Stop()
	if a.replay == nil {
		a.enter("")
		a.running.Store(a)
		defer a.running.Store(nil)
	}
	encoded := make(chan *batch)
	var stages sync.WaitGroup
	stages.Go(func() { a.encodeAll(reading, abort, encoded) })
	stages.Go(func() { a.commitAll(working, abort, encoded) })
	err := fault.Guard(func() error {
		if a.replay != nil {
			return a.replayAll(reading)
		}
		return a.decodeAll(ctx, reading)
	})
	close(a.sealed)
	stages.Wait()
	if a.replay == nil {
		a.leftScans = a.unsaved(a.lastStretches)
	}
	// The table may stay away for long, or go to another replica. If this fails, its next attempt here tries again.
	saving, cancel := context.WithTimeout(finishing, lastScanTimeout)
	defer cancel()
	_ = a.saveLeftScans(saving)
	if cause := context.Cause(working); cause != nil {
		return cause
	}
	if cause := context.Cause(reading); cause != nil {
		return cause
	}
	return err
}

// begin loads the table, and settles what an earlier attempt left.
func (a *attempt) begin(ctx, working context.Context) error {
	defer a.reader.Expect()()
	inputs, err := checkpoint.Inputs(ctx, a.Bus, a.name, a.settings.Source(), a.shard)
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
	if head.Exists() {
		a.existed.Store(true)
	}
	// Where a subject begins is stored before anything else can fail the table.
	if err := a.decideBeginnings(ctx, inputs); err != nil {
		return fault.At(stageSource, err)
	}
	if err := a.catchUp(ctx, head); err != nil {
		return err
	}
	a.began, a.columns, a.lastID, a.specs = head.Metadata, head.Columns(), head.LastColumnID, slices.Clone(head.Specs)
	options := rowbuild.Options{Pins: a.settings.Pins, OnMismatch: a.settings.OnMismatch, CanWiden: func(id int) (bool, error) { return a.canWiden(working, id) }}
	for _, term := range a.settings.PartitionBy {
		options.Fixed = append(options.Fixed, strings.ToLower(term.Column))
	}
	if err := a.keyOptions(&options); err != nil {
		return fault.At(stageDecode, err)
	}
	decoding := decode.Options{Routes: a.settings.Routes, SourceColumns: a.settings.SourceColumns, Rows: options}
	if a.settings.Debezium {
		decoding.Format = decode.Debezium
	}
	if a.decoder, err = decode.New(a.columns, a.lastID, decoding); err != nil {
		return fault.At(stageDecode, err)
	}
	a.reserveNames()
	if a.replay != nil {
		return nil
	}
	return fault.At(stageSource, a.findStarts(ctx, inputs))
}

// catchUp does what a crash after the table's last commit may have left undone.
func (a *attempt) catchUp(ctx context.Context, head *catalog.Table) error {
	if !head.Exists() || commit.Foreign(head) {
		return nil
	}
	if own, ok := a.Catalog.(file.Catalog); ok {
		if err := own.RepairHint(ctx, head); err != nil {
			return fault.At(stageOpen, err)
		}
	}
	err := a.announcer.Publish(ctx, head)
	// Only further commits make room on a full bus, and each of them announces those before it.
	if errors.Is(err, bus.ErrFull) {
		return nil
	}
	return fault.At(stageAnnounce, err)
}

// reserveNames keeps a new column from taking a partition field's name, which Iceberg forbids.
func (a *attempt) reserveNames() {
	for _, spec := range a.specs {
		for _, field := range spec.Fields {
			a.decoder.Reserve(field.Name)
		}
	}
}

func (a *attempt) decideBeginnings(ctx context.Context, inputs []checkpoint.Input) error {
	for _, each := range inputs {
		if each.Stream == events.IngestStream {
			continue
		}
		watched, err := a.routes.Watched(ctx, a.settings.Source())
		if err != nil {
			return err
		}
		if err := a.decider.Table(ctx, a.name, a.settings.Source(), each, a.state, watched); err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) findStarts(ctx context.Context, inputs []checkpoint.Input) error {
	if err := a.saveLeftScans(ctx); err != nil {
		return err
	}
	committed, anchors := map[string]uint64{}, map[string]checkpoint.StreamIdentity{}
	anyWaiting := false
	for _, each := range inputs {
		start, err := a.findStart(ctx, each)
		if err != nil {
			return err
		}
		_, waiting, err := start.Waited(ctx, a.Bus)
		if err != nil {
			return err
		}
		anyWaiting = anyWaiting || waiting
		committed[each.Stream] = start.Unread()
		anchors[each.Stream] = start.StreamIdentity()
		a.sources = append(a.sources, &input{Start: start, position: start.Unread(), fetched: start.Unread(), scanned: start.After})
	}
	a.update(func() { a.committed, a.anchors, a.wanted = committed, anchors, map[string]uint64{} })
	if anyWaiting {
		return nil
	}
	return a.health.Fine(ctx)
}

func (a *attempt) findStart(ctx context.Context, in checkpoint.Input) (*checkpoint.Start, error) {
	start, err := checkpoint.Resume(ctx, a.Bus, a.Store, a.name, a.settings.Source(), in, a.state)
	if err != nil {
		return nil, err
	}
	if start.Warning != "" {
		a.Log.Warn(start.Warning, "table", a.name)
	}
	if err := start.Gap(a.name, start.Info, start.After, start.Since); err != nil {
		return nil, err
	}
	if start.Graced() {
		err = start.SaveScan(ctx, a.Store, a.name, 0, checkpoint.Point{Sequence: start.After, Time: checkpoint.End(start.Info).Time})
	}
	return start, err
}
