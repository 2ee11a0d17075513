package tablewriter

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// encodedFile is a data file that is not stored yet.
type encodedFile struct {
	data      *spool
	partition partition.Values
	summary   datafile.Summary
	kind      fileKind
}

// fileKind is what some files have in common.
type fileKind struct {
	content catalog.Content
	format  datafile.Format
	spec    partition.Spec
	// columns are those of the rows, and stored the ones of them that the files get, or nil for all.
	columns, stored *schema.Field
}

// encoding is a batch that is being turned into files.
type encoding struct {
	batch *batch
	// held is the batch's memory when it came.
	held int64
	done chan error
}

// encodeAll turns each sealed batch into files, and passes the batches on in order. It takes a further
// one while an earlier one is being encoded, but not while one waits for its commit: a slow store then
// makes batches larger, not more.
func (a *attempt) encodeAll(ctx context.Context, abort func(error), encoded chan<- *batch) {
	defer close(encoded)
	var queue []encoding
	// held is the memory of the queue, and passed that of the last batch that left it.
	var held, passed int64
	for sealed := a.sealed; sealed != nil || len(queue) > 0; {
		first, more := encoding{}, sealed
		if len(queue) > 0 {
			if first = queue[0]; len(first.done) > 0 || len(queue) >= cap(a.encoders) || !a.memory.spares(held+passed) {
				more = nil
			}
		}
		select {
		case b, ok := <-more:
			if ok {
				held += b.held
				queue = append(queue, a.startEncoding(ctx, b))
			} else {
				sealed = nil
			}
		case err := <-first.done:
			if err != nil {
				abort(fault.At(stageEncode, err))
			}
			queue, held, passed = slices.Delete(queue, 0, 1), held-first.held, first.batch.held
			a.passOn(ctx, first.batch, encoded)
		}
	}
}

// passOn gives a batch to the commit stage. Once ctx has ended it drops that batch, and so every later one.
func (a *attempt) passOn(ctx context.Context, b *batch, encoded chan<- *batch) {
	if ctx.Err() != nil {
		a.end(b)
		return
	}
	select {
	case encoded <- b:
	case <-ctx.Done():
		a.end(b)
	}
}

func (a *attempt) startEncoding(ctx context.Context, b *batch) encoding {
	e := encoding{b, b.held, make(chan error, 1)}
	// A keyed batch is first merged with the commit before it.
	if ctx.Err() != nil || a.keyed() {
		e.done <- nil
		return e
	}
	a.encoders <- struct{}{}
	go func() {
		err := fault.Guard(func() error { return a.encode(b) })
		<-a.encoders
		e.done <- err
	}()
	return e
}

func (a *attempt) dataKind(b *batch) fileKind {
	return fileKind{format: a.settings.LandingFormat, spec: b.change.Spec, columns: b.change.Columns}
}

func (a *attempt) encode(b *batch) error {
	if b.rows.Rows.Len() == 0 {
		return nil
	}
	if err := b.encodeRows(a.dataKind(b), b.rows.Rows.All()); err != nil {
		return err
	}
	b.rows.Rows.Release()
	held := b.rejectBytes
	for _, file := range b.files {
		held += file.data.held() + int64(100*len(file.summary.Columns))
	}
	a.hold(held - b.held)
	b.held = held
	return nil
}

// encodeRows writes one partition after another, so that memory does not grow with their number.
// There must be a row.
func (b *batch) encodeRows(kind fileKind, rows iter.Seq[[]byte]) error {
	if len(kind.spec.Fields) == 0 {
		return b.encodeFile(kind, nil, rows)
	}
	splitter, err := partition.NewSplitter(kind.spec, kind.columns)
	if err != nil {
		return err
	}
	type group struct {
		values partition.Values
		rows   [][]byte
	}
	var groups []*group
	byKey := map[string]*group{}
	for r := range rows {
		key := splitter.Key(r)
		g := byKey[string(key)]
		if g == nil {
			g = &group{values: splitter.Values()}
			byKey[string(key)], groups = g, append(groups, g)
		}
		g.rows = append(g.rows, r)
	}
	for _, g := range groups {
		if err := b.encodeFile(kind, g.values, slices.Values(g.rows)); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) encodeFile(kind fileKind, values partition.Values, rows iter.Seq[[]byte]) error {
	data := new(spool)
	writer, err := datafile.NewWriter(kind.format, data, cmp.Or(kind.stored, kind.columns))
	if err != nil {
		return err
	}
	var projection *row.Projection
	var projected []byte
	if kind.stored != nil {
		projection = row.Project(kind.columns, kind.stored)
	}
	for r := range rows {
		if projection != nil {
			projected = projection.Append(projected[:0], r)
			r = projected
		}
		if err := writer.Write(r); err != nil {
			return err
		}
	}
	summary, err := writer.Close()
	b.files = append(b.files, encodedFile{data, values, summary, kind})
	return err
}
