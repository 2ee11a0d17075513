//go:build interop

package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/pkg/hook"
)

const allWell = "Every table is in order"

func TestInteropStatusPageFollowsTheJob(t *testing.T) {
	t.Parallel()
	j, b := newJob(t), newBrowser(t)
	j.start("config-resolver", j.config("lakemill.commit.interval=20ms", "table.a.vital.lakemill.on-mismatch=fail"))
	gateway := j.start("gateway")
	b.do(chromedp.Navigate(gateway.httpURL()))
	b.shows("No answer yet from", "table-writer ×0")
	for _, name := range []string{"table-writer", "failure-monitor", "avro-optimizer"} {
		j.start(name)
	}
	b.shows("Services are missing", "Start hook-runner.")
	j.start("hook-runner")
	b.shows("The job is running", "No tables yet", gateway.httpURL()+"/ingest/", "gateway ×1")
	require.Equal(t, "true", b.evaluate(`document.images[0].naturalWidth > 0`), "the icon")
	b.review("empty")

	j.commit("warehouse_operations.shipment_status_changes_by_region", numbered(0, 1)...)
	j.commit("a.vital", numbered(0, 1234)...)
	b.shows(allWell, "1,234")
	j.run("pause", "warehouse_operations.shipment_status_changes_by_region")
	j.misfit("a.vital")
	const advice = "lakemill config set table.a.vital.lakemill.on-mismatch=rescue"
	b.shows("1 table failed. 1 table paused.", advice, "lakemill resume warehouse_operations.")
	b.press("Copy lakemill config")
	b.shows("Copied")
	require.Equal(t, advice, b.pasted())
	b.review("failed")
	eventually(t, "a bar in a chart", func() bool { return b.evaluate(`document.querySelector("svg rect")`) != "null" })

	j.stopBus()
	b.shows("The bus does not answer")
	require.NotContains(t, b.text(), "×0", "nobody knows whether the services run")
	j.startBus()
	b.shows("The job needs attention", "table-writer ×1")

	j.run("config", "set", "hoodie.streamer.failed_table_limit_enabled=true")
	b.shows("The job is halted", "Mend that, and run lakemill resume")
	gateway.stop()
	b.shows("lakemill does not answer", "was failed")
}

func TestInteropStatusPageNeverSaysThatAllIsWellWhenItIsNot(t *testing.T) {
	t.Parallel()
	j, b := newJob(t), newBrowser(t)
	up := j.up("table.a.hooked.qbeast.postCommitHook.p=nobody")
	j.commit("a.b", numbered(0, 3)...)
	b.do(chromedp.Navigate(up.httpURL()))
	b.shows(allWell)

	// Each change is made to a real report, on which the verdict is "ok".
	toneAfter := func(change string) string {
		return b.evaluate(`await (async () => {
			const { verdictOn } = await import("/page/verdict.js");
			const job = await (await fetch("/page/data/job")).json();
			const [table] = job.tables;
			` + change + `;
			return verdictOn(job).tone;
		})()`)
	}
	require.Equal(t, "ok", toneAfter(""))
	for _, state := range []string{"failed", "retrying", "unknown", "differs", "rejecting", "detached", "loading", "paused", "newer"} {
		require.NotEqual(t, "ok", toneAfter(fmt.Sprintf("table.state = %q", state)), state)
	}
	for _, change := range []string{
		`table.lag = null`, `table.upkeep = "x"`, `table.notices = ["x"]`, `job.warnings = ["x"]`, `job.unclaimed = {x: 1}`,
		`job.halted = true`, `job.busAnswers = false`, `job.missing = ["x"]`, `job.postgres = [{warnings: [{text: "x"}]}]`,
	} {
		require.NotEqual(t, "ok", toneAfter(change), change)
	}

	up.signal(syscall.SIGSTOP)
	b.shows("This page is out of date", "was ok")
	require.NotContains(t, b.text(), "The job is running")
	b.review("hanging")
	up.signal(syscall.SIGCONT)
	b.shows(allWell)

	j.commit("a.hooked", numbered(0, 1)...)
	b.shows("The job needs attention", "1 table whose post-commit hook fails", "after the commit: ")

	versions, err := filepath.Glob(filepath.Join(j.warehouse, "a/b/metadata/*.metadata.json"))
	require.NoError(t, err)
	for _, version := range versions {
		require.NoError(t, os.WriteFile(version, []byte("{damaged"), 0o644))
	}
	b.shows("is damaged")
	require.NotEqual(t, "ok", j.status().Tables[0].State)
	b.press("a.b")
	b.shows("The table cannot be read", "is damaged")
	b.review("damaged")
}

func TestInteropStatusPageOffersCommandsThatRunAndNoneThatAnEventWrote(t *testing.T) {
	t.Parallel()
	j, b := newJob(t), newBrowser(t)
	up := j.up()
	const column = "`lakemill resume` or: lakemill drop it --purge --yes #"
	j.commit("a.b", `{"`+column+`":1}`, `{"`+column+`":"x"}`)
	j.commit("a.b", `{"`+column+`":"y"}`)
	b.do(chromedp.Navigate(up.httpURL()))
	b.shows("values of " + column + " keep being rescued")
	require.Equal(t, "1", b.evaluate(`document.querySelectorAll(".box button").length`))
	b.press("Copy lakemill")
	b.shows("Copied")
	require.Equal(t, "lakemill retype a.b '"+column+"' string", b.pasted())
	j.paste(b.pasted())
	b.shows(allWell)

	j.commit("-a.dash", `{"id":7}`)
	b.press("-a.dash")
	for _, tab := range []struct{ name, words, printed string }{
		{"Rows", "--json", `{"id":7}`}, {"Query", "--limit", "7"}, {"Audit", "lakemill audit", "0 missing"},
	} {
		b.press(tab.name)
		b.shows(tab.words)
		b.press("Copy the command")
		eventually(t, "the command to be copied", func() bool { return strings.Contains(b.pasted(), tab.words) })
		require.Contains(t, j.paste(b.pasted()), tab.printed)
	}
}

// openWithReadToken opens the page as a colleague would: over plain HTTP, by a name, and with the read token.
func openWithReadToken(j *job, b *browser, settings ...string) {
	up := j.start("up", j.config(settings...), "--http-token=full", "--http-read-token=reader")
	b.do(chromedp.Navigate(strings.Replace(up.httpURL(), "127.0.0.1", "me:reader@"+otherHost, 1)))
	require.Equal(j.t, "undefined", b.evaluate("navigator.clipboard"))
}

func TestInteropStatusPageShowsATable(t *testing.T) {
	t.Parallel()
	j, b := newJob(t), newBrowser(t)
	m := newMeter(j.fakeS3())
	j.serveHook("stamp", func(context.Context, hook.Request) (map[string]string, error) {
		return map[string]string{"by": "<b>me</b>"}, nil
	})
	openWithReadToken(j, b, "table.a.b."+mergeOnRead, "table.a.b.qbeast.preCommitHook.h=stamp", "self-optimizing.enabled=false")
	const markup = `<img src=x onerror=document.title=1>`
	j.commit("a.b", `{"id":9007199254740993,"`+markup+`":"<b>x</b>","two  spaces":"a   b","in":{"n":-9223372036854775807}}`,
		`{"id":2,"two  spaces":"`+strings.Repeat("long ", 300)+`"}`)
	b.press("a.b")
	b.shows(markup, "two  spaces", "qbeast.preCommitHook.h.by=<b>me</b>", "avro", "a.b_ro", "empty until the first conversion")
	require.Regexp(t, `Complete through\n\d+ s ago\n\d{4}-\S+Z`, b.text())
	b.review("overview")

	b.press("Rows")
	b.shows("9007199254740993", `{"n":-9223372036854775807}`, "a   b", "<b>x</b>", "null")
	b.press("long long")
	b.shows("long cut")
	require.Equal(t, "0", b.evaluate(`document.querySelectorAll("main img, main td b").length`))
	b.review("rows")
	m.take()
	b.awaitRefresh()
	for _, request := range m.take() {
		require.False(t, request.is("GET a/b/"), "a refresh reads no file of a table that has not changed: %s", request)
	}
	j.commit("a.b", `{"id":777}`)
	b.shows("The table has changed since")
	require.Equal(t, 1, b.requests("a.b/rows"))
	b.press("Read again")
	b.shows("777")

	b.press("Audit")
	b.shows("It changes nothing")
	require.Zero(t, b.requests("a.b/audit"))
	b.press("Run the audit")
	b.shows("No message is missing", "Messages compared\n3")
	b.review("audit")

	b.press("Settings")
	b.press("The defaults")
	b.shows("rule 1:", "lakemill.rejects.keep")
	b.review("settings")
	b.do(chromedp.SendKeys("#filter", "no such key"))
	b.shows("No setting matches")

	b.press("Query")
	b.press("trino")
	b.shows("iceberg.rest-catalog.uri")
	b.press("Copy the text for trino")
	require.Equal(t, b.evaluate(`document.querySelector("details[open] pre").textContent`), b.pasted())
	b.review("query")

	// The text that is selected is one that changes.
	b.shows("Rows\n3\n")
	b.evaluate(`getSelection().selectAllChildren(document.querySelector("dd")) || document.querySelector("details[open] summary").focus()`)
	j.commit("a.b", numbered(0, 77)...)
	b.shows("but for the selection")
	require.Equal(t, "3,trino", b.evaluate(`[getSelection(), document.activeElement.textContent]`))
	b.press("Rows")
	b.shows("Rows\n80")
	b.back()
	b.shows("iceberg.rest-catalog.uri")

	for _, name := range []string{"a.nothing", "No%20%20<b>name"} {
		b.evaluate(fmt.Sprintf("location.hash = %q", name))
		b.shows("There is no table " + strings.ReplaceAll(name, "%20", " "))
	}
	b.review("missing")
	for line := range strings.Lines(b.log.String()) {
		require.Regexp(t, `^GET http://(me:reader@)?`+otherHost, line, "it only reads, and loads nothing from elsewhere")
	}
}

func TestInteropStatusPageShowsEveryRejectWhole(t *testing.T) {
	t.Parallel()
	j, b := newJob(t), newBrowser(t)
	openWithReadToken(j, b)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write([]byte("it was  gzipped"))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	long := "the start " + strings.Repeat("and more ", 500) + "the end"
	j.commit("a.b", long, `{"id":1}`)
	for i := range 20 {
		j.send("a.b", fmt.Sprint("broken ", i))
	}
	j.commit("a.b", packed.String(), "\x00\x01\x02\xff", "<script>caf\xe9</script>")

	b.press("24")
	b.shows("it was  gzipped", "Unpacked from", "00 01 02 ff", `<script>caf\xe9</script>`, "broken 3")
	require.NotContains(t, b.text(), "broken 2")
	b.review("rejects")
	b.press("Older")
	b.shows("broken 2", "the start", "after 1,024 bytes", "There is no older reject")
	require.NotContains(t, b.text(), "the end")
	b.press("Show the whole")
	b.shows(long, "lakemill.ingest.a.b")
	b.press("Copy the body")
	require.Equal(t, long, b.pasted())
	require.Equal(t, long, b.downloaded("Download as stored", "a.b-reject-1-0.bin"))
	b.review("reject")

	b.back()
	b.shows("Older rejects")
	b.back()
	b.shows("Latest rejects")
	require.Equal(t, "true,Older →", b.evaluate(`[scrollY > 1000, document.activeElement.textContent]`))
	require.Equal(t, 2, b.requests("/rejects?"), "Back reads nothing again")
	b.evaluate(`location.hash = "a.b/rejects/1-99"`)
	b.shows("has no reject at 1-99")
}

// This runs alone, since a writer that is starved of CPU reports its tables as stalled.
func TestInteropStatusPageWithManyTables(t *testing.T) {
	const tables = 500
	j, b := newJob(t), newBrowser(t)
	up := j.up("lakemill.commit.interval=100ms", "self-optimizing.enabled=false")
	j.sendEach(func(i int) string { return fmt.Sprintf("lakemill.ingest.many.t%03d", i) }, numbered(0, tables))
	for i := range tables {
		j.flush(fmt.Sprintf("many.t%03d", i))
	}
	b.do(chromedp.Navigate(up.httpURL()))
	b.shows(allWell, "500 tables", "200 are shown")
	b.press("Show more")
	b.shows("400 are shown")
	b.press("Show more")
	b.shows("many.t499")

	// The table that is paused moves to the top, with the focus and the selection.
	const link = `document.querySelector('a[href="#many.t400"]')`
	b.evaluate(link + `.focus() || getSelection().selectAllChildren(` + link + `)`)
	j.run("pause", "many.t400")
	b.shows("1 table paused")
	require.Equal(t, "many.t400,many.t400,many.t400",
		b.evaluate(`[document.querySelector("td").textContent, document.activeElement.textContent, getSelection()]`))

	const farDown = `document.querySelector('a[href="#many.t300"]')`
	b.evaluate(farDown + `.scrollIntoView({block: "center"})`)
	place := b.evaluate(farDown + ".getBoundingClientRect().top")
	b.press("many.t300")
	b.shows("Latest commits")
	require.Equal(t, "0", b.evaluate("scrollY"))
	b.back()
	b.shows("many.t499")
	require.Equal(t, place+",many.t300", b.evaluate("["+farDown+".getBoundingClientRect().top, document.activeElement.textContent]"))

	b.do(chromedp.SendKeys("#filter", "T40"))
	b.shows("10 of 500 tables")
	b.review("filtered")
	b.awaitRefresh()
	b.do(chromedp.KeyEvent(" paused"))
	b.shows("1 of 500 tables")
	b.do(chromedp.Reload())
	b.shows("1 of 500 tables")
}

func TestInteropStatusPageShowsPostgresSources(t *testing.T) {
	t.Parallel()
	j, b := newJob(t), newBrowser(t)
	up := j.up(mirrorsOrders)
	source := j.standInSource(reportOnShop())
	b.do(chromedp.Navigate(up.httpURL()))
	b.shows("The job needs attention", "1 table being loaded", "PostgreSQL db:5432/shop", "Slot lakemill, 3 MiB of log held back",
		"1,200 of about 5,000 rows", "public.<b>vault is left out: it may not be read")
	b.review("postgres")
	b.press("public.items")
	b.shows("of public.items", "This table has no commit yet")
	require.Equal(t, "0.24", b.evaluate(`document.querySelector("progress").position`))
	b.review("mirror")
	b.back()
	source.report(object{"problem": object{"text": "the slot is lost", "hint": "SELECT mend()"}})
	b.shows("whose mirrors stand still", "What to do: SELECT mend()", "holds back is not known")
	source.report(object{"warnings": []object{{"text": "it is taken", "hint": "remove that table: lakemill drop a.b"}}})
	b.press("Copy lakemill drop a.b")
}

// This makes the README's picture. It checks little that the tests above do not, so it runs only for that.
func TestInteropStatusPageOfTheDemo(t *testing.T) {
	if os.Getenv("SCREENSHOTS") == "" {
		t.Skip("set SCREENSHOTS to a folder")
	}
	j, b := newJob(t), newBrowser(t)
	up := j.start("up", "--demo")
	b.do(chromedp.EmulateViewport(desktopWidth, 440), chromedp.Navigate(up.httpURL()))
	time.Sleep(5 * time.Minute)
	b.shows("shop.payments", "1 table failed")
	b.shoot("status-page")
	b.press("shop.orders")
	b.shows("Latest commits")
	b.review("demo-overview")
	b.press("Rows")
	b.shows("As of")
	b.review("demo-rows")
}
