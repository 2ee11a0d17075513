package tablewriter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

func TestAStopCommitsNoRowOfAMessageThatFails(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	_, err := b.JS.Publish(t.Context(), "lakemill.ingest.a.b", []byte(`[{"n":1},{"n":"x"}]`))
	require.NoError(t, err)
	a, in := bareAttempt(t, datafile.Avro, 1)
	a.sealed, a.sources = make(chan *batch, 1), []*input{in}
	a.decoder, err = decode.New(schema.Empty(), 0, decode.Options{Rows: rowbuild.Options{OnMismatch: "fail"}})
	require.NoError(t, err)
	in.Start, err = checkpoint.Find(t.Context(), b, checkpoint.Ingest("a.b"), commit.State{})
	require.NoError(t, err)
	reader := source.NewReader(t.Context(), b, &a.memory.budget)
	defer reader.Close()
	in.tap = reader.Subscribe("a.b", in.Start)
	<-in.tap.Ready

	require.ErrorContains(t, a.finish(t.Context()), "message 1")
	require.Empty(t, a.sealed, "the first event would land without its position, and so land again")
}
