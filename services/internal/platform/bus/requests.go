package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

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

// Register announces a replica. version is a semantic version.
func (b *Bus) Register(ctx context.Context, name, version, description string) (*Endpoints, error) {
	service, err := micro.AddService(b.Conn, micro.Config{Name: name, Version: version, Description: description, Metadata: map[string]string{"product": "lakemill"}})
	e := &Endpoints{bus: b, service: service}
	e.ctx, e.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return e, err
}

// Replicas counts the replicas of each service that answer within a moment.
func (b *Bus) Replicas(ctx context.Context) (map[string]int, error) {
	answers, err := b.Conn.SubscribeSync(b.Conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = answers.Unsubscribe() }()
	if err := b.Conn.PublishRequest(micro.APIPrefix+".PING", answers.Subject, nil); err != nil {
		return nil, err
	}
	replicas := map[string]int{}
	for wait := time.Second; ctx.Err() == nil; wait = 200 * time.Millisecond {
		answer, err := answers.NextMsg(wait)
		if err != nil {
			break
		}
		if ping := (micro.Ping{}); json.Unmarshal(answer.Data, &ping) == nil && ping.Metadata["product"] == "lakemill" {
			replicas[ping.Name]++
		}
	}
	return replicas, nil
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

// Handle answers requests with bytes.
func (e *Endpoints) Handle(endpoint Endpoint, handle func(ctx context.Context, subject string, body []byte) ([]byte, error)) error {
	options := []micro.EndpointOpt{micro.WithEndpointSubject(endpoint.Subject)}
	if endpoint.Everyone {
		options = append(options, micro.WithEndpointQueueGroupDisabled())
	}
	slots := make(chan struct{}, max(endpoint.AtOnce, 256))
	return e.service.AddEndpoint(endpoint.Name, micro.HandlerFunc(func(request micro.Request) {
		slots <- struct{}{}
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.ctx.Err() != nil {
			<-slots
			return
		}
		e.running.Go(func() {
			defer func() { <-slots }()
			reply := nats.NewMsg(request.Reply())
			err := fault.Guard(func() (err error) {
				body, err := e.bus.receiveRest(e.ctx, nats.Header(request.Headers()), request.Data())
				if err == nil {
					reply.Data, err = handle(e.ctx, request.Subject(), body)
				}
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
		})
	}), options...)
}

// Serve answers requests whose bodies are JSON both ways.
func Serve[Request, Reply any](e *Endpoints, endpoint Endpoint, handle func(ctx context.Context, subject string, request Request) (Reply, error)) error {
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

// ErrNoAnswer means that no replica of the service answered.
var ErrNoAnswer = errors.New("no answer")

// Request sends a request as JSON, and returns the reply's bytes. Without a deadline in the context
// it waits a few seconds. service names who should answer, for the error.
func (b *Bus) Request(ctx context.Context, service, subject string, request any) ([]byte, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestTimeout)
		defer cancel()
	}
	reply, err := b.Exchange(ctx, subject, body)
	switch {
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, context.DeadlineExceeded):
		return nil, fault.New(fault.Retryable, fmt.Errorf("%w from %s", ErrNoAnswer, service), "start it with `lakemill up`, or by itself")
	case err != nil:
		return nil, Explain(fmt.Errorf("cannot ask %s: %w", service, err))
	case reply.Header.Get(micro.ErrorHeader) != "":
		var class fault.Class
		_, _ = fmt.Sscan(reply.Header.Get(classHeader), &class)
		return nil, fault.New(class, errors.New(string(reply.Data)), reply.Header.Get(hintHeader))
	}
	return reply.Data, nil
}

// Ask is Request with a reply in JSON.
func Ask[Reply any](ctx context.Context, b *Bus, service, subject string, request any) (reply Reply, err error) {
	body, err := b.Request(ctx, service, subject, request)
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	return reply, err
}
