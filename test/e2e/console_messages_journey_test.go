package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

const trackedByOrder = "track.key=json-eval($.order)"

// orderRefusedWith is an order that a [pickyShop] answers with that status.
func orderRefusedWith(status, number int) string {
	return fmt.Sprintf(`{"order":"A-%d","answer":%d,"customer":"Ada Byron","lines":[{"sku":"B-100","quantity":2}]}`, number, status)
}

// pickyShop answers each order with the status that it names, until it is mended.
type pickyShop struct {
	*backend
	mended atomic.Bool
}

func newPickyShop(t *testing.T) *pickyShop {
	shop := &pickyShop{}
	shop.backend = upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		var number, status int
		_, err := fmt.Sscanf(r.Body, `{"order":"A-%d","answer":%d`, &number, &status)
		if err == nil && !shop.mended.Load() {
			http.Error(w, fmt.Sprintf(`{"error":"order %d is not welcome"}`, number), status)
		}
	})
	return shop
}

func (b *bus) postAsJSON(path string, bodies ...string) {
	b.t.Helper()
	for _, body := range bodies {
		b.request(http.StatusAccepted, http.MethodPost, path, body, "Content-Type", "application/json")
	}
}

// search uses the box in the header.
func (p *tab) search(text string) {
	p.t.Helper()
	p.click("Find a message")
	evaluate[bool](p, `() => { document.activeElement.select(); return true; }`)
	p.press(text + kb.Enter)
}

func TestConsoleFindsAnOrderAndReplaysItsCauseInUnderTenClicks(t *testing.T) {
	need.Slow(t, "runs a browser")
	node := func(shop *pickyShop, stores ...string) []string {
		return append(stores, intake, forwarder(shop.backend, "max.delivery.attempts=2", "message.processor.failMessagesStore=parked"))
	}
	t.Run("badger", func(t *testing.T) {
		shop := newPickyShop(t)
		findAndReplay(t, shop, startBus(t, node(shop, store("orders", "badger", trackedByOrder), store("parked", "badger"))...))
	})
	t.Run("jms", func(t *testing.T) {
		shop := newPickyShop(t)
		broker := brokertest.SharedActiveMQ(t)
		orders := newQueue("jms", broker).store("orders", trackedByOrder)
		parked := newQueue("jms", broker).store("parked")
		long := newQueue("jms", broker).store("long")
		b := startWith(t, "jms", node(shop, orders, parked, long, proxy("Long", `<store messageStore="long"/>`))...)
		p := findAndReplay(t, shop, b)
		p.run(b, "a list that the broker cuts short has an end", func(*testing.T) { pagesToTheEnd(p, b) })
	})
	t.Run("two kafka nodes", func(t *testing.T) {
		shop := newPickyShop(t)
		broker := brokertest.SharedKafka(t)
		artifacts := node(shop, newTopic(t, broker).store("orders", "partitions=2", trackedByOrder), newTopic(t, broker).store("parked", "partitions=2"))
		findAndReplay(t, shop, startWith(t, "kafka", artifacts...), startWith(t, "kafka", artifacts...))
	})
}

// findAndReplay parks orders for three causes through all nodes, and works in the console of the first.
func findAndReplay(t *testing.T, shop *pickyShop, nodes ...*bus) *tab {
	statuses := []int{500, 422, 503, 422, 500, 422}
	const orders = 24
	var want []string
	for i := range orders {
		status := statuses[i%len(statuses)]
		body := orderRefusedWith(status, 4700+i)
		nodes[i%len(nodes)].postAsJSON(ordersPath, body)
		if status == 422 {
			want = append(want, body)
		}
	}
	b := nodes[0]
	p := b.openConsole()
	b.awaitDepth("parked", orders)
	b.awaitDepth("orders", 0)
	before := len(shop.Requests())
	shop.mended.Store(true)

	evaluate[bool](p, `() => { window.clicks = 0; addEventListener('click', e => { if (e.detail) window.clicks++; }); return true; }`)
	p.search("A-4711")
	p.seeIn(".found", "parked", "1 found. Looked at all 24 messages.", "A-4711", "422", "2 failed")
	p.photograph("search")
	p.click(evaluate[string](p, `() => document.querySelector('.found a.id').innerText`))
	p.seeIn(".card", "Why it failed", "422", "order 4711 is not welcome", "Attempts\n2")
	p.photograph("parked-message")
	p.click("parked")
	p.seeIn(".causes li:first-child", "12", "422")
	p.holds(`document.querySelectorAll('.causes li').length === 3`)
	p.photograph("causes")
	p.click("Replay these…")
	p.seeIn("dialog", "Replay 12 messages?", "Cause: 422")
	p.photograph("dialog-replay")
	p.click("Replay")
	p.see("Replayed 12 messages.")
	if clicks := evaluate[int](p, `() => window.clicks`); clicks == 0 || clicks >= 10 {
		t.Errorf("it took %d clicks", clicks)
	}

	shop.await(before + len(want))
	b.awaitDepth("orders", 0)
	b.awaitDepth("parked", orders-len(want))
	same(t, "the backend", slices.Sorted(slices.Values(shop.Bodies()[before:])), want)
	p.holds(`document.querySelectorAll('.causes li').length === 2`)
	return p
}

// pagesToTheEnd fills a queue with more than the 400 messages that ActiveMQ shows to a browser.
func pagesToTheEnd(p *tab, b *bus) {
	for _, body := range numbered(600) {
		b.request(http.StatusAccepted, http.MethodPost, "/services/Long", body)
	}
	p.visit("/stores/long")
	p.see("1–25, oldest first")
	footer := func() string {
		return evaluate[string](p, `() => document.querySelector('.rows ~ .card-foot').innerText`)
	}
	for evaluate[bool](p, `() => [...document.querySelectorAll('button:enabled')].some(e => e.innerText === 'Next')`) {
		before, _, _ := strings.Cut(footer(), "Read at")
		p.click("Next")
		p.await("the next page", func() bool { return before == "" || !strings.HasPrefix(footer(), before) })
	}
	p.holds(`document.querySelector('.rows ~ .callout.warn') && !document.querySelector('.callout.bad')`)
	p.seeNo("This is the last page")
	p.photograph("list-cut-short")
}
