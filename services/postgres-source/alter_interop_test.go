//go:build interop

package postgressource

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
)

// alteration is some statements, parted by "; ", on a table whose name stands for each @.
type alteration struct {
	name, create, statements string
	isReloaded               bool
}

const (
	plainTable = "CREATE TYPE @_mood AS ENUM ('sad'); " +
		"CREATE TABLE @ (id int PRIMARY KEY, price numeric(6,2), mood @_mood, n int, note varchar(9)); " +
		"INSERT INTO @ VALUES (1, 1.5, 'sad', 1, 'one'), (2, 2.5, NULL, 2, 'two')"
	partitionedTable = "CREATE TABLE @ (id int PRIMARY KEY, note text) PARTITION BY RANGE (id); " +
		"CREATE TABLE @_low PARTITION OF @ FOR VALUES FROM (0) TO (10); CREATE TABLE @_high PARTITION OF @ FOR VALUES FROM (10) TO (20); " +
		"INSERT INTO @ VALUES (1, 'one'), (11, 'eleven')"
	touch = "UPDATE @ SET id = id WHERE id = 1"
)

var alterations = []alteration{
	{"add", plainTable, `ALTER TABLE @ ADD a text DEFAULT E'a\t"b', ADD b int[] DEFAULT '{1,2}', ADD c timestamptz DEFAULT now()`, false},
	{"written", plainTable, "ALTER TABLE @ ADD a int DEFAULT 7; UPDATE @ SET a = 8 WHERE id = 1; ALTER TABLE @ ADD b int DEFAULT 9", false},
	{"add_then_default", plainTable, "ALTER TABLE @ ADD a int; ALTER TABLE @ ALTER a SET DEFAULT 7; INSERT INTO @ (id) VALUES (3)", false},
	{"rename", plainTable, "ALTER TABLE @ RENAME n TO m; " + touch + "; ALTER TABLE @ RENAME m TO k; ALTER TABLE @ RENAME id TO key", false},
	{"swap", plainTable, "ALTER TABLE @ RENAME n TO t; ALTER TABLE @ RENAME note TO n; ALTER TABLE @ RENAME t TO note; " + touch, false},
	{"drop", plainTable, "ALTER TABLE @ DROP price; " + touch + "; ALTER TABLE @ DROP note", false},
	{"widen", plainTable, "ALTER TABLE @ ALTER price TYPE numeric(9,2), ALTER note TYPE text; UPDATE @ SET price = 1234567.89", false},
	{"label", plainTable, "ALTER TYPE @_mood ADD VALUE 'glad'; UPDATE @ SET mood = 'glad' WHERE id = 2", false},
	{"vacuum", plainTable, "VACUUM FULL @; " + touch, false},
	{"volatile", plainTable, "ALTER TABLE @ ADD a float DEFAULT random()", true},
	{"rewritten", plainTable, "ALTER TABLE @ ALTER n TYPE int USING n * 2", true},
	{"bigint", plainTable, "ALTER TABLE @ ALTER id TYPE bigint; INSERT INTO @ (id) VALUES (5000000000)", true},
	{"replaced", plainTable, "ALTER TABLE @ DROP note, ADD note varchar(9) DEFAULT 'new'; UPDATE @ SET note = 'newer' WHERE id = 1", true},
	{"relabel", plainTable, "ALTER TYPE @_mood RENAME VALUE 'sad' TO 'blue'", true},
	{"rekey", plainTable, "ALTER TABLE @ DROP CONSTRAINT @_pkey, ADD PRIMARY KEY (n); UPDATE @ SET id = 1; DELETE FROM @ WHERE n = 1", true},
	{"recreate", plainTable, "DROP TABLE @; CREATE TABLE @ (id int PRIMARY KEY); INSERT INTO @ VALUES (7)", true},
	{"republish", plainTable, "ALTER PUBLICATION lakemill DROP TABLE @; DELETE FROM @; ALTER PUBLICATION lakemill ADD TABLE @", true},
	{"part_move", partitionedTable, "UPDATE @ SET id = 12 WHERE id = 1; ALTER TABLE @ ADD a int DEFAULT 7", false},
	{"part_new", partitionedTable, "CREATE TABLE @_new PARTITION OF @ DEFAULT; INSERT INTO @ VALUES (30, 'new')", false},
	{"part_empty", partitionedTable, "CREATE TABLE @_new (LIKE @ INCLUDING ALL); ALTER TABLE @ ATTACH PARTITION @_new DEFAULT", false},
	{"part_full", partitionedTable, "DO $$ BEGIN CREATE TABLE @_new (LIKE @ INCLUDING ALL);INSERT INTO @_new VALUES (30, 'x');" +
		"ALTER TABLE @ ATTACH PARTITION @_new DEFAULT;END $$", true},
	{"part_drop", partitionedTable, "DROP TABLE @_low", true},
	{"part_truncate", partitionedTable, "TRUNCATE @_low", true},
}

func on(table, statements string) []string {
	return strings.Split(strings.ReplaceAll(statements, "@", table), "; ")
}

// A source that is stopped meanwhile finds in the catalog only the outcome of all the statements.
func TestInteropAlterTable(t *testing.T) {
	for _, isStopped := range []bool{false, true} {
		t.Run(fmt.Sprint("stopped=", isStopped), func(t *testing.T) {
			r := newRig(t)
			for _, a := range alterations {
				r.Exec(on("t_"+a.name, a.create)...)
			}
			r.start()
			for _, a := range alterations {
				r.flush(events.Table("public.t_" + a.name))
			}

			if isStopped {
				r.stop()
			}
			for _, a := range alterations {
				r.Exec(on("t_"+a.name, a.statements)...)
			}
			if isStopped {
				r.start()
			}
			for _, a := range alterations {
				r.requireMirrored("t_" + a.name)
				loads := len(r.writer.taken(events.Table("public.t_"+a.name), segment.Copy))
				assert.Equal(t, a.isReloaded, loads > 1, a.name)
			}
		})
	}
}

// randomTable makes statements for a table of which it knows the columns.
type randomTable struct {
	random  *rand.Rand
	columns []string
	counter int
}

func (table *randomTable) statement() string {
	table.counter++
	n := table.counter
	free := slices.DeleteFunc([]string{"a", "b", "c", "d", "e"}, func(name string) bool { return slices.Contains(table.columns, name) })
	choice := table.random.IntN(20)
	if choice < 3 && len(free) > 0 || len(table.columns) == 0 {
		name := free[table.random.IntN(len(free))]
		table.columns = append(table.columns, name)
		types := []string{"int", "int DEFAULT " + fmt.Sprint(n), "text DEFAULT 'x'", "numeric(9,2) DEFAULT 1", "text DEFAULT random()"}
		return fmt.Sprintf("ALTER TABLE @ ADD %s %s", name, types[table.random.IntN(len(types))])
	}

	at := table.random.IntN(len(table.columns))
	column := table.columns[at]
	switch {
	case choice < 5:
		table.columns = slices.Delete(table.columns, at, at+1)
		return "ALTER TABLE @ DROP " + column
	case choice < 8 && len(free) > 0:
		table.columns[at] = free[table.random.IntN(len(free))]
		return fmt.Sprintf("ALTER TABLE @ RENAME %s TO %s", column, table.columns[at])
	case choice == 8 && n%3 == 0:
		return "TRUNCATE @"
	case choice < 13:
		return fmt.Sprintf("INSERT INTO @ (id, %s) VALUES (%d, %[2]d)", column, n)
	case choice < 14:
		return fmt.Sprintf("DELETE FROM @ WHERE id %% 7 = %d", n%7)
	case choice < 15:
		return fmt.Sprintf("UPDATE @ SET id = -id WHERE id %% 3 = %d", n%3)
	}
	return fmt.Sprintf("UPDATE @ SET %s = %d WHERE id %% 4 = %d", column, n, n%4)
}

func TestInteropRandomAlterationsLeaveTheSameRows(t *testing.T) {
	const rounds = 8
	r := newRig(t)
	random := rand.New(rand.NewPCG(1, 2))
	tables := make([]*randomTable, 12)
	for i := range tables {
		tables[i] = &randomTable{random: random}
		r.Exec(fmt.Sprintf("CREATE TABLE t%d (id int PRIMARY KEY)", i))
	}
	r.start()
	r.flush("public.t0")

	for round := range rounds {
		isStopped := round%2 == 1
		if isStopped {
			r.stop()
		}
		for i, table := range tables {
			var transactions []string
			for range 1 + random.IntN(4) {
				statements := []string{table.statement()}
				for random.IntN(3) == 0 {
					statements = append(statements, table.statement())
				}
				transactions = append(transactions, strings.Join(statements, ";"))
			}
			r.Exec(on(fmt.Sprint("t", i), strings.Join(transactions, "; "))...)
		}
		if isStopped {
			r.start()
		}
		for i := range tables {
			r.requireMirrored(fmt.Sprint("t", i))
		}
	}

	loads := 0
	alters := 0
	for i := range tables {
		loads += len(r.writer.taken(events.Table(fmt.Sprint("public.t", i)), segment.Copy))
		alters += len(r.writer.taken(events.Table(fmt.Sprint("public.t", i)), segment.Alter))
	}
	assert.Greater(t, alters, loads, "most alterations are followed with no load")
}
