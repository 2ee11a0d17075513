package rewrite

import (
	"bytes"
	"context"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
)

// output writes a rewrite's new files, one at a time. Each goes to a spool first, and then to the store.
type output struct {
	job      Job
	splitter *partition.Splitter
	// files are the finished files. storedKeys also has the key of one whose upload failed.
	files      []catalog.File
	storedKeys []string

	// The rest is the open file. writer is nil if there is none.
	spool        *spool
	writer       datafile.Writer
	partitionKey []byte
	values       partition.Values
}

// add writes a row. mixed is set if the row may be of another partition than the one before.
func (o *output) add(ctx context.Context, r []byte, mixed bool) error {
	if o.writer != nil {
		full := o.writer.Size() >= o.job.TargetSize
		if full || (mixed && !bytes.Equal(o.splitter.Key(r), o.partitionKey)) {
			if err := o.finish(ctx); err != nil {
				return err
			}
		}
	}
	if o.writer == nil {
		if err := o.open(r); err != nil {
			return err
		}
	}
	return o.writer.Write(r)
}

// open begins a file for the partition of a row.
func (o *output) open(first []byte) (err error) {
	o.partitionKey = slices.Clone(o.splitter.Key(first))
	o.values = o.splitter.Values()
	o.spool, err = newSpool(o.job.Scratch)
	if err != nil {
		return err
	}
	o.writer, err = datafile.NewWriter(o.job.Format, o.spool, o.job.Columns)
	if err != nil {
		return err
	}
	o.writer.Aim(o.job.TargetSize)
	return nil
}

// finish stores the open file, if there is one.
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
	o.storedKeys = append(o.storedKeys, key)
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
	o.spool = nil
	o.writer = nil
}
