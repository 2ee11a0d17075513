package e2e

// The model test's step in which a keyed table's rows change while compaction rewrites their files.

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// updateDuringRewrite holds a full rewrite up at its first new file, and commits updates and deletes meanwhile.
func (r *productRun) updateDuringRewrite() {
	table := r.main
	r.publishTo(r.anyIngestTarget(table), 6)
	r.withRows(table)
	held, release := r.holdFirst(productWrite{table, "/data/upkeep"})
	defer release()

	r.note("lakemill optimize %s --full begins", table.name)
	optimize := spawn(r.t, r.command("optimize", table.name, "--full"))
	r.awhile(2*time.Second, func() bool { return held() || !optimize.running() })
	before := r.loadMetadata(table).CurrentSnapshotID
	for range r.between(1, 6) {
		r.publishTo(r.anyIngestTarget(table), r.between(1, 4))
		// A flush could wait for ever, since a copy-on-write writer may be waiting for this very rewrite.
		r.askForCommit(table)
		r.letWriterRead()
	}
	if held() && r.loadMetadata(table).CurrentSnapshotID != before {
		r.outcome("updates landed during a rewrite")
	}

	release()
	if optimize.wait() != 0 {
		r.requireExcused("optimize", optimize.stderr.String(), table.cleanedMeanwhile())
	}
	r.settle(table)
}

// holdFirst keeps the first such write from the store until release, which may be called more than once.
func (r *productRun) holdFirst(write productWrite) (held func() bool, release func()) {
	var seen atomic.Bool
	released := make(chan struct{})
	r.store.set(func(w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		if write.matches(request) && !seen.Swap(true) {
			<-released
		}
		pass(w)
	})
	return seen.Load, sync.OnceFunc(func() {
		r.store.set(nil)
		close(released)
	})
}
