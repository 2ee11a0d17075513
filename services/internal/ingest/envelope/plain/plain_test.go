package plain

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

func open(t *testing.T, key []string, event string) (envelope.Action, error) {
	var parsed tape.Tape
	_, err := parsed.Parse([]byte(event), 0)
	require.NoError(t, err)
	return New(envelope.Table{Key: key}).Open(nil, parsed.Value(0))
}

func TestTheMarkDeletesOnlyInAKeyedTable(t *testing.T) {
	const deleted = `{"id":1,"v":2,"_hoodie_is_deleted":true}`
	for _, c := range []struct {
		key        []string
		event, row string
		op         rowbuild.Op
	}{
		{nil, deleted, deleted, rowbuild.Upsert},
		{[]string{"id"}, deleted, `{"id":1}`, rowbuild.Delete},
		{[]string{"id"}, `{"id":1,"_hoodie_is_deleted":"false","v":2}`, `{"id":1,"v":2}`, rowbuild.Upsert},
	} {
		action, err := open(t, c.key, c.event)
		require.NoError(t, err)
		change, _, err := envelope.Table{Key: c.key}.Changes(&action)
		require.NoError(t, err)
		require.Equal(t, c.op, change.Op)
		require.Equal(t, c.row, string(change.Row.JSON()))
	}
	_, err := open(t, []string{"id"}, `{"_hoodie_is_deleted":1}`)
	require.EqualError(t, err, "_hoodie_is_deleted must be true or false, not 1")
}
