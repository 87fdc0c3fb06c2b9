package e2e

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// consolePages has the route of each page, for the flow of a [deliveredStore] and one of its messages.
func consolePages(store, id string) map[string]string {
	return map[string]string{
		"overview":   "/",
		"stores":     "/stores",
		"store":      "/stores/" + store,
		"processors": "/processors",
		"processor":  "/processors/" + store + "-sender",
		"plugins":    "/plugins",
		"search":     "/search/A-1",
		"message":    "/stores/" + store + "/messages/" + url.PathEscape(id),
	}
}

// openLoaded opens a page, and waits until all its parts have arrived.
func (p *tab) openLoaded(route string) {
	p.t.Helper()
	p.open(route)
	p.holds(`document.querySelector('main h1') && !document.querySelector('.loading, .banner') && !/Looking…|Not looked at/.test(document.body.innerText)`)
}

// pollNow saves the wait for the next poll.
func (p *tab) pollNow() {
	p.t.Helper()
	evaluate[bool](p, `async () => { (await import('./events.js')).refresh(); return true; }`)
}

func TestConsoleDrawsEachPageEmptyBusyFailingAndDisconnected(t *testing.T) {
	need.Slow(t, "runs a browser")
	shop := newPickyShop(t)
	b := startBus(t, store("parked", "badger"), deliveredStore("orders", shop.backend, unlimited, "client.retry.interval=600000"),
		deliveredStore("invoices", shop.backend, "max.delivery.attempts=1", "message.processor.failMessagesStore=parked"),
		deliveredStore("returns", shop.backend, "interval=200"))
	p, network := b.openRelayedConsole()
	p.allowErrors("404")
	inspect := func(name string) {
		p.t.Helper()
		p.fits(name)
		p.seeNo("undefined", "NaN", "null", "[object", "Invalid Date")
		p.photograph("state-" + name)
	}

	p.run(b, "empty", func(*testing.T) {
		for name, route := range consolePages("orders", "none") {
			p.openLoaded(route)
			inspect("empty-" + name)
		}
	})

	p.run(b, "busy", func(*testing.T) {
		b.control("returns-sender", "pause")
		for i := range 100 {
			b.fill("returns", orderRefusedWith(200, 100-i))
		}
		ids := b.ids("returns")
		b.control("returns-sender", "activate")
		for name, route := range consolePages("returns", ids[len(ids)-1]) {
			p.openLoaded(route)
			inspect("busy-" + name)
		}
		p.openLoaded("/plugins")
		p.seeIn(".plugin", "badger", "writes")
		p.seeIn(".plugin", "forwarding", "0 decisions")
	})

	p.run(b, "failing, and then disconnected", func(*testing.T) {
		b.fill("orders", orderRefusedWith(503, 1), orderRefusedWith(200, 2))
		b.fill("invoices", orderRefusedWith(422, 10), orderRefusedWith(500, 11))
		b.awaitDepth("parked", 2)
		p.openOverview()
		p.see("orders-sender is retrying", "2 messages parked")
		for name, route := range consolePages("orders", b.ids("orders")[0]) {
			p.openLoaded(route)
			inspect("failing-" + name)
			mend := network.cut("/")
			p.pollNow()
			p.seeIn(".banner", "The server cannot be reached.", "as of")
			p.holds(coloured + `.length === 0`)
			inspect("disconnected-" + name)
			mend()
			p.pollNow()
		}
	})

	p.run(b, "the sign-in", func(*testing.T) {
		p.allowErrors("401")
		p.click("Sign out")
		p.see("Sign in to esb")
		inspect("empty-signin")
		p.holds(`document.activeElement.name === 'token'`)
		p.press("wrong" + kb.Enter)
		p.see("refused")
		inspect("failing-signin")
		defer network.cut("/")()
		p.press("again" + kb.Enter)
		p.see("The server cannot be reached.")
		inspect("disconnected-signin")
	})
}

func TestConsoleWorksWithTrackingOff(t *testing.T) {
	need.Slow(t, "runs a browser")
	shop := newPickyShop(t)
	b := newBus(t, store("parked", "badger"), deliveredStore("orders", shop.backend, "max.delivery.attempts=1", "message.processor.failMessagesStore=parked"))
	b.start("--track-for", "0")
	b.request(http.StatusAccepted, http.MethodPost, "/services/orders", orderRefusedWith(422, 1), "Content-Type", "application/json")
	b.awaitDepth("parked", 1)
	p := b.openConsole()
	p.allowErrors("501", "404")

	p.run(b, "a search finds what is stored, promises no more, and asks tracking once", func(t *testing.T) {
		p.search("A-1")
		p.see("Tracking is off", "1 found.", "A message that has been delivered cannot be found.")
		p.photograph("untracked-search")
		p.awaitPoll()
		p.holds(`!performance.getEntriesByType('resource').some(r => r.name.includes('/v1/track'))`)
	})

	p.run(b, "a message has its attempts, and what became of a replay", func(*testing.T) {
		p.openMessage("parked", b.ids("parked")[0])
		p.see("Tracking is off", "Why it failed", "Failed attempts")
		p.photograph("untracked-message")
		p.click("Replay")
		p.see("Replayed 1 message.")
		shop.await(2)
		b.awaitDepth("orders", 0)
		b.awaitDepth("parked", 1)
		p.see("Why it failed")
		shop.mended.Store(true)
		p.click("Replay")
		p.see("The message is not in parked. It may have been delivered, moved or removed.")
		p.seeNo("Remove…")
	})
}

func TestConsoleShowsKeysRepliesAndSearchesAsText(t *testing.T) {
	need.Slow(t, "runs a browser")
	const markup = `<img id=planted src=x>`
	shop := upBackend(t, func(w http.ResponseWriter, _ harness.Request) {
		http.Error(w, "reply "+markup, http.StatusUnprocessableEntity)
	})
	b := startBus(t, store("parked", "badger"), deliveredStore("orders", shop, "max.delivery.attempts=1", "message.processor.failMessagesStore=parked"))
	b.fill("orders", `{"order":"`+markup+`"}`)
	b.awaitDepth("parked", 1)
	p := b.openConsole()
	showsAsText := func(selector, text string) {
		t.Helper()
		p.seeIn(selector, text)
		p.holds(`!document.getElementById('planted')`)
	}
	p.search(markup)
	showsAsText("h1", markup)
	showsAsText(".tracked .business-key", markup)
	showsAsText(".found .preview", markup)
	p.click("Open the message")
	showsAsText(".reply", "reply "+markup)
	p.open("/stores/parked?text=" + url.QueryEscape(markup))
	p.click("Remove matching…")
	showsAsText("dialog", markup)
}
