package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// mirrorKey starts the keys of the table a.b, which mirrorsB makes a mirror of the bucket B.
const (
	mirrorKey = "table.a.b.lakemill."
	mirrorsB  = mirrorKey + "source.kv=B"
)

// kvBucket is the bucket B.
type kvBucket struct {
	jetstream.KeyValue
	j      *job
	config jetstream.KeyValueConfig
}

func (j *job) newKVBucket(config jetstream.KeyValueConfig) *kvBucket {
	config.Bucket = "B"
	created, err := j.js.CreateKeyValue(j.ctx(), config)
	require.NoError(j.t, err)
	return &kvBucket{KeyValue: created, j: j, config: config}
}

// put takes keys and values in turn.
func (b *kvBucket) put(pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		_, err := b.PutString(b.j.ctx(), pairs[i], pairs[i+1])
		require.NoError(b.j.t, err)
	}
}

func (b *kvBucket) makeAgain() {
	require.NoError(b.j.t, b.j.js.DeleteKeyValue(b.j.ctx(), "B"))
	*b = *b.j.newKVBucket(b.config)
}

// wipe removes a key's messages, and leaves no marker.
func (b *kvBucket) wipe(key string) {
	stream, err := b.j.js.Stream(b.j.ctx(), "KV_B")
	require.NoError(b.j.t, err)
	require.NoError(b.j.t, stream.Purge(b.j.ctx(), jetstream.WithPurgeSubject("$KV.B."+key)))
}

func (j *job) requireMirror(rows ...string) {
	j.t.Helper()
	j.flush("a.b")
	requireRows(j.t, objects(j.t, rows...), read[object](j, "scan", "a.b"), false)
}

// rowsOf returns what a table that keeps only the values with an even n has of the keys k0, k1 and so on.
func (b *kvBucket) rowsOf(keys int) (rows []string) {
	for i := range keys {
		entry, err := b.Get(b.j.ctx(), fmt.Sprint("k", i))
		if errors.Is(err, jetstream.ErrKeyNotFound) {
			continue
		}
		require.NoError(b.j.t, err)
		var value struct{ N int }
		if json.Unmarshal(entry.Value(), &value) == nil && value.N%2 == 0 {
			rows = append(rows, fmt.Sprintf(`{"_key":%q,"_revision":%d,"n":%d}`, entry.Key(), entry.Revision(), value.N))
		}
	}
	return rows
}

func (b *kvBucket) changeAtRandom(dice *rand.Rand, keys int) {
	t := b.j.t
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	key := fmt.Sprint("k", dice.IntN(keys))
	switch roll := dice.IntN(100); {
	case roll < 8:
		require.NoError(t, b.Delete(ctx, key))
	case roll < 12:
		require.NoError(t, b.Purge(ctx, key))
	case roll < 15:
		require.NoError(t, b.PurgeDeletes(ctx, jetstream.DeleteMarkersOlderThan(-1)))
	case roll < 19:
		b.wipe(key)
	case roll < 24:
		b.put(key, []string{"oops", `[{"n":2},{"n":4}]`, "{\"n\":2}\n{"}[dice.IntN(3)])
	case roll < 32:
		b.put(key, `{"n":1}`)
	default:
		b.put(key, fmt.Sprintf(`{"n":%d}`, 2*dice.IntN(1000)))
	}
}

func TestAMirrorAgreesWithItsBucket(t *testing.T) {
	t.Parallel()
	layouts := [][]string{nil, {mergeOnRead}, {mergeOnRead, "lakemill.write.format=parquet", "lakemill.partition-by=bucket(2,n)"}}
	for seed, layout := range layouts {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			const keys = 40
			dice := rand.New(rand.NewPCG(uint64(seed), 0))
			j := newJob(t)
			b := j.newKVBucket(jetstream.KeyValueConfig{History: uint8(1 + 2*(seed%2))})
			settings := append(layout, mirrorsB, mirrorKey+"transform.filter=event.n % 2 == 0", "lakemill.commit.interval=20ms")
			up := j.up(settings...)
			change := func() {
				for range 1 + dice.IntN(120) {
					b.changeAtRandom(dice, keys)
				}
			}

			for _, step := range dice.Perm(12) {
				change()
				switch step % 6 {
				case 0:
					up.kill()
					change()
					up = j.up(settings...)
				case 1:
					b.makeAgain()
					change()
				case 2:
					j.flush("a.b")
					j.run("rejects", "replay", "a.b")
				}
				j.requireMirror(b.rowsOf(keys)...)
			}
			j.requireLagOfMirror()
			j.requireChangesGive("a.b")
			require.Contains(t, j.run("audit", "a.b"), "0 missing")
			require.Zero(t, up.metric(`lakemill_miscounts_total{table="a.b"}`))
			j.requireAnnounced("a.b")
		})
	}
}

func (j *job) requireLagOfMirror() {
	require.Equal(j.t, new(0), j.awaitState("a.b", "ok").Lag)
}

func TestAnExpiredKeyLeavesItsMirrorWithOrWithoutAMarker(t *testing.T) {
	t.Parallel()
	for _, markerTTL := range []time.Duration{0, time.Minute} {
		t.Run(fmt.Sprint("markers for ", markerTTL), func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			b := j.newKVBucket(jetstream.KeyValueConfig{TTL: 2 * time.Second, LimitMarkerTTL: markerTTL})
			j.up(mirrorsB, "lakemill.commit.interval=50ms")
			eventually(t, "the row", func() bool {
				b.put("session", `{"n":1}`)
				j.flush("a.b")
				return len(read[object](j, "scan", "a.b")) == 1
			})
			eventually(t, "the row to go with no flush", func() bool { return len(read[object](j, "scan", "a.b")) == 0 })
			j.requireLagOfMirror()
			require.Empty(t, j.rejectReasons("a.b"))
		})
	}
}

func TestAMirrorFollowsItsBucketBackToABackup(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := j.newKVBucket(jetstream.KeyValueConfig{})
	b.put("changed", `{"n":1}`, "deleted", `{"n":2}`)
	backup := filepath.Join(j.dir, "backup")
	j.stopBus()
	require.NoError(t, os.CopyFS(backup, os.DirFS(j.options.StoreDir)))
	j.startBus()
	j.awaitConnection()

	up := j.up(mirrorsB)
	b.put("changed", `{"n":3}`, "added", `{"n":4}`)
	require.NoError(t, b.Delete(j.ctx(), "deleted"))
	j.requireMirror(`{"_key":"changed","_revision":3,"n":3}`, `{"_key":"added","_revision":4,"n":4}`)

	up.stop()
	j.stopBus()
	j.options.StoreDir = backup
	j.startBus()
	j.awaitConnection()
	j.up(mirrorsB)
	j.requireMirror(`{"_key":"changed","_revision":1,"n":1}`, `{"_key":"deleted","_revision":2,"n":2}`)
}

func TestAMirrorWaitsForAMissingBucketAndIsFilledAgainAfterADrop(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := j.newKVBucket(jetstream.KeyValueConfig{})
	b.put("old", "1")
	api := j.upWithAPI(mirrorsB, mirrorKey+"source.format=value")
	j.requireMirror(`{"_key":"old","_revision":1,"value":1}`)

	require.NoError(t, j.js.DeleteKeyValue(j.ctx(), "B"))
	eventually(t, "status to name the bucket", func() bool {
		return strings.Contains(j.status().Tables[0].Error, "the bucket B does not exist")
	})
	b = j.newKVBucket(jetstream.KeyValueConfig{})
	j.requireMirror()

	b.put("2026-01-01", "2", "member", "")
	j.requireMirror(`{"_key":"2026-01-01","_revision":1,"value":2}`, `{"_key":"member","_revision":2}`)
	api.ok("DELETE "+tableRoute("a.b"), "")
	j.requireMirror(`{"_key":"2026-01-01","_revision":1,"value":2}`, `{"_key":"member","_revision":2}`)

	// Here a commit is the first to meet the drop.
	api.ok("DELETE "+tableRoute("a.b"), "")
	b.put("member", "3")
	j.requireMirror(`{"_key":"2026-01-01","_revision":1,"value":2}`, `{"_key":"member","_revision":3,"value":3}`)
}

func TestAReplayLandsOnlyTheValuesThatTheBucketStillHas(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.env = []string{"LAKEMILL_HASH_KEY=" + hashKey}
	b := j.newKVBucket(jetstream.KeyValueConfig{History: 5})
	j.up(mirrorsB, mirrorKey+"transform.require.small=event.n < 10", mirrorKey+"transform.hash=email")
	b.put("kept", `{"n":1}`, "kept", `{"n":11,"email":"private"}`, "replaced", `{"n":12}`, "deleted", `{"n":13}`, "replaced", `{"n":2}`)
	require.NoError(t, b.Delete(j.ctx(), "deleted"))
	j.send("a.b", `{"_key":"published"}`)
	j.requireMirror(`{"_key":"replaced","_revision":5,"n":2}`)
	require.Len(t, j.rejectReasons("a.b"), 4)

	j.run("config", "unset", mirrorKey+"transform.require.small")
	j.run("rejects", "replay", "a.b")
	j.requireMirror(`{"_key":"replaced","_revision":5,"n":2}`, `{"_key":"kept","_revision":2,"n":11,"email":"`+hashOf("private")+`"}`)
	require.Equal(t, []string{"the table mirrors the bucket B, and takes nothing else; put the value there; " +
		"its body is not kept, since the table hashes or drops fields"}, j.rejectReasons("a.b"))
	require.Empty(t, j.filesWith("private"))

	j.fails(2, []string{"config", "set", mirrorKey + "source.kv=OTHER"}, "use a new table")
	const keyedByKey = "table.a.b.hoodie.datasource.write.recordkey.field=_key"
	j.fails(2, []string{"config", "unset", mirrorKey + "source.kv"}, "to end the mirror", keyedByKey)
	j.run("config", "set", keyedByKey)
	j.run("config", "unset", mirrorKey+"source.kv")
	b.put("kept", `{"n":20}`)
	j.requireMirror(`{"_key":"replaced","_revision":5,"n":2}`, `{"_key":"kept","_revision":2,"n":11,"email":"`+hashOf("private")+`"}`)
}

func TestAValueThatAHookRefusesLeavesNoOlderRow(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := j.newKVBucket(jetstream.KeyValueConfig{})
	j.up(mirrorsB, "qbeast.preCommitHook.quality=check", "lakemill.hook.quality.on-veto=reject",
		`qbeast.preCommitHook.quality.expr=!("forbidden" in columns)`)
	b.put("a", `{"n":1}`, "b", `{"n":2}`)
	j.flush("a.b")
	b.put("a", `{"n":3,"forbidden":true}`)
	j.requireMirror(`{"_key":"b","_revision":2,"n":2}`)
	require.Len(t, j.rejectReasons("a.b"), 1)
	j.requireLagOfMirror()
}

func TestARepairThatAHookRefusesBecomesRejects(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := j.newKVBucket(jetstream.KeyValueConfig{})
	j.up(mirrorsB, "qbeastPreCommitHook.quality=check", "lakemill.hook.quality.on-veto=reject",
		`qbeastPreCommitHook.quality.expr=!("forbidden" in columns)`, mirrorKey+"transform.filter=event.n == 1")
	b.put("a", `{"n":1}`, "b", `{"n":2,"forbidden":true}`, "c", `{"n":2}`, "left-out", `{"n":3}`)
	j.requireMirror(`{"_key":"a","_revision":1,"n":1}`)
	j.run("config", "set", mirrorKey+"transform.filter=event.n < 3")
	j.flush("a.b")
	require.Len(t, j.rejectReasons("a.b"), 2)

	replay := []string{"rejects", "replay", "a.b"}
	j.pasteAdvice(j.fails(1, replay).stderr)
	j.run(replay...)
	require.Equal(t, 3, j.describe("a.b").Rows)
}

func TestAMirrorThatRejectsEveryValueIsNotOK(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := j.newKVBucket(jetstream.KeyValueConfig{})
	j.up(mirrorsB)
	b.put("a", "not JSON")
	j.flush("a.b")
	require.Equal(t, "rejecting", j.status().Tables[0].State)
	b.put("a", `{"n":1}`)
	j.flush("a.b")
	require.Equal(t, "ok", j.status().Tables[0].State)
}

func TestAMirrorGetsBackTheRowsThatARollbackTook(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := j.newKVBucket(jetstream.KeyValueConfig{History: 5})
	api := j.upWithAPI(mirrorsB, optimistic)
	b.put("changed", `{"n":1}`, "deleted", `{"n":2}`)
	j.flush("a.b")
	before := j.describe("a.b").SnapshotID
	b.put("changed", `{"n":3}`, "added", `{"n":4}`)
	require.NoError(t, b.Delete(j.ctx(), "deleted"))
	rows := []string{`{"_key":"changed","_revision":3,"n":3}`, `{"_key":"added","_revision":4,"n":4}`}
	j.requireMirror(rows...)

	api.ok("POST "+tableRoute("a.b"), updates(moveRef("main", "branch", before)))
	j.requireMirror(rows...)

	// Here the writer commits on top of the rollback, before it compares.
	api.ok("POST "+tableRoute("a.b"), updates(moveRef("main", "branch", before)))
	b.put("later", `{"n":6}`)
	j.requireMirror(append(rows, `{"_key":"later","_revision":6,"n":6}`)...)
}

func TestAWiderFilterBringsTheValuesThatWereLeftOut(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := j.newKVBucket(jetstream.KeyValueConfig{})
	j.up(mirrorsB, mirrorKey+"transform.require.small=event.n < 10")
	j.run("config", "set", mirrorKey+"transform.filter=event.n % 4 == 0")
	b.put("a", `{"n":2}`, "odd", `{"n":3}`, "large", `{"n":12}`, "larger", `{"n":14}`, "deleted", `{"n":6}`)
	require.NoError(t, b.Delete(j.ctx(), "deleted"))
	j.requireMirror()
	require.Len(t, j.rejectReasons("a.b"), 1)

	j.run("config", "set", mirrorKey+"transform.filter=event.n % 2 == 0")
	j.requireMirror(`{"_key":"a","_revision":1,"n":2}`)
	require.Len(t, j.rejectReasons("a.b"), 2)

	// What is still left out or rejected makes no further commit.
	before := j.describe("a.b").SnapshotID
	j.run("config", "set", "lakemill.commit.interval=2s")
	j.flush("a.b")
	require.Equal(t, before, j.describe("a.b").SnapshotID)
}

func TestAMirrorsOwnColumnsKeepTheirTypes(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := j.newKVBucket(jetstream.KeyValueConfig{})
	j.up(mirrorsB)
	b.put("a", `{"n":2}`)
	j.flush("a.b")
	require.Contains(t, j.try("retype", "a.b", "_revision", "string").stderr, "compared with its bucket")
	require.Contains(t, j.try("retype", "a.b", "_key", "binary").stderr, "record key")
}
