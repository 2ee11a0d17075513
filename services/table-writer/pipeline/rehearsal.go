package pipeline

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Rehearsal decodes messages as a table's pipeline would with DefaultMemory, and writes nothing.
type Rehearsal struct {
	decoder *decode.Decoder
	planner *planner
	memory  *Memory
}

// Rehearse starts from a table as it is, which need not exist. The options are those of the table's settings, with what
// only the caller knows: the hash key, the schema registry, and the options of the tables that it may route to.
func Rehearse(ctx context.Context, head *catalog.Table, s *settings.Table, options decode.Options) (*Rehearsal, error) {
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	options.Routing = routingOf(head.Name, s, state, options.Routing.OptionsOf)
	options.Rows.CanWiden = func(fieldID int) (bool, error) {
		if head.Columns().FindID(fieldID) == nil {
			return true, nil // the column is from this rehearsal, and has no committed values
		}
		return widens(ctx, head, fieldID, widenLimit)
	}
	options.Rows.CanRetype = func(check rowbuild.RetypeCheck) (string, error) {
		if head.Columns().FindID(check.Columns.Children[0].ID) == nil {
			return "", nil
		}
		return obstacleToRetype(ctx, head, check)
	}
	r := &Rehearsal{planner: newPlanner(s, 0, head, state), memory: NewMemory(DefaultMemory)}
	r.decoder, err = newDecoder(head.Name, options, r.planner)
	return r, err
}

// Decode adds a message to the open batch. Its error is one that would fail the table.
func (r *Rehearsal) Decode(ctx context.Context, m *decode.Message) error {
	if r.planner.settings.Postgres != "" {
		m.Refuse = takesOnlySegments
	}
	_, err := r.memory.decodeHeavy(ctx, r.decoder, m)
	return err
}

// Size is the memory that the open batch holds.
func (r *Rehearsal) Size() int64 { return r.decoder.Size() }

// Seal returns the open batch, and begins the next. Its error is one that would fail the table.
func (r *Rehearsal) Seal() (decode.Batch, error) {
	sealed := r.decoder.Seal()
	p := r.planner
	_, err := commit.SpecFor(p.opened, p.settings.PartitionBy, sealed.Rows.Schema, p.specs)
	return sealed, err
}
