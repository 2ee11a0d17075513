package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	mergeOnRead = "hoodie.table.type=MERGE_ON_READ"
	landParquet = "lakemill.write.format=parquet"
	recordKey   = "hoodie.datasource.write.recordkey.field="
	ordering    = "hoodie.datasource.write.precombine.field="
	hudiFields  = "hoodie.datasource.write.partitionpath.field="
)

// shape is one way to key a table. laterSetting is set halfway through a run.
type shape struct {
	settings                         []string
	ordered, perPartition, nestedKey bool
	laterSetting                     string
}

func modelShapes() (shapes []shape) {
	for _, kind := range []string{"hoodie.table.type=COPY_ON_WRITE", mergeOnRead} {
		shapes = append(shapes,
			shape{settings: []string{kind}},
			shape{settings: []string{kind, recordKey + "k.id,tag", "lakemill.partition-by=part"}, nestedKey: true},
			shape{settings: []string{kind, ordering + "rev", "lakemill.partition-by=part"}, ordered: true, laterSetting: "lakemill.partition-by=bucket(2,rev)"},
			shape{settings: []string{kind, ordering + "rev", hudiFields + "part"}, ordered: true, perPartition: true})
	}
	return append(shapes,
		shape{
			settings: []string{mergeOnRead, landParquet, ordering + "rev", "lakemill.partition-by=part"}, ordered: true,
			laterSetting: "lakemill.partition-by=bucket(2,rev)",
		},
		shape{settings: []string{mergeOnRead, hudiFields + "part"}, perPartition: true, laterSetting: landParquet})
}

// model is a plain map that gets the same events as a table.
type model struct {
	shape
	j      *job
	table  string
	random *rand.Rand
	sent   int
	// versions has each key's last winning event, which may be a delete.
	versions map[string]modelEvent
}

type modelEvent struct {
	text    string
	rev     int
	deleted bool
}

func newModel(j *job, table string, seed uint64, s shape) *model {
	args := []string{"config", "set"}
	for _, setting := range append([]string{recordKey + "id,tag", "self-optimizing.enabled=false"}, s.settings...) {
		args = append(args, "table."+table+"."+setting)
	}
	j.run(args...)
	return &model{shape: s, j: j, table: table, random: rand.New(rand.NewPCG(seed, 7)), versions: map[string]modelEvent{}}
}

// send publishes some events. The partition column appears only after the first few.
func (m *model) send() {
	var bodies []string
	for range 1 + m.random.IntN(25) {
		m.sent++
		key, part := fmt.Sprintf(`"k":{"id":%d},"id":%[1]d,"tag":"t%d"`, m.random.IntN(20)-5, m.random.IntN(2)), "null"
		if n := m.random.IntN(3); n > 0 && m.sent > 30 {
			part = fmt.Sprintf(`"p%d"`, n)
		}
		e := modelEvent{rev: m.sent/20 + m.random.IntN(6), deleted: m.random.IntN(4) == 0 && m.sent > 1}
		e.text = fmt.Sprintf(`{%s,"part":%s,"rev":%d,"v":%d}`, key, part, e.rev, m.sent)
		bodies = append(bodies, strings.Replace(e.text, "{", map[bool]string{false: "{", true: `{"_hoodie_is_deleted":true,`}[e.deleted], 1))
		if m.perPartition {
			key += part
		}
		if old, known := m.versions[key]; !known || !m.ordered || e.rev >= old.rev {
			m.versions[key] = e
		}
	}
	m.j.send(m.table, bodies...)
}

func (m *model) rows() []object {
	var texts []string
	for _, e := range m.versions {
		if !e.deleted {
			texts = append(texts, e.text)
		}
	}
	return objects(m.j.t, texts...)
}

func (m *model) require(got []object) {
	m.j.t.Helper()
	requireRows(m.j.t, m.rows(), got, false)
}

func TestAKeyedTableEqualsAMap(t *testing.T) {
	t.Parallel()
	for seed, s := range modelShapes() {
		t.Run(strings.Join(s.settings, " "), func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			up := j.up("lakemill.commit.interval=15ms", "self-optimizing.min-plan-interval=40", "self-optimizing.minor.trigger.file-count=3", "lakemill.snapshot.max-count=12")
			m := newModel(j, "a.b", uint64(seed), s)
			set := func(setting string) { j.run("config", "set", "table.a.b."+setting) }
			set("self-optimizing.enabled=true")
			for step := range 40 {
				m.send()
				switch n := m.random.IntN(12); {
				case step == 20 && s.laterSetting != "":
					set(s.laterSetting)
				case n < 2:
					time.Sleep(time.Duration(m.random.IntN(40)) * time.Millisecond)
					if up.kill(); n == 0 {
						require.NoError(t, os.RemoveAll(filepath.Join(j.dir, "data", "scratch")))
					}
					up = j.start("up")
				case n == 2 && step > 5:
					j.flush("a.b")
					m.send()
					j.run("optimize", "a.b")
				case n == 3:
					// With no file a fragment and none rewritten for its deletes, those are only folded.
					set([]string{"self-optimizing.fragment-ratio=8", "self-optimizing.fragment-ratio=1000000000"}[m.random.IntN(2)])
					set([]string{"self-optimizing.major.trigger.duplicate-ratio=0.1", "self-optimizing.major.trigger.duplicate-ratio=1"}[m.random.IntN(2)])
				case n < 9 || step == 39:
					j.flush("a.b")
					m.require(read[object](j, "scan", "a.b"))
					require.Len(t, m.rows(), j.describe("a.b").Rows)
				}
			}
			j.flush("a.b")
			m.require(read[object](j, "scan", "a.b"))
			j.run("verify", "a.b")

			// A copy that is fed by `scan --added` alone ends up the same.
			copied := map[string]object{}
			for _, c := range j.requireAnnounced("a.b") {
				if c.AddedRows == 0 {
					continue
				}
				for _, row := range read[object](j, "scan", "a.b", "--added", c.SnapshotID) {
					key := fmt.Sprint(map[bool]any{false: row["id"], true: row["k"]}[s.nestedKey], " ", row["tag"], map[bool]any{true: row["part"]}[s.perPartition])
					if _, had := copied[key]; row["_hoodie_is_deleted"] == true {
						require.True(t, had, key)
						delete(copied, key)
					} else {
						copied[key] = row
					}
				}
			}
			m.require(slices.Collect(maps.Values(copied)))
		})
	}
}
