// Package admin serves the health routes and the admin API.
//
// Everything but /healthz and /readyz needs the token. No answer holds a secret parameter or the
// value of a credential header, and no answer is of a type that a browser would run. Reading
// consumes nothing. Start at [Handler].
package admin

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/esb/esb/internal/adminapi"
)

// Options is what the API shows. The functions are called for each request, concurrently, so what
// they return may change while the server runs.
type Options struct {
	// Token is what callers must present. If it is empty, nobody is let in.
	Token string
	// Ready reports whether the listeners take requests.
	Ready      func() bool
	Stores     func() []Store
	Processors func() []Processor
	Logger     *slog.Logger
}

type api struct{ Options }

// route answers with a value to send as JSON, or with [rawBody].
type route func(*http.Request) (any, error)

// methods are the routes of one path.
type methods map[string]route

// Handler returns all that the admin listener serves.
func Handler(o Options) http.Handler {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	a := &api{o}

	guarded := http.NewServeMux()
	for path, m := range map[string]methods{
		"/stores":                           {http.MethodGet: a.listStores},
		"/stores/{name}":                    {http.MethodGet: a.showStore},
		"/stores/{name}/messages":           {http.MethodGet: a.listMessages},
		"/stores/{name}/messages/{id}":      {http.MethodGet: a.showMessage},
		"/stores/{name}/messages/{id}/body": {http.MethodGet: a.showBody},
		"/processors":                       {http.MethodGet: a.listProcessors},
		"/processors/{name}":                {http.MethodGet: a.showProcessor},
		"/processors/{name}/activate":       {http.MethodPost: a.change("activate", activate)},
		"/processors/{name}/pause":          {http.MethodPost: a.change("pause", pause)},
		"/processors/{name}/deactivate":     {http.MethodPost: a.change("deactivate", deactivate)},
	} {
		guarded.Handle(adminapi.Prefix+path, m)
	}
	guarded.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		fail(w, refuse(http.StatusNotFound, "no route %q; the API is under %s/stores and %[2]s/processors", r.URL.Path, adminapi.Prefix))
	})

	open := http.NewServeMux()
	open.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	open.HandleFunc("GET /readyz", a.ready)
	open.Handle("/", requireToken(o.Token, guarded))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		open.ServeHTTP(w, r)
	})
}

func (a *api) ready(w http.ResponseWriter, _ *http.Request) {
	if !a.Ready() {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ready\n")
}

func requireToken(token string, next http.Handler) http.Handler {
	// Digests have one length, so the comparison does not give away the token's.
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(given)))
		if subtle.ConstantTimeCompare(got[:], want[:]) != 1 || token == "" || !strings.EqualFold(scheme, "Bearer") {
			w.Header().Set("WWW-Authenticate", `Bearer realm="esb"`)
			fail(w, refuse(http.StatusUnauthorized, "send the admin token in the header Authorization: Bearer TOKEN"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (m methods) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	serve := m[r.Method]
	if r.Method == http.MethodHead {
		serve = m[http.MethodGet]
	}
	if serve == nil {
		allowed := strings.Join(slices.Sorted(maps.Keys(m)), ", ")
		w.Header().Set("Allow", allowed)
		fail(w, refuse(http.StatusMethodNotAllowed, "this route takes %s", allowed))
		return
	}
	value, err := serve(r)
	if err != nil {
		fail(w, err)
		return
	}
	answer(w, http.StatusOK, value)
}
