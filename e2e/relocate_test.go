package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"
)

// withDisk lets the outside reader follow file:// URLs too.
type withDisk struct{ gofakes3.Backend }

func (b withDisk) GetObject(bucket, key string, part *gofakes3.ObjectRangeRequest) (*gofakes3.Object, error) {
	if bucket != "file:" {
		return b.Backend.GetObject(bucket, key, part)
	}
	file, err := os.Open(key)
	return &gofakes3.Object{Contents: file}, err
}

// contents returns all objects of a warehouse, on the fake S3 or on disk, by key.
func (b lakeBucket) contents(t testing.TB, place string) map[string][]byte {
	var keys []string
	if folder, onDisk := strings.CutPrefix(place, "file://"); onDisk {
		require.NoError(t, fs.WalkDir(os.DirFS(folder), ".", func(key string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				keys = append(keys, key)
			}
			return err
		}))
	} else {
		bucket, prefix := splitS3(place + "/")
		listed, err := b.backend.ListBucket(bucket, &gofakes3.Prefix{HasPrefix: true, Prefix: prefix}, gofakes3.ListBucketPage{})
		require.NoError(t, err)
		for _, entry := range listed.Contents {
			keys = append(keys, strings.TrimPrefix(entry.Key, prefix))
		}
	}
	all := map[string][]byte{}
	for _, key := range keys {
		var err error
		all[key], err = b.get(place + "/" + key)
		require.NoError(t, err)
	}
	return all
}

func (b lakeBucket) copy(t testing.TB, from, to string) {
	for key, data := range b.contents(t, from) {
		if path, onDisk := strings.CutPrefix(to+"/"+key, "file://"); onDisk {
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, data, 0o644))
			continue
		}
		bucket, object := splitS3(to + "/" + key)
		headers := map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}
		_, err := b.backend.PutObject(bucket, object, headers, bytes.NewReader(data), int64(len(data)), nil)
		require.NoError(t, err)
	}
}

func (b lakeBucket) remove(t testing.TB, place string) {
	if folder, onDisk := strings.CutPrefix(place, "file://"); onDisk {
		require.NoError(t, os.RemoveAll(folder))
		return
	}
	for key := range b.contents(t, place) {
		_, err := b.backend.DeleteObject(splitS3(place + "/" + key))
		require.NoError(t, err)
	}
}

func (b lakeBucket) move(t testing.TB, from, to string) {
	b.copy(t, from, to)
	b.remove(t, from)
}

// readPlace reads a table's newest version with no service. It returns nil if there is no such table.
func readPlace(t testing.TB, b lakeBucket, place, table string) *lakeTable {
	contents := b.contents(t, place)
	var newest int
	var text []byte
	for key, data := range contents {
		var version int
		_, err := fmt.Sscanf(key, strings.Replace(table, ".", "/", 1)+"/metadata/v%d.metadata.json", &version)
		if err == nil && version > newest {
			newest = version
			text = data
		}
	}
	if text == nil {
		return nil
	}
	var stored lakeTable
	require.NoError(t, json.Unmarshal(text, &stored))
	require.NoError(t, stored.load(b))
	requireExactManifests(t, b, &stored)
	return &stored
}

// requireExactManifests checks what engines rely on, and the outside reader does not: sizes, and the bounds of paths.
func requireExactManifests(t testing.TB, b lakeBucket, table *lakeTable) {
	entries, err := table.liveEntries(b)
	require.NoError(t, err)
	sizes := map[string]int64{}
	for _, manifest := range table.manifests {
		sizes[manifest.FilePath()] = manifest.Length()
	}
	for _, entry := range entries {
		file := entry.DataFile()
		sizes[file.FilePath()] = file.FileSizeBytes()
		lower, bounded := file.LowerBoundValues()[deletedPathID]
		if file.ContentType() != iceberg.EntryContentPosDeletes || !bounded {
			continue
		}
		deletes, err := table.readEntry(b, entry)
		require.NoError(t, err)
		for _, row := range deletes {
			path := fmt.Sprint(row.values[deletedPathID])
			require.LessOrEqual(t, string(lower), path)
			require.GreaterOrEqual(t, string(file.UpperBoundValues()[deletedPathID]), path)
		}
	}
	for url, size := range sizes {
		data, err := b.get(url)
		require.NoError(t, err)
		require.Len(t, data, int(size), url)
	}
}

// rowsOfEverySnapshot reads each snapshot of each metadata file: of tables, views and dropped tables.
func rowsOfEverySnapshot(t *testing.T, b lakeBucket, place string) map[string][]productRow {
	all := map[string][]productRow{}
	for key, data := range b.contents(t, place) {
		if !strings.HasSuffix(key, ".metadata.json") {
			continue
		}
		var version lakeTable
		require.NoError(t, json.Unmarshal(data, &version))
		for _, snapshot := range version.Snapshots {
			at := version
			at.CurrentSnapshotID = snapshot.ID
			require.NoError(t, at.load(b), key)
			requireExactManifests(t, b, &at)
			all[fmt.Sprint(key, " ", snapshot.ID)] = at.namedRows()
		}
	}
	return all
}

// mentions returns the keys of the objects that have a text, once they are decoded.
func mentions(t *testing.T, contents map[string][]byte, text string) (keys []string) {
	for key, data := range contents {
		decoded := string(data)
		switch {
		case strings.Contains(key, "/data/") && filepath.Ext(key) == ".parquet":
			values, err := readParquetValues(data)
			require.NoError(t, err, key)
			decoded += fmt.Sprint(values)
		case filepath.Ext(key) == ".avro":
			reader, err := goavro.NewOCFReader(bytes.NewReader(data))
			require.NoError(t, err, key)
			for reader.Scan() {
				record, err := reader.Read()
				require.NoError(t, err, key)
				decoded += fmt.Sprintf("%s", record)
			}
		}
		if strings.Contains(decoded, text) {
			keys = append(keys, key)
		}
	}
	return keys
}

// writeEveryKindOfPath leaves position and equality deletes, a view, partition statistics, an archive, a tag and a dropped table.
func writeEveryKindOfPath(j *job) {
	up := j.up(optimistic, "self-optimizing.enabled=false", "table.a.parts.lakemill.partition-by=group",
		"table.a.parts.lakemill.snapshot.max-count=2",
		"table.a.pos."+mergeOnRead, "table.a.pos."+recordKey+"id", "table.a.pos."+landParquet,
		"table.a.eq."+mergeOnRead, "table.a.eq."+recordKey+"id")
	for round := range 4 {
		j.commit("a.parts", fmt.Sprintf(`{"id":%d,"group":%d}`, round, round%2))
		j.commit("a.pos", numbered(round, round+3)...)
		j.commit("a.eq", numbered(round, round+3)...)
	}
	j.run("optimize", "a.parts", "--full")
	j.run("optimize", "a.eq")
	j.commit("a.eq", numbered(0, 1)...)
	tag := `{"requirements":[],"updates":[{"action":"set-snapshot-ref","ref-name":"kept","type":"tag","snapshot-id":%s}]}`
	api{t: j.t, url: up.httpURL()}.ok("POST "+tableRoute("a.pos"), fmt.Sprintf(tag, j.describe("a.pos").SnapshotID))
	j.commit("a.gone", numbered(0, 1)...)
	j.run("drop", "a.gone", "--yes")
	eventually(j.t, "an archive", func() bool { return len(j.filesUnder("_lakemill/log/a/parts")) > 0 })

	j.fails(1, []string{"relocate", "--warehouse", j.warehouse}, "stop every lakemill service")
	up.stop()
}

func TestARelocatedWarehouseIsReadWithTheOldOneGone(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	writeEveryKindOfPath(j)
	home := "file://" + j.warehouse
	b := lakeBucket{withDisk{s3mem.New()}}
	require.NoError(t, b.backend.CreateBucket("lake"))
	store := j.gateTo(gofakes3.New(b.backend).Server())
	rows := rowsOfEverySnapshot(t, b, home)
	original := b.contents(t, home)
	require.Contains(t, strings.Join(mentions(t, original, home), " "), "a/pos/data/")

	onS3 := j.warehouse
	j.fails(2, []string{"relocate", "--warehouse", onS3}, "has no warehouse")
	b.copy(t, home, onS3)
	j.fails(1, []string{"verify", "a.pos", "--warehouse", onS3}, "its metadata names "+home, "lakemill relocate --warehouse "+onS3)

	// Each run fails after a few more writes.
	var writes atomic.Int32
	store.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		if r.Method == http.MethodPut && writes.Add(1) > 12 {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		pass(w)
	})
	j.fails(1, []string{"relocate", "--warehouse", onS3}, "run it again")
	writes.Store(0)
	j.fails(1, []string{"table-writer", "--http-port=0", "--warehouse", onS3}, "has not finished")
	eventually(t, "relocate to finish", func() bool {
		writes.Store(0)
		return j.try("relocate", "--warehouse", onS3).status == 0
	})
	store.set(nil)
	require.Equal(t, original, b.contents(t, home))
	b.remove(t, home)
	require.Empty(t, mentions(t, b.contents(t, onS3), home))
	require.Equal(t, rows, rowsOfEverySnapshot(t, b, onS3))
	require.NotContains(t, j.run("relocate", "--warehouse", onS3), "rewritten")

	// The key index on the writer's disk still has the old paths.
	up := j.start("up")
	j.fails(1, []string{"relocate", "--warehouse", onS3}, "are using "+onS3)
	j.commit("a.pos", numbered(0, 7)...)
	up.stop()
	j.warehouse = filepath.Join(j.dir, "back again")
	b.move(t, onS3, "file://"+j.warehouse)
	j.run("relocate", "--warehouse", j.warehouse)
	require.Empty(t, mentions(t, b.contents(t, "file://"+j.warehouse), onS3))
	for table, count := range map[string]int{"a.parts": 4, "a.pos": 7, "a.eq": 6} {
		require.Len(t, readPlace(t, b, "file://"+j.warehouse, table).rows, count)
		j.run("verify", table, "--warehouse", j.warehouse)
	}
}

func TestACopyThatWasWrittenToAndMovedAgainIsRelocated(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := lakeBucket{withDisk{}}
	up := j.up(mergeOnRead, recordKey+"id", landParquet, "self-optimizing.enabled=false")
	j.commit("a.t", numbered(0, 3)...)
	up.stop()
	moveTo := func(name string) {
		next := filepath.Join(j.dir, name)
		require.NoError(t, os.Rename(j.warehouse, next))
		j.warehouse = next
	}

	moveTo("second")
	up = j.start("up")
	j.commit("a.t", numbered(2, 5)...)
	require.Contains(t, j.awaitState("a.t", "ok").Notices[0], "lakemill relocate")
	lost := strings.Replace(j.describe("a.t").FileList[0].Path, "file://"+j.dir+"/warehouse", j.dir+"/third", 1)
	up.stop()

	moveTo("third")
	require.NoError(t, os.Rename(lost, j.dir+"/aside"))
	j.fails(1, []string{"relocate", "--warehouse", j.warehouse}, "lacks 1 file", lost)
	require.NoError(t, os.Rename(j.dir+"/aside", lost))
	j.run("relocate", "--warehouse", j.warehouse)
	require.Len(t, readPlace(t, b, "file://"+j.warehouse, "a.t").rows, 5)
	j.run("verify", "a.t", "--warehouse", j.warehouse)
}

func TestWhatEachReleaseWroteOpensWholeInAnotherPlace(t *testing.T) {
	t.Parallel()
	folders, _ := filepath.Glob(storedWarehouses + "/*")
	require.NotEmpty(t, folders)
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			j := newJob(t)
			require.NoError(t, os.CopyFS(j.warehouse, os.DirFS(folder)))
			j.fails(1, []string{"verify", "a.keyed", "--warehouse", j.warehouse}, "lakemill relocate")
			j.run("relocate", "--warehouse", j.warehouse)
			require.Len(t, readPlace(t, lakeBucket{withDisk{}}, "file://"+j.warehouse, "a.parquet").rows, 3)
			requireOpensWholeAndWritesOn(j)
		})
	}
}

func TestTheArchivedSnapshotsOfAnErasedTableAreRelocated(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up("lakemill.snapshot.max-count=2", "self-optimizing.enabled=false")
	for round := range 5 {
		j.commit("a.t", eventOf(person, round, ""), eventOf("other", round, ""))
	}
	eventually(t, "an archive", func() bool { return len(j.filesUnder("_lakemill/log/a/t/*")) > 0 })
	j.erase("a.t", fmt.Sprintf("row.user == %q", person))
	up.stop()
	history := j.history("a.t")

	old := j.warehouse
	j.warehouse = filepath.Join(j.dir, "moved")
	require.NoError(t, os.Rename(old, j.warehouse))
	j.run("relocate", "--warehouse", j.warehouse)
	j.requireHistory("a.t", history)
	for _, key := range mentions(t, lakeBucket{withDisk{}}.contents(t, "file://"+j.warehouse), old) {
		require.Contains(t, key, "_lakemill/erasures/", "only the erasure's report tells of the past")
	}
}
