package transform

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// keepFirst drops all members of a row but its first.
type keepFirst struct{}

func (keepFirst) Apply(_ *message.Message, change rowbuild.Change) (tape.Value, error) {
	return change.Row.Tape.AppendObject(change.Row.Members()[:1]), nil
}

func TestAChainAppliesInOrderAndOnlyAddersLeaveTheFastPathOn(t *testing.T) {
	require.Empty(t, New(Options{}))

	m := &message.Message{Subject: "a.b", Sequence: 7}
	var onTape tape.Tape
	_, err := onTape.Parse([]byte(`{"n":1}`), 0)
	require.NoError(t, err)
	chain := New(Options{SourceColumns: true})
	added, ok := chain.AddedFields(m, &onTape)
	require.True(t, ok)
	require.EqualValues(t, 7, added.Get(rowbuild.AddedKey("_nats")).Get("sequence").Int())

	chain = append(chain, keepFirst{})
	row, err := chain.Apply(m, rowbuild.Change{Row: onTape.Value(0)})
	require.NoError(t, err)
	require.Equal(t, added.AppendJSON(nil), row.JSON())
	_, ok = chain.AddedFields(m, &onTape)
	require.False(t, ok)
}
