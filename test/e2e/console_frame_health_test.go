package e2e

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// feed is a proxy that writes to the store of its own name.
func feed(name string) string {
	return proxy(name, `<store messageStore="`+name+`"/>`)
}

// sendTo posts bodies to a proxy.
func (b *bus) sendTo(proxy string, bodies ...string) {
	b.t.Helper()
	for _, body := range bodies {
		b.request(http.StatusAccepted, http.MethodPost, "/services/"+proxy, body)
	}
}

// openOverview shows all that needs attention.
func (p *tab) openOverview() {
	p.t.Helper()
	p.click("Overview")
	p.holds(`document.querySelector('.band')`)
	evaluate[bool](p, `() => { document.querySelector('[aria-expanded=false]')?.click(); return true; }`)
}

func TestConsoleShowsTheServersJudgement(t *testing.T) {
	need.Slow(t, "runs a browser")
	needLinux(t)
	hanging := newGate(t)
	var onceCalls atomic.Int64
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		switch {
		case r.Body == "hangs", r.Body == "slow":
			hanging.wait()
		case r.Body == "once" && onceCalls.Add(1) == 1:
			http.Error(w, "long ago", http.StatusServiceUnavailable)
		case r.Body == "bad":
			http.Error(w, "not this one", http.StatusInternalServerError)
		}
	})
	defer hanging.open()
	const once = "max.delivery.attempts=1"
	b := startBus(t,
		feed("small"), store("small", "badger", "max.messages=1"), feed("unread"), store("unread", "badger"),
		feed("volatile"), store("volatile", "memory"), processor("copier", "failover", "volatile", "message.target.store.name=unread"),
		shopFlow("retried", shop.URL(), unlimited, "client.retry.interval=600000"), shopFlow("blocked", shop.URL(), once),
		shopFlow("dropped", shop.URL(), once, "max.delivery.drop=true"), shopFlow("hung", shop.URL()), shopFlow("mended", shop.URL()),
		shopFlow("parked", shop.URL(), once, "message.processor.failMessagesStore=failures"), store("failures", "badger"),
		shopFlow("calm", shop.URL()), proxy("Passing", "<respond/>"))
	b.sendTo("HungProxy", "hangs")
	b.sendTo("MendedProxy", "once", "slow")
	b.sendTo("small", "first")
	b.sendTo("unread", "first")
	for _, name := range []string{"RetriedProxy", "BlockedProxy", "DroppedProxy", "ParkedProxy"} {
		b.sendTo(name, "bad")
	}
	b.request(http.StatusServiceUnavailable, http.MethodPost, "/services/small", "second")
	b.awaitState("blocked-forwarder", "deactivated")
	b.awaitDepth("failures", 1)
	p := b.openConsole()

	p.run(b, "an old error does not make a slow success a retry", func(t *testing.T) {
		await(t, "the slow attempt", func() bool { return slices.Contains(shop.Bodies(), "slow") })
		p.visit("/processors/mended-forwarder")
		p.seeIn(".facts > div", "Sending", "since")
		p.seeNo("Retrying")
		p.holds(`!document.querySelector('.trouble')?.innerText.includes('503')`)
	})

	p.run(b, "a full store and one that nothing reads need attention", func(*testing.T) {
		p.openOverview()
		p.seeIn(".trouble", "small is full")
		p.seeIn(".trouble", "unread: no processor", "1 message")
		p.seeIn(".node", "small", "Full")
	})

	p.run(b, "a retry is shown with its attempts and the next one", func(*testing.T) {
		p.seeIn(".trouble", "retried-forwarder is retrying", "has failed once", "500", "Next attempt: ", " min.")
	})

	p.run(b, "a processor that drops all needs attention", func(*testing.T) {
		p.seeIn(".trouble", "dropped-forwarder is dropping messages", "500")
		p.photograph("failing-overview")
		p.click("Processors")
		p.holds(`[...document.querySelectorAll('tr')].find(row => row.innerText.startsWith('dropped-forwarder'))
			?.querySelector('[data-head=Dropped]').innerText === '1'`)
		p.photograph("failing-processors")
	})

	p.run(b, "a pause says that the retry goes on", func(*testing.T) {
		p.click("Pause retried-forwarder")
		p.seeIn(".notice", "It goes on with 1 message")
		p.seeIn("tr", "retried-forwarder", "Paused, still retrying")
		p.seeIn("tr.reason", "It goes on with 1 message", "500")
	})

	p.run(b, "a double click on Pause pauses", func(t *testing.T) {
		p.doubleClick("Pause calm-forwarder", func() {
			p.holds(`document.querySelector('[aria-label="Activate calm-forwarder"]')`)
		})
		p.holds(`!document.querySelector('[aria-disabled]')`)
		if strings.Contains(b.Log(), "action=activate") {
			t.Error("the second click activated the processor")
		}
		b.awaitState("calm-forwarder", "paused")
	})

	p.run(b, "a processor with no fail store says what it does", func(*testing.T) {
		p.click("blocked-forwarder")
		p.seeIn(".facts > div", "If a message keeps failing", "the processor deactivates")
		p.seeNo("blocked.failed")
		p.photograph("failing-processor")
	})

	p.run(b, "a blocker that has been parked is no longer named", func(*testing.T) {
		id := b.awaitStored("blocked", "bad")[0].ID
		p.see("Open the blocking message")
		b.ask("store", "move", "blocked", "--to", "failures", id)
		p.seeNo("Open the blocking message", id)
		p.seeIn(".trouble", "blocked-forwarder is deactivated", "Activate it to go on.")
	})

	p.run(b, "parked messages lead to their causes in one click", func(*testing.T) {
		p.openOverview()
		p.seeIn(".trouble", "2 messages parked in failures")
		p.click("Review")
		p.seeIn("h1", "failures")
		p.seeIn("main > .card", "500")
		p.photograph("failing-parked")
	})

	p.run(b, "an undeployed proxy leaves the picture", func(t *testing.T) {
		p.openOverview()
		p.seeIn(".node", "Passing")
		b.ask("undeploy", "proxy", "Passing")
		evaluate[bool](p, `() => { performance.clearResourceTimings(); return true; }`)
		p.seeNo("Passing")
		if polls := evaluate[int](p, `() => performance.getEntriesByType('resource').filter(r => r.name.endsWith('/v1/stores')).length`); polls > 3 {
			t.Errorf("the proxy was drawn for %d more polls", polls)
		}
	})

	p.run(b, "a backend that hangs is listed with the age of the attempt", func(*testing.T) {
		p.seeIn(".trouble", "hung-forwarder is waiting for its backend", "under way for")
	})

	p.run(b, "a store or a plugin that is away is named as the cause", func(t *testing.T) {
		check(t, b.FreezePlugin("memory"))
		check(t, b.FreezePlugin("forwarding"))
		b.sendTo("ParkedProxy", "good")
		p.seeIn(".trouble", "copier: store away", "volatile")
		p.seeIn(".trouble", "parked-forwarder", "plugin forwarding")
		p.click("Stores")
		p.seeIn("tr", "volatile", "unknown")
		p.photograph("failing-stores")
		p.allowErrors("/stores/volatile/messages")
		p.click("volatile")
		p.see("depth unknown")
		p.photograph("failing-store")
		check(t, b.KillPlugin("memory"))
		check(t, b.KillPlugin("forwarding"))
	})
}
