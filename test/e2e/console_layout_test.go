package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/esb/esb/test/internal/harness"
)

var screenshots = flag.String("screenshots", "", "save pictures of the console's pages in this `folder`")

// shoot saves the page in light and dark, and narrow. It fails if the page is wider than its window.
func (p *tab) shoot(name string) {
	p.t.Helper()
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"narrow", "light", 800}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		check(p.t, err)
		p.do(chromedp.EmulateViewport(look.width, 600))
		height := evaluate[int64](p, `() => Math.min(document.documentElement.scrollHeight, 1500)`)
		p.do(chromedp.EmulateViewport(look.width, height))
		picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		check(p.t, err)
		check(p.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+look.name+".png"), picture, 0o644))
		if evaluate[bool](p, `() => document.documentElement.scrollWidth > innerWidth`) {
			p.t.Errorf("%s is wider than %d pixels", name, look.width)
		}
	}
}

// shootPages takes names and routes in turn.
func (p *tab) shootPages(scene string, pages ...string) {
	p.t.Helper()
	pages = append([]string{"stores", "/stores", "processors", "/processors", "overview", "/"}, pages...)
	for i := 0; i < len(pages); i += 2 {
		p.visit(pages[i+1])
		p.awaitPoll()
		p.shoot(scene + "-" + pages[i])
	}
}

// shopFlow is a proxy, a store, a processor and an endpoint.
func shopFlow(name, address string, params ...string) string {
	params = append([]string{"target.endpoint=" + name + "-api", "interval=0", "client.retry.interval=500"}, params...)
	return fmt.Sprintf(`<proxy name="%sProxy"><target><inSequence><store messageStore=%q/></inSequence></target></proxy>`, strings.ToUpper(name[:1])+name[1:], name) +
		store(name, "badger") + endpoint(name+"-api", address) + processor(name+"-forwarder", "forwarding", name, params...)
}

func TestConsoleScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("run with -screenshots FOLDER")
	}
	check(t, os.MkdirAll(*screenshots, 0o755))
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
		t.Parallel()
		p := startBus(t).openConsole()
		p.shootPages("empty", "plugins", "/plugins")
		p.click("forwarding")
		p.shoot("empty-plugin")
		p.click("Sign out")
		p.see("Sign in to esb")
		p.shoot("empty-sign-in")
	})

	t.Run("trouble", func(t *testing.T) {
		t.Parallel()
		b := startBus(t, shopFlow("orders", shop.URL(), "max.delivery.attempts=4"), shopFlow("shipments", shop.URL()),
			shopFlow("invoices", shop.URL(), "max.delivery.attempts=1", "message.processor.failMessagesStore=invoices-failed"), store("invoices-failed", "badger"))
		for i := range 100 {
			send(b, "Orders", 20-i)
			send(b, "Invoices", 8-i%10)
			for range 1 + i/10%4 {
				send(b, "Shipments", 1)
			}
			time.Sleep(300 * time.Millisecond) // so that the charts have a past
		}
		p := b.openConsole()
		p.shootPages("trouble", "store", "/stores/orders", "processor", "/processors/orders-forwarder", "idle-store", "/stores/shipments", "parked", "/stores/invoices-failed")
		p.click("Remove all…")
		p.shoot("trouble-remove")
		blocking, err := b.List("orders")
		check(t, err)
		p.visit("/stores/orders/messages/" + url.PathEscape(blocking[0].ID))
		p.see("Why it failed")
		p.shoot("trouble-message")
		p.click("Edit and replay")
		p.shoot("trouble-edit")
	})

	t.Run("fifty", func(t *testing.T) {
		t.Parallel()
		artifacts := []string{
			shopFlow("retries", downBackend(t).URL(), unlimited), shopFlow("a-store-with-a-long-name-for-the-northern-warehouse", shop.URL(), inactive),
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
		p.shootPages("fifty")
		check(t, b.FreezePlugin("memory"))
		p.see("audit is away")
		p.shoot("fifty-away")
		check(t, b.KillPlugin("memory"))
	})
}
