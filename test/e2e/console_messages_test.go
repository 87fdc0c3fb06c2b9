package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// heldStore is a Badger store with no processor, and a proxy of the same name.
func heldStore(name string, params ...string) string {
	return store(name, "badger", params...) + proxy(name, fmt.Sprintf(`<store messageStore=%q/>`, name))
}

// deliveredStore is a [heldStore] with the processor NAME-sender.
func deliveredStore(name string, to *backend, params ...string) string {
	params = append([]string{"target.endpoint=" + name + "-api", "interval=0", "client.retry.interval=20"}, params...)
	return heldStore(name, trackedByOrder) + endpoint(name+"-api", to.URL()) + processor(name+"-sender", "forwarding", name, params...)
}

// fill stores bodies in a [heldStore].
func (b *bus) fill(store string, bodies ...string) {
	b.t.Helper()
	b.postAsJSON("/services/"+store, bodies...)
}

func (b *bus) ids(store string) []string {
	b.t.Helper()
	messages, err := b.List(store)
	check(b.t, err)
	var ids []string
	for _, m := range messages {
		ids = append(ids, m.ID)
	}
	return ids
}

// open goes to a page afresh, and waits until the one before has gone.
func (p *tab) open(route string) {
	p.t.Helper()
	p.visit("/search/")
	p.seeIn("main", "Find a message")
	p.visit(route)
}

func (p *tab) openMessage(store, id string) {
	p.t.Helper()
	p.open("/stores/" + store + "/messages/" + url.PathEscape(id))
}

// chooseTarget picks a store in the dialog of a move.
func (p *tab) chooseTarget(store string) {
	p.t.Helper()
	p.holds(`document.activeElement.name === 'to'`)
	p.press(store)
}

func (p *tab) rows(n int) {
	p.t.Helper()
	p.holds(fmt.Sprintf(`document.querySelectorAll('.messages tbody tr').length === %d`, n))
}

// fitsAPhone fails if the page scrolls sideways at 390 pixels, or a status is cut off.
func (p *tab) fitsAPhone(name string) {
	p.t.Helper()
	p.resize(390)
	defer p.resize(1280)
	if !evaluate[bool](p, `() => document.documentElement.scrollWidth <= innerWidth && [...document.querySelectorAll('main .status, main .button, dialog[open] *')]
		.every(e => e.getBoundingClientRect().right <= innerWidth)`) {
		p.t.Errorf("%s does not fit 390 pixels", name)
	}
}

func TestConsoleListsAndFindsMessages(t *testing.T) {
	need.Slow(t, "runs a browser")
	long := strings.Repeat("northern-warehouse-", 4)[:70]
	shop := newPickyShop(t)
	b := startBus(t, heldStore("large"), heldStore("empty"), store(long+"-failed", "badger"),
		deliveredStore(long, shop.backend, "max.delivery.attempts=1", "message.processor.failMessagesStore="+long+"-failed"),
		deliveredStore("orders", shop.backend))
	b.fill(long, orderRefusedWith(400, 1), orderRefusedWith(422, 2), orderRefusedWith(422, 3))
	b.awaitDepth(long+"-failed", 3)
	parked := b.ids(long + "-failed")
	p, network := b.openRelayedConsole()

	p.run(b, "the status comes first, and long names fit a phone", func(*testing.T) {
		p.open("/stores/" + long + "-failed")
		p.rows(3)
		p.holds(`[...document.querySelectorAll('.messages td.why')].map(e => e.innerText.slice(0, 3)).join() === '400,422,422'`)
		p.seeIn(".messages tr", "A-1", `{"order":"A-1","answer":400`, "1 failed")
		p.seeIn(".causes li", "2", "422")
		p.fitsAPhone("the list")
		p.resize(390)
		p.holds(`document.querySelector('.business-key').checkVisibility()`)
		p.resize(1280)
		p.photograph("long-list")
		p.click("Move all…")
		p.fitsAPhone("the dialog")
		p.photograph("dialog-move")
		p.click("Cancel")
		p.click(parked[0])
		p.see("Why it failed", "Attempt 1 failed")
		p.fitsAPhone("the message")
		p.photograph("long-message")
		p.click("Edit and replay")
		p.fitsAPhone("the editor")
		p.search("A-2")
		p.seeIn(".tracked", "Parked", "422")
		p.rows(1)
		p.fitsAPhone("the search")
	})

	p.run(b, "each filter picks its messages, and outlives a visit to one", func(*testing.T) {
		for _, c := range []struct {
			field, typed string
			rows         int
		}{{"Text in the body or ID", "A-3", 1}, {"Business key", "A-1", 1}, {"Text in the error", "400", 1}, {"Status", "422", 2}} {
			p.open("/stores/" + long + "-failed")
			p.click(c.field)
			p.press(c.typed + kb.Enter)
			p.see(fmt.Sprintf("Matches 1–%d, oldest first. Looked at all 3 messages.", c.rows))
		}
		p.click(parked[1])
		p.see("Why it failed")
		p.back()
		p.see("Matches 1–2")
		p.click("Clear")
		p.rows(3)
		p.click("Show")
		p.see("Only this cause: 422", "Matches 1–2")
		p.click("By time")
		evaluate[string](p, `() => document.querySelector('[name=until]').value = '2001-01-01T00:00'`)
		p.click("Filter")
		p.see("No message matches")
		p.photograph("no-match")
	})

	p.run(b, "a bad filter in the address offers nothing to take", func(*testing.T) {
		p.open("/stores/" + long + "-failed?status=teapot")
		p.seeIn(".callout.bad", "teapot")
		p.expectError("400")
		p.seeNo("Remove")
	})

	p.run(b, "positions are true, and the place and the ticks are kept", func(t *testing.T) {
		for i := range 12 {
			b.fill("large", fmt.Sprintf(`"%d%s"`, i, strings.Repeat("x", 1_000_000)))
		}
		ids := b.ids("large")
		shown := func() int { return evaluate[int](p, `() => document.querySelectorAll('.messages tbody tr').length`) }
		p.open("/stores/large")
		p.click("Select " + ids[0])
		first := shown()
		if first >= len(ids) {
			t.Fatalf("one page has all %d messages", first)
		}
		p.click("Next")
		p.see(ids[first])
		second := fmt.Sprintf("%d–%d, oldest first", first+1, first+shown())
		p.see(second, "Remove 1 selected…", "1 not on this page")
		p.click(ids[first])
		p.see("Cut after")
		p.back()
		p.see(second, "Remove 1 selected…")
	})

	p.run(b, "a list and a message load again after an outage", func(*testing.T) {
		route := "/stores/" + long + "-failed"
		mend := network.cut(route + "/")
		p.open(route)
		p.see("could not be loaded", "Trying again")
		p.photograph("list-failing")
		mend()
		p.rows(3)
		p.seeIn(".causes li", "422")
		mend = network.cut(route + "/")
		p.click(parked[0])
		p.see("The message could not be loaded")
		mend()
		p.see("Why it failed")
		p.seeNo("could not be loaded")
	})

	p.run(b, "a delivered order is found by its key", func(*testing.T) {
		b.fill("orders", orderRefusedWith(200, 77))
		p.search("A-77")
		p.seeIn(".tracked", "Delivered", "A-77", "Stored in orders", "Delivered from orders")
		p.photograph("search-delivered")
		p.search("no such order")
		p.see("No tracked message has", "No stored message has this text: looked at 15 messages.")
		p.photograph("search-empty")
		p.open("/stores/empty")
		p.see("No messages are waiting")
		p.photograph("list-empty")
	})

	p.run(b, "a search says how far it has looked, stops, goes on, and ends with its page", func(t *testing.T) {
		var asked, waiting atomic.Int64
		defer network.answer("/stores/large/messages", func(w http.ResponseWriter, r *http.Request) {
			asked.Add(1)
			if !r.URL.Query().Has("after") {
				fmt.Fprint(w, `{"messages":[],"next":"further","scanned":5}`)
				return
			}
			waiting.Add(1)
			<-r.Context().Done()
			waiting.Add(-1)
		})()
		awaitWaiting := func(n int64) { await(t, "the search's request", func() bool { return waiting.Load() == n }) }
		p.search("needle")
		p.see("Looking… 5 of 12 so far.")
		p.photograph("search-busy")
		awaitWaiting(1)
		p.click("Stop looking")
		p.see("Looked at only 5 of 12 so far.")
		awaitWaiting(0)
		p.awaitPoll()
		p.click("Look further")
		awaitWaiting(1)
		p.click("Plugins")
		awaitWaiting(0)
		if asked.Load() != 3 {
			t.Errorf("the store was browsed %d times, want 3", asked.Load())
		}
	})
}

func TestConsoleTellsWhatBecameOfAMessage(t *testing.T) {
	need.Slow(t, "runs a browser")
	shop := newPickyShop(t)
	hanging := newGate(t)
	slow := upBackend(t, func(http.ResponseWriter, harness.Request) {
		hanging.wait()
		panic(http.ErrAbortHandler)
	})
	b := startBus(t, store("parked", "badger"), deliveredStore("slow", slow, unlimited, "client.retry.interval=600000"),
		deliveredStore("refused", shop.backend, "max.delivery.attempts=1", "message.processor.failMessagesStore=parked"),
		deliveredStore("retried", shop.backend, unlimited, "client.retry.interval=600000"),
		deliveredStore("blocked", shop.backend, "max.delivery.attempts=1"),
		deliveredStore("paused", shop.backend, inactive))
	p, network := b.openRelayedConsole()
	p.allowErrors("404")

	p.run(b, "a replay that is refused again says so", func(*testing.T) {
		b.fill("refused", orderRefusedWith(422, 1))
		b.awaitDepth("parked", 1)
		p.openMessage("parked", b.ids("parked")[0])
		p.click("Replay")
		p.see("It was replayed, and has failed again.", "The replayed message failed again: 422")
		p.photograph("refused-again")
		p.click("Dismiss")
	})

	p.run(b, "a message that is being retried has its attempts and last reply, also once it is parked", func(*testing.T) {
		b.fill("retried", orderRefusedWith(503, 2))
		id := b.ids("retried")[0]
		p.openMessage("retried", id)
		p.seeIn(".card", "Why it is being retried", "503", "order 2 is not welcome", "Attempts\n1", "Next attempt")
		p.photograph("retrying")
		p.click("retried")
		p.seeIn(".messages tr", "A-2", "503", "1 failed")
		p.holds(`/Next: .*\d\d:\d\d:\d\d/.test(document.querySelector('td.tries').innerText)`)
		p.photograph("list-retrying")
		p.click(id)
		p.click("Park")
		p.see("Moved 1 message to retried.failed.")
		p.openMessage("retried.failed", id)
		p.seeIn(".card", "Why it failed", "503", "order 2 is not welcome", "Attempts\n1")
		p.openMessage("retried", id)
		p.see("The message is not in retried. It went to retried.failed.")
	})

	p.run(b, "a parked blocker no longer blocks", func(*testing.T) {
		b.fill("blocked", orderRefusedWith(500, 3))
		b.awaitState("blocked-sender", "deactivated")
		p.openMessage("blocked", b.ids("blocked")[0])
		p.see("Blocks blocked-sender")
		p.click("Park")
		p.see("Activate blocked-sender to deliver the rest.", "No messages are waiting")
		p.seeNo("Blocks blocked-sender", "Open the blocking message")
	})

	p.run(b, "a message that the backend is still taking may have arrived", func(*testing.T) {
		b.fill("slow", orderRefusedWith(200, 4))
		slow.await(1)
		id := b.ids("slow")[0]
		p.openMessage("slow", id)
		p.see("Being sent", "The backend may have it already.")
		p.click("Remove…")
		p.seeIn("dialog", "Remove 1 message?", id, "slow-sender is sending it now")
		p.photograph("dialog-remove")
		p.click("Remove for good")
		p.seeIn("dialog", "An attempt is under way.")
		hanging.open()
		p.seeIn("dialog", "Removed 1 message", "the backend may have received this message", id)
		p.photograph("dialog-may-have-arrived")
		p.click("Close")
	})

	p.run(b, "a message that is delivered while its page is open loses its buttons", func(*testing.T) {
		b.fill("paused", orderRefusedWith(200, 5))
		p.openMessage("paused", b.ids("paused")[0])
		p.see("Waiting", "Park", "Remove…")
		b.control("paused-sender", "activate")
		p.see("The message is not in paused. It was delivered at", "Delivered from paused")
		p.seeNo("Park", "Remove…")
		p.photograph("delivered")
	})

	p.run(b, "a message is greyed while esb is out of reach", func(*testing.T) {
		p.openMessage("parked", b.ids("parked")[0])
		p.see("Why it failed")
		defer network.cut("/")()
		p.see("The server cannot be reached.")
		p.seeIn(".stale", "Why it failed")
		p.photograph("message-disconnected")
	})
}
