package replication

import (
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"

	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

var errMalformed = errors.New("PostgreSQL sent a message that is cut short or malformed")

// Handler takes what a stream says. It keeps no part of a Change.
type Handler interface {
	// Begin starts the transaction that commits at a point, and Commit ends it.
	Begin(commit pgmirror.LSN, transaction uint32)
	Commit()
	// Reach says that all transactions which commit below a point have come.
	Reach(point pgmirror.LSN)
	// Relation gives the columns of a table's next changes.
	Relation(relation *pglogrepl.RelationMessage)
	Change(change *Change) error
}

// Batch is some messages of a stream.
type Batch struct {
	data []byte
	// ends has the offset in data at which each message ends.
	ends []int
	// borrowed is nil, or a last message that still lies in the connection's buffer.
	borrowed []byte
}

func (b *Batch) add(message []byte) {
	b.data = append(b.data, message...)
	b.ends = append(b.ends, len(b.data))
}

func (b *Batch) reset() {
	if cap(b.data) > 4*batchBytes {
		b.data = nil
	}
	b.data = b.data[:0]
	b.ends = b.ends[:0]
	b.borrowed = nil
}

// Decode gives the messages to a handler.
func (b *Batch) Decode(handler Handler) error {
	var change Change
	start := 0
	for _, end := range b.ends {
		if err := decode(b.data[start:end], handler, &change); err != nil {
			return err
		}
		start = end
	}
	if b.borrowed != nil {
		return decode(b.borrowed, handler, &change)
	}
	return nil
}

func decode(message []byte, handler Handler, change *Change) error {
	if len(message) == 0 {
		return errMalformed
	}
	if message[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(message[1:])
		if err == nil {
			handler.Reach(pgmirror.LSN(keepalive.ServerWALEnd))
		}
		return err
	}

	data, err := pglogrepl.ParseXLogData(message[1:])
	if err != nil || len(data.WALData) == 0 {
		return errMalformed
	}
	switch pglogrepl.MessageType(data.WALData[0]) {
	case pglogrepl.MessageTypeInsert, pglogrepl.MessageTypeUpdate, pglogrepl.MessageTypeDelete:
		if err := change.parse(data.WALData); err != nil {
			return err
		}
		return handler.Change(change)
	}
	return decodeRowless(data.WALData, handler)
}

func decodeRowless(data []byte, handler Handler) error {
	message, err := pglogrepl.Parse(data)
	if err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	switch message := message.(type) {
	case *pglogrepl.BeginMessage:
		handler.Begin(pgmirror.LSN(message.FinalLSN), message.Xid)
	case *pglogrepl.CommitMessage:
		handler.Commit()
		handler.Reach(pgmirror.LSN(message.TransactionEndLSN))
	case *pglogrepl.RelationMessage:
		handler.Relation(message)
	case *pglogrepl.TruncateMessage:
		for _, table := range message.RelationIDs {
			if err := handler.Change(&Change{Kind: pglogrepl.MessageTypeTruncate, Table: table}); err != nil {
				return err
			}
		}
	}
	return nil
}
