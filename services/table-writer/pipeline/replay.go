package pipeline

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// replayRejects takes the place of the source stage. It sends the table's rejects through the decode stage, a whole
// reject file at a time.
//
// The commit that adds their rows also retires their files, and what is refused again goes into that commit's own
// reject file. So however a replay ends, each reject lands once.
func replayRejects(ctx context.Context, head *catalog.Table, decoding *decodeStage) error {
	defer decoding.dropOpen()
	err := rejects.Files(ctx, head, func(snapshot *catalog.Snapshot, file []rejects.Reject) error {
		return decoding.addRejects(ctx, snapshot.Sequence, file)
	})
	if err != nil {
		return err
	}
	return decoding.seal(ctx)
}

// addRejects decodes the reject file of the snapshot with a sequence number into the open batch, and seals that if it
// is full.
func (d *decodeStage) addRejects(ctx context.Context, sequenceNumber int64, file []rejects.Reject) error {
	if d.open == nil {
		d.open = &batch{retire: &commit.Retirement{From: d.planner.state.Retired}}
	}
	for _, r := range file {
		message := decode.Message{
			Stream: r.Stream, Subject: r.Subject, Sequence: r.Sequence, Time: r.Time, Header: r.Headers, Body: r.Body,
		}
		if err := d.decoder.Decode(&message); err != nil {
			return fault.At(StageDecode, err)
		}
	}
	d.open.retire.Through = sequenceNumber
	d.open.retire.Count += int64(len(file))

	if d.decoder.Size() >= d.memory.fullBatch() {
		return d.seal(ctx)
	}
	return nil
}
