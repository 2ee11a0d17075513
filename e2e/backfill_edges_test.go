package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// A publisher repeats a message whose acknowledgement it has not seen, and a bus that was lost does not know its id.
func TestOnceDropsAMessageThatIsSentTwice(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.publishOnce(j.file("a.jsonl", numbered(0, 3)...))
	stream, err := j.js.Stream(j.ctx(), events.IngestStream)
	require.NoError(t, err)
	sent, err := stream.GetLastMsgForSubject(j.ctx(), "lakemill.ingest.a.t")
	require.NoError(t, err)

	header := nats.Header{events.OnceHeader: sent.Header.Values(events.OnceHeader)}
	_, err = j.js.PublishMsg(j.ctx(), &nats.Msg{Subject: sent.Subject, Header: header, Data: sent.Data})
	require.NoError(t, err)
	j.flush("a.t")
	j.requireIDs("a.t", 3)
}

func TestOnceLandsNoFileTwiceWhenRunsRaceWithFilesThatBeginAlike(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	a := j.file("a.jsonl", `{"header":true}`, `{"id":0}`)
	b := j.file("b.jsonl", `{"header":true}`, `{"id":1}`)

	// These are the messages of a run that has read the ledger while it was empty.
	late, err := j.conn.SubscribeSync("lakemill.ingest.a.other")
	require.NoError(t, err)
	require.NoError(t, j.conn.Flush())
	j.run("publish", "a.other", "--once", b, a)

	j.publishOnce(a)
	for range 2 {
		sent, err := late.NextMsg(patience)
		require.NoError(t, err)
		header := nats.Header{events.OnceHeader: sent.Header.Values(events.OnceHeader)}
		_, err = j.js.PublishMsg(j.ctx(), &nats.Msg{Subject: "lakemill.ingest.a.t", Header: header, Data: sent.Data})
		require.NoError(t, err)
	}
	j.publishOnce(b, a)
	require.Equal(t, 4, j.describe("a.t").Rows)
}

func TestOnceWaitsForTheEndOfALineThatIsBeingWritten(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	for name, text := range map[string]string{"a.jsonl": "{\"id\":0}\n{\"i|d\":1}\n", "b.csv": "id,text\n2,x\n3,y\n4|,z\n"} {
		path := filepath.Join(j.dir, name)
		written, rest, _ := strings.Cut(text, "|")
		require.NoError(t, os.WriteFile(path, []byte(written), 0o644))
		for range 2 {
			j.fails(1, []string{"publish", "a.t", "--once", path}, "not sent, since the file ends in the middle")
		}
		require.NoError(t, os.WriteFile(path, []byte(written+rest), 0o644))
		require.Equal(t, 1, j.publishOnce(path).Events)
	}
	j.requireIDs("a.t", 5)
	require.Empty(t, j.rejectReasons("a.t"))
}

func TestOnceDoesNotTakeAnEditBesideItsBackupForARotation(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	path := j.file("in/a.jsonl", numbered(0, 3)...)
	j.publishOnce("in")
	require.NoError(t, os.Rename(path, path+".bak"))
	j.file("in/a.jsonl", append(numbered(0, 2), `{"id":2,"mended":true}`)...)
	j.fails(1, []string{"publish", "a.t", "in", "--once"}, "in/a.jsonl: not sent, since it has changed")
	j.requireIDs("a.t", 3)
}

func TestOnceNamesAFileThatItTakesForAnother(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	monday := j.file("in/monday.jsonl", numbered(0, 2)...)
	j.file("in/tuesday.jsonl", numbered(0, 2)...)
	j.fails(0, []string{"publish", "a.t", "in", "--once"}, "1 file, such as in/tuesday.jsonl", "under another name")
	require.NotContains(t, j.fails(0, []string{"publish", "a.t", monday, "--once"}).stderr, "another name")
	j.fails(0, []string{"publish", "a.t", j.file("longer.jsonl", numbered(0, 3)...), "--once"}, "longer.jsonl", "under another name")
	j.requireIDs("a.t", 3)
}
