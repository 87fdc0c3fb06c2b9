package e2e

import (
	"net/http"
	"testing"

	"github.com/esb/esb/test/need"
)

// coloured is the JavaScript for the figures and states that are drawn as true now.
const coloured = `[...document.querySelectorAll('main :is(.badge, .standing, .depth, .rate:not(.muted), .callout, .trouble, .chart, .spark, .usage)')]
	.filter(e => !e.closest('.stale'))`

// greysWithinFiveSeconds times, on the browser's clock, how long the page takes to grey and date all after cut.
func (p *tab) greysWithinFiveSeconds(cut func()) {
	p.t.Helper()
	p.holds(coloured + `.length > 0 && !document.querySelector('.stale, .banner, .loading')`)
	cut()
	took := evaluate[float64](p, `() => new Promise(resolve => {
		const start = performance.now();
		const timer = setInterval(() => {
			const isDated = /as of \d\d:\d\d:\d\d/.test(document.querySelector('.banner')?.innerText);
			const took = performance.now() - start;
			if (took < 20000 && (!isDated || `+coloured+`.length > 0)) return;
			clearInterval(timer);
			resolve(took);
		}, 20);
	})`)
	if took > 5000 {
		p.t.Errorf("the page took %.0f ms to grey and date its figures; it says:\n%s", took, p.text())
	}
}

func TestConsoleDatesWhatItLastHeard(t *testing.T) {
	need.Slow(t, "runs a browser")
	needLinux(t)
	b := startBus(t, badgerStore, intake, forwarder(upBackend(t, nil)))
	p, relay := b.openRelayedConsole()
	const isFresh = `!document.querySelector('.stale, .banner')`

	p.run(b, "a page that failed to load loads by itself", func(*testing.T) {
		p.allowErrors("503")
		for route, page := range map[string]string{"/flows": "/?again", "/plugins": "/plugins"} {
			mend := relay.answer(route, func(w http.ResponseWriter, _ *http.Request) {
				http.Error(w, `{"error":"not now"}`, http.StatusServiceUnavailable)
			})
			p.visit(page)
			p.see("could not be loaded: not now. Trying again…")
			mend()
			p.seeNo("could not be loaded")
			p.holds(`document.querySelector('.band, .plugin')`)
		}
	})

	p.run(b, "a slow route greys its own figures and no others", func(*testing.T) {
		p.visit("/stores/orders")
		p.seeIn(".badge", "Active")
		mend := relay.hold("/processors")
		defer mend()
		p.seeIn(".banner", "Processors: greyed, as of", "slow to answer")
		p.seeIn(".badge.stale", "Active")
		p.seeIn(".badge:not(.stale, .stale *)", "Up")
		p.holds(`document.querySelectorAll('.banner').length === 1`)
		p.photograph("slow-store")
		mend()
		p.holds(isFresh)
	})

	p.run(b, "a tab that wakes is grey until it has heard again", func(t *testing.T) {
		p.visit("/")
		p.see("Nothing needs attention.")
		// An hour passes on the wall clock alone, as it does in a laptop's sleep.
		woke := evaluate[string](p, `() => {
			const now = Date.now;
			Date.now = () => now() + 3600000;
			document.dispatchEvent(new Event('visibilitychange'));
			return `+coloured+`.length + ' coloured. ' + document.body.innerText;
		}`)
		contains(t, woke, "0 coloured.", "What you see is as of", "Whether anything needs attention now is unknown.")
		p.holds(isFresh)
	})

	p.run(b, "a hidden tab asks nothing, and greys", func(*testing.T) {
		const setHidden = `value => {
			Object.defineProperty(document, 'hidden', {value, configurable: true});
			return document.dispatchEvent(new Event('visibilitychange'));
		}`
		p.greysWithinFiveSeconds(func() { evaluate[bool](p, setHidden, true) })
		p.seeNo("does not answer")
		evaluate[bool](p, setHidden, false)
		p.holds(isFresh)
	})

	p.run(b, "a frozen server", func(t *testing.T) {
		thaw := func() {}
		defer func() { thaw() }()
		p.greysWithinFiveSeconds(func() {
			var err error
			thaw, err = b.Freeze()
			check(t, err)
		})
		p.see("The server does not answer.")
		p.seeNo("Nothing needs attention.")
		p.photograph("frozen-overview")
	})

	p.run(b, "a stopped server", func(*testing.T) {
		p.visit("/stores/orders")
		p.greysWithinFiveSeconds(b.stop)
		p.see("The server cannot be reached.")
		p.photograph("stopped-store")
		for _, section := range []string{"Stores", "Processors", "Plugins", "Overview"} {
			p.click(section)
			p.seeIn("h1", section)
			p.holds(coloured + `.length === 0`)
			p.photograph("stopped-" + section)
		}
	})
}
