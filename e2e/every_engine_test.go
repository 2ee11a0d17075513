//go:build interop

package e2e

// Four engines read two keyed tables while those take random upserts and deletes, are compacted and cleaned, and have
// their writer killed. One table lands as Parquet and is read itself. The other lands as Avro, and is read by its view.

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

const (
	parquetTable = "live.parquet"
	avroTable    = "live.avro"
	avroView     = "live.avro_ro"

	// The run goes on until each engine has seen leastStates states of each table, through leastKills kills.
	leastStates = 8
	leastKills  = 3
	// readGrace is how long a read may take. The run lasts longer, so that cleaning deletes files beside the readers.
	readGrace = 20 * time.Second
)

// upsertHistory draws messages, and knows the rows that follow from each number of them.
type upsertHistory struct {
	random *rand.Rand
	rows   map[int]string
	events int
	// after has, for the rows as spellRows gives them, how many messages lead to them.
	after map[string]int
}

// next returns a message of several events. Its last is an upsert with a new value, so no two states are alike.
func (h *upsertHistory) next() string {
	var lines []string
	for left := h.random.IntN(12); left >= 0; left-- {
		h.events++
		id := h.random.IntN(400)
		part := fmt.Sprint("p", h.random.IntN(2))
		if left > 0 && h.random.IntN(4) == 0 {
			delete(h.rows, id)
			lines = append(lines, fmt.Sprintf(`{"id":%d,"_hoodie_is_deleted":true}`, id))
			continue
		}
		h.rows[id] = fmt.Sprint(id, " ", part, " ", h.events)
		// Avro forbids the last name, so ClickHouse too needs the view.
		lines = append(lines, fmt.Sprintf(`{"id":%d,"part":%q,"v":%d,"odd-name":1}`, id, part, h.events))
	}
	h.after[strings.Join(slices.Sorted(maps.Values(h.rows)), "\n")] = len(h.after) + 1
	return strings.Join(lines, "\n")
}

func spellRows(rows []object) string {
	var lines []string
	for _, row := range rows {
		lines = append(lines, fmt.Sprint(row["id"], " ", row["part"], " ", row["v"]))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// engineRead returns the columns id, part and v of parquetTable or of avroView.
type engineRead func(j *job, table string) []object

// viewRecipe returns what `describe --sql` prints for the Avro table: the set-up, and the query of the view.
func viewRecipe(j *job, engine string) (setUp, query string) {
	recipe := j.run("describe", avroTable, "--sql", engine)
	query = lastLine(recipe)
	require.Contains(j.t, query, avroView)
	return strings.TrimSuffix(strings.TrimSpace(recipe), query), query
}

// pythonEngine takes an expression that gives the rows of `table` as a list of dicts.
func pythonEngine(j *job, engine, rows string) engineRead {
	python := newPyIceberg(j)
	setUp, query := viewRecipe(j, engine)
	python.ask(j.t, object{"code": setUp + query})
	return func(j *job, table string) []object {
		code := fmt.Sprintf("%simport json\ntable = catalog.load_table(%q)\nfor row in %s: print(json.dumps(row))", setUp, table, rows)
		return parseLines[object](j.t, python.ask(j.t, object{"code": code}).Text)
	}
}

func clickHouseEngine(j *job) engineRead {
	session := newClickHouse(j)
	setUp, query := viewRecipe(j, "clickhouse")
	session.ask(j.t, object{"query": strings.NewReplacer("ACCESS_KEY", accessKey, "SECRET_KEY", secretKey).Replace(setUp + query)})
	return func(j *job, table string) []object {
		if table == avroView {
			return session.run(j, "SELECT id, part, v FROM lakemill.`"+table+"`").Rows
		}
		return session.query(j, table, "SELECT id, part, v FROM %s").Rows
	}
}

func trinoEngine(server trino) engineRead {
	return func(j *job, table string) []object {
		server.t = j.t
		return server.query("SELECT id, part, v FROM " + table)
	}
}

// sightings has what each engine has read of each table, in order and without repeats.
type sightings struct {
	mu     sync.Mutex
	states map[sighter][]string
	reads  int
}

type sighter struct{ engine, table string }

func (s *sightings) add(by sighter, rows string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reads++
	s.states[by] = slices.Compact(append(s.states[by], rows))
}

// fewest is the least number of states that any of the engines has seen of either table.
func (s *sightings) fewest(engines map[string]engineRead) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	var counts []int
	for engine := range engines {
		counts = append(counts, len(s.states[sighter{engine, parquetTable}]), len(s.states[sighter{engine, avroView}]))
	}
	return slices.Min(counts)
}

// readUntilStopped has each engine read in a subtest of its own. The function that it returns waits for them.
func (s *sightings) readUntilStopped(t *testing.T, j *job, engines map[string]engineRead) (stop func()) {
	stopped := make(chan struct{})
	var readers sync.WaitGroup
	for engine, read := range engines {
		loop := func(t *testing.T) {
			for {
				for _, table := range []string{parquetTable, avroView} {
					s.add(sighter{engine, table}, spellRows(read(j.with(t), table)))
				}
				select {
				case <-stopped:
					return
				case <-time.After(300 * time.Millisecond):
				}
			}
		}
		readers.Go(func() { t.Run(engine, loop) })
	}
	return sync.OnceFunc(func() {
		close(stopped)
		readers.Wait()
	})
}

// everyEngineRun is the job under test. Engines use a gateway that is never killed, so every read must succeed.
type everyEngineRun struct {
	*job
	gateway  api
	lakemill *process
	history  upsertHistory
	kills    int
	// hadDeletes has the tables that were seen with delete files.
	hadDeletes map[string]bool
}

func startEveryEngineRun(t *testing.T) *everyEngineRun {
	j, _ := realJob(t)
	port := freePort(t)
	r := &everyEngineRun{job: j, gateway: api{t: t, url: "http://127.0.0.1:" + port}, hadDeletes: map[string]bool{}}
	r.history = upsertHistory{random: rand.New(rand.NewPCG(1, 2)), rows: map[int]string{}, after: map[string]int{}}
	r.lakemill = j.start("up", "--public-url", r.gateway.url, j.config(
		mergeOnRead, recordKey+"id", optimistic, "lakemill.partition-by=part", "lakemill.commit.interval=300ms",
		"self-optimizing.enabled=false", "self-optimizing.min-plan-interval=1000", "self-optimizing.rewrite-all-avro=true",
		"snapshot.keep.duration=1s", fmt.Sprint("lakemill.clean.grace=", readGrace), "table."+parquetTable+"."+landParquet,
		// Deletes are folded into files that stay, so that the view has position deletes.
		"table."+avroTable+".self-optimizing.fragment-ratio=1000000000",
		"table."+avroTable+".self-optimizing.major.trigger.duplicate-ratio=0.5"))
	j.start("gateway", "--http-port", port)
	r.publish()
	r.flushBoth()
	return r
}

func (r *everyEngineRun) publish() {
	message := r.history.next()
	r.send(parquetTable, message)
	r.send(avroTable, message)
}

func (r *everyEngineRun) flushBoth() {
	r.flush(parquetTable)
	r.flush(avroTable)
}

// step publishes for a moment, and then may kill lakemill or have it compact.
func (r *everyEngineRun) step() {
	dice := r.history.random
	for range 5 + dice.IntN(10) {
		r.publish()
		time.Sleep(50 * time.Millisecond)
	}
	for _, table := range []string{parquetTable, avroView} {
		summary := r.gateway.do("GET "+tableRoute(table), "").text
		r.hadDeletes[table] = r.hadDeletes[table] || strings.Count(summary, `"total-delete-files"`) > strings.Count(summary, `"total-delete-files":"0"`)
	}
	switch dice.IntN(8) {
	case 0:
		r.lakemill.kill()
		r.lakemill = r.start("up", "--public-url", r.gateway.url)
		r.kills++
	case 1:
		r.run("optimize", []string{parquetTable, avroTable}[dice.IntN(2)])
	}
}

// committedPrefixes returns the numbers of messages that the table had taken at its commits.
func (r *everyEngineRun) committedPrefixes(table string) map[int]bool {
	prefixes := map[int]bool{}
	taken := 0
	for _, commit := range r.requireAnnounced(table) {
		if commit.Origin == events.OriginWriter {
			taken += int(*commit.Source.Messages)
			prefixes[taken] = true
		}
	}
	return prefixes
}

// requireCommittedStates requires that each engine saw only the model's rows at commits, and never went back.
func (r *everyEngineRun) requireCommittedStates(seen *sightings) {
	committed := map[string]map[int]bool{parquetTable: r.committedPrefixes(parquetTable), avroView: r.committedPrefixes(avroTable)}
	for by, states := range seen.states {
		last := 0
		for _, rows := range states {
			messages, known := r.history.after[rows]
			require.True(r.t, known, "%v read rows that the model never had:\n%s", by, rows)
			require.True(r.t, committed[by.table][messages], "%v read the rows after %d messages, where no commit ends", by, messages)
			require.Greater(r.t, messages, last, "%v went back", by)
			last = messages
		}
	}
}

func TestInteropEveryEngineReadsACommitDuringUpserts(t *testing.T) {
	r := startEveryEngineRun(t)
	server := newTrino(r.job, parquetTable)
	engines := map[string]engineRead{
		"pyiceberg":  pythonEngine(r.job, "pyiceberg", "table.scan().to_arrow().to_pylist()"),
		"polars":     pythonEngine(r.job, "polars", "polars.scan_iceberg(table).collect().to_dicts()"),
		"clickhouse": clickHouseEngine(r.job),
		"trino":      trinoEngine(server),
	}
	for engine, read := range engines {
		require.Empty(t, read(r.job, avroView), "%s before the first conversion", engine)
	}
	r.run("optimize", avroTable)
	r.run("config", "set", "self-optimizing.enabled=true")

	seen := &sightings{states: map[sighter][]string{}}
	stopReaders := seen.readUntilStopped(t, r.job, engines)
	defer stopReaders()
	began := time.Now()
	for !t.Failed() && (seen.fewest(engines) < leastStates || r.kills < leastKills || time.Since(began) < readGrace*3/2) {
		require.Less(t, time.Since(began), 4*patience, "some engine has seen only %d states of a table", seen.fewest(engines))
		r.step()
	}
	stopReaders()
	t.Logf("%d reads and %d kills during %d events", seen.reads, r.kills, r.history.events)
	r.flushBoth()
	r.requireCommittedStates(seen)
	require.Equal(t, map[string]bool{parquetTable: true, avroView: true}, r.hadDeletes)

	// With no further event or command, the view catches up.
	isNewest := func(rows []object) bool { return r.history.after[spellRows(rows)] == len(r.history.after) }
	eventually(t, "the view to catch up", func() bool { return isNewest(engines["pyiceberg"](r.job, avroView)) })
	trinoChangesNothingThroughTheView(r, server)
	for engine, read := range engines {
		require.True(t, isNewest(read(r.job, parquetTable)), engine)
		require.True(t, isNewest(read(r.job, avroView)), engine)
	}

	// The first attempt drops the tables, and then misses the view.
	_, _ = server.try("DROP SCHEMA live CASCADE")
	require.Empty(t, server.query("SHOW TABLES FROM live"))
	server.query("DROP SCHEMA live CASCADE")
}

func trinoChangesNothingThroughTheView(r *everyEngineRun, server trino) {
	require.ElementsMatch(r.t, []object{{"Table": "avro"}, {"Table": "avro_ro"}, {"Table": "parquet"}}, server.query("SHOW TABLES FROM live"))
	// A statement would fail with other words if the view moved under it. The second plan has nothing left to rewrite.
	r.run("config", "set", "self-optimizing.enabled=false")
	r.run("optimize", avroTable)
	r.run("optimize", avroTable)
	for _, statement := range []string{"DELETE FROM %s WHERE id < 200", "INSERT INTO %s (id) VALUES (1)", "DROP TABLE %s"} {
		_, failure := server.try(fmt.Sprintf(statement, avroView))
		require.Contains(r.t, failure, "read-only view", statement)
	}

	// To the view, the files of a later commit are orphans.
	r.publish()
	r.flushBoth()
	impatient := trino{server.with("X-Trino-Session", "lakemill.remove_orphan_files_min_retention=0s")}
	impatient.query("ALTER TABLE " + avroView + " EXECUTE remove_orphan_files(retention_threshold => '0s')")
	r.run("verify", avroTable)
	r.run("optimize", avroTable)
}

// ClickHouse is told the table's own location for the view, so its maintenance reaches the table's files.
func TestInteropClickHouseTakesNoRowsFromATableThroughItsView(t *testing.T) {
	j, _ := realJob(t)
	j.up(mergeOnRead, recordKey+"id", "lakemill.commit.interval=1h", "self-optimizing.enabled=false")
	// Avro forbids the name, so the recipe is for the view.
	j.commit(avroTable, `{"id":0,"odd-name":1}`)
	j.run("optimize", avroTable)
	j.commit(avroTable, `{"id":0}`, `{"id":1}`)

	session := newClickHouse(j)
	setUp, _ := viewRecipe(j, "clickhouse")
	session.ask(t, object{"query": strings.NewReplacer("ACCESS_KEY", accessKey, "SECRET_KEY", secretKey).Replace(setUp)})
	session.ask(t, object{"query": "SET allow_insert_into_iceberg = 1, allow_iceberg_remove_orphan_files = 1, iceberg_orphan_files_older_than_seconds = 0"})
	// ClickHouse counts a file's age in whole seconds.
	time.Sleep(time.Second)
	view := "lakemill.`" + avroView + "`"
	require.Contains(t, session.ask(t, object{"query": "ALTER TABLE " + view + " EXECUTE remove_orphan_files()"}).Text, "deleted_")
	j.requireIDs(avroTable, 2)

	j.run("optimize", avroTable, "--full")
	require.NoError(t, checkIDs(session.run(j, "SELECT id FROM "+view).Rows, 2))
}
