package replication

import (
	"bytes"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startWith starts a stream whose server sends some messages. The channel is closed once the server's reader has gone.
func startWith(t *testing.T, messages ...[]byte) (*Stream, <-chan struct{}) {
	client, server := net.Pipe()
	gone := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, server)
		close(gone)
	}()
	go func() {
		backend := pgproto3.NewBackend(server, server)
		backend.Send(&pgproto3.CopyBothResponse{})
		for _, message := range messages {
			backend.Send(&pgproto3.CopyData{Data: message})
		}
		_ = backend.Flush()
	}()

	config, err := pgconn.ParseConfig("host=127.0.0.1 sslmode=disable")
	require.NoError(t, err)
	conn, err := pgconn.Construct(&pgconn.HijackedConn{Conn: client, Config: config})
	require.NoError(t, err)
	stream, err := Start(t.Context(), conn, "slot", nil, 0)
	require.NoError(t, err)
	t.Cleanup(stream.Close)
	return stream, gone
}

func TestAStreamThatIsNotReadLetsTheServerShutDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream, gone := startWith(t, []byte{pglogrepl.XLogDataByteID})
		began := time.Now()
		<-gone
		assert.Equal(t, longestWait, time.Since(began))
		_, isOpen := <-stream.Batches
		assert.False(t, isOpen)
		assert.ErrorIs(t, stream.Err, ErrUnread)
	})
}

func TestALargeMessageIsNotCopiedAndStaysUntilTheNextBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := bytes.Repeat([]byte{'a'}, mostCopiedBytes+1)
		second := bytes.Repeat([]byte{'b'}, mostCopiedBytes+1)
		stream, _ := startWith(t, first, second)
		for _, message := range [][]byte{first, second} {
			batch := <-stream.Batches
			synctest.Wait()
			assert.Empty(t, batch.data)
			assert.True(t, bytes.Equal(message, batch.borrowed))
			assert.Equal(t, &Batch{}, <-stream.Batches)
		}
	})
}
