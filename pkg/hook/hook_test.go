package hook_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/hook"
)

func TestTheReplyTellsTagsARefusalAndAFailureApart(t *testing.T) {
	bus, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true})
	require.NoError(t, err)
	bus.Start()
	t.Cleanup(bus.Shutdown)
	require.True(t, bus.ReadyForConnections(time.Minute))
	conn, err := nats.Connect("", nats.InProcessServer(bus))
	require.NoError(t, err)
	t.Cleanup(conn.Close)

	run := func(_ context.Context, request hook.Request) (map[string]string, error) {
		switch request.Table {
		case "a.refused":
			return nil, hook.Refuse("too few rows")
		case "a.failed":
			return nil, errors.New("try later")
		case "a.bug":
			panic("a bug")
		}
		return map[string]string{"seen": string(request.Table)}, nil
	}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() { assert.NoError(t, hook.Serve(t.Context(), conn, "mine", hook.Func(run))) })
	require.Eventually(t, func() bool { return conn.NumSubscriptions() > 0 }, time.Minute, time.Millisecond)

	for table, want := range map[string]struct{ code, body string }{
		"a.fine":    {"", `{"seen":"a.fine"}`},
		"a.refused": {"422", "too few rows"},
		"a.failed":  {"500", "try later"},
		"a.bug":     {"500", "panic: a bug"},
	} {
		reply, err := conn.Request(events.HookSubject("mine"), []byte(`{"table":"`+table+`"}`), time.Minute)
		require.NoError(t, err)
		assert.Equal(t, want.code, reply.Header.Get(micro.ErrorCodeHeader), table)
		assert.Equal(t, want.body, string(reply.Data), table)
	}
}
