package e2e

import (
	"bytes"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"
)

// interceptor may answer a request to the store itself, or pass it on with any writer.
type interceptor func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter))

// gate stands between lakemill and an S3 store or a catalog, and does to requests what the test tells it to.
type gate struct {
	url       string
	intercept atomic.Pointer[interceptor]
}

func (g *gate) set(intercept interceptor) { g.intercept.Store(&intercept) }

const accessKey, secretKey = "lakemill-test", "lakemill-test-secret"

func (j *job) useS3(endpoint string) {
	j.warehouse = "s3://lake/warehouse"
	j.env = append(j.env, "AWS_ENDPOINT_URL="+endpoint, "AWS_ACCESS_KEY_ID="+accessKey, "AWS_SECRET_ACCESS_KEY="+secretKey, "AWS_REGION=us-east-1")
}

// gateTo moves the job's warehouse to the store behind a gate.
func (j *job) gateTo(store http.Handler) *gate {
	g := j.newGate(store)
	j.useS3(g.url)
	return g
}

// useCatalog gives the job an outside catalog, behind a gate.
func (j *job) useCatalog(catalog http.Handler) {
	j.catalog = j.newGate(catalog)
	j.env = append(j.env, "LAKEMILL_CATALOG="+j.catalog.url)
}

func forwardTo(t testing.TB, address string) http.Handler {
	target, err := url.Parse(address)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The server closes a request's body once the answer begins. A proxy that is still reading it then cuts the answer off.
		if r.Method == http.MethodPost {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadGateway)
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		proxy.ServeHTTP(w, r)
	})
}

// useSecondLakemill makes the gateway of another job the catalog, and returns that job.
func (j *job) useSecondLakemill() *job {
	other := newJob(j.t)
	if other.env = slices.Clone(j.env); strings.HasPrefix(j.warehouse, "s3:") {
		other.warehouse = "s3://lake/theirs"
	}
	other.start("config-resolver", other.config(optimistic))
	j.useCatalog(forwardTo(j.t, other.start("gateway").httpURL()))
	return other
}

func (j *job) newGate(store http.Handler) *gate {
	g := &gate{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pass := func(w http.ResponseWriter) { store.ServeHTTP(w, r) }
		if intercept := g.intercept.Load(); intercept != nil && *intercept != nil {
			(*intercept)(w, r, pass)
		} else {
			pass(w)
		}
	}))
	j.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	g.url = server.URL
	return g
}

func (j *job) fakeS3() *gate { return j.gateTo(gofakes3.New(s3mem.New()).Server()) }

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = io.WriteString(w, "<Error><Code>"+code+"</Code><Message>"+code+"</Message></Error>")
}

// loseReply lets the store do the request, and then cuts the connection.
func loseReply(pass func(http.ResponseWriter)) {
	pass(httptest.NewRecorder())
	panic(http.ErrAbortHandler)
}

// wire stands between lakemill and NATS.
type wire struct {
	url string
	// cutAfter cuts a connection once so many more bytes have gone to lakemill, if it is above 0.
	cutAfter atomic.Int64
	cuts     atomic.Int64
}

func newWire(t testing.TB, target string) *wire {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	w := &wire{url: "nats://" + listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", strings.TrimPrefix(target, "nats://"))
			if err != nil {
				near.Close()
				continue
			}
			go func() { _, _ = io.Copy(far, near); far.Close() }()
			go func() { w.carry(near, far); near.Close(); far.Close() }()
		}
	}()
	return w
}

func (w *wire) carry(to, from net.Conn) {
	for buffer := make([]byte, 16<<10); ; {
		n, err := from.Read(buffer)
		if w.cutAfter.Load() > 0 && w.cutAfter.Add(-int64(n)) <= 0 {
			w.cuts.Add(1)
			return
		}
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}
