package gateway

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// upload is a POST of unknown length, whose body the test writes.
type upload struct {
	*io.PipeWriter
	request *http.Request
}

func newUpload() upload {
	in, out := io.Pipe()
	return upload{out, httptest.NewRequest(http.MethodPost, "/ingest/a.b", in)}
}

func TestUnfinishedUploadsHoldUpNoOtherRequest(t *testing.T) {
	c := start(t, "")
	var answering sync.WaitGroup
	defer answering.Wait()
	for range mostRequests + 1 {
		u := newUpload()
		defer u.CloseWithError(io.ErrUnexpectedEOF)
		answering.Go(func() {
			c.send(u.request)
			_ = u.request.Body.Close()
		})
		_, err := u.Write([]byte(`{"id":`))
		require.NoError(t, err)
	}
	c.createTable()
	c.expect(http.StatusOK, "POST /ingest/a.b", `{"text":"`+strings.Repeat("x", 100_000)+`"}`)
}

func TestUploadsHoldWhatTheyHaveSentAndOneAlwaysGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const half = 100_000
		l := newLane(3 * half)
		content := bytes.Repeat([]byte("x"), 2*half)
		hasContent := func(_ http.ResponseWriter, r *http.Request) (any, error) {
			return bytes.Equal(readBody(r), content), nil
		}
		secondHalf := make(chan struct{})
		var working sync.WaitGroup
		startUpload := func() {
			u := newUpload()
			working.Go(func() {
				whole, err := l.call(httptest.NewRecorder(), u.request, hasContent)
				assert.NoError(t, err)
				assert.Equal(t, true, whole)
				_ = u.request.Body.Close()
			})
			working.Go(func() {
				_, _ = u.Write(content[:half])
				<-secondHalf
				_, _ = u.Write(content[half:])
				_ = u.Close()
			})
			synctest.Wait()
		}

		startUpload()
		require.InDelta(t, 1.5*half, l.bodies.used, 0.5*half)
		for range 9 {
			startUpload()
		}
		require.LessOrEqual(t, l.bodies.used, l.bodies.limit+2*half)

		close(secondHalf)
		working.Wait()
		require.Zero(t, l.bodies.used)
	})
}

func TestABodyOfUnknownLengthIsHeldToTheLimit(t *testing.T) {
	r := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(bytes.NewReader(make([]byte, largestBody+1))))
	l := newLane(catalogBodyBytes)
	_, err := l.call(httptest.NewRecorder(), r, nil)
	require.ErrorIs(t, err, errTooLarge)
	require.Zero(t, l.bodies.used)
}
