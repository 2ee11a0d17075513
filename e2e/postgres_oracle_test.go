//go:build interop

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// This file has PostgreSQL itself say what a mirror should hold. It builds a query that prints each row as
// pyiceberg_reader.py would, by the table of types in docs/postgres.md.

// typeRule is SQL about a value, which $ stands for.
type typeRule struct {
	// json gives the value as JSON text, and unfit is true if it belongs in _rescued instead.
	json, unfit string
}

func (r typeRule) of(value string) typeRule {
	return typeRule{strings.ReplaceAll(r.json, "$", value), strings.ReplaceAll(r.unfit, "$", value)}
}

// rangeBounds has the type of each range's bounds.
var rangeBounds = map[string]string{
	"int4range": "integer", "int8range": "bigint", "numrange": "numeric", "daterange": "date",
	"tsrange": "timestamp without time zone", "tstzrange": "timestamp with time zone",
}

// ruleFor takes a type as format_type prints it.
func ruleFor(name string) typeRule {
	const asJSON = "to_json($)::text"
	if element, isArray := strings.CutSuffix(name, "[]"); isArray {
		each := ruleFor(element).of("e")
		return typeRule{
			json: "(select '[' || coalesce(string_agg(coalesce(" + each.json + ", 'null'), ',' order by n), '') || ']' " +
				"from unnest($) with ordinality u(e, n))",
			unfit: "(array_ndims($) > 1 or exists (select from unnest($) u(e) where " + each.unfit + "))",
		}
	}
	if bound, isRange := rangeBounds[name]; isRange {
		lower := ruleFor(bound).of("lower($)")
		upper := ruleFor(bound).of("upper($)")
		return typeRule{
			json: `'{' || concat_ws(',', '"lower":' || ` + lower.json + `, '"upper":' || ` + upper.json +
				`, '"lower_inc":' || lower_inc($), '"upper_inc":' || upper_inc($), '"empty":' || isempty($)) || '}'`,
			unfit: "(" + lower.unfit + " or " + upper.unfit + ")",
		}
	}

	var precision, scale int
	if _, err := fmt.Sscanf(name, "numeric(%d,%d)", &precision, &scale); err == nil && precision <= 38 {
		if scale == 0 {
			return typeRule{asJSON, "$ = 'NaN'"}
		}
		return typeRule{"to_json($::text)::text", "$ = 'NaN'"}
	}
	switch name {
	case "boolean", "smallint", "integer", "bigint", "double precision":
		return typeRule{asJSON, "false"}
	case "oid":
		return typeRule{"$::text", "false"}
	case "real":
		return typeRule{"to_json($::float8)::text", "false"}
	case "date", "timestamp without time zone", "timestamp with time zone":
		return typeRule{asJSON, "not isfinite($)"}
	case "time without time zone":
		return typeRule{`to_json(regexp_replace(to_char($, 'HH24:MI:SS.US'), '\.0{6}', ''))::text`, "$ = '24:00'"}
	case "bytea":
		return typeRule{`to_json(replace(encode($, 'base64'), E'\n', ''))::text`, "false"}
	}
	// A cast to text would trim a char(n) and add a mask to an inet. format prints a value as the server does.
	return typeRule{"case when num_nulls($) = 0 then to_json(format('%s', $))::text end", "false"}
}

type catalogColumn struct{ Name, Type string }

// columnsOf gives a domain as its base type.
func (m *mirrored) columnsOf(table string) []catalogColumn {
	rows, _ := m.pg.Connect().Query(m.ctx(), `
		select attname, case typtype when 'd' then format_type(typbasetype, typtypmod) else format_type(atttypid, atttypmod) end
		from pg_attribute join pg_type on pg_type.oid = atttypid
		where attrelid = $1::regclass and attnum > 0 and not attisdropped order by attnum`, table)
	columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[catalogColumn])
	require.NoError(m.t, err)
	return columns
}

func (m *mirrored) rowsInPostgres(table string, columns []catalogColumn) []object {
	var fields, rescued []string
	for _, column := range columns {
		value := pgx.Identifier{column.Name}.Sanitize()
		rule := ruleFor(column.Type).of(value)
		key, err := json.Marshal(column.Name)
		require.NoError(m.t, err)
		fields = append(fields, fmt.Sprintf("case when num_nulls(%s) = 0 and (%s) is not true then '%s:' || (%s) end",
			value, rule.unfit, key, rule.json))
		rescued = append(rescued, fmt.Sprintf("case when %s then '%s:' || to_json(%s::text) end", rule.unfit, key, value))
	}
	fields = append(fields, `'"_rescued":{' || nullif(concat_ws(',', `+strings.Join(rescued, ", ")+`), '') || '}'`)

	conn := m.pg.Connect()
	_, err := conn.Exec(m.ctx(), "set intervalstyle = iso_8601; set timezone = 'UTC'; set datestyle = iso; set bytea_output = hex; "+
		"set extra_float_digits = 3")
	require.NoError(m.t, err)
	rows, _ := conn.Query(m.ctx(), "select '{' || concat_ws(',', "+strings.Join(fields, ", ")+") || '}' from "+table)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(m.t, err)
	return objects(m.t, lines...)
}

// requireEqual flushes each table's mirror. PyIceberg must then find PostgreSQL's columns and rows in it, and no others.
func (m *mirrored) requireEqual(tables ...string) {
	m.t.Helper()
	for _, table := range tables {
		m.t.Log("comparing", table)
		m.flush(table)
		columns := m.columnsOf(table)
		var want, got []string
		for _, column := range columns {
			want = append(want, column.Name)
		}
		described := m.describe(table)
		for _, column := range described.Columns {
			isNested := strings.Contains(column.Name, ".")
			if !isNested && column.Name != "_rescued" {
				got = append(got, column.Name)
			}
		}
		require.Equal(m.t, want, got, table)
		found := m.pyIceberg().ask(m.t, object{"metadata": described.MetadataLocation})
		requireRows(m.t, m.rowsInPostgres(table, columns), found.Rows, false)
	}
}

// openTable is Python that reads a table from the location of its metadata.
const openTable = `
import os
from pyiceberg.table import StaticTable
table = StaticTable.from_metadata(%q, {
    "s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": os.environ["AWS_REGION"],
    "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"], "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
})
`

// atEachSnapshot returns the values that a Python expression has at the table's snapshots, in which rows is an Arrow table.
func (m *mirrored) atEachSnapshot(table, expression string) []string {
	program := fmt.Sprintf(openTable+`
for snapshot in table.snapshots():
    rows = table.scan(snapshot_id=snapshot.snapshot_id).to_arrow()
    print(%s)
`, m.describe(table).MetadataLocation, expression)
	return strings.Split(strings.TrimSpace(m.pyIceberg().ask(m.t, object{"code": program}).Text), "\n")
}
