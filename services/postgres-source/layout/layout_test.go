package layout

import (
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

var oids = map[string]uint32{"int": pgtype.Int4OID, "text": pgtype.TextOID, "varchar": pgtype.VarcharOID, "float": pgtype.Float8OID}

// tableOf takes columns such as "1:id:int 3:name:text".
func tableOf(columns string) Table {
	var table Table
	for word := range strings.FieldsSeq(columns) {
		parts := strings.Split(word, ":")
		number, _ := strconv.Atoi(parts[0])
		oid := oids[parts[2]]
		table.Columns = append(table.Columns, Column{Number: number, Name: parts[1], TypeOID: oid, Values: Types{}.Values(oid, -1)})
		table.LastNumber = number
	}
	return table
}

func loggedOf(table Table) *Logged {
	logged := &Logged{}
	for _, c := range table.Columns {
		logged.Columns = append(logged.Columns, &pglogrepl.RelationMessageColumn{Name: c.Name, DataType: c.TypeOID})
	}
	return logged
}

func TestAShapeHasNamesAndKeysThatTheWriterTakes(t *testing.T) {
	table := tableOf("1:Id:float 2:id:int 3:a.b,c:text 4:_rescued:text 5:_hoodie_is_deleted:int")
	table.Key = []int{1}
	assert.Equal(t, []pgmirror.Column{
		{Number: 1, Name: "Id", Type: "string"}, {Number: 2, Name: "id_2", Type: "int"}, {Number: 3, Name: "a_b_c", Type: "string"},
		{Number: 4, Name: "_rescued_4", Type: "string"}, {Number: 5, Name: "pg_hoodie_is_deleted", Type: "int"},
	}, table.Shape().Columns)
}

func TestWhatCannotBeFollowedIsLoadedAgain(t *testing.T) {
	old := tableOf("1:id:int 2:a:varchar")
	for columns, want := range map[string]string{
		"1:key:int 2:b:text 3:c:int":   "",
		"1:id:int 3:a:int":             "",
		"1:id:int 2:a:int":             "type of the column",
		"1:id:int 3:a:varchar":         "taken the place",
		"1:id:int 2:a:varchar 4:c:int": "added and dropped",
	} {
		reason := WhyReload(old, tableOf(columns))
		assert.Contains(t, reason, want, columns)
		assert.Equal(t, want == "", reason == "", columns)
	}

	now := tableOf("1:id:int 2:a:varchar")
	now.File++
	assert.Empty(t, WhyReload(old, now), "TRUNCATE and VACUUM FULL")
	now.Columns[1].Version++
	assert.Contains(t, WhyReload(old, now), "rewritten")
}

func TestTheLogsColumnsGetTheirNumbers(t *testing.T) {
	old := tableOf("1:x:text 2:y:text 3:z:text")
	now := tableOf("2:w:text 4:a:int 5:b:int")
	for _, columns := range []string{
		"1:x:text 2:y:text 3:z:text 4:a:int",
		"2:y:text 3:z:text",
		"1:x:text 2:w:text 4:a:int 5:b:int",
		"2:for_a_while:text 4:b:int",
	} {
		want := tableOf(columns)
		between, isKnown := Between(old, now, loggedOf(want))
		require.True(t, isKnown, columns)
		assert.Equal(t, want.Columns, between.Columns)
		assert.Empty(t, WhyReload(between, now), columns)
	}

	for _, columns := range []string{"1:p:text 2:q:text", "4:a:int", "2:w:text 3:v:float"} {
		_, isKnown := Between(old, now, loggedOf(tableOf(columns)))
		assert.False(t, isKnown, columns)
	}
}
