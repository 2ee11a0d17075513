package e2e

// The model test's erasures.

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/johannesboyne/gofakes3"
	"github.com/stretchr/testify/require"
)

func (r *productRun) erase() {
	r.eraseWith(func(args []string) { r.run(args...) })
}

// killWhileErasing kills lakemill at one of the erasure's changes to the store, and then runs the command again.
func (r *productRun) killWhileErasing() {
	r.eraseWith(func(args []string) {
		victim := r.lakemill
		var left atomic.Int64
		left.Store(int64(r.between(1, 40)))
		r.note("at change number %d of the store", left.Load())
		r.store.set(func(w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
			changes := request.Method == http.MethodPut || request.Method == http.MethodDelete
			if changes && left.Add(-1) == 0 {
				victim.kill()
			}
			pass(w)
		})
		first := spawn(r.t, r.command(args...))
		eventually(r.t, "the kill or the erasure's end", func() bool { return !victim.running() || !first.running() })
		if !victim.running() {
			r.outcome("SIGKILL came during an erasure")
		}
		first.kill()
		r.killLakemill()
		r.store.set(nil)
		r.startLakemill()
		r.run(args...)
	})
}

// eraseWith erases one or two rows by their ids, and so on a keyed table every version of their keys.
func (r *productRun) eraseWith(run func(args []string)) {
	table := r.anyTable()
	r.withRows(table)
	keys := slices.Sorted(maps.Keys(table.rows))
	r.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	keys = keys[:min(len(keys), r.between(1, 2))]
	var ids []string
	for _, key := range keys {
		ids = append(ids, fmt.Sprint(table.rows[key].row["id"]))
	}
	args := []string{"erase", table.name, "--yes", "--where", "row.id in [" + strings.Join(ids, ", ") + "]"}
	r.note("lakemill %s", strings.Join(args, " "))
	run(args)

	table.erase(keys, ids)
	stored := r.check(table, nil)
	r.requireHistoryWithout(table, stored)
	r.requireNoFileWith(table, stored, ids)
	r.publishGood()
}

// erase takes some keys out of the table's past too. In a table with no record key, a duplicate has its row's id.
func (t *productTable) erase(keys, ids []string) {
	contents := []productContent{t.productContent}
	for _, checkpoint := range t.checkpoints {
		contents = append(contents, checkpoint.content)
	}
	for _, content := range contents {
		for _, key := range keys {
			delete(content.rows, key)
			delete(content.deletedAt, key)
		}
	}
	t.rejects = slices.DeleteFunc(t.rejects, func(event *productEvent) bool {
		return t.keyed && slices.Contains(keys, fmt.Sprint(event.row["key"])) || slices.Contains(ids, fmt.Sprint(event.row["id"]))
	})
}

// requireHistoryWithout requires that each snapshot which a check has read, and the metadata still has, equals the model.
func (r *productRun) requireHistoryWithout(table *productTable, stored *lakeTable) {
	for _, checkpoint := range table.checkpoints {
		if then := r.readAt(table, stored, checkpoint.snapshotID); then != nil {
			model := productTable{productContent: checkpoint.content, textColumns: table.textColumns}
			r.requireNone(model.compareRows(then.namedRows()), fmt.Sprintf("after an erasure, the snapshot %d differs", checkpoint.snapshotID))
			r.outcomes.add("an earlier snapshot equalled the model after an erasure")
		}
	}
}

// requireNoFileWith reads each data file that lakemill has written for a table, whether or not a snapshot has it.
func (r *productRun) requireNoFileWith(table *productTable, stored *lakeTable, ids []string) {
	bucket, folder := splitS3(stored.Location + "/data/")
	listed, err := r.bucket.backend.ListBucket(bucket, &gofakes3.Prefix{HasPrefix: true, Prefix: folder}, gofakes3.ListBucketPage{})
	require.NoError(r.t, err)
	column, _ := stored.schema().FindFieldByName("id")
	for _, object := range listed.Contents {
		name := strings.TrimPrefix(object.Key, folder)
		data, err := r.bucket.get(stored.Location + "/data/" + name)
		isOwn := strings.HasPrefix(name, "writer") || strings.HasPrefix(name, "upkeep")
		// Cleaning may have taken the file since the listing.
		if err != nil || !isOwn {
			continue
		}
		decode := readParquetValues
		if strings.HasSuffix(name, ".avro") {
			decode = readAvroValues
		}
		rows, err := decode(data)
		require.NoError(r.t, err, name)
		for _, row := range rows {
			require.NotContains(r.t, ids, fmt.Sprint(row[column.ID]), "%s of %s has an erased row", name, table.name)
		}
	}
}
