package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// sourceTable is a model of a table in PostgreSQL, with the events that Debezium would send for it.
type sourceTable struct {
	random *rand.Rand
	rows   map[int]sourceRow
	lsn    int
	// textKey and textCount say whether ALTER TABLE has made those columns text.
	textKey, textCount bool
	// unsent are the events that have not been published yet, and emitted all that there have been.
	unsent, emitted []sourceEvent
}

// sourceRow has a body that is large, so an update that does not change it leaves it out.
type sourceRow struct {
	count int
	body  string
	lsn   int
}

type sourceEvent struct{ body, oldKey string }

func numberOrText(n int, text bool) string {
	if text {
		return strconv.Quote(strconv.Itoa(n))
	}
	return strconv.Itoa(n)
}

func (s *sourceTable) keyOf(id int) string { return `{"id":` + numberOrText(id, s.textKey) + `}` }

func (s *sourceTable) emit(op, before, after, oldKey string) {
	columns := "id int, count int, body text"
	if s.textKey {
		columns = strings.Replace(columns, "id int", "id text", 1)
	}
	if s.textCount {
		columns = strings.Replace(columns, "count int", "count text", 1)
	}
	event := sourceEvent{body: changedAt(s.lsn, columns, op, before, after), oldKey: oldKey}
	s.unsent = append(s.unsent, event)
	s.emitted = append(s.emitted, event)
}

// repeat sends some events again, as Debezium does after a restart. They may be from before an ALTER TABLE.
func (s *sourceTable) repeat() {
	const most = 10
	again := s.emitted[s.random.IntN(len(s.emitted)):]
	s.unsent = append(s.unsent, again[:min(most, len(again))]...)
}

func (s *sourceTable) rowJSON(id int, body string) string {
	return fmt.Sprintf(`{"id":%s,"count":%s,"body":%s}`, numberOrText(id, s.textKey), numberOrText(s.rows[id].count, s.textCount), body)
}

// step runs one statement.
func (s *sourceTable) step() {
	s.lsn++
	id := s.random.IntN(8)
	other := s.random.IntN(8)
	row, exists := s.rows[id]
	_, taken := s.rows[other]
	row.count++
	row.lsn = s.lsn

	switch choice := s.random.IntN(8); {
	case !exists || choice < 2:
		row.body = fmt.Sprint("written at ", s.lsn)
		s.rows[id] = row
		s.emit("u", "", s.rowJSON(id, strconv.Quote(row.body)), "")
	case choice < 4:
		s.rows[id] = row
		s.emit("u", "", s.rowJSON(id, placeholder), "")
	default:
		delete(s.rows, id)
		s.emit("d", s.keyOf(id), "", "")
		s.unsent = append(s.unsent, sourceEvent{})
		if !taken {
			s.rows[other] = row
			s.emit("c", "", s.rowJSON(other, placeholder), s.keyOf(id))
		}
	}
}

func (s *sourceTable) wantedRows(t *testing.T) (rows []string) {
	for _, id := range slices.Sorted(maps.Keys(s.rows)) {
		body, err := json.Marshal(s.rows[id].body)
		require.NoError(t, err)
		rows = append(rows, fmt.Sprintf(`%s,"source":{"lsn":%d}}`, strings.TrimSuffix(s.rowJSON(id, string(body)), "}"), s.rows[id].lsn))
	}
	return rows
}

// Commits, compactions and kills fall between any two events, also between the halves of a change of key. Some events come twice.
func TestATableOfDebeziumsEventsEqualsItsDatabase(t *testing.T) {
	const table, rounds, statements = "a.b", 3, 30
	seed := productSeeds(t)[0]
	eachKeyedKind(t, func(t *testing.T, j *job, kind string) {
		t.Log("SEED =", seed)
		random := rand.New(rand.NewPCG(seed, uint64(len(kind))))
		source := &sourceTable{random: random, rows: map[int]sourceRow{}}
		up := j.up(debezium, recordKey+"id", ordering+"source.lsn", kind, "lakemill.commit.interval=1h")
		for round := range rounds {
			source.textCount = round >= 1
			source.textKey = round >= 2
			for range statements {
				source.step()
			}
			source.repeat()
			for _, event := range source.unsent {
				if event.oldKey == "" {
					j.send(table, event.body)
				} else {
					j.sendWithOldKey(table, event.oldKey, event.body)
				}
				switch chance := random.IntN(40); {
				case chance == 0:
					up.kill()
					up = j.start("up")
				case chance == 1:
					j.flush(table)
					j.run("optimize", table, "--full")
				case chance < 8:
					j.flush(table)
				}
			}
			source.unsent = nil
			j.flush(table)
			j.requireTable(table, source.wantedRows(t)...)
		}
		require.Empty(t, j.rejectReasons(table))
		j.run("verify", table)
		j.requireChangesGive("a.b")
	})
}
