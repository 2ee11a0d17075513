package json

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

func TestTheEndOfALoadedPieceIsNotTheEndOfTheBody(t *testing.T) {
	spaces := strings.Repeat(" ", pieceBytes)
	tb := newTable(t, rowbuild.Options{}).send(`{"n":0}`)
	tb.send(`{"n":1}` + spaces + "x\n" + `{"n":2}` + "\n" + `{"n":3}`).commit()
	require.Equal(t, []string{`{"n":0}`, `{"n":2}`, `{"n":3}`}, tb.rows)
	require.Len(t, tb.rejects, 1)
}
