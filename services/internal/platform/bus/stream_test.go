package bus_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

func TestTheLastMessageIsFoundAfterNewerOnesWereRemoved(t *testing.T) {
	const count = 9
	b := bustest.Connect(t, bustest.Server(t))
	stream, err := b.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}})
	require.NoError(t, err)
	for range count {
		_, err := b.JS.Publish(t.Context(), "s", nil)
		require.NoError(t, err)
	}
	for removed := uint64(count); removed > 0; removed-- {
		require.NoError(t, stream.DeleteMsg(t.Context(), removed))
		last, err := b.Stream("S").Last(t.Context(), ">")
		require.NoError(t, err)
		require.Equal(t, removed-1, last.Sequence)
	}
}
