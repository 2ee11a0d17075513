package e2e

// The second count of each batch, and `audit`. A proxy hides messages from the writer, to show that both can fail.

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

func (p *process) freeze() { p.signal(syscall.SIGSTOP) }
func (p *process) thaw()   { p.signal(syscall.SIGCONT) }

// requestEdit changes a message that lakemill publishes, which is given with its protocol line. It must keep the length.
type requestEdit func(subject string, frame []byte) []byte

// behindEditor returns the job as lakemill sees it through a proxy that edits its requests to NATS.
func (j *job) behindEditor(edit requestEdit) *job {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(j.t, err)
	j.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", strings.TrimPrefix(j.url, "nats://"))
			if err != nil {
				near.Close()
				continue
			}
			go func() { _, _ = io.Copy(near, far); near.Close() }()
			go func() { carryEdited(far, bufio.NewReader(near), edit); far.Close() }()
		}
	}()
	proxied := j.with(j.t)
	proxied.url = "nats://" + listener.Addr().String()
	return proxied
}

func carryEdited(to io.Writer, from *bufio.Reader, edit requestEdit) {
	for {
		frame, err := from.ReadBytes('\n')
		if err != nil {
			return
		}
		if words := strings.Fields(string(frame)); len(words) > 2 && strings.HasSuffix(words[0], "PUB") {
			size, _ := strconv.Atoi(words[len(words)-1])
			body := make([]byte, size+len("\r\n"))
			if _, err := io.ReadFull(from, body); err != nil {
				return
			}
			frame = edit(words[1], append(frame, body...))
		}
		if _, err := to.Write(frame); err != nil {
			return
		}
	}
}

// withoutSuffixed turns the filter for a.b's longer subjects into one that matches nothing.
func withoutSuffixed(frame []byte) []byte {
	return bytes.ReplaceAll(frame, []byte("lakemill.ingest.a.b."), []byte("lakemill.ingest.a.X."))
}

// isWritersConsumer tells the consumer that delivers a table's messages from those that count with one filter.
func isWritersConsumer(subject string, frame []byte) bool {
	return strings.Contains(subject, "CONSUMER.CREATE."+events.IngestStream) && bytes.Contains(frame, []byte("filter_subjects"))
}

// sendMixed publishes so many events to a.b. Each fourth, but never the last, has a longer subject.
func (j *job) sendMixed(count int) {
	j.sendEach(func(i int) string {
		if i%4 == 1 {
			return "lakemill.ingest.a.b.eu"
		}
		return "lakemill.ingest.a.b"
	}, numbered(0, count))
}

type auditReport struct {
	Table             string
	Messages, Missing int
}

func (j *job) audit(table string, status int) auditReport {
	j.t.Helper()
	return parseLines[auditReport](j.t, j.fails(status, []string{"audit", table, "--json"}).stdout)[0]
}

func TestABatchThatLacksMessagesIsReadAgainAndThenFails(t *testing.T) {
	t.Parallel()
	// The server counts a few messages one by one, and many by what its consumers have pending.
	for _, count := range []int{8, 400} {
		t.Run(fmt.Sprint(count, " messages"), func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			var hiding atomic.Bool
			hiding.Store(true)
			up := j.behindEditor(func(subject string, frame []byte) []byte {
				if hiding.Load() && isWritersConsumer(subject, frame) {
					return withoutSuffixed(frame)
				}
				return frame
			}).up(neverByTime, "lakemill.ingest.keep=0")
			j.sendMixed(count)
			j.fails(1, []string{"flush", "a.b"}, fmt.Sprintf("holds %d messages for a.b", count), fmt.Sprint("delivered only ", count*3/4))
			require.Equal(t, "count", announced[events.Failure](j, events.KindFailure, "a.b")[0].Stage)
			require.Empty(t, announced[events.Commit](j, events.KindCommit, "a.b"))
			require.EqualValues(t, count/4, j.ingestSubjects()["lakemill.ingest.a.b.eu"])
			up.says("reading again")

			hiding.Store(false)
			j.flush("a.b")
			j.requireIDs("a.b", count)
			require.EqualValues(t, count, *j.requireAnnounced("a.b")[0].Source.Messages)
		})
	}
}

func TestReadingAgainMendsABatchWithNoFailure(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	var mended atomic.Bool
	up := j.behindEditor(func(subject string, frame []byte) []byte {
		// The count is the first to ask for the range's end.
		if strings.Contains(subject, "CONSUMER.CREATE") && bytes.Contains(frame, []byte(`"opt_start_seq":401`)) {
			mended.Store(true)
		}
		if !mended.Load() && isWritersConsumer(subject, frame) {
			return withoutSuffixed(frame)
		}
		return frame
	}).up(neverByTime)
	j.sendMixed(400)
	j.flush("a.b")
	j.requireIDs("a.b", 400)
	j.requireNoFailure("a.b")
	_, metrics := httpGet(t, up.httpURL()+"/metrics")
	require.Contains(t, metrics, `lakemill_miscounts_total{table="a.b"} 1`)
}

func TestAuditFindsWhatWasHiddenFromTheWriter(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	// This proxy also deceives the second count.
	up := j.behindEditor(func(subject string, frame []byte) []byte {
		if strings.HasPrefix(subject, "$JS.API.") {
			return withoutSuffixed(frame)
		}
		return frame
	}).up(neverByTime)
	j.commit("a.b", `{"id":-1}{"id":-2}`, "not json")
	require.Equal(t, auditReport{Table: "a.b", Messages: 2}, j.audit("a.b", 0))
	j.sendMixed(400)
	j.flush("a.b")
	j.send("a.b", `{"waiting":true}`)

	require.Equal(t, auditReport{Table: "a.b", Messages: 402, Missing: 100}, j.audit("a.b", 1))
	j.fails(1, []string{"audit", "a.b"}, "missing: 100 of 400 messages in LAKEMILL_INGEST, sequences 3 to 402")
	j.fails(1, []string{"audit", "a.c"}, "did you mean a.b")
	up.kill()
	j.fails(1, []string{"audit", "a.b", "--warehouse", j.warehouse}, "100 missing")
	require.Equal(t, 302, j.describe("a.b").Rows, "audit only reports")
}

func TestAnUnknownStatusOfAPullIsAnError(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.behindEditor(func(subject string, frame []byte) []byte {
		if strings.Contains(subject, "MSG.NEXT."+events.IngestStream) {
			return bytes.Replace(frame, []byte(`"batch":`), []byte(`"batch"!`), 1)
		}
		return frame
	}).up()
	j.send("a.b", `{}`)
	require.Contains(t, j.awaitState("a.b", "retrying").Error, `status 400 "Bad Request`)
}
