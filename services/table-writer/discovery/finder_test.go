package discovery

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// fakeTables records what it is given, and owns no table.
type fakeTables struct {
	Tables
	limit      int
	counted    []events.Table
	supervised []string
	rechecked  []events.Table
	woken      []events.Table
}

func (f *fakeTables) Supervise(name events.Table, shard int) {
	f.supervised = append(f.supervised, fmt.Sprint(name, "/", shard))
	if shard == 0 {
		f.counted = append(f.counted, name)
	}
}

func (f *fakeTables) Admit(events.Table) error {
	if len(f.counted) >= f.limit {
		return errors.New("too many tables")
	}
	return nil
}

func (f *fakeTables) Counted() ([]events.Table, bool) { return f.counted, len(f.counted) >= f.limit }
func (f *fakeTables) Discount(events.Table)           { f.counted = nil }
func (f *fakeTables) Vanished(events.Table) bool      { return true }
func (f *fakeTables) Owns(events.Table) bool          { return false }
func (f *fakeTables) Wake(name events.Table)          { f.woken = append(f.woken, name) }

func (f *fakeTables) RecheckInputs(name events.Table) { f.rechecked = append(f.rechecked, name) }

type fakeSettings struct {
	job *config.Job
	own map[events.Table]*settings.Table
}

func (f fakeSettings) Job() *config.Job { return f.job }

func (f fakeSettings) Table(_ context.Context, name events.Table) (*settings.Table, error) {
	return f.own[name], nil
}

func newFinder(t *testing.T, limit int) (*Finder, *fakeTables) {
	files := storetest.Dir(t)
	tables := &fakeTables{limit: limit}
	return &Finder{Store: files, Catalog: file.New(files), Tables: tables, Settings: fakeSettings{
		job: &config.Job{Common: &settings.Table{Shards: 1}, Named: []events.Table{"a.own", "a.sharded"}},
		own: map[events.Table]*settings.Table{"a.own": {Shards: 1, SourceStream: "ORDERS"}, "a.sharded": {Shards: 3}},
	}}, tables
}

func TestATableStartsWithAllItsShards(t *testing.T) {
	finder, tables := newFinder(t, 10)
	require.NoError(t, finder.start(t.Context(), "a.plain"))
	require.NoError(t, finder.start(t.Context(), "a.sharded"))
	require.Equal(t, []string{"a.plain/0", "a.sharded/0", "a.sharded/1", "a.sharded/2"}, tables.supervised)
	require.Equal(t, []events.Table{"a.sharded"}, tables.rechecked)
}

func TestTablesOfTheWarehouseAndWithAStreamOfTheirOwnNeedNoAdmission(t *testing.T) {
	finder, tables := newFinder(t, 0)
	committest.Open(t, finder.Store).Append(1)
	for range 2 {
		require.NoError(t, finder.inWarehouse(t.Context()))
		require.NoError(t, finder.inSettings(t.Context()))
	}
	require.Equal(t, []string{"a.b/0", "a.own/0"}, tables.supervised)
}

func TestOnlyATableWithNewMessagesIsWoken(t *testing.T) {
	finder, tables := newFinder(t, 10)
	finder.Bus = bustest.Connect(t, bustest.Server(t))
	sendAndList := func(names ...events.Table) {
		for _, name := range names {
			_, err := finder.Bus.JS.Publish(t.Context(), events.KindIngest.Subject(name), []byte("{}"))
			require.NoError(t, err)
		}
		require.NoError(t, finder.listIngest(t.Context(), finder.Bus.Stream(events.IngestStream)))
	}
	sendAndList("a.idle", "a.busy")
	sendAndList("a.busy")
	require.Equal(t, []events.Table{"a.busy"}, tables.woken)
}

func TestTheFirstEventOfAnEnginesTableBringsTheNextListingForward(t *testing.T) {
	finder, tables := newFinder(t, 10)
	finder.Bus = bustest.Connect(t, bustest.Server(t))
	require.NoError(t, finder.inWarehouse(t.Context()))
	committest.Open(t, finder.Store).Append(1)
	_, err := finder.Bus.JS.Publish(t.Context(), events.KindCommit.Subject(committest.Name), []byte("{}"))
	require.NoError(t, err)

	for range 2 {
		finder.nextByEvents = time.Time{}
		require.NoError(t, finder.byEvents(t.Context()))
		require.NoError(t, finder.inWarehouse(t.Context()))
	}
	require.Equal(t, []string{"a.b/0"}, tables.supervised)
}

func TestRefusedTablesStartOnlyAsFarAsADropMakesRoom(t *testing.T) {
	finder, tables := newFinder(t, 1)
	for _, name := range []events.Table{"a.dropped", "a.third", "a.second"} {
		require.NoError(t, finder.start(t.Context(), name))
	}
	require.Equal(t, []string{"a.dropped/0"}, tables.supervised)

	require.NoError(t, finder.reviewRefused(t.Context()))
	require.Equal(t, []string{"a.dropped/0", "a.second/0"}, tables.supervised)
	require.Len(t, finder.refused.reporters, 1)
}

func TestMadeUpNamesAreRememberedOnlyUpToABound(t *testing.T) {
	var refused refusals
	for i := range maxRefusals + 1 {
		refused.add(events.Table(fmt.Sprint("a.t", i)))
	}
	require.Len(t, refused.reporters, maxRefusals)
}

func TestAStreamIsListedOnlyWhenItMayHaveANewSubject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l listing
		state := jetstream.StreamState{NumSubjects: 1, LastTime: time.Now()}
		lists := func(outcome error) (listed bool) {
			err := l.renew(state, func() error {
				listed = true
				return outcome
			})
			require.Equal(t, outcome, err)
			return listed
		}
		require.True(t, lists(errors.New("the bus is away")))
		require.True(t, lists(nil), "a listing that failed does not count")
		time.Sleep(time.Hour)
		require.False(t, lists(nil), "no message has come")

		state.NumSubjects++
		require.True(t, lists(nil))
		state.LastTime = time.Now()
		require.False(t, lists(nil))
		time.Sleep(subjectsInterval)
		require.True(t, lists(nil), "one subject may have come as another went")
	})
}
