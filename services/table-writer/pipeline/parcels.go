package pipeline

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// This file has both ends of routing: how a batch stores the events that are for other tables, and how a table takes those
// that were routed to it. Package parcel has the protocol.

// nameParcels adds the batch's routed events to the chains that head has, and returns the puts of their files.
func (u *uploader) nameParcels(head *catalog.Table, b *batch) (puts []put, err error) {
	if b.routed == nil || len(b.routed.Shares) == 0 {
		return nil, nil
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	change := &b.change
	for _, share := range b.routed.Shares {
		from := state.Chain(share.Table, change.Shard)
		to := from
		if to.ID == "" {
			to.ID = rand.Text()
		}
		for _, file := range share.Files() {
			name := parcel.Name{
				Write: change.Write.Name(), Previous: to.Write,
				Table: to.Table, Chain: to.ID, After: to.Last, Last: to.Last + file.Sections, Since: b.firstNanos,
			}
			to.Last = name.Last
			to.Write = name.Write
			b.parcels = append(b.parcels, name)
			puts = append(puts, func(ctx context.Context) error { return u.store.Put(ctx, name.Key(head.Name), store.Bytes(file.Data)) })
		}
		change.Sent = append(change.Sent, commit.ChainMove{From: from, To: to})
	}
	return puts, nil
}

// inbox reads the parcels that a table gets notices of.
type inbox struct {
	files    store.Reader
	table    events.Table
	inFlight *inFlight
	// file is the last parcel that was read, since the next notice is likely to be of it too. key is its key, or "".
	key  string
	file []byte
}

// section returns store.ErrNotFound if the notice names no parcel.
func (i *inbox) section(ctx context.Context, notice parcel.Notice) ([]byte, error) {
	key := notice.Parcel.Key(notice.Source)
	if key != i.key {
		i.release()
		file, _, err := i.files.Get(ctx, key)
		if err != nil {
			return nil, err
		}
		i.key = key
		i.file = file
		i.inFlight.hold(int64(len(file)))
	}
	section, err := parcel.Unpack(i.file, notice.Index())
	if err != nil {
		return nil, fault.Permanentf("restore it from a backup; or delete it, and its events become one reject",
			"cannot read the routed events in %s: %w", i.files.URL(key), err)
	}
	return section, nil
}

// release gives back the memory of the last parcel.
func (i *inbox) release() {
	if i.key == "" {
		return
	}
	i.inFlight.hold(-int64(len(i.file)))
	i.key = ""
	i.file = nil
}

// takeNotice decodes the section that a notice names, in place of the notice's own message. It passes over a section that
// the table has, and one that follows a lost notice, since the source sends both again.
func (d *decodeStage) takeNotice(ctx context.Context, m source.Message, message *decode.Message, reopen func()) error {
	notice, err := parcel.ParseNotice(d.inbox.table, m.Msg)
	if err != nil {
		d.decoder.Reject(message, err.Error())
		return nil
	}
	chain := notice.Parcel.Chain
	if notice.After != d.received(chain) {
		return nil
	}
	section, err := d.inbox.section(ctx, notice)
	if errors.Is(err, store.ErrNotFound) {
		d.decoder.Reject(message, parcel.ErrWrongNotice.Error())
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read what %s has routed here: %w", notice.Source, err)
	}

	message.Header = nil
	message.Body = section
	message.Form = decode.SectionForm
	message.FromWarehouse = true
	message.Predecoded = decode.Predecoded{}
	if err := d.decodeMessage(ctx, message, reopen); err != nil {
		return err
	}

	// A heavy section has begun a new batch, so the receipt is looked up only now.
	receipt, has := d.open.received[chain]
	if !has {
		receipt.After = notice.After
	}
	receipt.Through = notice.Through()
	if d.open.received == nil {
		d.open.received = map[string]commit.Receipt{}
	}
	d.open.received[chain] = receipt
	return nil
}

// received is the number of the last section of a chain that the table has, with those of the batches in hand.
func (d *decodeStage) received(chain string) uint64 {
	if receipt, has := d.open.received[chain]; has {
		return receipt.Through
	}
	return d.planner.state.Received[chain]
}
