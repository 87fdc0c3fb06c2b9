package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// unreadable lists the names, states and reasons that are cut off, or broken into slivers.
const unreadable = `() => [...document.querySelectorAll('h1, .subject, .badge, .trouble h3, .why, .callout, .node .name span, .node .detail, .node .aside')]
	.filter(e => {
		const box = e.getBoundingClientRect();
		const isCut = box.right > innerWidth || e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 4;
		const isSliver = box.height > 50 && box.width < 120;
		return e.checkVisibility() && (isCut || isSliver);
	}).map(e => e.innerText)`

// fits fails if the page is wider than a phone's, a narrow or a wide window, or hard to read in one.
func (p *tab) fits(name string) {
	p.t.Helper()
	for _, width := range []int64{390, 800, 1280} {
		p.resize(width)
		if evaluate[bool](p, `() => document.documentElement.scrollWidth > document.documentElement.clientWidth`) {
			p.t.Errorf("%s is wider than %d pixels", name, width)
		}
		if texts := evaluate[[]string](p, unreadable); len(texts) > 0 {
			p.t.Errorf("at %d pixels, %s cuts off or breaks up %q", width, name, texts)
		}
	}
}

// pagesFit visits the pages at some routes.
func (p *tab) pagesFit(routes ...string) {
	p.t.Helper()
	for _, route := range routes {
		evaluate[bool](p, `route => new Promise(resolve => {
			addEventListener('hashchange', () => resolve(true), {once: true});
			location.hash = route;
		})`, route)
		p.holds(`document.querySelector('main h1') && !document.querySelector('.loading')`)
		p.fits(route)
		p.photograph(fmt.Sprintf("%s%.24s", path.Base(p.t.Name()), strings.ReplaceAll(route, "/", "-")))
	}
}

// shopFlow is a proxy, a store, a processor and an endpoint.
func shopFlow(name, address string, params ...string) string {
	params = append([]string{"target.endpoint=" + name + "-api", "interval=0", "client.retry.interval=500"}, params...)
	return fmt.Sprintf(`<proxy name="%sProxy"><target><inSequence><store messageStore=%q/></inSequence></target></proxy>`, strings.ToUpper(name[:1])+name[1:], name) +
		store(name, "badger") + endpoint(name+"-api", address) + processor(name+"-forwarder", "forwarding", name, params...)
}

func TestConsolePagesFitTheirWindow(t *testing.T) {
	need.Slow(t, "runs a browser")
	const order = `{"order":12345678901234567890,"customer":{"name":"Ada Byron","vip":true},"lines":[{"sku":"A-100","quantity":%d,"price":19.90}]}`
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if strings.Contains(r.Body, `"quantity":-`) {
			http.Error(w, `{"error":"quantity must be positive"}`, http.StatusInternalServerError)
		}
	})
	send := func(b *bus, proxy string, quantity int) {
		b.request(http.StatusAccepted, http.MethodPost, "/services/"+proxy+"Proxy", fmt.Sprintf(order, quantity), "Content-Type", "application/json")
	}

	t.Run("empty", func(t *testing.T) {
		p := startBus(t).openConsole()
		p.pagesFit("/stores", "/processors", "/", "/plugins")
		p.click("forwarding")
		p.fits("a plugin")
		p.photograph("plugin")
		p.click("Sign out")
		p.see("Sign in to esb")
		p.fits("the sign-in")
		p.photograph("sign-in")
	})

	t.Run("trouble", func(t *testing.T) {
		b := startBus(t, shopFlow("orders", shop.URL(), "max.delivery.attempts=4"), shopFlow("shipments", shop.URL()),
			shopFlow("invoices", shop.URL(), "max.delivery.attempts=1", "message.processor.failMessagesStore=invoices-failed"), store("invoices-failed", "badger"))
		for i := range 100 {
			send(b, "Orders", 20-i)
			send(b, "Invoices", 8-i%10)
			for range 1 + i/10%4 {
				send(b, "Shipments", 1)
			}
		}
		b.awaitState("orders-forwarder", "deactivated")
		p := b.openConsole()
		p.pagesFit("/stores", "/processors", "/", "/stores/orders", "/processors/orders-forwarder", "/stores/shipments", "/stores/invoices-failed")
		p.click("Remove all…")
		p.fits("the question before a removal")
		blocking, err := b.List("orders")
		check(t, err)
		p.visit("/stores/orders/messages/" + url.PathEscape(blocking[0].ID))
		p.see("Why it failed")
		p.fits("a message")
		p.click("Edit and replay")
		p.fits("the editor")
	})

	t.Run("fifty", func(t *testing.T) {
		long := "purchase_orders_for_the_northern_warehouse_and_all_its_shops" // 70 characters in its processor's name
		artifacts := []string{
			shopFlow("retries", downBackend(t).URL(), unlimited), shopFlow(long, shop.URL(), inactive),
			store("audit", "memory"), processor("audit-copier", "failover", "audit", "message.target.store.name=region1"),
			`<proxy name="Fan"><target><inSequence><store messageStore="audit"/><store messageStore="region1"/>` +
				`<send><endpoint key="region2-api"/></send></inSequence></target></proxy>`,
		}
		for i := range 47 {
			artifacts = append(artifacts, shopFlow(fmt.Sprint("region", i+1), shop.URL()))
		}
		b := startBus(t, artifacts...)
		b.control("region30-forwarder", "pause")
		send(b, "Retries", 1)
		send(b, "Region30", 1)
		p := b.openConsole()
		p.pagesFit("/stores/"+long, "/processors/"+long+"-forwarder", "/stores", "/processors", "/")
		check(t, b.FreezePlugin("memory"))
		p.seeIn(".trouble", "audit", "away")
		p.fits("the overview with a store away")
		check(t, b.KillPlugin("memory"))
	})
}
