package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// paste runs a line in a shell that finds lakemill by its name, and returns what it printed.
func (j *job) paste(line string) string {
	j.t.Helper()
	shell := exec.Command("sh", "-c", line)
	shell.Dir = j.dir
	shell.Env = append(j.command().Env, "PATH="+filepath.Dir(binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
	printed, err := shell.CombinedOutput()
	require.NoError(j.t, err, "%s: %s", line, printed)
	return string(printed)
}

func TestStatusPrintsTheCommandThatEndsCostlyRewriting(t *testing.T) {
	t.Parallel()
	const large, tiny, keys = "-shop.large", "shop.tiny", 2000
	j := newJob(t)
	j.up(recordKey+"id", "lakemill.commit.interval=1h", "self-optimizing.enabled=false")
	var padded []string
	for id := range keys {
		padding := make([]byte, 700)
		rand.Read(padding)
		padded = append(padded, fmt.Sprintf(`{"id":%d,"text":"%x"}`, id, padding))
	}
	j.commit(large, padded...)
	j.commit(tiny, numbered(0, keys)...)
	require.NotContains(t, j.run("status"), "copy-on-write")

	for id := range 10 {
		j.commit(large, numbered(id, id+1)...)
		j.commit(tiny, numbered(id, id+1)...)
	}
	printed := j.run("status")
	require.Regexp(t, large+`: copy-on-write wrote [12],\d{3} times the rows`, printed)
	require.NotContains(t, printed, tiny+":")

	_, arguments, found := strings.Cut(lastLine(printed), ": lakemill ")
	require.True(t, found, printed)
	j.paste("lakemill " + arguments)
	require.NotContains(t, j.run("status"), "copy-on-write")

	before := len(announced[events.FileAdded](j, events.KindFileAdded, large))
	j.commit(large, numbered(10, 11)...)
	added := announced[events.FileAdded](j, events.KindFileAdded, large)[before:]
	require.Len(t, added, 2, "the new row, and a delete for the old one")
	for _, file := range added {
		require.Less(t, file.Bytes, int64(10_000))
		require.Equal(t, "parquet", file.Format)
		require.NotContains(t, file.Content, "equality")
	}
	require.NoError(t, checkIDs(parseLines[object](t, j.run("scan", "--json", "--", large)), keys))
}

// pasteAdvice runs the command with which a hint ends.
func (j *job) pasteAdvice(hint string) string {
	j.t.Helper()
	command := regexp.MustCompile(`: (lakemill .*)`).FindStringSubmatch(hint)
	require.NotNil(j.t, command, hint)
	return j.paste(command[1])
}

func TestTheAdviceForAMisfitMendsThatTableAlone(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=20ms", "lakemill.on-mismatch=fail", "table.a.own.lakemill.on-mismatch=fail")
	for _, table := range []string{"a.own", "a.other"} {
		j.commit(table, `{"id":0,"n":1}`)
		j.send(table, `{"id":1,"n":"x"}`)
	}
	j.pasteAdvice(j.awaitState("a.own", "failed").Hint)
	j.flush("a.own")
	j.requireIDs("a.own", 2)
	j.fails(1, []string{"flush", "a.other"}, "table.a.other.lakemill.on-mismatch=rescue")
}

func TestTheAdviceForAVetoLeadsThroughTheRejectsToTheTable(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=20ms", "qbeast.preCommitHook.quality=check", "qbeast.preCommitHook.quality.expr=false")
	j.send("a.b", numbered(0, 3)...)
	hint := j.awaitState("a.b", "failed").Hint
	require.Contains(t, hint, "all that wait")
	require.Contains(t, j.pasteAdvice(hint), "the whole backlog")
	j.flush("a.b")
	require.Len(t, j.rejectReasons("a.b"), 3)

	replay := []string{"rejects", "replay", "a.b"}
	refused := j.fails(1, replay).stderr
	require.NotContains(t, refused, "on-veto")
	j.pasteAdvice(refused)
	j.run(replay...)
	j.requireIDs("a.b", 3)
}

func TestTheAdviceForAMissingSchemaGivesTheTableOne(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	schema := j.file("order.proto", `syntax = "proto3"; message Order { int32 id = 1; }`)
	j.up("lakemill.source.format=protobuf", "table.a.other.lakemill.source.schema="+schema, "table.a.other.lakemill.source.message=Order")
	j.send("a.b", "\x08\x01")
	j.pasteAdvice(strings.NewReplacer("FILE", schema, "NAME", "Order").Replace(j.awaitState("a.b", "failed").Hint))
	j.requireRecovered("a.b", 1)
}
