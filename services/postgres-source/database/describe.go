package database

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/services/postgres-source/choice"
	"github.com/lakemill/lakemill/services/postgres-source/layout"
)

// Source is what the tables are read through.
type Source struct {
	// Origin is that of layout.Table.
	Origin       string
	Publications []Publication
}

// PublicationNames returns the names of the source's publications.
func (s Source) PublicationNames() []string {
	var names []string
	for _, p := range s.Publications {
		names = append(names, p.Name)
	}
	return names
}

// Listed is a table of the database that is no partition.
type Listed struct {
	OID  uint32
	Name choice.Name
	// ListedIn has those of the source's publications that name it.
	ListedIn []string
}

func (l Listed) quoted() string { return quote(l.Name.Schema, l.Name.Table) }

// List returns the database's tables, oldest first.
func (c *Conn) List(ctx context.Context, source Source) ([]Listed, error) {
	rows, err := rowsOf[listRow](ctx, c, listQuery, source.PublicationNames())
	var tables []Listed
	for _, row := range rows {
		tables = append(tables, Listed{OID: row.OID, Name: choice.Name{Schema: row.Schema, Table: row.Name}, ListedIn: row.ListedIn})
	}
	return tables, err
}

// Describe returns those of some tables that exist, oldest first, as they all were at one moment.
func (c *Conn) Describe(ctx context.Context, source Source, oids ...uint32) ([]*Table, error) {
	if err := c.exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"); err != nil {
		return nil, err
	}
	tables, err := c.describe(ctx, source, oids)
	rollbackErr := c.exec(context.WithoutCancel(ctx), "ROLLBACK")
	return tables, errors.Join(err, rollbackErr)
}

// describe is Describe within a transaction.
func (c *Conn) describe(ctx context.Context, source Source, oids []uint32) ([]*Table, error) {
	tables, err := rowsOf[tableRow](ctx, c, tableQuery, oids)
	if err != nil {
		return nil, err
	}
	columns, err := rowsOf[columnRow](ctx, c, columnQuery, oids)
	if err != nil {
		return nil, err
	}
	partitions, err := rowsOf[partitionRow](ctx, c, partitionQuery, oids)
	if err != nil {
		return nil, err
	}
	memberships, err := rowsOf[membershipRow](ctx, c, membershipQuery, oids, source.PublicationNames())
	if err != nil {
		return nil, err
	}
	types, err := c.typesOf(ctx, columns)
	if err != nil {
		return nil, err
	}

	columnsOf := byTable(columns, func(row columnRow) uint32 { return row.Table })
	partitionsOf := byTable(partitions, func(row partitionRow) uint32 { return row.Table })
	membershipsOf := byTable(memberships, func(row membershipRow) uint32 { return row.Table })
	var described []*Table
	for _, row := range tables {
		e := entry{tableRow: row, columns: columnsOf[row.OID], partitions: partitionsOf[row.OID], memberships: membershipsOf[row.OID]}
		described = append(described, e.table(source, types, c.address.role()))
	}
	return described, nil
}

func byTable[Row any](rows []Row, tableOf func(Row) uint32) map[uint32][]Row {
	groups := map[uint32][]Row{}
	for _, row := range rows {
		groups[tableOf(row)] = append(groups[tableOf(row)], row)
	}
	return groups
}

func (c *Conn) typesOf(ctx context.Context, columns []columnRow) (layout.Types, error) {
	types := layout.Types{}
	wanted := map[uint32]bool{}
	for _, column := range columns {
		wanted[column.Type] = true
	}
	for len(wanted) > 0 {
		rows, err := rowsOf[typeRow](ctx, c, typeQuery, slices.Collect(maps.Keys(wanted)))
		if err != nil {
			return nil, err
		}
		clear(wanted)
		for _, row := range rows {
			types[row.OID] = row
			for _, part := range row.Parts {
				wanted[part] = true
			}
		}
	}
	return types, nil
}

// AreEmpty reports whether none of some tables takes any room.
func (c *Conn) AreEmpty(ctx context.Context, oids []uint32) (areEmpty bool, err error) {
	const query = `SELECT bool_and(pg_relation_size(oid) = 0) IS TRUE FROM unnest($1::oid[]) oid`
	err = c.conn.QueryRow(ctx, query, oids).Scan(&areEmpty)
	return areEmpty, err
}
