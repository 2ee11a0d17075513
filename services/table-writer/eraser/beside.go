package eraser

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// This file has what is stored beside a table: its rejects and its tombstones.

// gatherRejectKeys notes the keys of the rejects that match the condition.
func (r *run) gatherRejectKeys(ctx context.Context) error {
	return rejects.EachStored(ctx, r.Store, r.name, func(_ string, file rejects.File) error {
		return file.Each(func(reject rejects.Reject) error {
			_, err := r.reader.read([]*decode.Message{messageOf(reject)}, r.target.gather)
			return err
		})
	})
}

// rejectCounts says what became of a table's stored rejects.
type rejectCounts struct {
	erased int64
	// unclear ones cannot be read or judged, and shared ones also hold events that are not to be erased. Both stay.
	unclear, shared int64
}

// eraseRejects only counts unless it is to change the files.
func (r *run) eraseRejects(ctx context.Context, change bool) (counts rejectCounts, err error) {
	err = rejects.EachStored(ctx, r.Store, r.name, func(key string, file rejects.File) error {
		erasedBefore := counts.erased
		var staying []rejects.Reject
		err := file.Each(func(reject rejects.Reject) error {
			goes, err := r.judgeReject(reject, &counts)
			if !goes {
				staying = append(staying, reject)
			}
			return err
		})
		if err != nil || !change || counts.erased == erasedBefore {
			return err
		}
		return rejects.Replace(ctx, r.Store, key, staying)
	})
	return counts, err
}

func (r *run) judgeReject(reject rejects.Reject, counts *rejectCounts) (goes bool, err error) {
	// A masked table keeps no body that it cannot read.
	if len(reject.Body) == 0 {
		return false, nil
	}
	t, err := r.reader.tally(messageOf(reject))
	switch {
	case err != nil:
		return false, err
	case t.allErased():
		counts.erased++
		return true, nil
	case t.hasTrace():
		counts.shared++
	case t.unclear:
		counts.unclear++
	}
	return false, nil
}

// eachTombstone calls each with the keys of a file, and with the verdict on each.
func (r *run) eachTombstone(file tombstones.Stored, each func(tombstones.Key, verdict) error) error {
	j, err := r.target.judgeOfTombstones(file)
	if err != nil {
		return err
	}
	for _, key := range file.Keys {
		v, err := j.judge(key.Row)
		if err != nil {
			return err
		}
		if err := each(key, v); err != nil {
			return err
		}
	}
	return nil
}

// gatherTombstoneKeys notes the deleted keys that match the condition.
func (r *run) gatherTombstoneKeys(ctx context.Context) error {
	return tombstones.EachStored(ctx, r.table.Head, func(file tombstones.Stored) error {
		return r.eachTombstone(file, func(_ tombstones.Key, v verdict) error { return r.target.gather(v) })
	})
}

// eraseTombstones only counts unless it is to change the files.
func (r *run) eraseTombstones(ctx context.Context, change bool) (erased int64, err error) {
	err = tombstones.EachStored(ctx, r.table.Head, func(file tombstones.Stored) error {
		var staying []tombstones.Key
		err := r.eachTombstone(file, func(key tombstones.Key, v verdict) error {
			if !r.target.erases(v) {
				staying = append(staying, key)
			}
			return nil
		})
		erased += int64(len(file.Keys) - len(staying))
		if err != nil || !change || len(staying) == len(file.Keys) {
			return err
		}
		return file.Replace(ctx, r.Store, staying)
	})
	return erased, err
}
