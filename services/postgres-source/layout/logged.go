package layout

import (
	"cmp"
	"slices"

	"github.com/jackc/pglogrepl"
)

// Logged is the columns that the log shows some rows to have been written with. They have no numbers.
type Logged = pglogrepl.RelationMessage

// Fits reports whether the log shows the layout's columns.
func (t Table) Fits(logged *Logged) bool {
	return slices.EqualFunc(t.Columns, logged.Columns, func(c Column, l *pglogrepl.RelationMessageColumn) bool {
		return c.Name == l.Name && c.TypeOID == l.DataType && c.Modifier == l.TypeModifier
	})
}

// HasKeyOf reports whether the log's updates and deletes name their rows by the layout's key. The columns must be the same.
func (t Table) HasKeyOf(logged *Logged) bool {
	const identityFull = 'f'
	const partOfIdentity = 1
	if len(t.Key) == 0 || logged.ReplicaIdentity == identityFull {
		return true
	}
	var places []int
	for place, c := range logged.Columns {
		if c.Flags&partOfIdentity != 0 {
			places = append(places, place)
		}
	}
	return slices.Equal(places, t.KeyPlaces())
}

// Between returns the layout that the log shows, which the table had at some time from one known layout to another. It
// returns false unless exactly one such layout fits. WhyReload must have found nothing between the two.
func Between(old, now Table, logged *Logged) (Table, bool) {
	candidates := slices.Concat(old.without(now), now.Columns)
	slices.SortFunc(candidates, func(a, b Column) int { return cmp.Compare(a.Number, b.Number) })

	var ways [][]Column
	for _, byName := range []bool{true, false} {
		m := matcher{old: old, now: now, candidates: candidates, logged: logged.Columns, byName: byName, known: map[[2]int][][]Column{}}
		ways = m.ways(0, 0)
		if len(ways) > 0 {
			break
		}
	}
	if len(ways) != 1 || len(ways[0]) == 0 {
		return Table{}, false
	}

	between := now
	between.Columns = ways[0]
	between.LastNumber = max(old.LastNumber, ways[0][len(ways[0])-1].Number)
	return between, true
}

// matcher gives numbers to the log's columns. A column that both layouts have must be among them, and a dropped one may be.
// Of the added ones, some first few are.
type matcher struct {
	old, now Table
	// candidates are the columns of both layouts, in the order of their numbers.
	candidates []Column
	logged     []*pglogrepl.RelationMessageColumn
	// byName requires a column to have the name that it has in one of the layouts.
	byName bool
	known  map[[2]int][][]Column
}

// ways returns up to two ways to match the candidates from one index on with the log's columns from another.
func (m *matcher) ways(candidate, place int) [][]Column {
	hasOnlyAddedLeft := candidate == len(m.candidates) || m.candidates[candidate].Number > m.old.LastNumber
	if place == len(m.logged) && hasOnlyAddedLeft {
		return [][]Column{nil}
	}
	if candidate == len(m.candidates) {
		return nil
	}
	if ways, isKnown := m.known[[2]int{candidate, place}]; isKnown {
		return ways
	}

	var ways [][]Column
	c := m.candidates[candidate]
	if place < len(m.logged) && m.canBe(c, m.logged[place]) {
		c.Name = m.logged[place].Name
		for _, rest := range m.ways(candidate+1, place+1) {
			ways = append(ways, append([]Column{c}, rest...))
		}
	}
	if _, isLive := m.now.column(c.Number); !isLive {
		ways = append(ways, m.ways(candidate+1, place)...)
	}
	ways = ways[:min(len(ways), 2)]
	m.known[[2]int{candidate, place}] = ways
	return ways
}

func (m *matcher) canBe(c Column, logged *pglogrepl.RelationMessageColumn) bool {
	before, _ := m.old.column(c.Number)
	hasType := logged.DataType == c.TypeOID || logged.DataType == before.TypeOID
	hasName := logged.Name == c.Name || logged.Name == before.Name
	return hasType && (hasName || !m.byName)
}
