// Package replication reads a logical replication slot, in version 1 of pgoutput's protocol. That has only committed
// transactions, each whole, in the order of their commits.
package replication

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

const (
	statusInterval = 5 * time.Second
	// longestSilence is far above the time in which a server that lives answers a status.
	longestSilence = 5 * time.Minute
	// longestWait is how long a batch waits for the receiver. A server cannot shut down until its log is read or its reader has gone.
	longestWait = 40 * time.Second
	// batchBytes is the size at which a batch is handed on although more has come.
	batchBytes = 256 << 10
	// mostCopiedBytes is the size past which a message is not copied into its batch, since a row can take a gigabyte.
	mostCopiedBytes = 4 << 20
)

// ErrUnread ends a stream whose receiver has taken nothing for longestWait.
var ErrUnread = errors.New("the stream was not read for a while")

// Stream is a slot that is being read.
type Stream struct {
	// Batches has the messages in their order. A batch is valid until the next is received. The channel is closed when
	// the stream fails, and Err then says why.
	Batches chan *Batch
	Err     error

	conn *pgconn.PgConn
	// received is how far the server says that it has sent, and released how far it may forget its log.
	received, released atomic.Uint64
	statusIsDue        notify.Signal
	stop               context.CancelFunc
	running            sync.WaitGroup
}

// Start reads the transactions that commit at or after a point. The stream takes the connection over, also if it fails.
func Start(ctx context.Context, conn *pgconn.PgConn, slot string, publications []string, from pgmirror.LSN) (*Stream, error) {
	var names []string
	for _, name := range publications {
		names = append(names, pgx.Identifier{name}.Sanitize())
	}
	list := strings.ReplaceAll(strings.Join(names, ","), "'", "''")
	options := pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", "publication_names '" + list + "'"},
	}
	if err := pglogrepl.StartReplication(ctx, conn, pgx.Identifier{slot}.Sanitize(), pglogrepl.LSN(from), options); err != nil {
		_ = conn.Conn().Close()
		return nil, err
	}

	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Stream{Batches: make(chan *Batch), conn: conn, statusIsDue: notify.NewSignal(), stop: stop}
	s.running.Go(func() {
		s.Err = s.read(ctx)
		_ = conn.Conn().Close()
		close(s.Batches)
	})
	s.running.Go(func() { s.sendStatuses(ctx) })
	return s, nil
}

// Release lets the server forget the transactions that commit below a point.
func (s *Stream) Release(below pgmirror.LSN) {
	s.released.Store(uint64(below))
	s.statusIsDue.Raise()
}

// Close ends the stream and its connection.
func (s *Stream) Close() {
	s.stop()
	_ = s.conn.Conn().Close()
	s.running.Wait()
}

func (s *Stream) read(ctx context.Context) error {
	// One batch is filled while the other is with the receiver.
	batch, other := &Batch{}, &Batch{}
	for {
		if err := s.fill(batch); err != nil {
			return err
		}
		isSmall := len(batch.data) < batchBytes/16
		if err := s.handOn(ctx, batch); err != nil {
			return err
		}
		if batch.borrowed != nil {
			// The receiver is done with that message once it takes another batch.
			if err := s.handOn(ctx, &Batch{}); err != nil {
				return err
			}
			batch.reset()
		}
		batch, other = other, batch
		if isSmall {
			// The server writes each message by itself. Letting them gather spares a system call for each.
			time.Sleep(time.Millisecond)
		}
	}
}

func (s *Stream) handOn(ctx context.Context, batch *Batch) error {
	select {
	case s.Batches <- batch:
		return nil
	case <-time.After(longestWait):
		return ErrUnread
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fill waits for a message, and adds those that have come with it.
func (s *Stream) fill(batch *Batch) error {
	batch.reset()
	if err := s.conn.Conn().SetReadDeadline(time.Now().Add(longestSilence)); err != nil {
		return err
	}
	frontend := s.conn.Frontend()
	for len(batch.ends) == 0 || len(batch.data) < batchBytes && frontend.ReadBufferLen() > 0 {
		message, err := frontend.Receive()
		if err != nil {
			return err
		}
		switch message := message.(type) {
		case *pgproto3.CopyData:
			if len(message.Data) > mostCopiedBytes {
				batch.borrowed = message.Data
				return nil
			}
			s.noteKeepalive(message.Data)
			batch.add(message.Data)
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return errors.New("PostgreSQL is shutting down")
		case *pgproto3.NoticeResponse, *pgproto3.ParameterStatus:
		default:
			return fmt.Errorf("PostgreSQL sent an unexpected %T", message)
		}
	}
	return nil
}

func (s *Stream) noteKeepalive(message []byte) {
	if len(message) == 0 || message[0] != pglogrepl.PrimaryKeepaliveMessageByteID {
		return
	}
	keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(message[1:])
	if err != nil {
		return // Batch.Decode reports it
	}
	s.received.Store(uint64(keepalive.ServerWALEnd))
	if keepalive.ReplyRequested {
		s.statusIsDue.Raise()
	}
}

// sendStatuses goes on while the receiver is busy, so that the server does not take the stream for dead.
func (s *Stream) sendStatuses(ctx context.Context) {
	ticks := time.NewTicker(statusInterval)
	defer ticks.Stop()
	for {
		// A server that shuts down waits until the last status has all of its log as flushed, or as written if it has no
		// flushed point. So each status with one is followed by one without. That also keeps us from being a synchronous standby.
		statuses := s.appendStatus(nil, s.released.Load())
		statuses = s.appendStatus(statuses, 0)
		if _, err := s.conn.Conn().Write(statuses); err != nil {
			return // read fails too
		}
		select {
		case <-ticks.C:
		case <-s.statusIsDue:
		case <-ctx.Done():
			return
		}
	}
}

// appendStatus appends a standby status update. pglogrepl's cannot leave out the flushed point.
func (s *Stream) appendStatus(messages []byte, flushed uint64) []byte {
	const wantsReply = 1
	epoch := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	written := s.received.Load()
	applied := flushed

	status := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for _, field := range []uint64{written, flushed, applied, uint64(time.Since(epoch).Microseconds())} {
		status = binary.BigEndian.AppendUint64(status, field)
	}
	status = append(status, wantsReply)
	messages, _ = (&pgproto3.CopyData{Data: status}).Encode(messages) // it fails only for a gigabyte
	return messages
}
