package core

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/artifact"
	"github.com/esb/esb/core/internal/backup"
	"github.com/esb/esb/core/internal/budget"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/listener"
	"github.com/esb/esb/core/internal/operate"
	"github.com/esb/esb/core/internal/sender"
	"github.com/esb/esb/core/internal/store"
)

const (
	// requestPatience is how long a request waits for room in memory before it gets 503.
	requestPatience = 10 * time.Second
	// replyPatience is longer: a reply that is given up has already cost a backend its work.
	replyPatience = 2 * time.Minute
)

// Server is a running configuration.
type Server struct {
	logger    *slog.Logger
	dir       *datadir.Dir
	ports     []*listener.Port
	admin     *listener.Port
	secure    *tls.Config
	stores    *store.Set
	desk      *operate.Desk
	backups   *backup.Service
	transport *sender.Transport
	endFlows  context.CancelFunc
	ready     atomic.Bool
	failed    chan error

	settings Settings
	states   *delivery.States
	// shared is what all generations have in common.
	shared flow.Env
	bodies *budget.Budget
	flows  context.Context
	// operating ends first at a stop, and with it an operator's work on stores.
	operating    context.Context
	endOperating context.CancelFunc
	latency      *prometheus.HistogramVec

	// amending is held by a deployment, before changing.
	amending sync.Mutex

	// changing is held by a reload, a stop, and the clearing up after an old generation.
	changing sync.Mutex
	retiring int
	stopped  bool
	inbounds []inboundPort
	tasks    map[string]runningTask
	// background counts the tasks, and the ports that are closing.
	background sync.WaitGroup

	mu         sync.RWMutex
	current    *generation
	processors map[string]*processor
}

// Start opens the data directory, the ports and the stores, starts the processors, and logs what
// it runs. The context bounds only the start.
func Start(ctx context.Context, c *Config, settings Settings) (*Server, error) {
	s := &Server{logger: settings.Logger, settings: settings, failed: make(chan error, 1), processors: map[string]*processor{}}
	if s.logger == nil {
		s.logger = slog.Default()
	}
	s.operating, s.endOperating = context.WithCancel(context.WithoutCancel(ctx))
	s.latency = admin.NewLatency()
	if err := s.start(ctx, c, settings); err != nil {
		return nil, errors.Join(err, s.Stop(ctx))
	}
	s.report(c.set)
	s.reportReady()
	return s, nil
}

func (s *Server) start(ctx context.Context, c *Config, settings Settings) error {
	set := c.set
	secure, tlsErr := settings.serverTLS()
	adminSecure, adminErr := settings.adminTLS()
	roots, rootsErr := settings.roots()
	err := errors.Join(settings.check(), tlsErr, adminErr, rootsErr)
	if err != nil {
		return err
	}
	if s.dir, err = datadir.Open(settings.Data); err != nil {
		return err
	}
	if err := s.listen(settings, secure, adminSecure); err != nil {
		return err
	}
	s.secure = secure
	inbounds, err := s.openInbounds(set.Services.Inbounds)
	if s.inbounds = inbounds; err != nil {
		return err
	}
	// Nothing is written before these two have found the directory whole.
	if s.states, err = delivery.OpenStates(s.dir.Path()); err != nil {
		return err
	}
	if s.stores, err = store.OpenSet(ctx, s.dir, c.stores(), s.enterEnv, s.logger); err != nil {
		return err
	}
	token := settings.AdminToken
	if token == "" {
		if token, err = s.dir.Token(); err != nil {
			return err
		}
	}
	go s.stores.Tidy(s.operating)
	s.desk = s.newDesk()
	s.transport = sender.New(roots)
	s.shared = flow.Env{
		Stores: s.stores, Transport: s.transport, Logger: s.logger, Counters: &flow.Counters{},
		Replies: budget.New(settings.MaxBody, replyPatience), AllowedDestinations: settings.AllowDestinations,
	}
	s.bodies = budget.New(settings.MaxBody, requestPatience)
	s.flows, s.endFlows = context.WithCancel(context.WithoutCancel(ctx))
	s.current = s.newGeneration(c)
	s.keepChanges(c)
	// A failure stops nothing, so that esb starts on a full disk and drains it.
	if err := errors.Join(s.states.Upgrade(), s.dir.Upgrade()); err != nil {
		s.logger.Warn("the data directory keeps its earlier format until the next start", "error", err)
	}
	made, err := makeProcessors(set.Processors)
	if err != nil {
		return err
	}
	// The listeners come before the processors, whose backend may be an API of this very server.
	for _, port := range s.ports {
		port.Serve(http.HandlerFunc(s.serveHTTP), s.fail)
	}
	s.inbounds = nil
	s.serveInbounds(inbounds, set.Services.Inbounds)
	if err := s.startProcessors(made); err != nil {
		return err
	}
	s.runTasks(set.Tasks)
	s.serveBackups()
	s.ready.Store(true)
	if s.admin != nil {
		s.admin.ServeAdmin(s.adminHandler(token), s.fail)
	}
	return nil
}

func (s *Server) listen(settings Settings, secure, adminSecure *tls.Config) error {
	for _, want := range []struct {
		name, address string
		secure        *tls.Config
	}{{"http", settings.HTTP, nil}, {"https", settings.HTTPS, secure}, {"admin", settings.Admin, adminSecure}} {
		if want.address == "" {
			continue
		}
		port, err := listener.Listen(want.name, "--"+want.name, want.address, want.secure, s.logger)
		switch {
		case err != nil:
			return err
		case want.name == "admin":
			s.admin = port
			if at, err := netip.ParseAddrPort(port.Addr()); err == nil && !at.Addr().IsLoopback() && adminSecure == nil {
				s.logger.Warn("the admin listener can be reached from other machines without TLS, so its token and messages can be overheard; set --admin-tls-cert and --admin-tls-key", "admin", port.Addr())
			}
		default:
			s.ports = append(s.ports, port)
		}
	}
	return nil
}

func (s *Server) report(set *artifact.Set) {
	for _, d := range set.Stores {
		if d.IsMessageStore() {
			s.logger.Info("message store", "name", d.Name, "class", d.Plugin.Name, "origin", d.Plugin.Origin)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(set.Mediators)) {
		s.logger.Info("mediator", "class", name, "version", set.Mediators[name].Version, "origin", set.Mediators[name].Origin)
	}
	for _, p := range set.Processors {
		status := s.processors[p.Name].loop.Status()
		attrs := []any{"name", p.Name, "class", p.Plugin.Name, "origin", p.Plugin.Origin, "store", p.Store, "state", status.State}
		if status.State == delivery.Active {
			s.logger.Info("message processor", attrs...)
		} else {
			s.logger.Warn("message processor delivers nothing until `esb processor activate`", append(attrs, "reason", status.Reason)...)
		}
	}
	for _, path := range set.Services.Paths() {
		s.logger.Info("serving", "path", path)
	}
	if names := set.Services.SecureOnly(); names != nil && s.settings.HTTPS == "" {
		s.logger.Warn("some services are offered only over HTTPS; start with --https to reach them", "services", names)
	}
}

func (s *Server) reportReady() {
	var addresses []any
	for _, port := range append(s.ports[:len(s.ports):len(s.ports)], s.admin) {
		if port != nil {
			addresses = append(addresses, port.Name, port.Addr())
		}
	}
	s.logger.Info("ready", addresses...)
}

func (s *Server) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// Failed delivers an error after which the server cannot go on. The caller then stops it.
func (s *Server) Failed() <-chan error { return s.failed }

// Stop lets the work in progress finish until ctx ends, and then closes everything. Call it once.
func (s *Server) Stop(ctx context.Context) error {
	s.ready.Store(false)
	s.endOperating()
	if s.backups != nil {
		s.backups.Close()
	}
	s.changing.Lock()
	s.stopped = true
	s.changing.Unlock()
	// Processors stop first: an attempt at an API of this server must not fail because of the stop.
	errs := []error{stopProcessors(ctx, slices.Collect(maps.Values(s.processors)))}
	var stopping sync.WaitGroup
	for _, port := range s.ports {
		stopping.Go(func() { port.Close(ctx) })
	}
	for _, port := range s.inbounds {
		stopping.Go(func() { port.Close(ctx) })
	}
	stopping.Go(func() { s.awaitBackground(ctx) })
	stopping.Wait()
	if s.endFlows != nil {
		s.endFlows()
		s.transport.CloseIdleConnections()
	}
	if s.admin != nil {
		s.admin.Close(ctx)
	}
	if s.stores != nil {
		s.reportLosses()
		errs = append(errs, s.stores.Close())
	}
	if s.dir != nil {
		errs = append(errs, s.dir.Close())
	}
	return errors.Join(errs...)
}
