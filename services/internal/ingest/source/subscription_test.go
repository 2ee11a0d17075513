package source

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// stuckAfter only ends a test that would otherwise hang.
const stuckAfter = 20 * time.Second

// shop is a user's stream with a reader on it.
type shop struct {
	t      *testing.T
	bus    *bus.Bus
	stream jetstream.Stream
	budget *Budget
	reader *Reader
}

func newShop(t *testing.T) *shop {
	s := &shop{t: t, bus: bustest.Connect(t, bustest.Server(t)), budget: &Budget{Limit: 1 << 30}}
	s.createStream()
	s.reader = NewReader(t.Context(), s.bus, s.budget)
	t.Cleanup(s.reader.Close)
	return s
}

func (s *shop) createStream() {
	config := jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"shop.>"}, Storage: jetstream.MemoryStorage}
	stream, err := s.bus.JS.CreateStream(s.t.Context(), config)
	require.NoError(s.t, err)
	s.stream = stream
}

// publish stores a message of a size on each subject, and returns their sequences.
func (s *shop) publish(size int, subjects ...string) (sequences []uint64) {
	for _, subject := range subjects {
		ack, err := s.bus.JS.Publish(s.t.Context(), subject, make([]byte, size))
		require.NoError(s.t, err)
		sequences = append(sequences, ack.Sequence)
	}
	return sequences
}

func (s *shop) start(after uint64, filters ...string) *checkpoint.Start {
	start, err := checkpoint.Find(s.t.Context(), s.bus, checkpoint.Input{Stream: "SHOP", Filters: filters}, commit.State{})
	require.NoError(s.t, err)
	start.After = after
	return start
}

func (s *shop) subscribe(after uint64, filters ...string) *Subscription {
	return s.reader.Subscribe("shop.table", s.start(after, filters...))
}

// take reads a subscription until it has given so many messages, or an error.
func (s *shop) take(sub *Subscription, count int) (sequences []uint64, err error) {
	s.t.Helper()
	for len(sequences) < count && err == nil {
		select {
		case <-sub.Ready:
		case <-time.After(stuckAfter):
			s.t.Fatalf("the subscription gave only %v", sequences)
		}
		var messages []Message
		var cost int64
		messages, cost, err = sub.Take(nil)
		s.budget.Add(-cost)
		for _, m := range messages {
			sequences = append(sequences, m.Sequence)
		}
	}
	return sequences, err
}

func (s *shop) requireNext(sub *Subscription, want ...uint64) {
	s.t.Helper()
	got, err := s.take(sub, len(want))
	require.NoError(s.t, err)
	require.Equal(s.t, want, got)
}

func TestASubscriptionGivesItsOwnMessagesAfterItsStartInOrder(t *testing.T) {
	s := newShop(t)
	s.publish(1, "shop.a", "shop.a", "shop.other", "shop.b", "shop.a")
	sub := s.subscribe(1, "shop.a", "shop.b")
	s.requireNext(sub, 2, 4, 5)
	s.publish(1, "shop.other", "shop.b")
	s.requireNext(sub, 7)
	require.Zero(t, s.budget.Used())
}

func TestOverlappingSubscriptionsEachGetAMessageOnce(t *testing.T) {
	s := newShop(t)
	s.publish(1, "shop.eu.order", "shop.us.order", "shop.eu.refund", "shop.us.refund")
	starts := []*checkpoint.Start{s.start(0, "shop.eu.*"), s.start(0, "shop.*.order"), s.start(2, "shop.>")}
	europe := s.reader.Subscribe("shop.europe", starts[0])
	orders := s.reader.Subscribe("shop.orders", starts[1])
	all := s.reader.Subscribe("shop.all", starts[2])
	s.requireNext(europe, 1, 3)
	s.requireNext(orders, 1, 2)
	s.requireNext(all, 3, 4)
	s.publish(1, "shop.eu.order")
	for _, sub := range []*Subscription{europe, orders, all} {
		s.requireNext(sub, 5)
	}
}

func TestALateSubscriptionCatchesUpAndThenSharesTheConsumer(t *testing.T) {
	s := newShop(t)
	s.publish(1, "shop.a", "shop.b", "shop.a")
	early := s.subscribe(0, "shop.a")
	s.requireNext(early, 1, 3)
	late := s.subscribe(0, "shop.b")
	s.requireNext(late, 2)
	require.Eventually(t, func() bool {
		info, err := s.stream.Info(t.Context())
		return err == nil && info.State.Consumers == 1
	}, stuckAfter, 10*time.Millisecond)
	s.publish(1, "shop.b", "shop.a")
	s.requireNext(late, 4)
	s.requireNext(early, 5)
}

func TestASlowSubscriptionHoldsUpNoOtherAndLosesNothing(t *testing.T) {
	const size = queueBytes / 16
	s := newShop(t)
	var backlog []uint64
	for range 64 {
		backlog = append(backlog, s.publish(size, "shop.slow")...)
	}
	last := s.publish(1, "shop.quick")
	starts := []*checkpoint.Start{s.start(0, "shop.slow"), s.start(0, "shop.quick")}
	slow := s.reader.Subscribe("shop.slow", starts[0])
	quick := s.reader.Subscribe("shop.quick", starts[1])
	s.requireNext(quick, last...)
	require.Less(t, s.budget.Used(), int64(2*queueBytes), "most of the backlog must stay in the stream")
	s.requireNext(slow, backlog...)
}

func TestAClosedSubscriptionGivesItsMemoryBack(t *testing.T) {
	s := newShop(t)
	s.publish(1000, "shop.a")
	sub := s.subscribe(0, "shop.a")
	require.Eventually(t, func() bool { return s.budget.Used() >= 1000 }, stuckAfter, time.Millisecond)
	sub.Close()
	require.Zero(t, s.budget.Used())
}

func TestASubscriptionGivesNothingOfAStreamThatWasMadeAgain(t *testing.T) {
	s := newShop(t)
	s.publish(1, "shop.a")
	start := s.start(1, "shop.a")
	require.NoError(t, s.bus.JS.DeleteStream(t.Context(), "SHOP"))
	s.createStream()
	s.publish(1, "shop.a", "shop.a")
	got, err := s.take(s.reader.Subscribe("shop.table", start), 1)
	require.ErrorIs(t, err, ErrStreamChanged)
	require.Empty(t, got)
}

func TestASubscriptionFailsRatherThanPassOverMessagesThatWereDroppedUnread(t *testing.T) {
	s := newShop(t)
	s.publish(1, "shop.a", "shop.a", "shop.a")
	start := s.start(1, "shop.a")
	require.NoError(t, s.stream.Purge(t.Context(), jetstream.WithPurgeSequence(3)))
	got, err := s.take(s.reader.Subscribe("shop.table", start), 1)
	require.ErrorContains(t, err, "SHOP")
	require.Empty(t, got)
}
