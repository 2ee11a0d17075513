package e2e

// The model test's steps in which many other tables compete with the model's two, for memory and for the commit queue.

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// These follow from the writer's 128 MiB and two cores.
const (
	// crowdTables is more than the commit queue's places.
	crowdTables = 40
	queuePlaces = 32
	// With a text of crowdText bytes in each of those tables, the open batches pass their 32 MiB.
	crowdText = 900_000
	// nearlyFull is a little less than what is left of that after compressing.
	nearlyFull = 27 << 20
)

func crowdTable(i int) string { return fmt.Sprint("crowd.t", i) }

// withLongText makes an event two thirds as large as one of the crowd's.
func withLongText(fields object, _ *productEvent) {
	fields["writeup"] = strings.Repeat(fmt.Sprintf("%9d ", fields["id"]), crowdText/15)
}

// crowdMemory has the writer compress a table's open batch, which then takes further events. A keyed one is sealed.
func (r *productRun) crowdMemory() {
	table := r.anyTable()
	r.setAll("lakemill.commit.interval=1h", "table."+table.name+".lakemill.commit.interval=1h")
	r.withRows(table)
	// The largest batch is the first to be compressed.
	r.publishOne(table, withLongText)
	r.publishOne(table, withLongText)
	r.publishToCrowd(strings.Repeat("x", crowdText))
	if r.awhile(5*time.Second, func() bool { return r.lakemill.metric("lakemill_buffered_bytes") > nearlyFull }) {
		r.outcome("the open batches filled the memory")
	}
	r.letWriterRead()
	r.flushCrowd()
	r.awaitCrowd()

	r.publishOne(table, withFraction(table, r.wholeColumn(table)))
	r.publishBad()
	if !r.oneIn(4) {
		r.settle(table)
	}
}

// crowdQueue keeps a table's batch waiting in the commit queue, behind commits that the store holds up.
func (r *productRun) crowdQueue() {
	table := r.anyTable()
	r.setAll("lakemill.commit.interval=20ms", "table."+table.name+".lakemill.commit.interval=20ms")
	var held atomic.Int32
	release := make(chan struct{})
	r.store.set(func(w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		if request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/crowd/") && strings.Contains(request.URL.Path, "/data/") {
			held.Add(1)
			select {
			case <-release:
			case <-r.t.Context().Done():
			}
		}
		pass(w)
	})
	r.publishToCrowd("short")
	if r.awhile(2*time.Second, func() bool { return held.Load() >= queuePlaces }) {
		r.outcome("the commit queue was full")
	}

	r.publishOne(table)
	r.letWriterRead()
	r.publishGood()
	r.publishBad()
	r.letWriterRead()
	switch r.IntN(3) {
	case 0:
		r.settle(table)
		close(release)
	case 1:
		r.killLakemill()
		close(release)
		r.startLakemill()
	default:
		close(release)
	}
	r.store.set(nil)
	r.awaitCrowd()
}

// publishToCrowd sends one event to each table of the crowd.
func (r *productRun) publishToCrowd(text string) {
	r.note("%d other tables get an event of %d bytes", crowdTables, len(text))
	r.crowdRows++
	body := r.gzipped(fmt.Appendf(nil, `{"id":%d,"text":%q}`, r.crowdRows, text))
	header := nats.Header{events.EncodingHeader: {"gzip"}}
	for i := range crowdTables {
		_, err := r.js.PublishMsg(r.ctx(), &nats.Msg{Subject: "lakemill.ingest." + crowdTable(i), Data: body, Header: header})
		require.NoError(r.t, err)
	}
}

// flushCrowd begins with the last table. Once that has read its event, the others have been given theirs.
func (r *productRun) flushCrowd() {
	r.note("the other tables are flushed")
	for i := crowdTables - 1; i >= 0; i-- {
		r.flush(crowdTable(i))
	}
}

// awaitCrowd waits until each table of the crowd has each of its events once. It asks for no commit, since a flush
// would pass the commit queue.
func (r *productRun) awaitCrowd() {
	eventually(r.t, fmt.Sprintf("each table of the crowd to have %d rows", r.crowdRows), func() bool {
		complete := 0
		for _, table := range r.status().Tables {
			if strings.HasPrefix(table.Table, "crowd.") && table.Rows == r.crowdRows {
				complete++
			}
		}
		return complete == crowdTables
	})
}
