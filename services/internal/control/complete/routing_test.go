package complete

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func routingBy(t *testing.T, text string) *settings.Table {
	routeBy, err := expression.Compile(text, expression.Text)
	require.NoError(t, err)
	s := &settings.Table{}
	s.Transforms.RouteBy = routeBy
	return s
}

func TestASourceHoldsBackOnlyTheTablesThatItCanName(t *testing.T) {
	tables := []events.Table{"gh.push", "gh.pushed", "shop.orders", "default.logs", "in.all"}
	for text, want := range map[string]string{
		`'GH.' + event.type`:                              "[gh.push gh.pushed]",
		`'gh.' + (event.a ? 'push' : 'fork')`:             "[gh.push]",
		`event.a ? 'shop.o' + event.b + 'x' : 'logs'`:     "[shop.orders default.logs]",
		`event.ns + '.push'`:                              "[gh.push gh.pushed shop.orders default.logs]",
		`('x.' + event.type).replace('x.', 'shop.')`:      "[gh.push gh.pushed shop.orders default.logs]",
		`['shop.orders'].map(name, name + event.tail)[0]`: "[gh.push gh.pushed shop.orders default.logs]",
	} {
		source := routingSource{name: "in.all", settings: routingBy(t, text)}
		var fed []events.Table
		for _, table := range tables {
			if source.feeds(table) {
				fed = append(fed, table)
			}
		}
		require.Equal(t, want, fmt.Sprint(fed), text)
	}
}

func TestOnlyTheParcelsThatATableLacksHoldItBack(t *testing.T) {
	routing := &Routing{parcels: map[events.Table][]storedParcel{"a.b": {
		{Name: parcel.Name{Chain: "C", After: 0, Last: 2, Since: 100}},
		{Name: parcel.Name{Chain: "C", After: 2, Last: 3, Since: 200}},
	}}}
	for received, want := range []time.Time{time.Unix(0, 99), time.Unix(0, 99), time.Unix(0, 199), checkpoint.Unbounded} {
		bound := routing.Bound("a.b", commit.State{Received: map[string]uint64{"C": uint64(received)}})
		require.True(t, want.Equal(bound.Through), "with %d sections: %s", received, bound.Through)
	}
}

// byScope stands in for config-resolver.
type byScope map[events.Table]*settings.Table

func (s byScope) Table(_ context.Context, scope events.Table) (*settings.Table, error) {
	return s[scope], nil
}

func TestANamespacesRouteByMakesASourceOfEachTableWithMessages(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	files := storetest.Dir(t)
	job := Job{
		Bus: b, Catalog: committest.Open(t, files).Catalog,
		Scopes:   &config.Job{Common: &settings.Table{}, Namespaces: []events.Table{"in.*"}},
		Settings: byScope{"in.*": routingBy(t, `'gh.' + event.type`)},
	}
	failedWrite := parcel.Name{Write: "writer0-1-1-", Table: "gh.push", Chain: "C", Last: 1, Since: 1}
	require.NoError(t, files.Put(t.Context(), failedWrite.Key("in.old"), store.Bytes(nil)))

	before := time.Now()
	idle := ReadRouting(t.Context(), job)
	require.WithinRange(t, idle.Bound("gh.push", commit.State{}).Through, before, time.Now())
	require.False(t, idle.Concerns("shop.orders"))

	before = time.Now()
	_, err := b.JS.Publish(t.Context(), "lakemill.ingest.in.new", nil)
	require.NoError(t, err)
	after := time.Now()
	bound := ReadRouting(t.Context(), job).Bound("gh.push", commit.State{})
	require.WithinRange(t, bound.Through, before, after)
	require.Contains(t, bound.Cause, "in.new")
}

func TestASourceStillCountsForAWhileAfterItsRouteByIsUnset(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	job := Job{
		Bus: b, Catalog: committest.Open(t, storetest.Dir(t)).Catalog,
		Scopes:   &config.Job{Common: &settings.Table{}, Named: []events.Table{"in.all"}},
		Settings: byScope{"in.all": routingBy(t, `'gh.' + event.type`)},
	}
	_, err := b.JS.Publish(t.Context(), "lakemill.ingest.in.all", nil)
	require.NoError(t, err)
	published := time.Now()
	job.earlier = ReadRouting(t.Context(), job)

	job.Settings = byScope{"in.all": &settings.Table{}}
	job.earlier = ReadRouting(t.Context(), job)
	require.True(t, job.earlier.Bound("gh.push", commit.State{}).Through.Before(published))

	job.earlier.sources[0].until = time.Now()
	require.False(t, ReadRouting(t.Context(), job).Concerns("gh.push"))
}
