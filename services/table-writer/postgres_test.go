package tablewriter

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/expiry"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

const orders = "1:id:int* 2:note:string"

func TestAMirrorFollowsInsertsUpdatesDeletesAndTruncates(t *testing.T) {
	for _, words := range []string{"", "table.a.b.hoodie.table.type=COPY_ON_WRITE", "lakemill.partition-by=note"} {
		m := startMirror(t, words)
		m.load(orders, "1|a", "2|b", `3|\N`, "4|d")
		m.requireRows(`{"id":1,"note":"a"}`, `{"id":2,"note":"b"}`, `{"id":3}`, `{"id":4,"note":"d"}`)

		m.change("I5|e", "U1|A", `D2|\N`, `K3|\N`, "U30|c")
		m.change(`K4|\N`, `U40|\U`, `U5|\U`, `K1|\N`, `U\U|\U`)
		m.requireRows(`{"id":1,"note":"A"}`, `{"id":30,"note":"c"}`, `{"id":40,"note":"d"}`, `{"id":5,"note":"e"}`)

		m.change("I6|f", "T", "I1|again")
		m.requireRows(`{"id":1,"note":"again"}`)
		require.True(t, m.state().SameAs(m.sent))
		require.Empty(t, m.rejects())
	}
}

func TestAMirrorOfInsertsAppendsAndTruncates(t *testing.T) {
	m := startMirror(t, "")
	m.load("1:note:string", "a", "a")
	m.change("Ia")
	m.requireRows(`{"note":"a"}`, `{"note":"a"}`, `{"note":"a"}`)
	m.change("Ib", "T", "Ic")
	m.change("Id")
	m.requireRows(`{"note":"c"}`, `{"note":"d"}`)
	m.change("Ie")
	m.requireRows(`{"note":"c"}`, `{"note":"d"}`, `{"note":"e"}`)
	m.change("T")
	m.requireRows()
}

func TestAMirrorTakesOnlyWhatContinuesIt(t *testing.T) {
	m := startMirror(t, "")
	m.partSize = 40
	m.load("1:n:int", "0")
	first := m.change("I1", "I2")
	m.publish(m.partsOf(first)...)

	lost := m.changes("I3")
	m.sent = lost.After(m.sent)
	afterHole := m.change("I4")
	m.requireRows(`{"n":0}`, `{"n":1}`, `{"n":2}`)
	require.False(t, afterHole.HasLanded(m.state()))

	// A restart between two parts drops the segment, and takes none of it.
	parts := m.partsOf(lost)
	m.publish(parts[0])
	require.Empty(t, m.settle())
	m.restart()
	m.publish(parts[1:]...)
	require.False(t, lost.HasLanded(m.state()))

	// Another replica cuts its segments elsewhere.
	overlapping := &segment.Segment{Head: first.Head, Lines: []byte(string(first.Lines) + string(lost.Lines) + string(afterHole.Lines))}
	overlapping.To = afterHole.To
	m.publish(m.partsOf(overlapping)...)
	m.requireRows(`{"n":0}`, `{"n":1}`, `{"n":2}`, `{"n":3}`, `{"n":4}`)
	require.Empty(t, m.rejects())
}

func TestACopyIsStagedUntilItsLastSegment(t *testing.T) {
	m := startMirror(t, "lakemill.partition-by=day(at),price self-optimizing.enabled=false")
	m.load("1:id:int* 2:note:string 3:at:timestamptz 4:price:decimal(5,2) 5:gone:int", `1|7|\N|\N|0`)
	m.change(`I2|8|\N|\N|0`)
	old := m.rowsOf(m.head())
	oldColumns := m.columns()

	const next = "1:id:long 2:note:int* 3:at:timestamptz 4:price:decimal(5,2) 6:added:boolean"
	m.stage(next, "1|7|2026-01-01 10:00:00+00|1.50|t")
	require.Empty(t, m.settle())
	m.restart()
	m.stage(next, `1|8|\N|\N|f`)
	m.requireRows(old...)
	require.Equal(t, oldColumns, m.columns())
	require.Equal(t, &pgmirror.Staged{Load: 2, Segments: 2, Rows: 2}, m.state().Staged)

	cleaner := expiry.Cleaner{Committer: &commit.Committer{Store: m.files, Catalog: file.New(m.files), Table: "a.b"}}
	require.NoError(t, cleaner.RemoveOrphans(t.Context(), 0))
	require.Contains(t, m.runTask(task.Erase{Where: "row.id == 99"}), "is being loaded")
	m.restart()
	m.load(next, `2|9|0044-03-15 12:00:00+00 BC|-0.01|\N`)
	m.requireRows(
		`{"id":1,"note":7,"at":"2026-01-01T10:00:00Z","price":"1.50","added":true}`,
		`{"id":1,"note":8,"added":false}`,
		`{"id":2,"note":9,"at":"-0043-03-15T12:00:00Z","price":"-0.01"}`)
	require.Equal(t, "1:id:long 6:note:int 3:at:timestamptz 4:price:decimal(5,2) 7:added:boolean", m.columns())
	require.EqualValues(t, 3, m.head().Current().Summary().Int(commit.SummaryRows))
	require.Eventually(t, func() bool { return m.stored("staged.json") == 0 }, 5*time.Second, time.Millisecond)
	verdict, err := scan.Verify(t.Context(), m.head(), func(int64, int64) {})
	require.NoError(t, err)
	require.Empty(t, verdict.Problems)

	// The key is now note.
	m.change(`U5|7|\N|\N|\N`, `D\N|9|\N|\N|\N`)
	m.requireRows(`{"id":5,"note":7}`, `{"id":1,"note":8,"added":false}`)
	m.load(next)
	m.requireRows()
}

func TestANewerCopyReplacesAStagedOne(t *testing.T) {
	m := startMirror(t, "self-optimizing.enabled=false")
	for id := range 3 {
		m.stage(orders, fmt.Sprint(id, "|abandoned"))
		m.requireRows()
	}
	require.Equal(t, 3, m.stored(".parquet"))
	late := m.copySegment(shapeOf(orders), true, "9|late")

	m.sent = pgmirror.State{Load: m.sent.LastLoad()}
	m.stage(orders, "1|new")
	m.publish(m.partsOf(late)...)
	m.requireRows()
	require.Eventually(t, func() bool { return m.stored(".parquet") == 1 }, 5*time.Second, time.Millisecond)
	m.load(orders, "2|new")
	m.requireRows(`{"id":1,"note":"new"}`, `{"id":2,"note":"new"}`)
}

func TestAMirrorFollowsAnAlter(t *testing.T) {
	m := startMirror(t, "lakemill.partition-by=id")
	m.load("1:id:int* 2:day:date 3:weight:float 4:price:decimal(5,2) 5:gone:date",
		"1|2026-01-01|0.5|1.25|infinity", `2|infinity|\N|\N|\N`, `3|\N|\N|\N|\N`)
	m.change(`D3|\N|\N|\N|\N`)

	m.alter("1:id:long* 2:since:date 3:weight:double 4:price:decimal(20,2) 6:gone:string", nil)
	m.requireRows(`{"id":1,"since":"2026-01-01","weight":0.5,"price":"1.25"}`, `{"id":2,"_rescued":"{\"since\":\"infinity\"}"}`)
	require.Equal(t, "1:id:long 2:since:date 3:weight:double 4:price:decimal(20,2) 7:gone:string 6:_rescued:string", m.columns())

	m.alter("1:id:long* 2:since:date 7:tags:string:array 8:until:date 9:empty:int", map[int]string{7: "{\"a\tb\"}", 8: "-infinity"})
	m.change(`I5000000000|\N|\N|\N|1`, `U1|\U|\U|2027-01-01|2`)
	m.requireRows(
		`{"id":1,"since":"2026-01-01","tags":["a\u0009b"],"until":"2027-01-01","empty":2}`,
		`{"id":2,"tags":["a\u0009b"],"_rescued":"{\"since\":\"infinity\",\"until\":\"-infinity\"}"}`,
		`{"id":5000000000,"empty":1}`)

	marked := segment.Head{Kind: segment.Alter, Load: 1, Before: m.sent.Shape, Shape: m.sent.Shape, From: m.sent.Position, To: m.sent.Position}
	marked.Marks = []byte(`{"file":7}`)
	m.send(&segment.Segment{Head: marked})
	require.JSONEq(t, `{"file":7}`, string(m.state().Marks))
	require.Empty(t, m.runTask(task.Optimize{Full: true}))
	m.change(`D2|\N|\N|\N|\N`)
	require.Len(t, m.rowsOf(m.head()), 2)
}

func TestAMirrorWaitsWhileASettingNamesAColumnThatIsGone(t *testing.T) {
	m := startMirror(t, "lakemill.partition-by=region lakemill.transform.filter=event.n>0")
	m.load("1:id:int* 2:region:string 3:n:int", "1|eu|1")
	m.alter("1:id:int* 2:region:string 3:count:int", nil)
	m.alter("1:id:int* 3:count:int", nil)
	m.change("I2|2")
	require.Contains(t, m.settle(), "renamed the column n to count, and lakemill.transform.filter names it")

	m.set(mirrorOfOrders + "lakemill.partition-by=region lakemill.transform.filter=event.count>0")
	require.Eventually(t, func() bool {
		return strings.Contains(m.settle(), "dropped the column region, and lakemill.partition-by names it")
	}, 5*time.Second, time.Millisecond)

	m.set(mirrorOfOrders + "lakemill.transform.filter=event.count>0")
	require.Eventually(t, func() bool { return m.settle() == "" }, 5*time.Second, time.Millisecond)
	m.requireRows(`{"id":1,"count":1,"region_former_2":"eu"}`, `{"id":2,"count":2}`)

	m.alter("1:id:int* 3:count:int 4:region:int", nil)
	require.Contains(t, m.settle(), "lakemill drop a.b")
}

func TestTransformsActOnAMirror(t *testing.T) {
	m := startMirror(t, "lakemill.transform.filter=event.n>0 lakemill.transform.require.small=event.n<10 "+
		"lakemill.transform.set.twice=event.n*2")
	m.load("1:id:int* 2:n:int 3:day:date", "1|1|0001-01-01 BC", `2|2|\N`, `3|3|\N`, `4|0|\N`, `5|5|\N`)
	m.change(`U2|0|\N`, `K3|\N|\N`, `U30|10|\N`, `U4|4|\N`, `D5|\N|\N`)
	m.requireRows(`{"id":1,"n":1,"day":"0000-01-01","twice":2}`, `{"id":4,"n":4,"twice":8}`)
	rejected := m.rejects()
	require.Len(t, rejected, 1)
	require.Contains(t, rejected[0].Reason, "requirement small")
	require.JSONEq(t, `{"id":30,"n":10,"day":null}`, string(rejected[0].Body))
	require.Contains(t, m.runTask(task.Replay{}), "lakemill resync a.b")

	columns := m.columns()
	m.load("1:id:int* 2:n:int 3:day:date", `1|3|\N`)
	m.requireRows(`{"id":1,"n":3,"twice":6}`)
	require.Equal(t, columns, m.columns())
}

func TestNoRenameDefaultOrRescueDefeatsAMask(t *testing.T) {
	m := startMirror(t, "lakemill.transform.hash=id,born,later,doc.email lakemill.transform.drop=pin,hidden "+
		"lakemill.transform.require.ok=event.ok")
	m.load("1:id:int* 2:born:date:array 3:pin:string 4:doc:string 5:ok:boolean", `1|{{SECRET}}|SECRET|{"email":"SECRET"}|t`, `2|\N|\N|\N|t`)
	m.alter("1:key:int* 2:b:date:array 3:p:string 4:d:string 5:ok:boolean 6:later:date 7:hidden:string",
		map[int]string{6: "SECRET", 7: "SECRET"})
	m.change(`I3|{SECRET}|SECRET|SECRET|t|SECRET|SECRET`, `I4|{SECRET}|SECRET|SECRET|f|SECRET|SECRET`, `D2|\N|\N|\N|\N|\N|\N`)
	requireMasked := func(rows int) {
		stored := m.rowsOf(m.head())
		require.Len(t, stored, rows)
		require.Regexp(t, `^\{"key":"[0-9a-f]{64}"`, stored[0])
		require.NotContains(t, fmt.Sprint(stored), "SECRET")
	}
	requireMasked(2)
	require.Len(t, m.rejects(), 1)
	require.NotContains(t, string(m.rejects()[0].Body), "SECRET")

	m.restart()
	require.Empty(t, m.runTask(task.Drop{TableID: m.newest().UUID}))
	m.sent = pgmirror.State{}
	m.load("1:key:int* 2:b:date:array 3:p:string 4:d:string 5:ok:boolean", `1|{SECRET}|SECRET|SECRET|t`)
	requireMasked(1)
}

func TestAMaskFollowsNamesIntoATableThatIsMadeAgain(t *testing.T) {
	m := startMirror(t, "lakemill.transform.drop=email")
	m.load("1:id:int* 3:email:string 4:city:string", "1|SECRET|Oslo")
	m.alter("1:id:int* 3:mail:string 4:city:string", nil)
	restored := shapeOf("1:id:int* 2:mail:string 3:city:string")
	restored.Relation = 7
	m.send(m.copySegment(restored, true, "1|SECRET|Oslo"))
	m.change("I2|SECRET|Rome")
	m.requireRows(`{"id":1,"city":"Oslo"}`, `{"id":2,"city":"Rome"}`)
}

func TestWhatAMirrorCannotHoldIsRescuedOrRejected(t *testing.T) {
	m := startMirror(t, "")
	m.load("1:id:date* 2:price:decimal(5,2) 3:body:string",
		`2026-01-01|NaN|\X40000000`, "infinity|1.00|a", "-infinity|2.00|b", "2026-01-02|1.00|\xff")
	m.change(`K2026-01-01|\N|\N`, `U2026-01-03|\U|c`)
	m.requireRows(
		`{"id":"2026-01-02","price":"1.00","_rescued":"{\"body\":\"\\\\xff\"}"}`,
		`{"id":"2026-01-03","body":"c","_rescued":"{\"price\":\"NaN\"}"}`)
	require.Len(t, m.rejects(), 2)
	require.Contains(t, m.rejects()[0].Reason, `"id" cannot take "infinity"`)
}

func TestAMirrorAndAnOrdinaryTableTakeNothingOfEachOther(t *testing.T) {
	m := newMirror(t, "")
	m.restart()
	publishIDs(t, m.client, "a.b", 0, 1)
	m.load(orders, "1|a")
	require.Len(t, m.rejects(), 1)
	require.Contains(t, m.rejects()[0].Reason, "is no mirror")

	m.set(mirrorOfOrders)
	m.load(orders, "1|a")
	require.Contains(t, m.settle(), "has rows that are not from PostgreSQL")
	require.Len(t, m.rowsOf(m.newest()), 1)

	require.Empty(t, m.runTask(task.Drop{TableID: m.newest().UUID}))
	publishIDs(t, m.client, "a.b", 5, 6)
	m.publish(&nats.Msg{Subject: segment.Subject("a.b"), Header: nats.Header{segment.Header: {"x 1 1"}}, Data: []byte("no segment")})
	m.send(&segment.Segment{Head: segment.Head{Kind: segment.Copy, Load: 9, Shape: shapeOf("1:id:money"), Last: true}})
	m.requireRows(`{"id":1,"note":"a"}`)
	var reasons string
	for _, r := range m.rejects() {
		reasons += r.Reason + "\n"
	}
	require.Regexp(t, "write to PostgreSQL\n.*lakemill's own.*\n.*no type that a mirror knows\n$", reasons)
}

func TestASegmentThatComesBeforeItsSettingsIsTaken(t *testing.T) {
	m := newMirror(t, "lakemill.commit.interval=1ms")
	m.restart()
	m.publish(&nats.Msg{Subject: "lakemill.ingest.a.b", Data: []byte("opens the table")})
	require.Len(t, m.rejects(), 1)

	// No flush follows, since that would refresh the settings.
	m.set(mirrorOfOrders)
	m.load(orders, "1|a")
	require.Eventually(t, func() bool { return m.newest().MayHaveRows() }, 5*time.Second, time.Millisecond)
	require.Len(t, m.rejects(), 1)
}

func TestWhatWouldMakeAMirrorDifferIsRefused(t *testing.T) {
	m := startMirror(t, "")
	m.load(orders, "1|a", "2|b")
	m.change(`D2|\N`)
	require.Empty(t, m.settle())
	for _, refused := range []task.Task{task.Delete{Where: "true"}, task.Rewind{}, task.Retype{Column: "note", Type: "long"}, task.Replay{}} {
		require.Contains(t, m.runTask(refused), "mirrors shop.public.orders", refused.Kind())
	}
	require.Contains(t, m.runTask(task.Erase{Where: "row.id == 1"}), "delete them in PostgreSQL")
	require.Empty(t, m.runTask(task.Erase{Where: "row.id == 2"}))
	m.change("U1|A")
	m.requireRows(`{"id":1,"note":"A"}`)
}

func TestAVetoFailsAMirrorAndRejectsNothing(t *testing.T) {
	m := newMirror(t, mirrorOfOrders+"qbeast.preCommitHook.quality=check lakemill.hook.quality.on-veto=reject")
	var vetoes atomic.Bool
	judge := func(context.Context, string, hooks.Call) (verdict hooks.Verdict, err error) {
		if vetoes.Load() {
			verdict.Veto = &hooks.Veto{Hook: "quality", Reason: "no", Reject: true}
		}
		return verdict, nil
	}
	require.NoError(t, bus.Serve(m.endpoints, bus.Endpoint{Name: "hooks", Subject: hooks.Subject}, judge))
	m.restart()
	m.load(orders, "1|a")
	require.Empty(t, m.settle())

	vetoes.Store(true)
	m.change("U1|b")
	require.Contains(t, m.settle(), "a mirror can leave out no change")
	vetoes.Store(false)
	m.requireRows(`{"id":1,"note":"b"}`)
	require.Empty(t, m.rejects())
}

func TestAMirrorThatTakesOrdinaryRowsHasEnded(t *testing.T) {
	m := startMirror(t, "")
	m.load(orders, "1|a")
	require.Empty(t, m.settle())
	m.set("hoodie.datasource.write.recordkey.field=id")
	m.restart()
	require.NoError(t, m.client.Publish(t.Context(), "a.b", []byte(`{"id":1,"note":"b"}`)))
	m.requireRows(`{"id":1,"note":"b"}`)
	require.False(t, m.state().IsMirror())
}

func TestASegmentWithTooManyUnchangedValuesLandsInPieces(t *testing.T) {
	m := startMirror(t, "self-optimizing.enabled=false")
	m.partSize = 100
	const rows = 70
	var updates []string
	for id := range rows {
		m.partSize = 512 << 10
		m.send(m.copySegment(shapeOf("1:id:int* 2:body:string 3:n:int"), id == rows-1, fmt.Sprint(id, "|", strings.Repeat("x", 1<<20), "|0")))
		updates = append(updates, fmt.Sprint("U", id, `|\U|1`))
	}
	before := m.head().LastSequence
	m.partSize = 100
	m.change(updates...)
	require.True(t, m.state().SameAs(m.sent))
	require.Greater(t, m.head().LastSequence, before+1)
	stored := m.rowsOf(m.head())
	require.Len(t, stored, rows)
	for _, r := range stored {
		require.True(t, len(r) > 1<<20 && strings.HasSuffix(r, `"n":1}`))
	}
}

func TestMuchTextCommitsBeforeTheInterval(t *testing.T) {
	m := startMirror(t, "lakemill.commit.interval=1h")
	m.load(orders)
	require.Empty(t, m.settle())
	m.change("I1|" + strings.Repeat("x", 1<<20))
	require.Eventually(t, func() bool { return m.newest().MayHaveRows() }, 10*time.Second, 10*time.Millisecond)
}

func TestAFlushOfAMirrorWaitsForPostgres(t *testing.T) {
	m := newMirror(t, "lakemill.commit.interval=1h")
	m.restart()
	require.ErrorIs(t, m.client.Flush(t.Context(), "a.b"), client.ErrNoTable)

	// The table has just been made in PostgreSQL. Its second segment is lost once.
	var requests atomic.Int32
	var problem atomic.Pointer[pgsource.Problem]
	source, err := m.bus.Register(t.Context(), "postgres-source", "0.0.0", "Stands in.")
	require.NoError(t, err)
	answer := func(_ context.Context, _ string, request pgsource.SyncRequest) (pgsource.SyncReply, error) {
		reply := pgsource.SyncReply{Through: 77, Problem: problem.Load()}
		switch n := requests.Add(1); {
		case n == 1:
			return reply, nil
		case n == 2 && request.Through == 77:
			m.set(mirrorOfOrders + "lakemill.commit.interval=1h")
			m.load(orders, "1|a")
		case n == 4:
			m.change("I2|b")
		}
		reply.Sent = &pgmirror.Point{Load: 1, Position: pgmirror.Position{LSN: 110}}
		return reply, nil
	}
	require.NoError(t, bus.Serve(source, bus.Endpoint{Name: "sync", Subject: pgsource.SyncSubject}, answer))
	require.NoError(t, m.client.Flush(t.Context(), "a.b"))
	require.Len(t, m.rowsOf(m.newest()), 2)

	problem.Store(&pgsource.Problem{Text: "the slot is lost", Hint: "make it again"})
	require.ErrorContains(t, m.client.Flush(t.Context(), "a.b"), "the slot is lost; make it again")

	source.Stop()
	ctx, cancel := context.WithCancel(t.Context())
	m.client.Waiting = func(string) { cancel() }
	require.ErrorContains(t, m.client.Flush(ctx, "a.b"), "no postgres-source answers")
	longAgo := events.FlushRequest{Through: map[string]uint64{"postgres/silent-since": 1}}
	reply, err := bus.Ask[events.FlushReply](t.Context(), m.bus, "table-writer", events.FlushSubject("a.b"), longAgo)
	require.NoError(t, err)
	require.Equal(t, events.FlushFailed, reply.State)
}

func (m *mirror) differences() pgmirror.Differences {
	state, err := commit.StateOf(m.head())
	require.NoError(m, err)
	return state.Differences
}

func TestAMirrorCountsWhatItLacksUntilTheNextCopy(t *testing.T) {
	const columns = "1:id:date* 2:n:int 3:body:string"
	m := startMirror(t, "lakemill.transform.filter=event.n>0 lakemill.transform.require.short=event.n<5||size(event.body)<2")
	m.stage(columns, "infinity|1|a", "2026-01-01|0|filtered", "2026-01-02|9|unmet")
	require.Empty(t, m.settle())
	m.load(columns, "2026-01-03|1|a")
	require.Equal(t, pgmirror.Differences{Rejected: 1}, m.differences())

	m.change(`U2026-01-03|2|\U`)
	m.alter(columns+" 4:more:int", nil)
	require.Equal(t, pgmirror.Differences{Rejected: 2}, m.differences())
	require.Contains(t, m.rejects()[2].Reason, "REPLICA IDENTITY FULL")

	m.set(mirrorOfOrders)
	m.restart()
	m.change(`U2026-01-01|1|\U|1`)
	require.Equal(t, pgmirror.Differences{Rejected: 2, Unavailable: 1}, m.differences())
	m.load(columns, "2026-01-03|1|a")
	require.Zero(t, m.differences())
}

func TestAMirrorNotesMasksThatItsEarlierRowsDoNotFit(t *testing.T) {
	const columns = "1:id:string* 2:note:string"
	m := startMirror(t, "lakemill.transform.drop=note")
	changeUnder := func(words string) pgmirror.Differences {
		require.Empty(t, m.settle())
		m.set(mirrorOfOrders + words)
		m.restart()
		m.change("Ua|b")
		return m.differences()
	}
	m.load(columns, "a|a")
	require.Zero(t, changeUnder("lakemill.transform.drop=note"))
	require.Equal(t, pgmirror.Differences{ColumnReturned: true}, changeUnder(""))
	require.True(t, changeUnder("lakemill.transform.hash=id").Rekeyed)

	m.load(columns, "a|a")
	m.alter("1:key:string* 2:note:string", nil)
	require.False(t, changeUnder("lakemill.transform.hash=id").Rekeyed)
	require.True(t, changeUnder("lakemill.transform.hash=id lakemill.transform.hash-generation=2").Rekeyed)
}
