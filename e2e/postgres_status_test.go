package e2e

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/micro"
	"github.com/stretchr/testify/require"
)

// standInSource is a replica of postgres-source that gives the replies which the test sets.
type standInSource struct {
	micro.Service
	// replies has a reply by the last token of its subject. A request with none gets no answer.
	replies sync.Map
}

func (j *job) standInSource(report object) *standInSource {
	service, err := micro.AddService(j.conn, micro.Config{
		Name: "postgres-source", Version: "0.1.0", Metadata: map[string]string{"product": "lakemill"}, QueueGroupDisabled: true,
	})
	require.NoError(j.t, err)
	s := &standInSource{Service: service}
	s.report(report)
	answer := func(request micro.Request) {
		if reply, ok := s.replies.Load(strings.TrimPrefix(request.Subject(), "lakemill.request.postgres.")); ok {
			_ = request.RespondJSON(reply)
		}
	}
	require.NoError(j.t, service.AddEndpoint("all", micro.HandlerFunc(answer), micro.WithEndpointSubject("lakemill.request.postgres.*")))
	require.NoError(j.t, j.conn.Flush())
	return s
}

func (s *standInSource) report(report object) {
	report["database"] = "db:5432/shop"
	report["slot"] = "lakemill"
	s.replies.Store("report", report)
}

const mirrorsOrders = "table.public.orders.lakemill.source.postgres.table=shop.public.orders"

// reportOnShop has a table in each phase.
func reportOnShop() object {
	return object{"looked": time.Now(), "heldBytes": 3 << 20, "unreadBytes": 0, "tables": json.RawMessage(`[
		{"source": "public.items", "table": "public.items", "phase": "loading", "copiedRows": 1200, "expectedRows": 5000},
		{"source": "public.orders", "table": "public.orders", "phase": "following", "warnings": [{"text": "odd", "hint": "look"}]},
		{"source": "public.<b>vault", "phase": "left out", "warnings": [{"text": "it may not be read", "hint": "GRANT SELECT"}]}]`)}
}

func TestStatusShowsWhatPostgresSourceReports(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up(mirrorsOrders)
	source := j.standInSource(reportOnShop())
	spare := j.standInSource(object{"spare": true})
	text := j.run("status")
	for _, words := range []string{
		"postgres-source ×2", "PostgreSQL db:5432/shop: slot lakemill, 3.0 MiB of log held back, 0 B unread, 1 spare",
		"public.<b>vault is left out: it may not be read\n    What to do: GRANT SELECT",
		"public.items: is being loaded from public.items: 1,200 of about 5,000 rows are read", "public.orders: odd; look",
	} {
		require.Contains(t, text, words)
	}
	require.Regexp(t, `public.items +loading .*\npublic.orders +ok `, text)
	require.Len(t, api{t: t, url: up.httpURL()}.ok("GET /page/data/job", "")["postgres"], 1)

	requireHeld := func(why string) {
		t.Helper()
		orders := j.status().Tables[0]
		require.Equal(t, [2]string{"public.orders", "retrying"}, [2]string{orders.Table, orders.State})
		require.Contains(t, orders.Error, why)
	}
	source.report(object{"problem": object{"text": "the slot is lost", "hint": "SELECT mend()"}})
	requireHeld("the slot is lost")
	text = j.run("status")
	require.Contains(t, text, "Its mirrors stand still: the slot is lost\n    What to do: SELECT mend()")
	require.Equal(t, 1, strings.Count(text, "the slot is lost"))
	source.report(object{"looked": time.Now().Add(-time.Hour)})
	requireHeld("no answer from PostgreSQL for 1h")
	source.report(object{"looked": time.Now()})
	requireHeld("no postgres-source answers for it")
	require.NoError(t, source.Stop())
	requireHeld("only spares")
	require.NoError(t, spare.Stop())
	requireHeld("gets no change of shop.public.orders")
	require.Equal(t, []string{"postgres-source"}, j.status().Missing)
}

func TestResyncSaysWhyATableCannotBeLoaded(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(mirrorsOrders)
	j.commit("a.events", numbered(0, 1)...)
	j.fails(1, []string{"resync", "a.events"}, "mirrors no table of PostgreSQL")
	j.fails(1, []string{"resync", "a.evnts"}, "a.events")
	j.standInSource(reportOnShop()).replies.Store("resync", object{"problem": object{"text": "it may not be read", "hint": "GRANT SELECT"}})
	j.fails(1, []string{"resync", "public.orders"}, "public.orders cannot be loaded: it may not be read", "GRANT SELECT")
}
