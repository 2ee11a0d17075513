package replication

import (
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// update changes the key of the table 7 from "1" to "22", and leaves a large value.
const update = "U\x00\x00\x00\x07" + "K\x00\x02t\x00\x00\x00\x011n" + "N\x00\x02t\x00\x00\x00\x0222u"

func TestAChangeIsReadAsPglogreplReadsIt(t *testing.T) {
	message, err := pglogrepl.Parse([]byte(update))
	require.NoError(t, err)
	theirs := message.(*pglogrepl.UpdateMessage)
	valuesOf := func(tuple *pglogrepl.TupleData) (values []Value) {
		for _, column := range tuple.Columns {
			values = append(values, Value{Kind: column.DataType, Text: column.Data})
		}
		return values
	}

	var change Change
	require.NoError(t, change.parse([]byte(update)))
	want := Change{Kind: theirs.Type(), Table: theirs.RelationID, Old: valuesOf(theirs.OldTuple), New: valuesOf(theirs.NewTuple)}
	assert.Equal(t, want, change)
}

func TestAChangeThatIsCutShortHasNoNewRow(t *testing.T) {
	for length := range len(update) {
		var change Change
		if err := change.parse([]byte(update[:length])); err == nil {
			assert.Empty(t, change.New, length)
		}
	}
}
