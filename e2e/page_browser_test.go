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

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// otherHost is a name that the browser resolves to loopback, and yet does not trust as it does localhost.
const otherHost = "lake.test"

// browser is a headless Chromium that can reach only loopback.
type browser struct {
	t   *testing.T
	ctx context.Context
	// log has the requests that the page made, and the errors that it threw.
	log output
}

func newBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(tool(t, "bin/chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP "+otherHost+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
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
			fmt.Fprintln(&b.log, e.Request.Method, e.Request.URL)
		case *runtime.EventExceptionThrown:
			fmt.Fprintln(&b.log, "thrown:", e.ExceptionDetails.Text, e.ExceptionDetails.Exception.Description)
		}
	}))
	t.Cleanup(cancel)
	t.Cleanup(func() { require.NotContains(t, b.log.String(), "thrown:") })
	b.ctx = ctx
	b.resize(desktopWidth)
	return b
}

const (
	desktopWidth = 1200
	phoneWidth   = 390
)

func (b *browser) resize(width int64) { b.do(chromedp.EmulateViewport(width, 760)) }

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithCancel(b.ctx)
	b.t.Cleanup(cancel) // the browser lives as long as the context of its first step
	defer time.AfterFunc(patience, cancel).Stop()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

// evaluate returns the value of an expression as text. The expression may await.
func (b *browser) evaluate(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String("+expression+"))()", chromedp.EvalAwaitPromise))
	require.NoError(b.t, err, expression)
	return text
}

// text is what the page shows, as it is laid out.
func (b *browser) text() string { return b.evaluate("document.body?.innerText") }

// shows waits for the words, without reloading the page.
func (b *browser) shows(words ...string) {
	b.t.Helper()
	for _, word := range words {
		for began := time.Now(); !strings.Contains(b.text(), word); time.Sleep(50 * time.Millisecond) {
			if time.Since(began) > patience {
				b.t.Fatalf("the page does not show %q:\n%s\n%s", word, b.text(), lastLine(b.log.String()))
			}
		}
	}
}

// press clicks the first link, button or summary whose text or label starts with some words.
func (b *browser) press(words string) {
	b.t.Helper()
	element := fmt.Sprintf(`//*[self::a or self::button or self::summary][starts-with(., %q) or starts-with(@aria-label, %[1]q)]`, words)
	b.do(chromedp.Click("(" + element + ")[1]"))
}

func (b *browser) back() { b.evaluate("history.back()") }

// pasted is what the clipboard holds.
func (b *browser) pasted() string {
	b.evaluate(`document.body.appendChild(document.createElement("textarea")).focus()`)
	b.do(chromedp.KeyEvent("v", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	defer b.evaluate(`document.querySelector("textarea").remove()`)
	return b.evaluate(`document.querySelector("textarea").value`)
}

// downloaded presses a button, and returns the content of the file that it saves.
func (b *browser) downloaded(button, name string) string {
	folder := b.t.TempDir()
	b.do(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		behavior := cdpbrowser.SetDownloadBehaviorParams{Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: folder}
		_, err := cdp.Call(ctx, target, cdpbrowser.SetDownloadBehavior, behavior)
		return err
	}))
	b.press(button)
	var content []byte
	eventually(b.t, "the download", func() bool {
		content, _ = os.ReadFile(filepath.Join(folder, name))
		return len(content) > 0
	})
	return string(content)
}

// requests counts those whose address has some text.
func (b *browser) requests(text string) int { return strings.Count(b.log.String(), text) }

// awaitRefresh returns once the page has drawn a report that it asked for after the call.
func (b *browser) awaitRefresh() {
	b.t.Helper()
	before := b.requests("/page/data/job")
	eventually(b.t, "a refresh", func() bool { return b.requests("/page/data/job") >= before+2 })
}

// misfits lists what sticks out of the window or out of its box, and each short word that is broken across lines.
const misfits = `(() => {
	const found = [];
	for (const box of [document.documentElement, ...document.querySelectorAll("section, nav, .box, .scroll:has(.grid)")]) {
		if (box.scrollWidth > box.clientWidth) found.push("too wide: " + box.textContent.slice(0, 60));
	}
	const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
	while (texts.nextNode()) {
		if (texts.currentNode.parentElement.closest("pre, .value, .box")) continue;
		for (const word of texts.currentNode.data.matchAll(/(?<![a-z])[a-z]{2,20}(?![a-z])/gi)) {
			const range = new Range();
			range.setStart(texts.currentNode, word.index);
			range.setEnd(texts.currentNode, word.index + word[0].length);
			if (new Set([...range.getClientRects()].map((line) => line.top)).size > 1) found.push("broken: " + word[0]);
		}
	}
	return found;
})()`

// review checks the layout on a phone and on a desktop, and saves a screenshot of each if SCREENSHOTS names a folder.
func (b *browser) review(name string) {
	b.t.Helper()
	for _, width := range []int64{phoneWidth, desktopWidth} {
		b.resize(width)
		b.shoot(fmt.Sprintf("%s-%d", name, width))
		require.Empty(b.t, b.evaluate(misfits), "%s at %d px", name, width)
	}
}

func (b *browser) shoot(name string) {
	if folder := os.Getenv("SCREENSHOTS"); folder != "" {
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		require.NoError(b.t, errors.Join(err, os.WriteFile(filepath.Join(folder, name+".png"), image, 0o644)))
	}
}
