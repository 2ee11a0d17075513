package eraser

import (
	"context"
	"encoding/json"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/erasure"
)

// eraseFileEvents removes the table's stored file-added events that name a partition which no kept snapshot has. Their
// files are gone, and their partition values may be all that is left of an erased row.
func (r *run) eraseFileEvents(ctx context.Context) error {
	stream := r.Bus.Stream(events.EventStream)
	// The stream is looked at before the table is loaded, so that the table has the commit of each event.
	info, err := stream.Info(ctx)
	if err != nil {
		return err
	}
	head, err := r.table.Committer.Load(ctx)
	if err != nil || !isPartitioned(head) {
		return err
	}
	kept := map[string]bool{}
	err = erasure.EachKeptFile(ctx, head, func(file catalog.File) error {
		text, err := json.Marshal(head.PartitionText(file))
		kept[string(text)] = true
		return err
	})
	if err != nil {
		return err
	}

	var gone []uint64
	stored := bus.Range{Through: info.State.LastSeq, Filters: []string{events.KindFileAdded.Subject(r.name)}}
	err = stream.Read(ctx, stored, false, func(m jetstream.Msg, meta *jetstream.MsgMetadata) error {
		var event events.FileAdded
		if json.Unmarshal(m.Data(), &event) != nil || len(event.Partition) == 0 {
			return nil //nolint:nilerr // what is no such event has no partition
		}
		text, err := json.Marshal(event.Partition)
		if !kept[string(text)] {
			gone = append(gone, meta.Sequence.Stream)
		}
		return err
	})
	if err != nil {
		return err
	}

	if len(gone) > 0 && !bus.AllowsErase(info) {
		r.report.unreached("partition values in file-added events (%d), since the event stream has deny_delete", len(gone))
		return nil
	}
	for _, sequence := range gone {
		if err := stream.Erase(ctx, sequence); err != nil {
			return err
		}
		r.report.FileEvents++
	}
	return nil
}

func isPartitioned(table *catalog.Table) bool {
	for _, spec := range table.Specs {
		if len(spec.Fields) > 0 {
			return true
		}
	}
	return false
}
