package pipeline

import (
	"context"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/once"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// isPiece reports whether a message is of `publish --once`.
func (d *decodeStage) isPiece(m *decode.Message) bool {
	// A mirror of PostgreSQL rejects a file's events, and must not count it as published.
	if d.postgres != nil {
		return false
	}
	return m.Header.Get(once.Header) != "" && m.Stream == events.IngestStream && m.Subject == events.KindIngest.Subject(d.inbox.table)
}

// takePiece decodes a message of `publish --once` if it continues its file, and otherwise counts its events as duplicates.
func (d *decodeStage) takePiece(ctx context.Context, m *decode.Message, reopen func()) error {
	piece, err := once.ParsePiece(m.Header.Get(once.Header))
	if err != nil {
		m.Refuse = err.Error()
		return d.decodeMessage(ctx, m, reopen)
	}
	if d.ledger == nil {
		d.ledger, err = once.Load(ctx, d.inbox.files, d.inbox.table, d.planner.state.Published)
		if err != nil {
			return err
		}
	}
	if !d.ledger.Takes(piece) {
		d.open.repeated += piece.To - piece.From
		return nil
	}

	// Decoding may seal the open batch, and the piece belongs to the batch that has its rows.
	if err := d.decodeMessage(ctx, m, reopen); err != nil {
		return err
	}
	d.ledger.Add(piece)
	if d.open.published == nil {
		d.open.published = commit.PublishedFiles{}
	}
	d.open.published[piece.File] = d.ledger[piece.File]
	return nil
}

// namePages gives a batch's change its part of the ledger, and returns the puts of any pages that this needs.
func (u *uploader) namePages(head *catalog.Table, b *batch) (puts []put, err error) {
	if len(b.published) == 0 {
		return nil, nil
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	change := commit.Published{Recent: b.published}
	for number, page := range once.Paginate(state.Published, b.published) {
		data, err := store.EncodeRecord(page)
		if err != nil {
			return nil, err
		}
		name := b.change.Write.PageName(number)
		change.Pages = append(change.Pages, name)
		puts = append(puts, func(ctx context.Context) error {
			return u.store.Put(ctx, commit.PublishedFolder(head.Name)+name, store.Bytes(data))
		})
	}
	b.change.Published = change
	return puts, nil
}
