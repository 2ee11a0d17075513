package e2e

// A table with little to take, on a stream that is busy with other subjects or holds old messages.

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// trimOtherSubjects fills ORDERS twice over with a subject that a.b does not take. The table a.witness shares its
// consumer and takes that subject, so a flush of it shows that the consumer has passed them.
func (j *job) trimOtherSubjects() {
	for range 4 {
		j.sendTo("orders.other", unwanted(50)...)
		j.flush("a.witness")
	}
}

func TestOtherSubjectsThatAreTrimmedAreNoGapAfterAChangeOfSettings(t *testing.T) {
	t.Parallel()
	for name, waiting := range map[string]int{"nothing waits": 0, "a batch is open": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.ordersStream(jetstream.StreamConfig{MaxMsgs: 100})
			j.up(neverByTime, readsOrders, withSubjects+"orders.b",
				"table.a.witness.lakemill.source.stream=ORDERS", "table.a.witness.lakemill.source.subjects=orders.other")
			j.sendTo("orders.b", numbered(0, 5)...)
			j.flush("a.b")
			j.trimOtherSubjects()
			j.sendTo("orders.b", numbered(5, 5+waiting)...)
			j.sendTo("orders.other", `{}`)
			j.flush("a.witness")

			j.run("config", "set", "table.a.b.lakemill.commit.interval=2h")
			j.sendTo("orders.b", numbered(5+waiting, 10)...)
			j.flush("a.b")
			j.requireIDs("a.b", 10)
			j.requireNoFailure("a.b")
		})
	}
}

func TestALimitPerSubjectOnOtherSubjectsIsNoGap(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	orders := j.ordersStream(jetstream.StreamConfig{MaxMsgsPerSubject: 100})
	j.up(readsOrders, withSubjects+"orders.b")
	j.flush("a.b")
	for range 4 {
		j.sendTo("orders.other", unwanted(50)...)
		eventually(t, "the writer's consumer to have nothing pending", func() bool {
			consumer := <-orders.ListConsumers(j.ctx()).Info()
			return consumer != nil && consumer.NumPending == 0 && consumer.NumWaiting > 0
		})
	}
	j.sendTo("orders.b", numbered(0, 5)...)
	j.flush("a.b")
	j.requireIDs("a.b", 5)
}

func TestOldMessagesOfANewSubjectAreNoStall(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.ordersStream(jetstream.StreamConfig{})
	j.sendTo("orders.b", numbered(0, 5)...)
	j.up("lakemill.commit.interval=7s", readsOrders, withSubjects+"orders.none")
	time.Sleep(36 * time.Second) // until the messages are older than a stall takes

	j.run("config", "set", withSubjects+"orders.none,orders.b")
	require.Equal(t, "ok", j.status().Tables[0].State)
	j.awaitCommits("a.b", 1)
	j.requireNoFailure("a.b")
}

func TestAQuietFilteredMirrorHasNoGapAfterARestart(t *testing.T) {
	t.Parallel()
	const maxAge = 8 * time.Second
	j := newJob(t)
	j.ordersStream(jetstream.StreamConfig{})
	origin := &jetstream.StreamSource{Name: "ORDERS", FilterSubject: "orders.b"}
	mirror, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "COPY", Mirror: origin, MaxAge: maxAge})
	require.NoError(t, err)
	awaitMirrored := func(count uint64) {
		eventually(t, "the mirror to hold its messages", func() bool {
			info, err := mirror.Info(j.ctx())
			return err == nil && info.State.Msgs == count
		})
	}
	up := j.up("table.a.b.lakemill.source.stream=COPY")
	j.sendTo("orders.b", numbered(0, 5)...)
	awaitMirrored(5)
	j.flush("a.b")
	awaitMirrored(0)
	up.stop()

	j.sendTo("orders.other", unwanted(3)...)
	j.sendTo("orders.b", numbered(5, 10)...)
	awaitMirrored(5)
	j.start("up")
	j.flush("a.b")
	j.requireIDs("a.b", 10)
}
