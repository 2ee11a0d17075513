package tablewriter

import (
	"bytes"
	"context"
	"iter"
	"slices"

	"github.com/lakemill/lakemill/services/internal/datafile"
	"github.com/lakemill/lakemill/services/internal/fault"
	"github.com/lakemill/lakemill/services/internal/partition"
)

// encodedFile is a data file that is not stored yet.
type encodedFile struct {
	data      []byte
	partition partition.Values
	summary   datafile.Summary
}

// encodeAll turns each sealed batch into files.
func (a *attempt) encodeAll(ctx context.Context, abort func(error), encoded chan<- *batch) {
	defer close(encoded)
	for b := range a.sealed {
		if ctx.Err() == nil {
			a.encoders <- struct{}{}
			err := fault.Guard(func() error { return a.encode(b) })
			<-a.encoders
			if err != nil {
				abort(fault.At(stageEncode, err))
			}
		}
		encoded <- b
	}
}

// encode writes one partition after another, so that memory does not grow with their number.
func (a *attempt) encode(b *batch) error {
	if b.rows.Rows.Len() == 0 {
		return nil
	}
	if len(b.change.Spec.Fields) == 0 {
		if err := a.encodeFile(b, nil, b.rows.Rows.All()); err != nil {
			return err
		}
	} else if err := a.encodePartitions(b); err != nil {
		return err
	}
	b.rows.Rows.Release()
	held := b.rejectBytes
	for _, file := range b.files {
		held += int64(cap(file.data) + 100*len(file.summary.Columns))
	}
	a.memory.budget.Add(held - b.held)
	b.held = held
	return nil
}

func (a *attempt) encodePartitions(b *batch) error {
	splitter, err := partition.NewSplitter(b.change.Spec, b.change.Columns)
	if err != nil {
		return err
	}
	type group struct {
		values partition.Values
		rows   [][]byte
	}
	var groups []*group
	byKey := map[string]*group{}
	for row := range b.rows.Rows.All() {
		key := splitter.Key(row)
		g := byKey[string(key)]
		if g == nil {
			g = &group{values: splitter.Values()}
			byKey[string(key)], groups = g, append(groups, g)
		}
		g.rows = append(g.rows, row)
	}
	for _, g := range groups {
		if err := a.encodeFile(b, g.values, slices.Values(g.rows)); err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) encodeFile(b *batch, values partition.Values, rows iter.Seq[[]byte]) error {
	var data bytes.Buffer
	writer, err := datafile.NewWriter(a.settings.LandingFormat, &data, b.change.Columns)
	if err != nil {
		return err
	}
	for row := range rows {
		if err := writer.Write(row); err != nil {
			return err
		}
	}
	summary, err := writer.Close()
	b.files = append(b.files, encodedFile{data.Bytes(), values, summary})
	return err
}
