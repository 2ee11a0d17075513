package bus_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

func withLimits(t *testing.T, b *bus.Bus, limits bus.Limits) *bus.Bus {
	other, err := bus.New(b.Conn, limits, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return other
}

func publish(t *testing.T, b *bus.Bus, subjects ...string) {
	for _, subject := range subjects {
		_, err := b.JS.Publish(t.Context(), subject, make([]byte, 100))
		require.NoError(t, err)
	}
}

func replaceIngest(t *testing.T, b *bus.Bus, edit func(*jetstream.StreamConfig)) {
	config := jetstream.StreamConfig{Name: events.IngestStream, Subjects: []string{events.KindIngest.All()}}
	edit(&config)
	require.NoError(t, b.JS.DeleteStream(t.Context(), events.IngestStream))
	_, err := b.JS.CreateStream(t.Context(), config)
	require.NoError(t, err)
}

func TestAnIngestStreamThatCanLoseMessagesIsRefusedByName(t *testing.T) {
	type config = jetstream.StreamConfig
	b := bustest.Connect(t, bustest.Server(t))
	for words, edit := range map[string]func(*config){
		"max_msgs 5 with discard old":     func(c *config) { c.MaxMsgs = 5 },
		"max_bytes 9000 with discard old": func(c *config) { c.MaxBytes = 9000 },
		"without discard_new_per_subject": func(c *config) { c.Discard, c.MaxMsgsPerSubject = jetstream.DiscardNew, 5 },
		"max_age 1h":                      func(c *config) { c.MaxAge = time.Hour },
		"retention is workqueue":          func(c *config) { c.Retention = jetstream.WorkQueuePolicy },
		"retention is interest":           func(c *config) { c.Retention = jetstream.InterestPolicy },
		"no_ack":                          func(c *config) { c.NoAck = true },
		"allow_msg_counter":               func(c *config) { c.AllowMsgCounter = true },
		"storage is memory":               func(c *config) { c.Storage = jetstream.MemoryStorage },
		"persist_mode":                    func(c *config) { c.PersistMode = jetstream.AsyncPersistMode },
		"subject_transform": func(c *config) {
			c.SubjectTransform = &jetstream.SubjectTransformConfig{Source: "lakemill.ingest.>", Destination: "other.>"}
		},
	} {
		t.Run(words, func(t *testing.T) {
			replaceIngest(t, b, edit)
			err := b.EnsureStreams(t.Context())
			require.ErrorContains(t, err, words)
			require.Equal(t, fault.Permanent, fault.ClassOf(err))
			require.Contains(t, fault.Hint(err), events.IngestStream)
			require.ErrorContains(t, b.Check(t.Context()), words)
		})
	}
}

func TestAnIngestStreamThatLosesNothingByItselfIsAtMostWarnedOf(t *testing.T) {
	type config = jetstream.StreamConfig
	transform := func(source, destination string) func(*config) {
		return func(c *config) {
			c.Subjects = append(c.Subjects, "orders")
			c.SubjectTransform = &jetstream.SubjectTransformConfig{Source: source, Destination: destination}
		}
	}
	conn := bustest.Connect(t, bustest.Server(t)).Conn
	for name, c := range map[string]struct {
		edit    func(*config)
		warning string
	}{
		"further subjects":      {func(c *config) { c.Subjects = append(c.Subjects, "orders") }, ""},
		"a subject mapped in":   {transform("orders", "lakemill.ingest.shop.orders"), ""},
		"a table mapped to one": {transform("lakemill.ingest.a.b", "lakemill.ingest.a.c"), ""},
		"one namespace only":    {func(c *config) { c.Subjects = []string{"lakemill.ingest.shop.>"} }, "do not cover"},
		"rollups":               {func(c *config) { c.AllowRollup = true }, "allow_rollup_hdrs"},
		"expiring messages":     {func(c *config) { c.AllowMsgTTL = true }, "allow_msg_ttl"},
		"schedules":             {func(c *config) { c.AllowMsgSchedules = true }, "allow_msg_schedules"},
		"no purging":            {func(c *config) { c.DenyPurge = true }, "deny_purge"},
	} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			b, err := bus.New(conn, bus.Limits{}, slog.New(slog.NewTextHandler(&log, nil)))
			require.NoError(t, err)
			replaceIngest(t, b, c.edit)
			require.NoError(t, b.EnsureStreams(t.Context()))
			require.NoError(t, b.Check(t.Context()))
			require.Contains(t, log.String(), c.warning)
			require.Equal(t, c.warning == "", log.Len() == 0, log.String())
		})
	}
}

func TestAFlagCannotMakeTheIngestStreamDrop(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	const subject = "lakemill.ingest.a.b"
	publish(t, b, subject, subject, subject)
	require.ErrorContains(t, withLimits(t, b, bus.Limits{PerSubject: 2}).EnsureStreams(t.Context()), "holds 3 messages")
	require.ErrorContains(t, withLimits(t, b, bus.Limits{Bytes: 200}).EnsureStreams(t.Context()), "would drop")
	info, err := b.Stream(events.IngestStream).Info(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 3, info.State.Msgs)

	// Discarding old messages is harmless until the stream has a limit.
	replaceIngest(t, b, func(*jetstream.StreamConfig) {})
	require.NoError(t, b.EnsureStreams(t.Context()))
	require.ErrorContains(t, withLimits(t, b, bus.Limits{Bytes: 1 << 20}).EnsureStreams(t.Context()), "discard old")
	require.NoError(t, b.Check(t.Context()))
}

func TestAnEventStreamThatLacksASubjectIsRefused(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	_, err := b.JS.UpdateStream(t.Context(), jetstream.StreamConfig{Name: events.EventStream, Subjects: []string{events.KindCommit.All()}})
	require.NoError(t, err)
	require.ErrorContains(t, b.EnsureStreams(t.Context()), events.KindFailure.All())
}

func TestAFullStreamFailsTheCheck(t *testing.T) {
	b := withLimits(t, bustest.Connect(t, bustest.Server(t)), bus.Limits{Bytes: 350})
	require.NoError(t, b.EnsureStreams(t.Context()))
	publish(t, b, "lakemill.ingest.a.b")
	require.NoError(t, b.Check(t.Context()))
	publish(t, b, "lakemill.ingest.a.b")
	require.ErrorIs(t, b.Check(t.Context()), bus.ErrFull)
}

func TestAMissingProbeIsNotTakenAsSuccess(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	require.NoError(t, b.JS.DeleteStream(t.Context(), "LAKEMILL_PROBE"))
	require.ErrorIs(t, b.Check(t.Context()), bus.ErrNoProbe)
}

func TestConsumersKeepToAStreamsLimits(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	_, err := b.JS.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "S", Subjects: []string{"s.>"}, MaxConsumers: 1, ConsumerLimits: jetstream.StreamConsumerLimits{InactiveThreshold: 20 * time.Second},
	})
	require.NoError(t, err)
	publish(t, b, "s.a", "s.a.a", "s.a.b", "s.b.a", "s.b.b")
	stream := b.Stream("S")

	overlapping := []string{"s.a.*", "s.*.a", "s.a", "s.a.b", "s.a"}
	count, err := stream.Count(t.Context(), 0, overlapping)
	require.NoError(t, err)
	require.EqualValues(t, 4, count)

	var read []string
	require.NoError(t, stream.Reader(0, overlapping...).Drain(t.Context(), func(m bus.Delivered) {
		read = append(read, m.Subject)
	}))
	require.Equal(t, []string{"s.a", "s.a.a", "s.a.b", "s.b.a"}, read)

	_, err = stream.Consume(t.Context(), 0, overlapping)
	require.ErrorIs(t, err, bus.ErrConsumerLimit)
	require.Contains(t, fault.Hint(err), "max_consumers")
}

func TestFollowersShareOneConsumerWithinTheStreamsLimits(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	info, err := b.Stream(events.EventStream).Info(t.Context())
	require.NoError(t, err)
	info.Config.ConsumerLimits = jetstream.StreamConsumerLimits{MaxAckPending: 2, InactiveThreshold: 10 * time.Second}
	_, err = b.JS.UpdateStream(t.Context(), info.Config)
	require.NoError(t, err)
	// Each follower joins when the consumer exists, so its subject has to be added.
	for _, kind := range []events.Kind{events.KindCommit, events.KindFailure, events.KindConfig} {
		ctx, cancel := context.WithCancel(t.Context())
		heard := make(chan string, 1000)
		var following sync.WaitGroup
		following.Go(func() {
			b.Follow(ctx, bus.On(kind, func(subject string, _ struct{}) { heard <- subject }))
		})
		t.Cleanup(func() {
			cancel()
			following.Wait()
			for len(heard) > 0 {
				require.Equal(t, kind.Subject("a.b"), <-heard)
			}
		})
		require.Eventually(t, func() bool {
			return b.Conn.Publish(kind.Subject("a.b"), []byte("{}")) == nil && len(heard) > 0
		}, time.Minute, 100*time.Millisecond)
	}
	require.Eventually(t, func() bool {
		info, err := b.Stream(events.EventStream).Info(t.Context())
		return err == nil && info.State.Consumers == 1
	}, time.Minute, 10*time.Millisecond)
}
