package e2e

// The model test's faults: signals, a bus that loses its tail, and a store that fails.

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

func (r *productRun) stopLakemill() {
	r.note("lakemill gets SIGTERM")
	r.lakemill.stop()
}

func (r *productRun) killLakemill() {
	r.note("lakemill gets SIGKILL")
	r.lakemill.kill()
}

// killNow sometimes loses the key index too.
func (r *productRun) killNow() {
	r.publishGood()
	r.killLakemill()
	if r.oneIn(2) {
		r.note("its scratch folder is removed")
		require.NoError(r.t, os.RemoveAll(filepath.Join(r.dir, "data", "scratch")))
	}
	r.publishGood()
	r.startLakemill()
}

func (r *productRun) terminate() {
	r.publishGood()
	r.stopLakemill()
	r.startLakemill()
}

// productWrite picks the store's PUT requests of one stage of a table's commits, by a part of their key.
type productWrite struct {
	table *productTable
	part  string
}

const metadataWrite = ".metadata.json"

func (r *productRun) anyWrite(table *productTable) productWrite {
	return productWrite{table, r.oneOf(metadataWrite, metadataWrite, metadataWrite, "/data/", "-list", "version-hint")}
}

func (w productWrite) matches(request *http.Request) bool {
	path := request.URL.Path
	return request.Method == http.MethodPut && strings.Contains(path, w.table.folder()) && strings.Contains(path, w.part)
}

// provokeCommit publishes to a table, asks for a commit, and waits for the store to see what the step is after.
// A table that has failed makes no commit, so the wait may be in vain.
func (r *productRun) provokeCommit(table *productTable, seen func() bool) bool {
	r.publishOne(table, asUpsert)
	r.publishGood()
	return r.askUntil(table, seen)
}

func (r *productRun) askUntil(table *productTable, seen func() bool) bool {
	return r.awhile(2*time.Second, func() bool {
		r.askForCommit(table)
		time.Sleep(20 * time.Millisecond)
		return seen()
	})
}

func (r *productRun) killDuringCommit() {
	write := r.anyWrite(r.anyTable())
	r.killAt(write, func(seen func() bool) bool { return r.provokeCommit(write.table, seen) })
}

// killAt kills lakemill just before or just after the store does one of a commit's writes, which provoke must lead to.
func (r *productRun) killAt(write productWrite, provoke func(seen func() bool) bool) {
	lands := r.oneIn(2)
	r.note("at the PUT of %q for %s, which lands: %t", write.part, write.table.name, lands)
	victim := r.lakemill
	r.store.set(func(w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		if !write.matches(request) {
			pass(w)
			return
		}
		if lands {
			pass(httptest.NewRecorder())
		}
		victim.kill()
	})
	if provoke(func() bool { return !victim.running() }) {
		r.outcome("SIGKILL came during a commit")
	}
	r.killLakemill()
	r.store.set(nil)
	r.startLakemill()
}

// terminateDuringCommit holds a commit up, so that later batches queue and messages are fetched but not decoded.
func (r *productRun) terminateDuringCommit() {
	write := productWrite{r.main, metadataWrite}
	if r.oneIn(2) {
		r.setOnMismatch(r.main, "fail")
	}
	var held atomic.Bool
	release := make(chan struct{})
	r.store.set(func(w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		if write.matches(request) {
			held.Store(true)
			select {
			case <-release:
			case <-r.t.Context().Done():
			}
		}
		pass(w)
	})
	if r.provokeCommit(r.main, held.Load) {
		r.outcome("SIGTERM came during a commit")
	}
	for range r.between(0, 4) {
		r.publishOne(r.main)
		r.askForCommit(r.main)
		r.letWriterRead()
	}
	r.publishOne(r.main)
	r.publishOne(r.main, withMisfit)
	r.letWriterRead()
	r.note("lakemill gets SIGTERM")
	r.lakemill.signal(syscall.SIGTERM)
	r.letWriterRead()
	close(release)
	require.Zero(r.t, r.lakemill.wait(), "the exit status after SIGTERM")
	r.store.set(nil)
	r.startLakemill()
}

// withBusDown restarts the bus around a change to its files.
func (r *productRun) withBusDown(change func()) {
	r.stopBus()
	change()
	r.startBus()
	r.awaitConnection()
}

// loseTail takes the bus back to an earlier state, after the tables have committed past it. New messages then get
// the lost ones' sequences.
func (r *productRun) loseTail() {
	backup := filepath.Join(r.t.TempDir(), "bus")
	r.killLakemill()
	r.note("the bus is backed up")
	r.withBusDown(func() { require.NoError(r.t, os.CopyFS(backup, os.DirFS(r.options.StoreDir))) })
	backedUpAt := time.Now()
	r.startLakemill()
	r.publishGood()
	r.publishTo(ingestTarget(r.main, ""), r.between(4, 8))
	r.settleAll()

	// The main table may fall behind, so that purging meets its position before its writer does.
	purging := r.oneIn(2)
	mend := func() {}
	if purging && !r.main.keyed {
		mend = r.failForLackOfKey(r.main)
	}
	// A process that stays up is frozen, so that it announces nothing between the last look at its events and their loss.
	running := r.oneIn(4)
	if running {
		r.lakemill.signal(syscall.SIGSTOP)
	} else {
		r.killLakemill()
	}
	for _, table := range r.tables {
		r.hearCommits(table)
	}
	r.note("the bus is restored")
	r.withBusDown(func() {
		require.NoError(r.t, os.RemoveAll(r.options.StoreDir))
		require.NoError(r.t, os.Rename(backup, r.options.StoreDir))
	})
	r.forgetSince(backedUpAt)
	r.publishTo(ingestTarget(r.main, ""), r.between(1, 3))
	r.publishGood()
	if running {
		r.lakemill.signal(syscall.SIGCONT)
		r.awaitServices()
	} else {
		r.startLakemill()
	}
	if purging {
		r.floodSide()
		// The next round of purging, a second later, finds the message at the main table's position gone.
		time.Sleep(1200 * time.Millisecond)
		r.killNow()
	}
	mend()
}

// awaitServices waits until lakemill is back on a bus that has restarted.
func (r *productRun) awaitServices() {
	eventually(r.t, "lakemill to reconnect", func() bool {
		reply := r.gateway().do("GET /readyz", "")
		return reply.status == http.StatusOK
	})
}

// forgetSince tells the model that the streams have lost what they got after a time.
func (r *productRun) forgetSince(moment time.Time) {
	lost := func(m *productMessage) bool { return m.sentAt.After(moment) }
	r.source.forget(lost)
	for _, table := range r.tables {
		table.forget(lost)
		table.passed = 0
	}
}

// storeAnswer is what the store does with one request.
type storeAnswer struct {
	// lands makes the store carry the request out, whatever it then answers.
	lands bool
	// status and code are the error. With no status, the connection is cut.
	status int
	code   string
}

// storeFaults each give the answers to some requests in a row. The S3 client repeats a request by itself.
var storeFaults = [][]storeAnswer{
	{{true, http.StatusInternalServerError, "InternalError"}, {false, http.StatusForbidden, "AccessDenied"}},
	{{true, http.StatusInternalServerError, "InternalError"}, {false, http.StatusBadRequest, "ThrottlingException"}},
	{{lands: true}},
	{{lands: true}, {false, http.StatusForbidden, "AccessDenied"}},
	{{false, http.StatusForbidden, "AccessDenied"}},
	{{}, {false, http.StatusServiceUnavailable, "SlowDown"}, {true, http.StatusServiceUnavailable, "SlowDown"}},
}

func (a storeAnswer) give(w http.ResponseWriter, pass func(http.ResponseWriter)) {
	if a.lands {
		pass(httptest.NewRecorder())
	}
	if a.status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(a.status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", a.code, wordsOfStoreFault)
}

func (r *productRun) faultStore() {
	for range r.between(1, 3) {
		r.faultOneCommit()
	}
}

// faultOneCommit makes the store misbehave during a commit of the writer or of optimize.
func (r *productRun) faultOneCommit() {
	table := r.anyTable()
	optimizing := r.oneIn(4)
	if optimizing {
		r.withRows(table)
	}
	write := r.anyWrite(table)
	answers := storeFaults[r.IntN(len(storeFaults))]
	r.note("PUTs of %q for %s get %+v", write.part, table.name, answers)
	table.storeFaulted = true
	var requests atomic.Int32
	r.store.set(func(w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		if !write.matches(request) {
			pass(w)
			return
		}
		turn := int(requests.Add(1)) - 1
		if turn < len(answers) {
			answers[turn].give(w, pass)
		} else {
			pass(w)
		}
	})
	defer r.store.set(nil)
	allGiven := func() bool { return int(requests.Load()) >= len(answers) }
	if optimizing {
		r.attempt([]string{"optimize", table.name, "--full"}, productExcuse{wordsOfStoreFault, true}, table.cleanedMeanwhile())
	} else {
		r.provokeCommit(table, allGiven)
	}
	if allGiven() {
		r.outcome("a store fault ran its course")
	}
}
