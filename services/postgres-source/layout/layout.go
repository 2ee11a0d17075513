// Package layout is a PostgreSQL table as the catalog describes it, and decides how a mirror follows a change of that.
//
// The log has no ALTER TABLE. It has only the names and types of the columns that each row was written with. So a mirror
// stores its table's layout as its marks, and postgres-source compares those with the catalog.
package layout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// Table is a table's layout at one time.
type Table struct {
	// Origin names the server, the database and the slot.
	Origin string `json:"origin"`
	OID    uint32 `json:"oid"`
	// Columns are the published ones, in the order of their numbers.
	Columns []Column `json:"columns"`
	// Unpublished has the numbers of the others.
	Unpublished []int `json:"unpublished,omitempty"`
	// LastNumber is the highest number that a column has had.
	LastNumber int `json:"lastNumber"`
	// Key has the numbers of the key's columns, and KeyConstraint is the OID of the constraint on them, if there is one.
	Key           []int  `json:"key,omitempty"`
	KeyConstraint uint32 `json:"keyConstraint,omitempty"`
	// File is the relfilenode, which changes when the table is rewritten or truncated. A partitioned table has none.
	File uint32 `json:"file,omitempty"`
	// Partitions are the leaves of a partitioned table, by OID.
	Partitions map[uint32]Partition `json:"partitions,omitempty"`
	// Membership changes when the table leaves its publication and joins it again, or the publication is altered.
	Membership string `json:"membership"`
	// CanBeUnlogged is set if PostgreSQL would take SET UNLOGGED. It refuses that for a table which a publication names.
	CanBeUnlogged bool `json:"-"`
}

// Partition is a leaf of a partitioned table.
type Partition struct {
	File uint32 `json:"file"`
	// Attached has the transactions that attached it and the partitions above it.
	Attached string `json:"attached"`
	// CameEmpty is set if it is known to have brought no rows into the table.
	CameEmpty bool `json:"-"`
}

// Column is one column of a table.
type Column struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	// TypeOID and Modifier are its declared type.
	TypeOID  uint32 `json:"typeOid"`
	Modifier int32  `json:"modifier"`
	// Version is the transaction that last changed its row in pg_attribute.
	Version uint32 `json:"version"`
	Values
	// Default is the text of its value in the rows that are older than the column, or nil.
	Default *string `json:"-"`
}

// Shape returns the columns and the key of the table's mirror.
func (t Table) Shape() pgmirror.Shape {
	shape := pgmirror.Shape{Relation: t.OID, Key: t.Key}
	taken := map[string]bool{schema.RescuedColumn: true, "_nats": true, "_key": true}
	for _, c := range t.Columns {
		column := pgmirror.Column{Number: c.Number, Name: freeName(c, taken), Type: c.Type, Form: c.Form}
		canBeKey := c.Form == pgmirror.Single && c.Type != "float" && c.Type != "double"
		if !canBeKey && slices.Contains(t.Key, c.Number) {
			column.Type = textType
			column.Form = pgmirror.Single
		}
		shape.Columns = append(shape.Columns, column)
	}
	return shape
}

// freeName returns a name that pgmirror.Column allows, and adds it to taken, which is in lower case.
func freeName(c Column, taken map[string]bool) string {
	name := strings.NewReplacer(".", "_", ",", "_").Replace(c.Name)
	if strings.HasPrefix(strings.ToLower(name), "_hoodie_") {
		name = "pg" + name
	}
	for taken[strings.ToLower(name)] {
		name = fmt.Sprintf("%s_%d", name, c.Number)
	}
	taken[strings.ToLower(name)] = true
	return name
}

// KeyPlaces returns the indexes of the key's columns in a row.
func (t Table) KeyPlaces() []int {
	var places []int
	for place, c := range t.Columns {
		if slices.Contains(t.Key, c.Number) {
			places = append(places, place)
		}
	}
	return places
}

func (t Table) column(number int) (Column, bool) {
	at, found := slices.BinarySearchFunc(t.Columns, number, func(c Column, number int) int { return c.Number - number })
	if !found {
		return Column{}, false
	}
	return t.Columns[at], true
}

// without returns the table's columns that another layout lacks.
func (t Table) without(other Table) []Column {
	var columns []Column
	for _, c := range t.Columns {
		if _, found := other.column(c.Number); !found {
			columns = append(columns, c)
		}
	}
	return columns
}
