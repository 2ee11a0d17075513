package source

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/wake"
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
	request              string
	inbox                string
	replies              chan *nats.Msg
	sub                  *nats.Subscription
	pulls                int
	received, reconnects uint64
	// large is set when the next message does not fit a pull's bytes.
	large bool
}

func newPuller(conn *nats.Conn, stream, consumer string) (*puller, error) {
	p := &puller{
		conn: conn, request: jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + stream + "." + consumer,
		inbox: conn.NewInbox(), reconnects: conn.Stats().Reconnects, replies: make(chan *nats.Msg, widePull*pullMessages+8),
	}
	var err error
	p.sub, err = conn.ChanSubscribe(p.inbox+".*", p.replies)
	return p, err
}

func (p *puller) close() { _ = p.sub.Unsubscribe() }

// pull makes one request, and gives the feed what comes of it. Whatever it has staged is delivered
// when it returns.
func (p *puller) pull(ctx context.Context, f *feed) error {
	batch, limit := pullMessages, pullBytes
	// The server rests between two pulls. Few feeds can read the whole stream, so theirs can be larger.
	if f.breadth.whole {
		batch, limit = widePull*batch, widePull*limit
	}
	if p.large {
		batch, limit, p.large = 1, 0, false
	}
	p.pulls++
	// A status comes to the request's own reply subject, so one that is late cannot end the next pull.
	reply := p.inbox + "." + strconv.Itoa(p.pulls)
	if err := p.conn.PublishRequest(p.request, reply, fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, batch, limit, pullWait)); err != nil {
		return err
	}
	var last Message
	staged := false
	deliver := func() {
		if staged {
			f.deliver(last)
		}
		staged = false
	}
	defer deliver()
	began, lost, tick := time.Now(), time.NewTicker(lostCheck), time.NewTimer(time.Hour)
	defer lost.Stop()
	defer tick.Stop()
	for count, countAtCheck, bytes := 0, 0, 0; count < batch && (limit == 0 || bytes < limit); {
		var m *nats.Msg
		select {
		case m = <-p.replies:
		default:
			select {
			case m = <-p.replies:
			case <-tick.C:
				deliver()
				continue
			case <-lost.C:
				// What is still arriving, however slowly, is not lost.
				if count > countAtCheck {
					began, countAtCheck = time.Now(), count
				}
				if p.conn.Stats().Reconnects == p.reconnects && time.Since(began) < pullWait+lateBy {
					continue
				}
				return errRestart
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
			return p.ended(m, f, batch, count)
		}
		delivery, ok := parseDelivery(m.Reply)
		if p.received++; !ok || delivery.consumerSequence != p.received || f.skips(last.Sequence, delivery.sequence) {
			return errRestart
		}
		last, count, bytes = Message{m, delivery.sequence, delivery.nanos}, count+1, bytes+m.Size()
		// A backlog soon ends the pull, and waking many tables before that would give each only a few.
		if f.stage(last); !staged && delivery.pending > 0 && (len(f.taps) == 1 || delivery.pending < uint64(batch)) {
			tick.Reset(stageFor)
		}
		if staged = true; delivery.pending == 0 {
			deliver()
		}
		f.lookout.drained = delivery.pending == 0
		f.caughtUp.Store(delivery.pending < pullMessages/4)
	}
	return nil
}

// ended reads the status that ends a pull. It says how many messages the server did not send, and
// so shows the loss of a pull's last messages, which no later one may reveal.
func (p *puller) ended(status *nats.Msg, f *feed, batch, count int) error {
	unsent, err := strconv.Atoi(status.Header.Get("Nats-Pending-Messages"))
	if err != nil || batch-unsent != count {
		wake.Sleep(f.reader.ctx, 20*time.Millisecond)
		return errRestart
	}
	if status.Header.Get("Status") == "408" {
		f.caughtUp.Store(true)
		f.lookout.drained = true
	}
	p.large = count == 0 && strings.Contains(status.Header.Get("Description"), "MaxBytes")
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
