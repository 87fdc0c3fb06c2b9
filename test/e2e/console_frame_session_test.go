package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// session is the token that the browser keeps.
func (p *tab) session() string {
	p.t.Helper()
	return evaluate[string](p, `() => localStorage.getItem('esb-token') ?? ''`)
}

// statusWith is what the admin API answers to a token.
func (b *bus) statusWith(token, method, route string) int {
	b.t.Helper()
	r, err := b.try(method, "http://"+b.Admin+"/api/v1"+route, "", "Authorization", "Bearer "+token)
	check(b.t, err)
	return r.status
}

func TestConsoleKeepsItsSessionAndWhatWasTyped(t *testing.T) {
	need.Slow(t, "runs a browser")
	b := startBus(t, badgerStore, intake)
	b.post("first draft")
	message := "/stores/orders/messages/" + url.PathEscape(b.awaitStored("orders", "first draft")[0].ID)
	p, relay := b.openRelayedConsole()
	p.allowErrors("401")
	const keepsText = `document.querySelector('textarea')?.value === 'second draft' && document.querySelector('textarea').checkVisibility()`

	p.run(b, "a slash leads to the search box", func(t *testing.T) {
		p.resize(390)
		// press would type the slash whatever the page does with its key.
		if evaluate[bool](p, `() => document.body.dispatchEvent(new KeyboardEvent('keydown', {key: '/', bubbles: true, cancelable: true}))`) {
			t.Error("the slash would be typed")
		}
		p.press("a/b?c" + kb.Enter)
		p.holds(`location.hash === '#/search/a%2Fb%3Fc' && document.querySelector('#search').value === 'a/b?c'`)
		p.seeIn("main", "a/b?c")
		p.resize(1280)
	})

	p.run(b, "a new tab is signed in", func(*testing.T) {
		other := p.another()
		other.do(chromedp.Navigate(relay.server.URL + "/console/#" + message))
		other.see("first draft")
	})

	p.run(b, "leaving typed text takes a yes", func(t *testing.T) {
		p.visit(message)
		p.click("Edit and replay")
		p.retype("first", "second")
		for _, leave := range []func(){p.back, func() { p.click("Stores") }, func() { p.click("Sign out") }} {
			leave()
			p.click("Stay")
			p.holds(keepsText + ` && location.hash === '#` + message + `'`)
		}
		if evaluate[bool](p, `() => dispatchEvent(new Event('beforeunload', {cancelable: true}))`) {
			t.Error("the tab would close with no question")
		}
	})

	p.run(b, "an old link signs nobody out", func(*testing.T) {
		p.visit("token=OLD")
		p.see("You are still signed in.")
		p.holds(keepsText + ` && !location.hash.includes('token')`)
	})

	// The server is restarted here, since a subtest would stop it as it ends.
	b.stop()
	p.see("The server cannot be reached.")
	b.start()
	relay.follow(b)

	p.run(b, "a restart keeps both", func(*testing.T) {
		p.holds(`!document.querySelector('.banner') && ` + keepsText)
	})

	p.run(b, "a session that ends keeps the text for the next", func(t *testing.T) {
		b.statusWith(p.session(), http.MethodDelete, "/sessions/current")
		p.see("Your session has ended.")
		p.seeNo("orders")
		p.holds(`document.activeElement.name === 'token'`)
		p.press(harness.Token + kb.Enter)
		p.holds(keepsText)
		if kept := evaluate[string](p, `() => JSON.stringify([localStorage, sessionStorage, document.cookie])`); strings.Contains(kept, harness.Token) {
			t.Errorf("the browser keeps the admin token: %s", kept)
		}
		p.click("Overview")
		p.click("Leave and discard")
		p.seeIn("h1", "Overview")
	})

	p.run(b, "another origin cannot read the session", func(*testing.T) {
		other := p.another()
		other.do(chromedp.Navigate("http://" + b.Admin + "/console/"))
		other.see("Sign in to esb")
		other.holds(`localStorage.length === 0 && document.cookie === ''`)
	})

	p.run(b, "signing out while offline is said, and finished later", func(t *testing.T) {
		session := p.session()
		mend := relay.cut("/")
		p.click("Sign out")
		p.see("Sign in to esb", "the server has not been told yet")
		p.do(chromedp.Reload())
		p.see("the server has not been told yet")
		p.photograph("offline-sign-out")
		mend()
		p.seeNo("the server has not been told yet")
		if status := b.statusWith(session, http.MethodGet, "/stores"); status != http.StatusUnauthorized {
			t.Errorf("the session still gets %d", status)
		}
	})
}
