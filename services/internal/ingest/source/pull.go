package source

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const (
	pullMessages = 4096
	pullBytes    = 2 << 20
	widePull     = 2
	// A pull that the server has not ended by pullWait plus lateBy is taken as lost, and so is one
	// across a reconnect.
	pullWait  = time.Second
	lateBy    = 2 * time.Second
	lostCheck = 250 * time.Millisecond
	// stageFor is how long messages are gathered before their tables are woken, while more are coming.
	stageFor = 5 * time.Millisecond
)

// puller fetches from one consumer by JetStream's pull protocol. nats.go's own iterators would parse
// each message's metadata into new objects, and stall on a message larger than one pull.
type puller struct {
	conn                 *nats.Conn
	stream               string
	request              string
	inbox                string
	replies              chan *nats.Msg
	sub                  *nats.Subscription
	pulls                int
	received, reconnects uint64
	// limits has the bounds that the server puts on one pull.
	limits jetstream.ConsumerConfig
	// large is set when the next message does not fit a pull's bytes.
	large bool
	// pending is how many more messages the consumer had when it gave the last.
	pending uint64
}

func newPuller(b *bus.Bus, consumer *jetstream.ConsumerInfo) (*puller, error) {
	p := &puller{
		conn: b.Conn, stream: consumer.Stream, request: b.API("CONSUMER.MSG.NEXT." + consumer.Stream + "." + consumer.Name),
		inbox: b.Conn.NewInbox(), reconnects: b.Conn.Stats().Reconnects, replies: make(chan *nats.Msg, widePull*pullMessages+8),
		limits: consumer.Config,
	}
	var err error
	p.sub, err = b.Conn.ChanSubscribe(p.inbox+".*", p.replies)
	return p, err
}

func (p *puller) close() { _ = p.sub.Unsubscribe() }

// pullRequest is the body of a pull. Bytes is 0 for no limit.
type pullRequest struct {
	Batch   int           `json:"batch"`
	Bytes   int           `json:"max_bytes"`
	Expires time.Duration `json:"expires"`
}

// next returns the largest request that the server allows.
func (p *puller) next(wide bool) pullRequest {
	request := pullRequest{Batch: pullMessages, Bytes: pullBytes, Expires: pullWait}
	// The server rests between two pulls. Few feeds can read the whole stream, so theirs can be larger.
	if wide {
		request.Batch *= widePull
		request.Bytes *= widePull
	}
	if limit := p.limits.MaxRequestBatch; limit > 0 {
		request.Batch = min(request.Batch, limit)
	}
	if limit := p.limits.MaxRequestMaxBytes; limit > 0 {
		request.Bytes = min(request.Bytes, limit)
	}
	if limit := p.limits.MaxRequestExpires; limit > 0 {
		request.Expires = min(request.Expires, limit)
	}
	if p.large {
		request.Batch, request.Bytes = 1, 0
		p.large = false
	}
	return request
}

// lost makes the error for a consumer that must be replaced. The user sees it only if the next ones fare no better.
func (p *puller) lost(why string) error {
	return fault.New(fault.Retryable, fmt.Errorf("cannot read the stream %s: %w: %s", p.stream, errLost, why),
		"check the connection to NATS, and that lakemill may publish to "+p.request[:strings.LastIndexByte(p.request, '.')]+".*")
}

// pull makes one request, and gives the feed what comes of it. Whatever it has staged is delivered
// when it returns.
func (p *puller) pull(ctx context.Context, f *feed) (err error) {
	request := p.next(f.breadth.whole)
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	p.pulls++
	// A status comes to the request's own reply subject, so one that is late cannot end the next pull.
	reply := p.inbox + "." + strconv.Itoa(p.pulls)
	if err := p.conn.PublishRequest(p.request, reply, body); err != nil {
		return err
	}
	var last Message
	staged, ticking := false, false
	deliver := func() error {
		if !staged {
			return nil
		}
		staged = false
		return f.deliver(last)
	}
	defer func() {
		if failed := deliver(); failed != nil {
			err = failed
		}
	}()
	began, lost, tick := time.Now(), time.NewTicker(lostCheck), time.NewTimer(time.Hour)
	defer lost.Stop()
	defer tick.Stop()
	for count, countAtCheck, bytes := 0, 0, 0; count < request.Batch && (request.Bytes == 0 || bytes < request.Bytes); {
		var m *nats.Msg
		select {
		case m = <-p.replies:
		default:
			select {
			case m = <-p.replies:
			case <-tick.C:
				ticking = false
				if err := deliver(); err != nil {
					return err
				}
				continue
			case <-lost.C:
				// What is still arriving, however slowly, is not lost.
				if count > countAtCheck {
					began, countAtCheck = time.Now(), count
				}
				if p.conn.Stats().Reconnects != p.reconnects {
					return p.lost("the connection was cut")
				}
				if time.Since(began) >= pullWait+lateBy {
					return p.lost("a pull got no answer")
				}
				continue
			case <-f.joined:
				return errRestart
			case <-ctx.Done():
				return errRestart
			}
		}
		if m.Reply == "" {
			if m.Subject != reply {
				continue
			}
			return p.ended(m, f, request.Batch-count, count)
		}
		delivery, ok := parseDelivery(m.Reply)
		p.received++
		if !ok || delivery.consumerSequence != p.received {
			return p.lost("its deliveries skipped")
		}
		last = Message{Msg: m, Sequence: delivery.sequence, Nanos: delivery.nanos}
		count++
		bytes += m.Size()
		p.pending = delivery.pending
		f.fruitless = 0
		f.stage(last)
		f.caughtUp.Store(delivery.pending < pullMessages/4)
		// A delivery that needs a look at the stream first waits for others to share it.
		now := delivery.pending == 0 && !f.mustLook()
		// A backlog soon ends the pull, and waking many tables before that would give each only a few.
		if !ticking && !now && (len(f.taps) == 1 || delivery.pending < uint64(request.Batch)) {
			tick.Reset(stageFor)
			ticking = true
		}
		staged = true
		if now {
			if err := deliver(); err != nil {
				return err
			}
		}
	}
	return nil
}

// ended reads the status that ends a pull. due is how many of the messages that were asked for have not come.
func (p *puller) ended(status *nats.Msg, f *feed, due, count int) error {
	code, description := status.Header.Get("Status"), status.Header.Get("Description")
	switch code + " " + description {
	case "408 Request Timeout", "409 Batch Completed", "409 Message Size Exceeds MaxBytes":
	case "503 ":
		return p.lost("nothing answers for it")
	case "408 Interest Expired", "409 Consumer Deleted", "409 Leadership Change", "409 Server Shutdown":
		return p.lost(description)
	default:
		unknown := fmt.Errorf("the server answered a pull on the stream %s with the status %s %q", p.stream, code, description)
		return fault.New(fault.Retryable, unknown,
			"if that names a limit of the server or the account, raise it; otherwise report it as a bug in lakemill")
	}
	// The server says how many it did not send. That shows the loss of a pull's last messages, which no later one may reveal.
	if status.Header.Get("Nats-Pending-Messages") != strconv.Itoa(due) {
		return p.lost("its deliveries skipped")
	}
	if code == "408" {
		f.caughtUp.Store(true)
		f.lookout.drained = count == 0 || p.pending == 0
	}
	p.large = count == 0 && strings.Contains(description, "MaxBytes")
	return nil
}

type delivery struct {
	sequence, consumerSequence, pending uint64
	nanos                               int64
}

// parseDelivery reads a message's reply subject, which is one of
//
//	$JS.ACK.<stream>.<consumer>.<deliveries>.<sequence>.<consumer sequence>.<time>.<pending>
//	$JS.ACK.<domain>.<account>.<stream>.<consumer>.<the same five>[.<more>]
func parseDelivery(reply string) (delivery, bool) {
	tokens := strings.Count(reply, ".") + 1
	if tokens != 9 && tokens < 11 {
		return delivery{}, false
	}
	end := len(reply)
	for ; tokens > 11; tokens-- {
		end = strings.LastIndexByte(reply[:end], '.')
	}
	var numbers [4]uint64
	for i := range numbers {
		start := strings.LastIndexByte(reply[:end], '.')
		for at := start + 1; at < end; at++ {
			numbers[i] = numbers[i]*10 + uint64(reply[at]-'0')
		}
		end = start
	}
	return delivery{sequence: numbers[3], consumerSequence: numbers[2], nanos: int64(numbers[1]), pending: numbers[0]}, true
}
