package rewrite

import (
	"bytes"
	"context"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
)

// output writes one file at a time.
type output struct {
	job      Job
	splitter *partition.Splitter
	files    []catalog.File
	keys     []string

	spool  *spool
	writer datafile.Writer
	key    []byte
	values partition.Values
}

func (o *output) add(ctx context.Context, row []byte, mixed bool) (err error) {
	if o.writer != nil && (o.writer.Size() >= o.job.TargetSize || mixed && !bytes.Equal(o.splitter.Key(row), o.key)) {
		if err := o.finish(ctx); err != nil {
			return err
		}
	}
	if o.writer == nil {
		o.key, o.values = slices.Clone(o.splitter.Key(row)), o.splitter.Values()
		if o.spool, err = newSpool(o.job.Scratch); err != nil {
			return err
		}
		if o.writer, err = datafile.NewWriter(o.job.Format, o.spool, o.job.Columns); err != nil {
			return err
		}
		o.writer.Aim(o.job.TargetSize)
	}
	return o.writer.Write(row)
}

func (o *output) finish(ctx context.Context) error {
	if o.writer == nil {
		return nil
	}
	defer o.close()
	summary, err := o.writer.Close()
	if err != nil {
		return err
	}
	if err := o.spool.end(); err != nil {
		return err
	}
	key := o.job.Write.DataKey(o.job.Format)
	o.keys = append(o.keys, key)
	if err := o.job.Store.Put(ctx, key, o.spool.content()); err != nil {
		return err
	}
	file, err := catalog.NewFile(o.job.Table.URL(key), o.job.Format, o.job.Spec, o.values, summary)
	file.Sequence = o.job.Table.LastSequence
	o.files = append(o.files, file)
	return err
}

func (o *output) close() {
	if o.spool != nil {
		o.spool.close()
	}
	o.spool, o.writer = nil, nil
}
