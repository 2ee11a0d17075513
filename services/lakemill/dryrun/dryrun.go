// Package dryrun finds out what some messages would become, with table-writer's own decoder, and stores nothing.
// Its memory is bounded by a batch for each table, and by the ids of a table with lakemill.dedupe-by.
package dryrun

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// A batch is sealed at batchBytes, or after batchMessages.
const (
	batchBytes    = 16 << 20
	batchMessages = 50_000
)

// SettingsOf returns a table's settings.
type SettingsOf func(context.Context, events.Table) (*settings.Table, error)

// Job is what a dry run must know of the job that it stands in for.
type Job struct {
	Settings SettingsOf
	// Table returns a table as it is. One that does not exist has new metadata.
	Table   func(context.Context, events.Table) (*catalog.Table, error)
	HashKey []byte
	// Registry is nil if there is none.
	Registry *schemaregistry.Client
}

// Message is a body with its headers. Place says where it is from, as in orders.jsonl:12.
type Message struct {
	Place  string
	Header nats.Header
	Body   []byte
	// Problem is set if the file's reader has found the body broken. It explains a reject better than the table can.
	Problem string
}

// origin is what a reject says of its Message.
type origin struct{ place, problem string }

// Run takes the messages for one table, and follows its events to the tables that it routes them to.
type Run struct {
	job Job
	// mostShown bounds the rows, and the rejects, that are kept of each table.
	mostShown int
	// tables begins with the one that gets the messages. byName has them too.
	tables []*table
	byName map[events.Table]*table
	// origins are those of the open batch's messages, the first of which has the sequence firstSequence.
	origins       []origin
	firstSequence uint64
}

// New begins a dry run. The context must last for as long as the run.
func New(ctx context.Context, job Job, name events.Table, mostShown int) (*Run, error) {
	r := &Run{job: job, mostShown: mostShown, byName: map[events.Table]*table{}, firstSequence: 1}
	_, err := r.open(ctx, name)
	return r, err
}

// Send takes a message as if it had been published. Its error is one that would fail the table.
func (r *Run) Send(ctx context.Context, m Message) error {
	first := r.tables[0]
	sequence := r.firstSequence + uint64(len(r.origins))
	r.origins = append(r.origins, origin{m.Place, m.Problem})
	err := first.rehearsal.Decode(ctx, &decode.Message{
		Stream: events.IngestStream, Subject: events.KindIngest.Subject(first.Table), Sequence: sequence, Time: time.Now(),
		Header: m.Header, Body: m.Body,
	})
	if err != nil {
		return wouldFail(first.Table, fmt.Errorf("%s: %w", m.Place, err))
	}
	if first.rehearsal.Size() < batchBytes && len(r.origins) < batchMessages {
		return nil
	}
	return r.seal(ctx)
}

// End returns what each table would get, beginning with the one that the messages were sent to.
func (r *Run) End(ctx context.Context) ([]*Outcome, error) {
	if err := r.seal(ctx); err != nil {
		return nil, err
	}
	var outcomes []*Outcome
	for _, t := range r.tables {
		outcomes = append(outcomes, &t.Outcome)
	}
	return outcomes, nil
}

// seal ends the first table's batch, and has each other table take what that batch routes to it.
func (r *Run) seal(ctx context.Context) error {
	sealed, err := r.sealTable(r.tables[0])
	if err != nil {
		return err
	}
	for _, share := range sealed.Routed.Shares {
		to, err := r.open(ctx, share.Table)
		if err != nil {
			return err
		}
		if err := deliver(ctx, share, to.rehearsal); err != nil {
			return wouldFail(share.Table, err)
		}
		if _, err := r.sealTable(to); err != nil {
			return err
		}
	}
	r.firstSequence += uint64(len(r.origins))
	r.origins = r.origins[:0]
	return nil
}

func (r *Run) sealTable(t *table) (decode.Batch, error) {
	sealed, err := t.rehearsal.Seal()
	if err != nil {
		return sealed, wouldFail(t.Table, err)
	}
	t.add(sealed, r.mostShown, func(sequence uint64) origin { return r.origins[sequence-r.firstSequence] })
	return sealed, nil
}

func deliver(ctx context.Context, share *parcel.Share, to *pipeline.Rehearsal) error {
	for _, file := range share.Files() {
		for index := range file.Sections {
			section, err := parcel.Unpack(file.Data, index)
			if err != nil {
				return err
			}
			if err := to.Decode(ctx, &decode.Message{Body: section, Form: decode.SectionForm, FromWarehouse: true}); err != nil {
				return err
			}
		}
	}
	return nil
}

// open returns a table of the run, and adds it on first use.
func (r *Run) open(ctx context.Context, name events.Table) (*table, error) {
	if known := r.byName[name]; known != nil {
		return known, nil
	}
	s, err := r.job.Settings(ctx, name)
	if err != nil {
		return nil, err
	}
	head, err := r.job.Table(ctx, name)
	if err != nil {
		return nil, err
	}
	rehearsal, err := pipeline.Rehearse(ctx, head, s, r.options(ctx, name, s))
	if err != nil {
		return nil, wouldFail(name, err)
	}
	t := newTable(head, s, rehearsal)
	r.tables = append(r.tables, t)
	r.byName[name] = t
	return t, nil
}

func (r *Run) options(ctx context.Context, table events.Table, s *settings.Table) decode.Options {
	options := s.Decoding()
	options.Table = table
	options.NothingIsStored = true
	options.Transforms.HashKey = r.job.HashKey
	if registry := r.job.Registry; registry != nil {
		options.Reading.Registry = func(id int) (*schemaregistry.Schema, error) { return registry.Schema(ctx, id) }
	}
	options.Routing.OptionsOf = func(name events.Table) (decode.Options, error) {
		other, err := r.job.Settings(ctx, name)
		if err != nil {
			return decode.Options{}, err
		}
		return r.options(ctx, name, other), nil
	}
	return options
}

func wouldFail(name events.Table, err error) error {
	return fmt.Errorf("%s would fail: %w", name, advice.For(name, err))
}
