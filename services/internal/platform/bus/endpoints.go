package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Endpoints is one replica of a service, as the NATS service API lists it.
type Endpoints struct {
	bus     *Bus
	service micro.Service
	ctx     context.Context
	cancel  context.CancelFunc
	// mu keeps a request from starting while Stop waits for the others.
	mu      sync.Mutex
	running sync.WaitGroup
}

// Register lists a replica in the NATS service API. version is a semantic version.
func (b *Bus) Register(ctx context.Context, name, version, description string) (*Endpoints, error) {
	config := micro.Config{Name: name, Version: version, Description: description, Metadata: map[string]string{"product": "lakemill"}}
	service, err := micro.AddService(b.Conn, config)
	if err != nil {
		return nil, err
	}
	e := &Endpoints{bus: b, service: service}
	e.ctx, e.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return e, nil
}

// Stop takes no more requests, and ends those under way.
func (e *Endpoints) Stop() {
	_ = e.service.Stop()
	e.mu.Lock()
	e.cancel()
	e.mu.Unlock()
	e.running.Wait()
}

// Endpoint names where requests of one kind go.
type Endpoint struct {
	Name, Subject string
	// Everyone gives each request to all replicas, rather than to one of them.
	Everyone bool
	// AtOnce is how many requests may be under way, if that is to be more than 256.
	AtOnce int
}

// ErrNotMine makes a handler send no reply, so that another replica's is the one.
var ErrNotMine = errors.New("another replica answers")

// The headers of a reply that is an error.
const (
	classHeader = "Lakemill-Error-Class"
	hintHeader  = "Lakemill-Error-Hint"
)

// RequestHandler returns the body of the reply to a request.
type RequestHandler func(ctx context.Context, subject string, body []byte) ([]byte, error)

// Handle answers each request to the endpoint in a goroutine of its own.
func (e *Endpoints) Handle(endpoint Endpoint, handle RequestHandler) error {
	options := []micro.EndpointOpt{micro.WithEndpointSubject(endpoint.Subject)}
	if endpoint.Everyone {
		options = append(options, micro.WithEndpointQueueGroupDisabled())
	}
	slots := make(chan struct{}, max(endpoint.AtOnce, 256))
	admit := func(request micro.Request) {
		slots <- struct{}{}
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.ctx.Err() != nil {
			<-slots
			return
		}
		e.running.Go(func() {
			defer func() { <-slots }()
			e.answer(request, handle)
		})
	}
	return e.service.AddEndpoint(endpoint.Name, micro.HandlerFunc(admit), options...)
}

// answer runs the handler, and replies with its result or with its error's text, class and hint.
func (e *Endpoints) answer(request micro.Request, handle RequestHandler) {
	reply := nats.NewMsg(request.Reply())
	err := fault.Guard(func() error {
		body, err := e.bus.receiveRest(e.ctx, nats.Header(request.Headers()), request.Data())
		if err != nil {
			return err
		}
		reply.Data, err = handle(e.ctx, request.Subject(), body)
		return err
	})
	if errors.Is(err, ErrNotMine) || reply.Subject == "" {
		return
	}
	if err != nil {
		// The text goes in the body, where it may have many lines.
		reply.Data = []byte(err.Error())
		reply.Header.Set(micro.ErrorHeader, "see the body")
		reply.Header.Set(micro.ErrorCodeHeader, "500")
		reply.Header.Set(classHeader, fmt.Sprint(int(fault.ClassOf(err))))
		reply.Header.Set(hintHeader, fault.Hint(err))
	}
	if err := e.bus.sendReply(e.ctx, reply); err != nil {
		e.bus.Log.Debug("cannot reply", "subject", request.Subject(), "error", err)
	}
}

// Serve answers requests whose bodies are JSON both ways.
func Serve[Request, Reply any](
	e *Endpoints, endpoint Endpoint, handle func(ctx context.Context, subject string, request Request) (Reply, error),
) error {
	return e.Handle(endpoint, func(ctx context.Context, subject string, body []byte) ([]byte, error) {
		var request Request
		if len(body) > 0 {
			if err := json.Unmarshal(body, &request); err != nil {
				return nil, fault.Permanentf("", "the request is not what %s takes: %w", subject, err)
			}
		}
		reply, err := handle(ctx, subject, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(reply)
	})
}
