//go:build interop

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/pkg/hook"
)

// browser is a headless Chromium that can reach only loopback.
type browser struct {
	t   *testing.T
	ctx context.Context
	// log has the requests that the page made, and the errors that it threw.
	log output
}

func newBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(tool(t, "bin/chromium")), chromedp.WindowSize(1200, 760), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WSURLReadTimeout(patience))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocated, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	b := &browser{t: t}
	ctx, cancel := chromedp.NewContext(allocated, chromedp.WithListener(func(event any) {
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			fmt.Fprintln(&b.log, e.Request.URL)
		case *runtime.EventExceptionThrown:
			fmt.Fprintln(&b.log, "thrown:", e.ExceptionDetails.Text)
		}
	}))
	t.Cleanup(cancel)
	b.ctx = ctx
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *browser) evaluate(expression string) string {
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	require.NoError(b.t, err)
	return text
}

// shows waits for the words, without reloading the page.
func (b *browser) shows(words ...string) {
	b.t.Helper()
	for _, word := range words {
		eventually(b.t, "the page to show "+word, func() bool { return strings.Contains(b.evaluate("document.body.textContent"), word) })
	}
}

// shoot saves a screenshot if SCREENSHOTS names a folder.
func (b *browser) shoot(name string) {
	if folder := os.Getenv("SCREENSHOTS"); folder != "" {
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		require.NoError(b.t, errors.Join(err, os.WriteFile(filepath.Join(folder, name+".png"), image, 0o644)))
	}
}

func TestInteropStatusPage(t *testing.T) {
	j, b := newJob(t), newBrowser(t)
	j.fakeS3()
	j.env = append(j.env, "LAKEMILL_HTTP_TOKEN=s3cret")
	j.start("config-resolver")
	j.run("config", "set", "lakemill.commit.interval=20ms", "table.a.vital.lakemill.on-mismatch=fail", "table.a.b."+mergeOnRead, "table.a.b.qbeast.preCommitHook.h=stamp")
	gateway := j.start("gateway")
	b.do(chromedp.Navigate(strings.Replace(gateway.httpURL(), "//", "//me:s3cret@", 1)))
	b.shows("Services are missing", "table-writer ×0")
	for _, name := range []string{"table-writer", "failure-monitor", "avro-optimizer", "hook-runner"} {
		j.start(name)
	}
	b.shows("The job is running", "No tables yet", gateway.httpURL()+"/ingest/", "gateway ×1")
	require.Equal(t, "true", b.evaluate(`getComputedStyle(document.querySelector("header")).display == "flex" && document.images[0].naturalWidth > 0`), "style and icon")
	b.shoot("empty")

	const markup = `<img src=x onerror=document.title=1>`
	j.serveHook("stamp", func(context.Context, hook.Request) (map[string]string, error) {
		return map[string]string{"by": "<b>me</b>"}, nil
	})
	j.commit("a.b", `{"id":1,"`+markup+`":2}`, "<script>not json</script>")
	j.commit("a.vital", numbered(0, 1234)...)
	b.shows("Every table is in order", "1,234")
	eventually(t, "the charts", func() bool { return b.evaluate(`document.querySelectorAll("svg rect").length >= 2`) == "true" })
	b.shoot("healthy")

	b.do(chromedp.Click(`a[href="#a.b"]`))
	b.shows(markup, "<script>not json</script>", "qbeast.preCommitHook.h.by=<b>me</b>", "avro", "rule 1:", "iceberg.rest-catalog.uri", "reads no Avro")
	require.Equal(t, "0", b.evaluate(`document.querySelectorAll("main img, main script, main td b").length`))
	b.evaluate(`document.querySelector("section:last-child details").open = true`)
	j.commit("a.b", numbered(0, 77)...)
	b.shows("77 rows in 1 file")
	require.Equal(t, "true", b.evaluate(`document.querySelector("section:last-child details").open`), "an update leaves the page as the user had it")
	b.shoot("table")

	b.do(chromedp.Click(".brand"))
	j.misfit("a.vital")
	b.shows("1 table failed", "lakemill config set table.a.vital.lakemill.on-mismatch=rescue")
	j.run("config", "set", "hoodie.streamer.failed_table_limit_enabled=true")
	b.shows("The job is halted", "lakemill resume")
	b.shoot("failed")
	gateway.stop()
	b.shows("does not answer")

	require.Contains(t, b.log.String(), "/page/data/job")
	for line := range strings.Lines(b.log.String()) {
		require.Contains(t, line, strings.TrimPrefix(gateway.httpURL(), "http://"), "no error, and no outside asset")
	}
}

// This makes the README's picture. It checks little that the test above does not, so it runs only for that.
func TestInteropStatusPageOfTheDemo(t *testing.T) {
	if os.Getenv("SCREENSHOTS") == "" {
		t.Skip("set SCREENSHOTS to a folder")
	}
	j, b := newJob(t), newBrowser(t)
	up := j.start("up", "--demo")
	b.do(chromedp.EmulateViewport(1200, 440), chromedp.Navigate(up.httpURL()))
	time.Sleep(3 * time.Minute)
	b.shows("shop.payments", "1 table failed")
	b.shoot("status-page")
}

func TestInteropStatusPageShowsPostgresSources(t *testing.T) {
	j, b := newJob(t), newBrowser(t)
	up := j.up(mirrorsOrders)
	source := j.standInSource(reportOnShop())
	b.do(chromedp.Navigate(up.httpURL()))
	b.shows("something needs attention", "PostgreSQL db:5432/shop", "Slot lakemill, 3 MiB of log held back", "1,200 of about 5,000 rows",
		"public.<b>vault is left out: it may not be read")
	b.shoot("postgres")
	source.report(object{"problem": object{"text": "the slot is lost", "hint": "SELECT mend()"}})
	b.shows("The mirrors of a PostgreSQL database stand still", "What to do: SELECT mend()", "holds back is not known")
	require.NotContains(t, b.log.String(), "thrown:")
}
