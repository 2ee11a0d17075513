package source

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const (
	// A pull that has neither given a message nor ended for lostAfter is taken as lost.
	lostAfter      = pullWait + 2*time.Second
	checkLostEvery = 250 * time.Millisecond
	// stageFor is how long messages are gathered before their tables are woken, while more are coming.
	stageFor = 5 * time.Millisecond
	// caughtUpBelow is the number of pending messages below which a consumer counts as caught up.
	caughtUpBelow = pullMessages / 4
)

// pull is one request that is under way. It ends when it has all that it asked for, or with a status from the server.
type pull struct {
	puller   *puller
	consumer *consumer
	request  pullRequest
	// reply is the subject on which the pull's status comes.
	reply string

	// count and bytes are what has come so far, and last is the last message of it.
	count, bytes int
	last         Message
	// undelivered says that messages were staged since the last delivery.
	undelivered bool

	deliveryDue       *time.Timer
	deliveryScheduled bool

	checkLost *time.Ticker
	// lastProgress is when a check last saw the count grow, and countAtProgress is that count.
	lastProgress    time.Time
	countAtProgress int
}

func startPull(p *puller, c *consumer, request pullRequest, reply string) *pull {
	deliveryDue := time.NewTimer(stageFor)
	deliveryDue.Stop()
	return &pull{
		puller:       p,
		consumer:     c,
		request:      request,
		reply:        reply,
		deliveryDue:  deliveryDue,
		checkLost:    time.NewTicker(checkLostEvery),
		lastProgress: time.Now(),
	}
}

func (p *pull) stopTimers() {
	p.deliveryDue.Stop()
	p.checkLost.Stop()
}

func (p *pull) satisfied() bool {
	return p.count >= p.request.Batch || (p.request.Bytes > 0 && p.bytes >= p.request.Bytes)
}

// receive stages the pull's messages until it ends.
func (p *pull) receive(ctx context.Context) error {
	for !p.satisfied() {
		m, err := p.next(ctx)
		if err != nil {
			return err
		}
		isStatus := m.Reply == ""
		if isStatus && m.Subject == p.reply {
			return p.readStatus(m)
		}
		if isStatus {
			continue
		}
		if err := p.stage(m); err != nil {
			return err
		}
	}
	return nil
}

// next waits for the server's next message or status, and meanwhile delivers what is due.
func (p *pull) next(ctx context.Context) (*nats.Msg, error) {
	// In a backlog a message is nearly always waiting, and this spares it the cost of the larger select.
	select {
	case m := <-p.puller.replies:
		return m, nil
	default:
	}
	for {
		select {
		case m := <-p.puller.replies:
			return m, nil
		case <-p.deliveryDue.C:
			p.deliveryScheduled = false
			if err := p.deliver(); err != nil {
				return nil, err
			}
		case <-p.checkLost.C:
			if err := p.checkAlive(); err != nil {
				return nil, err
			}
		case <-p.consumer.joined:
			return nil, errRestart
		case <-ctx.Done():
			return nil, errRestart
		}
	}
}

// checkAlive returns an error if the pull must be taken as lost. One that still gives messages, however slowly, is not.
func (p *pull) checkAlive() error {
	if p.count > p.countAtProgress {
		p.lastProgress = time.Now()
		p.countAtProgress = p.count
	}
	if p.puller.conn.Stats().Reconnects != p.puller.reconnects {
		return p.puller.lost("the connection was cut")
	}
	if time.Since(p.lastProgress) >= lostAfter {
		return p.puller.lost("a pull got no answer")
	}
	return nil
}

// stage checks that a message is the consumer's next one, stages it, and decides when it is delivered.
func (p *pull) stage(m *nats.Msg) error {
	delivery, ok := parseDelivery(m.Reply)
	p.puller.received++
	if !ok || delivery.consumerSequence != p.puller.received {
		return p.puller.lost("its deliveries skipped")
	}
	p.puller.pending = delivery.pending
	p.last = Message{Msg: m, Sequence: delivery.sequence, Nanos: delivery.nanos}
	p.count++
	p.bytes += m.Size()
	p.undelivered = true

	c := p.consumer
	c.losses = 0
	c.stage(p.last)
	c.caughtUp.Store(delivery.pending < caughtUpBelow)

	// The stream's last message is delivered at once, unless that takes a request, which later messages can share.
	if delivery.pending == 0 && !c.gaps.mustCheck() {
		return p.deliver()
	}
	// A backlog soon ends the pull, and waking many tables before that would give each only a few messages.
	waitForEnd := len(c.subs) > 1 && delivery.pending >= uint64(p.request.Batch)
	if !p.deliveryScheduled && !waitForEnd {
		p.deliveryDue.Reset(stageFor)
		p.deliveryScheduled = true
	}
	return nil
}

func (p *pull) deliver() error {
	if !p.undelivered {
		return nil
	}
	p.undelivered = false
	return p.consumer.deliver(p.last)
}

// readStatus judges the status with which the server ended the pull.
func (p *pull) readStatus(status *nats.Msg) error {
	code := status.Header.Get("Status")
	description := status.Header.Get("Description")
	switch code + " " + description {
	case "408 Request Timeout", "409 Batch Completed", "409 Message Size Exceeds MaxBytes":
	case "503 ":
		return p.puller.lost("nothing answers for it")
	case "408 Interest Expired", "409 Consumer Deleted", "409 Leadership Change", "409 Server Shutdown":
		return p.puller.lost(description)
	default:
		unknown := fmt.Errorf("the server answered a pull on the stream %s with the status %s %q", p.puller.stream, code, description)
		return fault.New(fault.Retryable, unknown,
			"if that names a limit of the server or the account, raise it; otherwise report it as a bug in lakemill")
	}
	// The server says how many messages it did not send. That shows the loss of a pull's last messages,
	// which no later message may ever reveal.
	notReceived := p.request.Batch - p.count
	if status.Header.Get("Nats-Pending-Messages") != strconv.Itoa(notReceived) {
		return p.puller.lost("its deliveries skipped")
	}
	if timedOut := code == "408"; timedOut {
		p.consumer.caughtUp.Store(true)
		p.consumer.gaps.drained = p.count == 0 || p.puller.pending == 0
	}
	p.puller.nextIsLarge = p.count == 0 && strings.Contains(description, "MaxBytes")
	return nil
}
