package e2e

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

const hashKey = "a key for the tests, and nothing else"

func hashOf(text string) string {
	mac := hmac.New(sha256.New, []byte(hashKey))
	mac.Write([]byte(text))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

// filesWith returns the files of the warehouse that hold a word as it is, or in base64. The word must not repeat itself
// within a file that is compressed with Snappy or S2.
func (j *job) filesWith(word string) (found []string) {
	encoded := regexp.MustCompile(`[A-Za-z0-9+/]{8,}={0,2}`)
	err := filepath.WalkDir(j.warehouse, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // the writer may delete a file meanwhile
		}
		content, _ := os.ReadFile(path)
		for _, text := range encoded.FindAll(content, -1) {
			decoded, _ := base64.StdEncoding.DecodeString(string(text))
			content = append(content, decoded...)
		}
		if bytes.Contains(content, []byte(word)) {
			found = append(found, strings.TrimPrefix(path, j.warehouse))
		}
		return nil
	})
	require.NoError(j.t, err)
	return found
}

func TestMaskedValuesReachNeitherTheWarehouseNorTheLog(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.env = []string{"LAKEMILL_HASH_KEY=" + hashKey}
	const masked = "table.a.masked.lakemill."
	up := j.start("up", "--log-level=debug", j.config(
		"lakemill.write.format=avro", "lakemill.transform.require.positive=event.n > 0", "lakemill.transform.filter=event.n < 100",
		masked+"transform.hash=email", masked+"transform.drop=card", masked+"column.n=int"))
	bodies := func(word string) []string {
		return strings.Split(strings.ReplaceAll(`{"n":1,"email":"WORD","card":"WORD"}
{"n":-1,"email":"WORD","card":{"number":"WORD"}}
{"n":"one","email":"WORD"}
{"n":1.5,"email":{"work":"WORD"},"CARD":"WORD"}
{"n":200,"email":"WORD"}
{"n":2,"email":"WORD"
"WORD"`, "WORD", word), "\n")
	}
	j.commit("a.open", bodies("visible")...)
	require.GreaterOrEqual(t, len(j.filesWith("visible")), 2, "the search finds a value in the data and in the rejects")
	j.commit("a.masked", bodies("private")...)
	require.Len(t, j.rejectReasons("a.masked"), 4)

	j.run("config", "unset", "lakemill.transform.require.positive", "lakemill.transform.filter")
	require.Contains(t, j.run("rejects", "replay", "a.masked"), "2 rows landed, 2 rejects refused again")
	var hashed int
	for _, row := range read[object](j, "scan", "a.masked") {
		if row["email"] == hashOf("private") {
			hashed++
		}
	}
	require.Equal(t, 3, hashed, "a replay does not hash twice")

	for _, word := range []string{"private", hashKey} {
		require.Empty(t, j.filesWith(word))
		require.NotContains(t, up.stderr.String()+j.run("config", "explain", "a.masked")+j.try("up", "--help").stdout, word)
	}
	require.EqualValues(t, 1, announced[events.Commit](j, events.KindCommit, "a.masked")[0].Filtered)
	require.Equal(t, 1.0, up.metric(`lakemill_filtered_total{table="a.masked"}`))
	require.Contains(t, j.run("audit", "a.masked"), "0 missing; 1 event filtered")
}

func TestAReplayTakesABodyThatWasNotKeptFromItsStream(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.transform.drop=card", "lakemill.transform.unnest=wrong")
	j.commit("a.b", `{"batch":[{"id":0,"card":"private"},{"id":1}]}`)
	require.Contains(t, j.rejectReasons("a.b")[0], "no list at wrong to unnest; its body is not kept")

	j.run("config", "set", "lakemill.transform.unnest=batch")
	j.run("rejects", "replay", "a.b")
	j.requireIDs("a.b", 2)
	require.Empty(t, j.filesWith("private"))
}

func TestAMissingOrChangedHashKeyFailsTheTable(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	config := j.config("table.a.b.lakemill.transform.hash=email")
	up := j.start("up", config)
	j.send("a.b", `{"email":"x"}`)
	require.Contains(t, j.awaitState("a.b", "failed").Hint, "--hash-key")
	up.stop()

	up = j.start("up", config, "--hash-key", hashKey)
	j.flush("a.b")
	require.Equal(t, []object{{"email": hashOf("x")}}, read[object](j, "scan", "a.b"))
	up.stop()

	j.start("up", config, "--hash-key", hashKey+" else")
	j.send("a.b", `{"email":"x"}`)
	j.pasteAdvice(j.awaitState("a.b", "failed").Hint)
	j.flush("a.b")
	require.Len(t, read[object](j, "scan", "a.b"), 2)
}

func TestAWrongTransformIsRefusedWhenItIsSet(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(recordKey + "id")
	for setting, words := range map[string]string{
		"lakemill.transform.filter=event.a >":     "column",
		"lakemill.transform.filter=evnt.a":        "evnt",
		"lakemill.route-by=1 + 1":                 "string",
		"lakemill.transform.drop=items[0].secret": "every element",
		"lakemill.transform.drop=ID":              "needs id",
		"lakemill.transform.set._rescued=1":       "own column",
		"lakemill.route-by.max-tables=1001":       "at most",
	} {
		r := j.try("config", "set", setting)
		require.NotZero(t, r.status, setting)
		require.Contains(t, r.stderr, words, setting)
	}
}
