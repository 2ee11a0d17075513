// Package hook serves a lakemill hook on the bus. A hook is a name and one Run method.
package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/lakemill/lakemill/events"
)

// Request describes a commit. Before the commit it has the Actions, and after it the Commit.
type Request struct {
	events.HookRequest
	Commit *events.Commit
}

// Hook may be called for many tables at once, and more than once for the same events.
type Hook interface {
	// Run returns the commit's tags. An error from Refuse refuses the commit, and any other has the
	// call tried again.
	Run(ctx context.Context, request Request) (map[string]string, error)
}

// Func makes a function a Hook.
type Func func(ctx context.Context, request Request) (map[string]string, error)

// Run implements Hook.
func (f Func) Run(ctx context.Context, request Request) (map[string]string, error) {
	return f(ctx, request)
}

type refusal struct{ error }

// Refuse makes the error that keeps a commit from happening.
func Refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// Serve answers for the hook of this name until the context ends. Replicas share the requests.
func Serve(ctx context.Context, conn *nats.Conn, name string, hook Hook) error {
	subscription, err := conn.QueueSubscribeSync(events.HookSubject(name), "hook")
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	defer func() { _ = subscription.Unsubscribe() }()
	for {
		m, err := subscription.NextMsgWithContext(ctx)
		if ctx.Err() != nil {
			return nil
		} else if errors.Is(err, nats.ErrSlowConsumer) {
			continue // the requests that were dropped come again
		} else if err != nil {
			return err
		}
		running.Go(func() { answer(ctx, conn, m, hook) })
	}
}

func answer(ctx context.Context, conn *nats.Conn, m *nats.Msg, hook Hook) {
	reply := nats.NewMsg(m.Reply)
	tags, err := run(ctx, conn, m, hook)
	if err == nil {
		reply.Data, err = json.Marshal(tags)
	}
	if err != nil {
		code := 500
		if _, refused := errors.AsType[refusal](err); refused {
			code = events.RefusedCode
		}
		reply.Data = []byte(err.Error())
		reply.Header.Set(micro.ErrorHeader, "see the body")
		reply.Header.Set(micro.ErrorCodeHeader, strconv.Itoa(code))
	}
	// Without a reply the call times out, and is tried again.
	_ = conn.PublishMsg(reply)
}

// run returns a hook's panic as an error, which lakemill then reports as the table's failure.
func run(ctx context.Context, conn *nats.Conn, m *nats.Msg, hook Hook) (tags map[string]string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	body, err := wholeBody(conn, m)
	if err != nil {
		return nil, err
	}
	var request Request
	if err := json.Unmarshal(body, &request.HookRequest); err != nil {
		return nil, err
	}
	if request.Phase == "post" {
		if err := json.Unmarshal(body, &request.Commit); err != nil {
			return nil, err
		}
	}
	return hook.Run(ctx, request)
}

// wholeBody fetches the rest of a request that is larger than one message. An empty part ends it.
func wholeBody(conn *nats.Conn, m *nats.Msg) ([]byte, error) {
	body := m.Data
	rest := m.Header.Get(events.RestHeader)
	if rest == "" {
		return body, nil
	}
	for {
		part, err := conn.Request(rest, nil, 5*time.Second)
		if err != nil {
			return nil, err
		}
		if len(part.Data) == 0 {
			return body, nil
		}
		body = append(body, part.Data...)
	}
}
