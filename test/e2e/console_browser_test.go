package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/esb/esb/test/internal/harness"
)

// tab is a page in headless Chromium. Its methods fail the test on an error, and so does any error
// in the browser's log that the test has not asked for with [tab.expectError].
type tab struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	errors   []string
	expected []string
}

// openTab starts a browser. The tests that use one do not run in parallel, since each takes a CPU.
func openTab(t *testing.T) *tab {
	t.Helper()
	needTool(t, "to run the console", "chromium", "--version")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.WindowSize(1280, 900),
		// The browser has no business beyond loopback.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // Chromium has none for root
	}
	ctx, cancelTime := context.WithTimeout(context.Background(), 10*time.Minute)
	ctx, cancelBrowser := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancelTime)
	t.Cleanup(cancelBrowser)
	return newTab(ctx, t)
}

// another opens a second tab in the same browser.
func (p *tab) another() *tab {
	p.t.Helper()
	return newTab(p.ctx, p.t)
}

func newTab(browser context.Context, t *testing.T) *tab {
	ctx, cancelTab := chromedp.NewContext(browser)
	p := &tab{t: t, ctx: ctx}

	var reading sync.WaitGroup
	messages := chromedp.Console(ctx)
	reading.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			// This refusal is how the console learns that a token is a session already.
			isSession := strings.Contains(m.Text, "403") && strings.HasSuffix(m.URL, "/v1/sessions")
			if m.IsException() || m.Type == "error" && !isSession {
				p.mu.Lock()
				p.errors = append(p.errors, m.Text+" at "+m.URL)
				p.mu.Unlock()
			}
		}
	})
	t.Cleanup(func() {
		cancelTab()
		reading.Wait()
		for _, text := range p.errors {
			if !slices.ContainsFunc(p.expected, func(part string) bool { return strings.Contains(text, part) }) {
				t.Errorf("the browser logged: %s", text)
			}
		}
	})
	return p
}

// openConsole signs in by the link that `esb console` prints.
func (b *bus) openConsole() *tab {
	b.t.Helper()
	p := openTab(b.t)
	p.do(chromedp.Navigate(strings.TrimSpace(b.ask("console"))))
	p.see("Overview")
	return p
}

// run runs a subtest that shares the tab and the server. While it runs, their methods fail the subtest.
func (p *tab) run(b *bus, name string, test func(t *testing.T)) {
	parent := p.t
	parent.Helper()
	parent.Run(name, func(t *testing.T) {
		p.t = t
		b.t = t
		defer func() {
			p.t = parent
			b.t = parent
		}()
		test(t)
	})
}

// allowErrors lets the browser log errors that have one of these parts.
func (p *tab) allowErrors(parts ...string) {
	p.expected = append(p.expected, parts...)
}

// expectError waits for an error in the log, and allows others like it.
func (p *tab) expectError(part string) {
	p.t.Helper()
	p.expected = append(p.expected, part)
	await(p.t, fmt.Sprintf("%q in the browser's log", part), func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return slices.ContainsFunc(p.errors, func(text string) bool { return strings.Contains(text, part) })
	})
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	check(p.t, chromedp.Do(p.ctx, steps...))
}

// evaluate calls a JavaScript function in the page.
func evaluate[T any](p *tab, function string, args ...any) T {
	p.t.Helper()
	list, err := json.Marshal(append([]any{}, args...))
	check(p.t, err)
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](fmt.Sprintf("(%s)(...%s)", function, list), chromedp.EvalAwaitPromise))
	check(p.t, err)
	return value
}

func (p *tab) text() string {
	p.t.Helper()
	return evaluate[string](p, `() => document.body.innerText`)
}

func (p *tab) await(what string, done func() bool) {
	p.t.Helper()
	if !harness.Until(done) {
		p.t.Fatalf("gave up waiting for %s; the page says:\n%.3000s", what, p.text())
	}
}

// see waits until the page shows each text.
func (p *tab) see(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.await(fmt.Sprintf("%q", text), func() bool { return strings.Contains(p.text(), text) })
	}
}

// seeNo waits until the page shows none of the texts.
func (p *tab) seeNo(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.await(fmt.Sprintf("%q to go", text), func() bool { return !strings.Contains(p.text(), text) })
	}
}

// seeIn waits until one element that a CSS selector picks shows all of the texts.
func (p *tab) seeIn(selector string, texts ...string) {
	p.t.Helper()
	const shows = `(selector, texts) => [...document.querySelectorAll(selector)].some(e => texts.every(text => e.innerText.includes(text)))`
	p.await(fmt.Sprintf("%q in %s", texts, selector), func() bool { return evaluate[bool](p, shows, selector, texts) })
}

// holds waits until a JavaScript condition is true.
func (p *tab) holds(condition string) {
	p.t.Helper()
	p.await(condition, func() bool { return evaluate[bool](p, "() => Boolean("+condition+")") })
}

// visit goes to a page of the console, as a link would.
func (p *tab) visit(route string) {
	p.t.Helper()
	evaluate[string](p, `route => location.hash = route`, route)
}

// labelOf is what a user would call a control.
const labelOf = `(e => e.getAttribute('aria-label') ?? e.innerText.trim().split('\n')[0])`

// click presses the mouse on the first control with that label, once nothing covers it.
func (p *tab) click(label string) (at []float64) {
	p.t.Helper()
	p.await(fmt.Sprintf("a control %q", label), func() bool {
		at = evaluate[[]float64](p, `label => {
			const e = [...(document.querySelector('dialog[open]') ?? document).querySelectorAll('a, button:enabled:not([aria-disabled=true]), input, textarea, summary')]
				.find(e => `+labelOf+`(e) === label);
			if (!e) return [];
			e.scrollIntoView({block: 'center'});
			const box = e.getBoundingClientRect(), at = [box.x + box.width / 2, box.y + box.height / 2];
			if (!e.contains(document.elementFromPoint(...at))) return [];
			// A page that is still loading may move the control. A click that misses does nothing, and is made again.
			window.hit = false;
			window.aim?.abort();
			window.aim = new AbortController();
			addEventListener('click', event => {
				window.hit = e.contains(event.target);
				if (!window.hit) { event.preventDefault(); event.stopPropagation(); }
			}, {capture: true, once: true, signal: window.aim.signal});
			return at;
		}`, label)
		if len(at) != 2 {
			return false
		}
		p.do(chromedp.MouseClickXY(at[0], at[1]))
		return evaluate[bool](p, `() => window.hit !== false`)
	})
	return at
}

// doubleClick clicks a control, calls between if it is not nil, and clicks whatever is then under the pointer.
func (p *tab) doubleClick(label string, between func()) {
	p.t.Helper()
	at := p.click(label)
	if between != nil {
		between()
	}
	p.do(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
}

// back presses the browser's Back button.
func (p *tab) back() {
	p.t.Helper()
	evaluate[bool](p, `() => { history.back(); return true; }`)
}

// resize sets the window's width in pixels.
func (p *tab) resize(width int64) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(width, 900))
}

// photograph saves the page, wide and narrow, light and dark, in the folder that ESB_TEST_PICTURES names.
// It does nothing if that is not set.
func (p *tab) photograph(name string) {
	p.t.Helper()
	dir := os.Getenv("ESB_TEST_PICTURES")
	if dir == "" {
		return
	}
	check(p.t, os.MkdirAll(dir, 0o700))
	for _, width := range []int64{390, 1280} {
		p.resize(width)
		for _, theme := range []string{"dark", "light"} {
			evaluate[string](p, `theme => { scrollTo(0, 0); return document.documentElement.dataset.theme = theme; }`, theme)
			picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
			check(p.t, err)
			check(p.t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d-%s.png", name, width, theme)), picture, 0o600))
		}
	}
}

func (p *tab) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

func (p *tab) focused() string {
	p.t.Helper()
	return evaluate[string](p, `() => `+labelOf+`(document.activeElement)`)
}

// tabTo presses Tab until the control with that label has the focus.
func (p *tab) tabTo(label string) {
	p.t.Helper()
	for range 60 {
		if p.press(kb.Tab); p.focused() == label {
			return
		}
	}
	p.t.Fatalf("Tab does not reach %q; the page says:\n%s", label, p.text())
}

// retype selects a part of the focused text area, and types over it.
func (p *tab) retype(old, with string) {
	p.t.Helper()
	p.holds(`document.activeElement.tagName === 'TEXTAREA'`)
	if !evaluate[bool](p, `old => {
		const area = document.activeElement, at = area.value.indexOf(old);
		area.setSelectionRange(at, at + old.length);
		return at >= 0;
	}`, old) {
		p.t.Fatalf("the text area has no %q", old)
	}
	p.press(with)
}

// awaitPoll waits until the console has fetched and drawn again.
func (p *tab) awaitPoll() {
	p.t.Helper()
	evaluate[bool](p, `() => { performance.clearResourceTimings(); return true; }`)
	p.holds(`performance.getEntriesByType('resource').filter(r => r.name.endsWith('/v1/processors')).length >= 2`)
}
