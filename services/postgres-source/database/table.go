package database

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/postgres-source/choice"
	"github.com/lakemill/lakemill/services/postgres-source/layout"
)

// Table is a table of the database, and what can be mirrored of it.
type Table struct {
	Listed
	Layout layout.Table
	// HasIdentity is set if the log would name its updated and deleted rows by a key.
	HasIdentity bool
	// Publication is the one that has it, or "".
	Publication string
	// Rows and Bytes are PostgreSQL's estimates, or 0.
	Rows, Bytes int64

	// Obstacle is why it cannot be mirrored in whatever publication, and Unreadable why it cannot be copied. Each may be nil.
	Obstacle, Unreadable error
	Warnings             []error

	isPartitioned bool
	// filter is the condition that its publication has on its rows, or "".
	filter string
}

// The values of relreplident and attgenerated.
const (
	identityDefault  = "d"
	identityFull     = "f"
	identityNothing  = "n"
	generatedStored  = "s"
	generatedVirtual = "v"
)

// entry is all that the catalog says of one table.
type entry struct {
	tableRow
	columns     []columnRow
	partitions  []partitionRow
	memberships []membershipRow
}

func (e entry) table(source Source, types layout.Types, role string) *Table {
	t := &Table{
		Listed:        Listed{OID: e.OID, Name: choice.Name{Schema: e.Schema, Table: e.Name}},
		Layout:        layout.Table{Origin: source.Origin, OID: e.OID, LastNumber: e.LastNumber, File: e.File},
		Rows:          e.Rows,
		Bytes:         e.Bytes,
		isPartitioned: e.IsPartitioned,
	}
	// A table that is in no publication yet is described as it would be in the first.
	publication := source.Publications[0]
	var membership membershipRow
	if len(e.memberships) > 0 {
		membership = e.memberships[0]
		publication = source.Publications[slices.Index(source.PublicationNames(), membership.Publication)]
	}
	t.Publication = membership.Publication
	t.Layout.Membership = membership.Mark
	t.Layout.CanBeUnlogged = t.Publication != "" && !membership.IsByName
	t.filter = membership.Filter

	e.addColumns(t, publication, membership.Columns, types)
	e.addPartitions(t)
	e.addKey(t, publication)
	t.Obstacle = e.obstacle(t, publication)
	t.Unreadable = e.unreadable(t, role)
	if !publication.Truncates {
		t.warn(publishAllStatement(publication), "its publication leaves out TRUNCATE, so the mirror keeps the rows that one removes")
	}
	return t
}

func (t *Table) warn(hint, format string, arguments ...any) {
	t.Warnings = append(t.Warnings, fault.Permanentf(hint, format, arguments...))
}

func publishAllStatement(p Publication) string {
	return fmt.Sprintf("ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate');", quote(p.Name))
}

// addColumns takes the numbers of the columns that the publication lists, if it does.
func (e entry) addColumns(t *Table, publication Publication, listed []int, types layout.Types) {
	var generated []string
	for _, row := range e.columns {
		isPublished := row.Generated == "" || row.Generated == generatedStored && publication.Generated
		if len(listed) > 0 {
			isPublished = slices.Contains(listed, row.Number)
		} else if !isPublished {
			generated = append(generated, quote(row.Name))
		}
		if !isPublished {
			t.Layout.Unpublished = append(t.Layout.Unpublished, row.Number)
			continue
		}

		column := layout.Column{
			Number: row.Number, Name: row.Name, TypeOID: row.Type, Modifier: row.Modifier, Version: row.Version,
			Values: types.Values(row.Type, row.Modifier), Default: row.Default,
		}
		for _, partition := range e.partitions {
			if text, found := partition.Defaults[row.Name]; found {
				column.Default = &text
			}
		}
		t.Layout.Columns = append(t.Layout.Columns, column)
	}
	if len(generated) > 0 {
		t.warn("compute them with lakemill.transform.set; from version 18, a publication can have the stored ones",
			"PostgreSQL does not publish its generated columns, so the mirror lacks %s", strings.Join(generated, ", "))
	}
}

func (e entry) addPartitions(t *Table) {
	if !e.IsPartitioned {
		return
	}
	t.Rows = 0
	t.Bytes = 0
	t.Layout.Partitions = map[uint32]layout.Partition{}
	for _, row := range e.partitions {
		t.Rows += row.Rows
		t.Bytes += row.Bytes
		t.Layout.Partitions[row.OID] = layout.Partition{File: row.File, Attached: row.Attached, CameEmpty: row.CameEmpty}
	}
}

func (e entry) addKey(t *Table, publication Publication) {
	const insertsOnly = "so only its inserts are mirrored"
	setDefault := fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY DEFAULT;", t.quoted())
	addKey := fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (…);", t.quoted())
	isUnpublished := func(number int) bool { return slices.Contains(t.Layout.Unpublished, number) }
	switch {
	case e.Identity == identityNothing:
		t.warn(setDefault, "its replica identity is NOTHING, "+insertsOnly)
	case len(e.Key) == 0:
		t.warn(addKey, "it has no primary key, or one that is deferrable, "+insertsOnly)
	case slices.ContainsFunc(e.Key, isUnpublished):
		t.warn("give it a key of published columns", "a column of its key is not published, "+insertsOnly)
	case e.IsPartitioned && !e.partitionsLogPrimaryKey():
		t.warn(setDefault+" and the same for each partition", "it or a partition is not identified by the primary key, "+insertsOnly)
	case e.identityHasVirtualColumn():
		t.warn(setDefault+" and the same for any partition",
			"its replica identity is FULL, and has a virtual column that PostgreSQL cannot publish, "+insertsOnly)
	default:
		t.HasIdentity = true
	}

	publishesChanges := publication.Updates && publication.Deletes
	switch {
	case t.HasIdentity && publishesChanges:
		t.Layout.Key = e.Key
		t.Layout.KeyConstraint = e.KeyConstraint
	case t.HasIdentity:
		t.warn(publishAllStatement(publication), "its publication leaves out updates or deletes, "+insertsOnly)
	case t.Publication != "" && publication.Updates && len(e.Key) == 0 && e.Identity != identityFull:
		t.warn("give it a primary key, or take it out of that publication",
			"PostgreSQL refuses the application's updates of it, since the publication %s has them", publication.Name)
	}
}

func (e entry) partitionsLogPrimaryKey() bool {
	logsPrimaryKey := func(identity string) bool { return identity == identityDefault || identity == identityFull }
	return logsPrimaryKey(e.Identity) && !slices.ContainsFunc(e.partitions, func(p partitionRow) bool { return !logsPrimaryKey(p.Identity) })
}

// identityHasVirtualColumn finds a table whose updates PostgreSQL refuses once they are published, although it has a key.
func (e entry) identityHasVirtualColumn() bool {
	isFull := e.Identity == identityFull || slices.ContainsFunc(e.partitions, func(p partitionRow) bool { return p.Identity == identityFull })
	return isFull && slices.ContainsFunc(e.columns, func(c columnRow) bool { return c.Generated == generatedVirtual })
}

func (e entry) obstacle(t *Table, publication Publication) error {
	switch {
	case !e.IsLogged:
		return fault.Permanentf(fmt.Sprintf("ALTER TABLE %s SET LOGGED;", t.quoted()), "it is unlogged, so its changes are not in the log")
	case slices.ContainsFunc(e.partitions, func(p partitionRow) bool { return !p.IsLogged }):
		return fault.Permanentf("detach that partition", "a partition is unlogged or foreign, so its changes are not in the log")
	case len(t.Layout.Columns) == 0:
		return fault.Permanentf("add a column", "it has no column that can be published")
	case !publication.Inserts:
		return fault.Permanentf(publishAllStatement(publication), "its publication leaves out inserts")
	case e.IsPartitioned && !publication.ViaRoot:
		hint := fmt.Sprintf("ALTER PUBLICATION %s SET (publish_via_partition_root = true);", quote(publication.Name))
		return fault.Permanentf(hint, "its publication has the changes under the names of its partitions")
	}
	return nil
}

func (e entry) unreadable(t *Table, role string) error {
	isForbidden := func(row columnRow) bool { return !row.MayRead && !slices.Contains(t.Layout.Unpublished, row.Number) }
	switch {
	case !e.MayUseSchema || slices.ContainsFunc(e.columns, isForbidden):
		hint := fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %[2]s;", quote(e.Schema), role, t.quoted())
		return fault.Permanentf(hint, "the role %s may not read it", role)
	case e.HasPolicy:
		return fault.Permanentf(fmt.Sprintf("ALTER ROLE %s BYPASSRLS;", role), "its row security would hide rows from the role %s", role)
	}
	return nil
}
