// Package admin serves the health routes and the admin API.
//
// Everything but /healthz, /readyz, /metrics and the console's files needs the token. No answer holds
// a secret parameter or the value of a credential header, and no answer of the API is of a type
// that a browser would run. Reading consumes nothing. Start at [Watch].
package admin

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/original"
	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/core/internal/traffic"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/budget"
)

// Options is what the API shows. The functions are called for each request, concurrently, so what
// they return may change while the server runs.
type Options struct {
	// Token is what callers must present. If it is empty, nobody is let in.
	Token string
	// DataDir keeps the console's sessions. If it is empty, a restart ends them.
	DataDir string
	// Ready reports whether the listeners take requests.
	Ready      func() bool
	Stores     func() []Store
	Processors func() []Processor
	Plugins    func() []Plugin
	Flows      func() adminapi.Flows
	Artifacts  func() []adminapi.Artifact

	// Operate is [Operator.Run], and Reveal [Operator.Reveal].
	Operate func(context.Context, Order, func(adminapi.Progress)) (adminapi.Progress, error)
	Reveal  func(ctx context.Context, store string)
	// Originals has the messages as they were before they were corrected.
	Originals original.Folder
	// SetProgress is [Operator.SetProgress].
	SetProgress func(store, set string) (adminapi.Progress, error)
	// Forget stops listing a store that is no longer configured.
	Forget func(store string) error
	// Reload, Deploy and Undeploy explain a refusal with [Refuse].
	Reload   func() (adminapi.Reload, error)
	Deploy   func(ctx context.Context, name string, content []byte) (adminapi.Deployment, error)
	Undeploy func(context.Context, adminapi.Artifact) (adminapi.Deployment, error)

	// Tracker is nil if tracking is off.
	Tracker *track.Tracker
	// Tracer is nil if tracing is off.
	Tracer *tracing.Tracer

	// Console serves the paths under /console/.
	Console http.Handler
	Latency *prometheus.HistogramVec
	// Requests lists the counts of the services and endpoints. It may be nil.
	Requests traffic.Collector
	// LastReloadWorked and LostLogLines feed metrics. They may be nil.
	LastReloadWorked func() bool
	LostLogLines     func() int64
	// Certificates feeds metrics. It may be nil.
	Certificates func() []Certificate
	// Counters are those of all flows. They may be nil.
	Counters *flow.Counters
	// Memory, if set, is reported in the metrics.
	Memory *budget.Account
	Logger *slog.Logger
}

type api struct {
	Options
	sessions *sessions
	counts   counts
	history  history
}

//go:embed openapi.json
var openAPI []byte

// route answers with a value to send as JSON, or with [rawBody] or [direct].
type route func(*http.Request) (any, error)

// methods are the routes of one path.
type methods map[string]route

// Watch returns all that the admin listener serves, and keeps a history until ctx ends.
func Watch(ctx context.Context, o Options) http.Handler {
	a := newAPI(o)
	go a.keepHistory(ctx)
	return a.handler()
}

func newAPI(o Options) *api {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return &api{Options: o, sessions: openSessions(o.Token, o.DataDir, o.Logger)}
}

func (a *api) routes() map[string]methods {
	return map[string]methods{
		"/stores":                                    {http.MethodGet: a.listStores},
		"/stores/{name}":                             {http.MethodGet: a.showStore},
		"/stores/{name}/messages":                    {http.MethodGet: a.listMessages},
		"/stores/{name}/messages/{id}":               {http.MethodGet: a.showMessage},
		"/stores/{name}/messages/{id}/body":          {http.MethodGet: a.showBody},
		"/stores/{name}/failures":                    {http.MethodGet: a.listFailures},
		"/stores/{name}/messages/{id}/original":      {http.MethodGet: a.showOriginal},
		"/stores/{name}/messages/{id}/original/body": {http.MethodGet: a.showOriginalBody},
		"/stores/{name}/move":                        {http.MethodPost: a.operate(Move)},
		"/stores/{name}/replay":                      {http.MethodPost: a.operate(Replay)},
		"/stores/{name}/remove":                      {http.MethodPost: a.operate(Remove)},
		"/stores/{name}/sets/{set}":                  {http.MethodGet: a.showSet},
		"/stores/{name}/forget":                      {http.MethodPost: a.forgetStore},
		"/processors":                                {http.MethodGet: a.listProcessors},
		"/processors/{name}":                         {http.MethodGet: a.showProcessor},
		"/processors/{name}/activate":                {http.MethodPost: a.change("activate", activate)},
		"/processors/{name}/pause":                   {http.MethodPost: a.change("pause", pause)},
		"/processors/{name}/deactivate":              {http.MethodPost: a.change("deactivate", deactivate)},
		"/artifacts":                                 {http.MethodGet: a.listArtifacts, http.MethodPost: a.deploy},
		"/artifacts/{kind}/{name}":                   {http.MethodDelete: a.undeploy},
		"/reload":                                    {http.MethodPost: a.reload},
		"/track":                                     {http.MethodGet: a.track},
		"/plugins":                                   {http.MethodGet: a.listPlugins},
		"/flows":                                     {http.MethodGet: a.showFlows},
		"/history":                                   {http.MethodGet: a.showHistory},
		"/sessions":                                  {http.MethodPost: a.startSession},
		"/sessions/current":                          {http.MethodDelete: a.endSession},
		"/openapi.json":                              {http.MethodGet: func(*http.Request) (any, error) { return json.RawMessage(openAPI), nil }},
	}
}

func (a *api) handler() http.Handler {
	guarded := http.NewServeMux()
	for path, m := range a.routes() {
		guarded.Handle(adminapi.Prefix+path, m)
	}
	for path, m := range a.managementRoutes() {
		guarded.Handle("/management"+path, m)
	}
	guarded.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		fail(w, refuse(http.StatusNotFound, "no route %q; %s/openapi.json lists them", r.URL.Path, adminapi.Prefix))
	})

	open := http.NewServeMux()
	open.HandleFunc("GET /healthz", healthy)
	open.HandleFunc("GET /readyz", a.ready)
	open.Handle("GET /metrics", a.metrics())
	open.Handle("/management/login", methods{http.MethodGet: management(a.login)})
	if a.Console != nil {
		open.Handle("GET /console/", a.Console)
		open.Handle("GET /{$}", http.RedirectHandler("/console/", http.StatusFound))
	}
	// No cookie carries the token, so another origin's page has none. This stops one that has.
	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fail(w, refuse(http.StatusForbidden, "a page of another origin may not use the API"))
	}))
	open.Handle("/", a.requireToken(origins.Handler(guarded)))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		open.ServeHTTP(w, r)
	})
}

// Starting returns what the admin listener serves until the server has started.
func Starting() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", healthy)
	routes.HandleFunc("GET /readyz", notReady)
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		fail(w, refuse(http.StatusServiceUnavailable, "the server is still starting"))
	})
	return routes
}

func notReady(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "not ready", http.StatusServiceUnavailable)
}

func healthy(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

func (a *api) ready(w http.ResponseWriter, r *http.Request) {
	if !a.Ready() {
		notReady(w, r)
		return
	}
	_, _ = io.WriteString(w, "ready\n")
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
	} else if write, ok := value.(direct); ok {
		write(w)
	} else {
		answer(w, http.StatusOK, value)
	}
}
