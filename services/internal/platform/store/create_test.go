package store_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// answer is what a scripted store does with one PUT.
type answer struct {
	// lands stores the object before the error is sent.
	lands  bool
	status int
	code   string
}

// scriptedS3 answers the PUTs of the object "k" from a script, and repeats the last answer for any further ones.
type scriptedS3 struct {
	store        http.Handler
	refusesReads bool

	mu     sync.Mutex
	script []answer
}

func (s *scriptedS3) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !strings.HasSuffix(r.URL.Path, "/k") || r.Method != http.MethodPut && !s.refusesReads {
		s.store.ServeHTTP(w, r)
		return
	}
	next := answer{status: http.StatusForbidden, code: "AccessDenied"}
	if r.Method == http.MethodPut {
		next = s.script[0]
		s.script = s.script[min(1, len(s.script)-1):]
	}
	body, _ := io.ReadAll(r.Body)
	if next.lands {
		r.Body = io.NopCloser(bytes.NewReader(body))
		s.store.ServeHTTP(httptest.NewRecorder(), r)
	}
	w.WriteHeader(next.status)
	_, _ = io.WriteString(w, "<Error><Code>"+next.code+"</Code></Error>")
}

func TestACreateIsSettledByReadingItBack(t *testing.T) {
	landed := answer{lands: true, status: http.StatusInternalServerError, code: "InternalError"}
	maybeUnderWay := answer{status: http.StatusGatewayTimeout, code: "GatewayTimeout"}
	denied := answer{status: http.StatusForbidden, code: "AccessDenied"}
	throttled := answer{status: http.StatusBadRequest, code: "ThrottlingException"}
	landedButDenied := answer{lands: true, status: http.StatusForbidden, code: "AccessDenied"}
	for name, c := range map[string]struct {
		script       []answer
		refusesReads bool
		created      bool
		class        fault.Class
	}{
		"it lands, and the library's retry is denied":    {script: []answer{landed, denied}, created: true},
		"it lands, and the library's retry is throttled": {script: []answer{landed, throttled}, created: true},
		"it lands, and a proxy's retry is denied":        {script: []answer{landedButDenied, denied}, created: true},
		"it lands, and cannot be read back":              {script: []answer{landed, denied}, refusesReads: true, class: fault.Unknown},
		"an earlier request may still land":              {script: []answer{maybeUnderWay, denied}, class: fault.Unknown},
		"the only request is denied":                     {script: []answer{denied}, class: fault.Permanent},
	} {
		t.Run(name, func(t *testing.T) {
			useS3(t, &scriptedS3{store: gofakes3.New(s3mem.New()).Server(), script: c.script, refusesReads: c.refusesReads})
			files := open(t)
			require.NoError(t, store.Prepare(t.Context(), files))
			tag, err := store.CreateOnce(t.Context(), files, "k", []byte("mine"))
			if c.created {
				require.NoError(t, err)
				require.NotEmpty(t, tag)
				return
			}
			require.Error(t, err)
			require.Equal(t, c.class, fault.ClassOf(err))
			require.Contains(t, fault.Hint(err), "let these keys")
		})
	}
}
