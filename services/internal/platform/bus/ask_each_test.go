package bus_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

func TestAskEachKeepsTheRepliesThatCome(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	replica := func(reply string, failure error) {
		endpoints, err := b.Register(t.Context(), "s", "0.1.0", "")
		require.NoError(t, err)
		t.Cleanup(endpoints.Stop)
		answer := func(context.Context, string, struct{}) (string, error) { return reply, failure }
		require.NoError(t, bus.Serve(endpoints, bus.Endpoint{Name: "all", Subject: "all", Everyone: true}, answer))
	}
	long := strings.Repeat("x", int(b.Conn.MaxPayload())+1)
	replica("short", nil)
	replica(long, nil)
	replies, err := bus.AskEach[string](t.Context(), b, "s", "all", 2)
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"short", long}, replies)

	replica("", errors.New("broken"))
	replica("", bus.ErrNotMine)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	replies, err = bus.AskEach[string](ctx, b, "s", "all", 4)
	require.Len(t, replies, 2)
	require.ErrorContains(t, err, "a replica of s: broken")
	require.ErrorContains(t, err, "no answer from 1 of 4 replicas")
}
