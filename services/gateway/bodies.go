package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

const (
	largestBody = 16 << 20
	// firstBuffer is the size of a body's first buffer, and freeBytes is how much of a body the pool does not count.
	// So a small request is answered even while the pool is full.
	firstBuffer = 512
	freeBytes   = 16 << 10
)

var errTooLarge = refuse(http.StatusRequestEntityTooLarge, "BadRequestException",
	"a request's body can have %d MiB at most", largestBody>>20)

// bodyPool bounds the memory of request bodies. A body's buffer grows as its bytes arrive, so a slow upload holds at
// most twice what it has sent. It is safe for concurrent use.
//
// Bodies that are half read could fill the pool and wait for each other. So one body at a time may go past the limit.
type bodyPool struct {
	limit int

	mu   sync.Mutex
	used int
	// overdrawing is the body that may go past the limit, or nil.
	overdrawing *body
	freed       notify.Broadcast
}

// body is a request's body in memory.
type body struct {
	data []byte
	// held is what the pool counts for it.
	held int
}

// read takes a request's whole body into memory. The result needs release, also after an error.
func (p *bodyPool) read(w http.ResponseWriter, r *http.Request) (*body, error) {
	b := &body{}
	if r.ContentLength > largestBody {
		return b, errTooLarge
	}
	// One byte more than the body leaves room for the read that finds its end.
	largestBuffer := largestBody + 1
	if r.ContentLength >= 0 {
		largestBuffer = int(r.ContentLength) + 1
	}

	in := http.MaxBytesReader(w, r.Body, int64(largestBuffer-1))
	for {
		if len(b.data) == cap(b.data) {
			size := min(max(2*cap(b.data), firstBuffer), largestBuffer)
			if err := p.grow(r.Context(), b, size); err != nil {
				return b, err
			}
		}
		count, err := in.Read(b.data[len(b.data):cap(b.data)])
		b.data = b.data[:len(b.data)+count]

		_, tooLarge := errors.AsType[*http.MaxBytesError](err)
		switch {
		case errors.Is(err, io.EOF):
			return b, nil
		case tooLarge:
			return b, errTooLarge
		case err != nil:
			return b, badRequest("cannot read the body: %v", err)
		}
	}
}

// grow gives a body a larger buffer, once the pool has room for it.
func (p *bodyPool) grow(ctx context.Context, b *body, size int) error {
	if size > freeBytes {
		if err := p.take(ctx, b, size-b.held); err != nil {
			return err
		}
	}
	b.data = append(make([]byte, 0, size), b.data...)
	return nil
}

func (p *bodyPool) take(ctx context.Context, b *body, bytes int) error {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	for {
		freed := p.freed.Next()
		if p.tryToTake(b, bytes) {
			return nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return errBusy
		}
	}
}

func (p *bodyPool) tryToTake(b *body, bytes int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.used+bytes > p.limit {
		if p.overdrawing != nil && p.overdrawing != b {
			return false
		}
		p.overdrawing = b
	}
	p.used += bytes
	b.held += bytes
	return true
}

// release gives a body's memory back.
func (p *bodyPool) release(b *body) {
	if b.held == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used -= b.held
	if p.overdrawing == b {
		p.overdrawing = nil
	}
	p.freed.Raise()
}

// receivedBody stands in for a request's body once that is in memory, so that readBody need not copy it.
type receivedBody struct {
	io.ReadCloser
	data []byte
}

// readBody returns the body of a request that a lane has admitted.
func readBody(r *http.Request) []byte { return r.Body.(receivedBody).data }
