package checkpoint

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const table events.Table = "a.b"

// world is a table that reads the stream S, which takes s.>.
type world struct {
	*testing.T
	bus    *bus.Bus
	stream jetstream.Stream
	files  store.Store
	state  commit.State
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, bus: bustest.Connect(t, bustest.Server(t)), files: storetest.Dir(t)}
	var err error
	w.stream, err = w.bus.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}})
	require.NoError(t, err)
	return w
}

// publish returns the point of the last message.
func (w *world) publish(subject string, count int) Point {
	var sequence uint64
	for range count {
		ack, err := w.bus.JS.Publish(w.Context(), subject, nil)
		require.NoError(w, err)
		sequence = ack.Sequence
	}
	stored, err := w.bus.Stream("S").At(w.Context(), sequence)
	require.NoError(w, err)
	return Point{sequence, stored.Time}
}

func (w *world) trimBelow(sequence uint64) {
	require.NoError(w, w.stream.Purge(w.Context(), jetstream.WithPurgeSequence(sequence)))
}

func (w *world) commit(filter string, to Point) {
	at := commit.Checkpoint{Stream: "S", Created: w.stream.CachedInfo().Created, Filter: filter, Sequence: to.Sequence, Time: to.Time}
	w.state = w.state.Moved([]commit.Move{{To: at}})
}

func reading(fromNew bool, filters ...string) Source {
	return Source{Stream: "S", Subjects: filters, FromNew: fromNew}
}

// resume does what a writer does when it opens the table.
func (w *world) resume(s Source) *Start {
	input := Input{"S", namedFilters(s)}
	decider := Decider{Bus: w.bus, Store: w.files}
	require.NoError(w, decider.Table(w.Context(), table, s, input, w.state, 0))
	locator := Locator{Bus: w.bus, Files: w.files, Table: table, Source: s}
	start, err := locator.Resume(w.Context(), input, w.state)
	require.NoError(w, err)
	return start
}

func gapOf(start *Start) error { return start.Gap(table, start.Info, start.After, start.Since) }

func TestAPositionStandsOnlyForMessagesAsOldAsItself(t *testing.T) {
	w := newWorld(t)
	kept := w.publish("s.a", 1)
	// The table had come to sequence 20 when the stream lost all but its first message.
	w.commit("s.a", Point{20, kept.Time.Add(time.Nanosecond)})
	s := reading(false, "s.a")
	require.EqualValues(t, 1, w.resume(s).After, "the stream is shorter than the position")

	w.publish("s.a", 5)
	w.publish("s.other", 30)
	require.EqualValues(t, 1, w.resume(s).After, "another message has the position's sequence")

	require.NoError(t, w.stream.Purge(t.Context(), jetstream.WithPurgeSubject("s.other")))
	start := w.resume(s)
	require.EqualValues(t, 1, start.After, "no message has the position's sequence")
	require.Contains(t, start.Warning, "lost messages")
}

func TestAPositionWhoseMessageWasRemovedStillHolds(t *testing.T) {
	w := newWorld(t)
	last := w.publish("s.a", 5)
	w.commit("s.a", last)
	w.publish("s.a", 5)
	require.NoError(t, w.stream.DeleteMsg(t.Context(), last.Sequence))
	start := w.resume(reading(false, "s.a"))
	require.EqualValues(t, 5, start.After)
	require.Empty(t, start.Warning)
}

func TestAScanDoesNotCoverMessagesThatTookItsSequences(t *testing.T) {
	w := newWorld(t)
	s := reading(false, "s.a")
	kept := w.publish("s.other", 1)
	require.NoError(t, w.resume(s).SaveScan(t.Context(), w.files, table, 0, Point{20, kept.Time}))
	w.publish("s.a", 30)
	require.EqualValues(t, 1, w.resume(s).After)
}

func TestASubjectKeepsTheBeginningOfItsFirstFilter(t *testing.T) {
	w := newWorld(t)
	w.resume(reading(false, "s.a"))
	w.commit("s.a", w.publish("s.a", 2))
	waiting, old := w.publish("s.a", 1), w.publish("s.b", 1)
	w.resume(reading(true, "s.*"))
	fresh := w.publish("s.b", 1)

	start := w.resume(reading(true, "s.*"))
	require.EqualValues(t, 2, start.After)
	require.False(t, start.Passed(waiting.Sequence, waiting.Time.UnixNano(), "s.a"))
	require.True(t, start.Passed(old.Sequence, old.Time.UnixNano(), "s.b"))
	require.False(t, start.Passed(fresh.Sequence, fresh.Time.UnixNano(), "s.b"))
	require.Equal(t, old.Sequence, w.resume(reading(false, "s.b")).After, "a narrower filter decides nothing again")
}

func TestAStartInTheFutureLeavesOutWhatComesBeforeIt(t *testing.T) {
	w := newWorld(t)
	s := reading(false)
	s.FromTime = time.Now().Add(time.Hour)
	start := w.resume(s)
	early := w.publish("s.a", 3)
	require.True(t, start.Passed(early.Sequence, early.Time.UnixNano(), "s.a"))
	require.False(t, start.Passed(early.Sequence+1, s.FromTime.UnixNano(), "s.a"))
	require.Equal(t, early.Sequence, w.resume(s).After)
}

func TestOneWhoCannotReadTheStreamStoresTheTime(t *testing.T) {
	w := newWorld(t)
	s := reading(true)
	old := w.publish("s.a", 3)
	unheard := Decider{Bus: w.bus, Store: w.files, Patience: time.Second, silent: []string{"S"}}
	require.NoError(t, unheard.Settings(t.Context(), table, s))
	w.publish("s.a", 3)
	require.Equal(t, old.Sequence, w.resume(s).After)
}

func TestGrace(t *testing.T) {
	w := newWorld(t)
	s := reading(false)
	w.publish("s.a", 10)
	w.trimBelow(3)
	w.resume(s)
	w.publish("s.a", 10)

	w.trimBelow(8)
	start := w.resume(s)
	start.Info.TimeStamp = start.Grace.Until.Add(-time.Second)
	require.NoError(t, start.Gap(table, start.Info, 2, start.Since))
	start.Info.TimeStamp = start.Grace.Until
	require.ErrorContains(t, start.Gap(table, start.Info, 2, start.Since), "from sequence 3 to 7", "it ends")

	w.trimBelow(15)
	require.ErrorContains(t, gapOf(w.resume(s)), "from sequence 11 to 14", "it covers nothing that came after the decision")
}

func TestAGraceCoversNoMessageThatGotTheSequenceOfALostOne(t *testing.T) {
	w := newWorld(t)
	s := reading(false)
	w.publish("s.a", 5)
	accepted := w.resume(s)
	w.trimBelow(3)
	// The gap was accepted when the stream ended at 8. It has since lost 6 to 8.
	accepted.Grace = Grace{Through: 8, Until: time.Now().Add(graceTime)}
	require.NoError(t, accepted.SaveScan(t.Context(), w.files, table, 0, Point{2, time.Now()}))
	require.EqualValues(t, 5, w.resume(s).Grace.Through)

	reused := w.publish("s.a", 1)
	w.publish("s.a", 3)
	require.EqualValues(t, 5, w.resume(s).Grace.Through, "other messages have the sequences 6 to 8")

	w.commit(">", reused)
	w.trimBelow(9)
	require.ErrorContains(t, gapOf(w.resume(s)), "from sequence 7 to 8", "only the checkpoint shows that they were other messages")
}

func TestTheCheckpointOfAnotherJobEndsNoGrace(t *testing.T) {
	w := newWorld(t)
	s := reading(false)
	w.publish("s.a", 10)
	w.resume(s)
	w.trimBelow(3)
	_, err := w.resume(s).AcceptGap(t.Context(), w.files, table)
	require.NoError(t, err)

	foreign := commit.Checkpoint{Stream: "S", Created: time.Now().Add(-time.Hour), Filter: ">", Sequence: 2, Time: time.Now()}
	w.state = w.state.Moved([]commit.Move{{To: foreign}})
	w.trimBelow(6)
	require.NoError(t, gapOf(w.resume(s)))
}

// The first release stored positions, scans and the moment of start=new, and no beginnings.
func TestWhatWasReadBeforeBeginningsWereStored(t *testing.T) {
	for name, leave := range map[string]func(w *world, at Point){
		"a position":        func(w *world, at Point) { w.commit("s.a", at) },
		"a scan":            func(w *world, at Point) { w.put(scanKey(table, "S"), firstScan(w, at)) },
		"the moment of new": func(w *world, at Point) { w.put("_lakemill/scanned/a/b/S.since.json", at.Time.Add(time.Nanosecond)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			s := reading(true, "s.a")
			leave(w, w.publish("s.a", 5))
			w.publish("s.a", 5)
			resolver := Decider{Bus: w.bus, Store: w.files, Patience: time.Minute}
			require.NoError(t, resolver.Settings(t.Context(), table, s))
			require.EqualValues(t, 5, w.resume(s).After)
			w.trimBelow(8)
			require.ErrorContains(t, gapOf(w.resume(s)), "from sequence 6 to 7")
		})
	}
}

func firstScan(w *world, at Point) map[string]any {
	return map[string]any{"created": w.stream.CachedInfo().Created, "filters": []string{"s.a"}, "position": 0, "through": at.Sequence}
}

func (w *world) put(key string, record any) {
	require.NoError(w, writeRecord(w.Context(), w.files, key, record))
}

func TestAFilteredMirrorHasAGapOnlyAtItsLimits(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		config jetstream.StreamConfig
		want   bool
	}{
		"no limit":          {jetstream.StreamConfig{}, false},
		"below max_msgs":    {jetstream.StreamConfig{MaxMsgs: 11}, false},
		"at max_msgs":       {jetstream.StreamConfig{MaxMsgs: 10}, true},
		"near max_bytes":    {jetstream.StreamConfig{MaxBytes: 1100}, true},
		"within max_age":    {jetstream.StreamConfig{MaxAge: time.Hour}, false},
		"away past max_age": {jetstream.StreamConfig{MaxAge: time.Second}, true},
	} {
		c.config.Mirror = &jetstream.StreamSource{FilterSubject: "s.a"}
		info := &jetstream.StreamInfo{Config: c.config, State: jetstream.StreamState{Msgs: 10, Bytes: 1000}, TimeStamp: now}
		require.Equal(t, c.want, mayHaveDropped(info, now.Add(-time.Minute)), name)
	}
}

func TestTheGraceOfANewFilterExcusesNoOthersGap(t *testing.T) {
	w := newWorld(t)
	w.resume(reading(false, "s.a"))
	w.publish("s.a", 10)
	w.trimBelow(4)
	require.ErrorContains(t, gapOf(w.resume(reading(false, "s.a", "s.b"))), "from sequence 1 to 3")
}

func TestRoutedMessagesThatGoBeforeTheFirstListingAreReported(t *testing.T) {
	for trimmedAfterTheSetting, want := range map[bool]string{true: "dropped sequences 1 to 3", false: ""} {
		w := newWorld(t)
		routes, err := subject.ParseRoutes("s.{x} -> a.{x}")
		require.NoError(t, err)
		s, watch := Source{Stream: "S", Routes: routes}, RouteWatch{Decider: &Decider{Bus: w.bus, Store: w.files}}
		w.publish("s.b", 3)
		if trimmedAfterTheSetting {
			require.NoError(t, watch.Decider.Settings(t.Context(), ofRoutes, s))
		}
		w.trimBelow(4)
		require.NoError(t, watch.Decider.Settings(t.Context(), ofRoutes, s))

		info, err := w.bus.Stream("S").Info(t.Context())
		require.NoError(t, err)
		require.NoError(t, watch.Listed(t.Context(), s, info, nil))
		require.NoError(t, watch.Save(t.Context(), time.Hour))
		warning, err := RouteWarning(t.Context(), w.files, s)
		require.NoError(t, err)
		require.Equal(t, want == "", warning == "", warning)
		require.Contains(t, warning, want)
	}
}
