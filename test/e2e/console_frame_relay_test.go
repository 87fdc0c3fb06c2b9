package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"github.com/chromedp/chromedp"
)

// relay stands between a browser and esb, as a network does. Its address outlives a restart of esb,
// and a test can cut, hold or answer any route.
type relay struct {
	server *httptest.Server

	mu    sync.Mutex
	admin string
	// routes has the handlers that stand in for esb, by the start of a path under /api/v1.
	routes map[string]http.HandlerFunc
}

// openRelayedConsole signs in by a link that leads through a relay.
func (b *bus) openRelayedConsole() (*tab, *relay) {
	b.t.Helper()
	r := &relay{admin: b.Admin, routes: map[string]http.HandlerFunc{}}
	r.server = httptest.NewServer(r)
	b.t.Cleanup(r.server.Close)
	p := openTab(b.t)
	p.allowErrors("net::ERR_")
	p.do(chromedp.Navigate(r.link(b)))
	p.seeIn("h1", "Overview")
	return p, r
}

// link is a new sign-in link.
func (r *relay) link(b *bus) string {
	b.t.Helper()
	return strings.Replace(strings.TrimSpace(b.ask("console")), "http://"+b.Admin, r.server.URL, 1)
}

// follow leads the relay to the latest run of esb.
func (r *relay) follow(b *bus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.admin = b.Admin
}

// answer has a handler serve the routes that start with prefix, until mend is called.
func (r *relay) answer(prefix string, handler http.HandlerFunc) (mend func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.routes[prefix] = handler
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.routes, prefix)
	}
}

// cut drops the connection of each request for such a route. The prefix "/" is the whole API.
func (r *relay) cut(prefix string) (mend func()) {
	return r.answer(prefix, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
}

// hold keeps such requests waiting, and passes them on once it is mended.
func (r *relay) hold(prefix string) (mend func()) {
	released := make(chan struct{})
	remove := r.answer(prefix, func(w http.ResponseWriter, request *http.Request) {
		select {
		case <-released:
			r.pass(w, request)
		case <-request.Context().Done():
		}
	})
	return sync.OnceFunc(func() {
		remove()
		close(released)
	})
}

func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	handler := r.pass
	r.mu.Lock()
	for prefix, standIn := range r.routes {
		if strings.HasPrefix(request.URL.Path, "/api/v1"+prefix) {
			handler = standIn
		}
	}
	r.mu.Unlock()
	handler(w, request)
}

// pass hands a request to esb.
func (r *relay) pass(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.admin})
	r.mu.Unlock()
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy.ServeHTTP(w, request)
}
