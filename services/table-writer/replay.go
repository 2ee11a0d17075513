package tablewriter

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// replayAll takes the place of decodeAll. It sends the table's rejects through the decoder, a whole
// reject file at a time. The commit that adds their rows also retires their files, and what is
// refused again goes into that commit's own file. So however a replay ends, each lands once.
func (a *attempt) replayAll(ctx context.Context) error {
	defer a.dropOpen()
	err := rejects.Files(ctx, a.committer.Head(), func(snapshot *catalog.Snapshot, file []rejects.Reject) error {
		if a.open == nil {
			a.open = &batch{retire: &commit.Retirement{From: a.state.Retired}}
		}
		for _, r := range file {
			m := decode.Message{Stream: r.Stream, Subject: r.Subject, Sequence: r.Sequence, Time: r.Time, Header: r.Headers, Body: r.Body}
			if err := a.decoder.Decode(&m); err != nil {
				return fault.At(stageDecode, err)
			}
		}
		a.open.retire.Through, a.open.retire.Count = snapshot.Sequence, a.open.retire.Count+int64(len(file))
		if a.openSize() >= a.memory.fullBatch() {
			return a.seal(ctx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return a.seal(ctx)
}
