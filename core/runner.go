// Package core runs Synapse XML. Start at [Start], which returns the [Runner], and go on to reload.go,
// which has the one path by which a configuration comes to run.
//
// It knows no concrete store or processor: those come from the plugin host.
package core

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/backup"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/listener"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/core/internal/traffic"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/logging"
	"github.com/esb/esb/plugins/host"
)

// Runner is a running esb. It owns the plugins, the data directory, the ports and the stores, and runs
// one configuration after another on them. Its methods may be called concurrently.
type Runner struct {
	// These are set by the start.
	settings Settings
	logger   *slog.Logger
	flushLog func()
	dir      *datadir.Dir
	ports    []*listener.Port
	admin    *listener.Port
	secure   *tls.Config
	states   *delivery.States
	stores   *store.Set
	operator *admin.Operator
	backups  *backup.Service
	limits   connectionLimits
	memory   *budget.Account
	latency  *prometheus.HistogramVec
	requests *traffic.Recorder
	// tracker is nil if tracking is off, and track then discards its events.
	tracker *track.Tracker
	track   track.Recorder
	// tracer is nil if tracing is off. tracingVariables are those that were read for it.
	tracer           *tracing.Tracer
	tracingVariables map[string]string
	// shared is the part of a flow's environment that no reload changes.
	shared flow.Env
	pool   pool.Pool

	// running ends as a stop begins, and with it reloads, tasks' schedules and operators' work.
	running    context.Context
	endRunning context.CancelFunc
	// flows ends once a stop has let the work in progress finish.
	flows    context.Context
	endFlows context.CancelFunc
	failed   chan error
	// adminAPI is nil until the start has ended.
	adminAPI atomic.Pointer[http.Handler]
	// tls is what the listeners offer now.
	tls atomic.Pointer[tlsFiles]
	// proxy is nil without --proxy.
	proxy *endpoint.Proxy
	// stalled is set while a reload keeps writes waiting for long.
	stalled      atomic.Bool
	reloadFailed atomic.Bool
	// background counts the tasks and the ports that are closing, and retiring the old generations.
	background, retiring sync.WaitGroup

	// changing is held by whatever changes the configuration or relies on its staying as it is: a
	// reload, a deployment, a backup's snapshot and the stop. It guards the fields up to mu.
	changing sync.Mutex
	stopped  bool
	watcher  *watcher
	recorder host.Recorder
	// awaitsOperator is set while the latest reload was refused for an operator's work.
	awaitsOperator bool
	inbounds       []inboundPort
	tasks          map[string]*runningTask
	// unretired counts the old generations that still have users.
	unretired int

	// These are written with both changing and mu held, and read with either.
	mu         sync.RWMutex
	current    *generation
	processors map[string]*processor
}

// Start loads the configuration, opens the data directory, the ports and the stores, starts the
// processors, and logs what it runs. The context bounds only the start. If the configuration has
// errors, it returns an [InvalidError] and has opened nothing.
func Start(ctx context.Context, settings Settings) (*Runner, error) {
	r := &Runner{
		settings:   settings,
		memory:     budget.NewAccount(settings.MemoryLimit(), settings.MaxBody),
		latency:    admin.NewLatency(),
		requests:   newRequestRecorder(settings),
		limits:     newConnectionLimits(),
		failed:     make(chan error, 1),
		watcher:    newWatcher(settings.Config, settings.Plugins.Dir, settings.Secrets),
		tasks:      map[string]*runningTask{},
		processors: map[string]*processor{},
	}
	r.logger, r.flushLog = logging.LimitRepeats(cmp.Or(settings.Logger, slog.Default()))
	r.settings.Plugins.Account = r.memory
	r.running, r.endRunning = context.WithCancel(context.WithoutCancel(ctx))
	r.flows, r.endFlows = context.WithCancel(context.WithoutCancel(ctx))
	if err := r.start(ctx); err != nil {
		return nil, errors.Join(err, r.Stop(ctx))
	}
	go r.watchExpiries()
	if settings.Watch {
		go r.watch()
	}
	return r, nil
}

func (r *Runner) start(ctx context.Context) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	first := r.newGeneration(host.Scan(r.settings.Plugins))
	_, err := r.loadFiles(ctx, first)
	if err == nil {
		err = r.openTracing(ctx)
	}
	if err == nil {
		err = r.open(first)
	}
	if err != nil {
		return errors.Join(err, first.close())
	}
	if err := r.run(ctx, first); err != nil {
		return err
	}
	go r.stores.Tidy(r.running)
	go r.stores.TidyOriginals(r.running)
	r.serveBackups()
	return r.serveAdmin()
}

// open takes hold of what all configurations share.
func (r *Runner) open(first *generation) error {
	settings := r.settings
	files, tlsErr := settings.readTLS()
	err := errors.Join(settings.check(), r.readProxy(), tlsErr)
	if err != nil {
		return err
	}
	r.dir, err = datadir.Open(settings.Data)
	if err != nil {
		return err
	}
	r.tls.Store(files)
	r.secure = r.listenerTLS(func(f *tlsFiles) *tls.Certificate { return f.server })
	adminSecure := r.listenerTLS(func(f *tlsFiles) *tls.Certificate { return f.admin })
	if err := r.listen(settings, r.secure, adminSecure); err != nil {
		return err
	}
	if r.admin != nil {
		r.admin.ServeAdmin(http.HandlerFunc(r.routeAdmin), r.fail)
	}
	// Nothing is written before these two have found the directory whole.
	r.states, err = delivery.OpenStates(r.dir.Path())
	if err != nil {
		return err
	}
	r.stores, err = store.NewSet(r.dir, storeClasses(first.plugins), r.enterEnv, r.logger)
	if err != nil {
		return err
	}
	r.stores.Tracer = r.tracer
	r.openTracking()
	r.operator = r.newOperator()
	r.shared = flow.Env{
		Stores: r.stores, Logger: r.logger, Counters: &flow.Counters{}, Tracer: r.tracer,
		Memory: r.memory, AllowedDestinations: settings.AllowDestinations,
	}
	return nil
}

// beginServing is the part of the first switch that no later one has.
func (r *Runner) beginServing() {
	// A failure stops nothing, so that esb starts on a full disk and drains it.
	if err := errors.Join(r.states.Upgrade(), r.dir.Upgrade()); err != nil {
		r.logger.Warn("the data directory keeps its earlier format until the next start", "error", err)
	}
	r.startTracking()
	for _, port := range r.ports {
		port.Recorder = r.requests
		port.Serve(http.HandlerFunc(r.serveHTTP), r.fail)
	}
}

func (r *Runner) fail(err error) {
	select {
	case r.failed <- err:
	default:
	}
}

// Failed delivers an error after which the runner cannot go on. The caller then stops it.
func (r *Runner) Failed() <-chan error { return r.failed }

// Stop lets the work in progress finish until ctx ends, and then closes everything. Call it once.
func (r *Runner) Stop(ctx context.Context) error {
	defer r.flushLog()
	r.endRunning()
	if r.backups != nil {
		r.backups.Close()
	}
	r.changing.Lock()
	r.stopped = true
	r.changing.Unlock()
	// Processors stop first: an attempt at an API of this server must not fail because of the stop.
	processors := r.runningProcessors()
	errs := []error{stopProcessors(ctx, processors)}
	r.closeSources(processors)
	var stopping sync.WaitGroup
	for _, port := range r.ports {
		stopping.Go(func() { port.Close(ctx) })
	}
	for _, port := range r.inbounds {
		stopping.Go(func() { port.Close(ctx) })
	}
	stopping.Go(func() { r.awaitBackground(ctx) })
	stopping.Wait()
	r.endFlows()
	if r.admin != nil {
		r.admin.Close(ctx)
	}
	if r.stores != nil {
		r.reportLosses()
		errs = append(errs, r.stores.Close())
	}
	if r.current != nil {
		_ = r.current.close() // the stores have told how their plugins ended
	}
	r.retiring.Wait()
	r.recorder.Close()
	if r.tracker != nil {
		r.tracker.Close()
	}
	if r.dir != nil {
		errs = append(errs, r.dir.Close())
	}
	// This comes last, so that a slow collector keeps nothing from the next start.
	r.tracer.Close()
	return errors.Join(errs...)
}
