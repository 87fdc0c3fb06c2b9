package core

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/esb/esb/core/internal/action"
	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/artifact"
	"github.com/esb/esb/core/internal/budget"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/listener"
	"github.com/esb/esb/core/internal/store"
)

const (
	// requestPatience is how long a request waits for room in memory before it gets 503.
	requestPatience = 10 * time.Second
	// replyPatience is longer: a reply that is given up has already cost a backend its work.
	replyPatience = 2 * time.Minute
	// processorDrain leaves some of a stop's time for the requests in progress.
	processorDrain = 20 * time.Second
)

// Server is a running configuration.
type Server struct {
	logger    *slog.Logger
	dir       *datadir.Dir
	ports     []*listener.Port
	admin     *listener.Port
	stores    *store.Set
	transport *http.Transport
	endFlows  context.CancelFunc
	ready     atomic.Bool
	failed    chan error

	mu         sync.Mutex
	processors []admin.Processor
	loops      []*delivery.Loop
}

// Start opens the data directory, the ports and the stores, starts the processors, and logs what
// it runs. The context bounds only the start.
func Start(ctx context.Context, c *Config, settings Settings) (*Server, error) {
	s := &Server{logger: settings.Logger, failed: make(chan error, 1)}
	if s.logger == nil {
		s.logger = slog.Default()
	}
	if err := s.start(ctx, c.set, settings); err != nil {
		return nil, errors.Join(err, s.Stop(ctx))
	}
	s.report(c.set, settings)
	return s, nil
}

func (s *Server) start(ctx context.Context, set *artifact.Set, settings Settings) error {
	secure, tlsErr := settings.serverTLS()
	roots, rootsErr := settings.roots()
	err := errors.Join(settings.check(), tlsErr, rootsErr)
	if err != nil {
		return err
	}
	if s.dir, err = datadir.Open(settings.Data); err != nil {
		return err
	}
	if err := s.listen(settings, secure); err != nil {
		return err
	}
	token := settings.AdminToken
	if token == "" {
		if token, err = s.dir.Token(); err != nil {
			return err
		}
	}
	states, err := delivery.OpenStates(s.dir.File("processors"))
	if err != nil {
		return err
	}
	if s.stores, err = store.OpenSet(ctx, s.dir, set.Stores, s.logger); err != nil {
		return err
	}
	s.transport = endpoint.NewTransport(roots)
	env := &flow.Env{
		Artifacts: set.Artifacts, Stores: s.stores, Transport: s.transport, Logger: s.logger,
		Replies: budget.New(settings.MaxBody, replyPatience), AllowedDestinations: settings.AllowDestinations,
	}
	handler := &listener.Handler{Services: &set.Services, Env: env, Bodies: budget.New(settings.MaxBody, requestPatience)}
	handler.Flows, s.endFlows = context.WithCancel(context.WithoutCancel(ctx))
	// The listeners come before the processors, whose backend may be an API of this very server.
	for _, port := range s.ports {
		port.Serve(handler, s.fail)
	}
	for _, p := range set.Processors {
		if err := s.startProcessor(p, env, states); err != nil {
			return fmt.Errorf("start processor %q: %w", p.Name, err)
		}
	}
	s.ready.Store(true)
	if s.admin != nil {
		s.admin.Serve(admin.Handler(admin.Options{
			Token: token, Ready: s.ready.Load, Stores: s.listStores, Processors: s.listProcessors, Logger: s.logger,
		}), s.fail)
	}
	return nil
}

func (s *Server) listen(settings Settings, secure *tls.Config) error {
	for _, want := range []struct {
		name, address string
		secure        *tls.Config
	}{{"http", settings.HTTP, nil}, {"https", settings.HTTPS, secure}, {"admin", settings.Admin, nil}} {
		if want.address == "" {
			continue
		}
		port, err := listener.Listen(want.name, want.address, want.secure, s.logger)
		switch {
		case err != nil:
			return err
		case want.name == "admin":
			s.admin = port
		default:
			s.ports = append(s.ports, port)
		}
	}
	return nil
}

func (s *Server) startProcessor(p artifact.Processor, env *flow.Env, states *delivery.States) error {
	processor, err := p.Plugin.NewProcessor(p.Params)
	if err != nil {
		return err
	}
	loop, err := delivery.Start(delivery.Config{
		Name: p.Name, Store: p.Store, Source: s.stores.Get(p.Store).Store, Processor: processor, Params: p.CoreParams,
		Actions: &action.Actions{Processor: p.Name, Store: p.Store, Params: p.CoreParams, Env: env, Stores: s.stores},
		States:  states, Logger: s.logger,
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loops = append(s.loops, loop)
	s.processors = append(s.processors, admin.Processor{Name: p.Name, Class: p.Plugin.Name, Store: p.Store, Loop: loop})
	return nil
}

func (s *Server) report(set *artifact.Set, settings Settings) {
	for _, d := range set.Stores {
		s.logger.Info("message store", "name", d.Name, "class", d.Plugin.Name, "origin", d.Origin)
	}
	for i, p := range set.Processors {
		status := s.loops[i].Status()
		attrs := []any{"name", p.Name, "class", p.Plugin.Name, "origin", p.Origin, "store", p.Store, "state", status.State}
		if status.State == delivery.Active {
			s.logger.Info("message processor", attrs...)
		} else {
			s.logger.Warn("message processor delivers nothing until `esb processor activate`", append(attrs, "reason", status.Reason)...)
		}
	}
	for _, path := range set.Services.Paths() {
		s.logger.Info("serving", "path", path)
	}
	if names := set.Services.SecureOnly(); names != nil && settings.HTTPS == "" {
		s.logger.Warn("some services are offered only over HTTPS; start with --https to reach them", "services", names)
	}
	var addresses []any
	for _, port := range append(s.ports[:len(s.ports):len(s.ports)], s.admin) {
		if port != nil {
			addresses = append(addresses, port.Name, port.Addr())
		}
	}
	s.logger.Info("ready", addresses...)
}

func (s *Server) listStores() []admin.Store {
	var list []admin.Store
	for _, o := range s.stores.List() {
		list = append(list, admin.Store{Name: o.Name, Description: o.Plugin.Description, Params: o.Params, Store: o.Store})
	}
	return list
}

func (s *Server) listProcessors() []admin.Processor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.processors)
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
	// Processors stop first: an attempt at an API of this server must not fail because of the stop.
	drain, cancel := context.WithTimeout(ctx, processorDrain)
	defer cancel()
	errs := make([]error, len(s.loops))
	var stopping sync.WaitGroup
	for i, loop := range s.loops {
		stopping.Go(func() { errs[i] = loop.Stop(drain) })
	}
	stopping.Wait()
	for _, port := range s.ports {
		stopping.Go(func() { port.Close(ctx) })
	}
	stopping.Wait()
	if s.endFlows != nil {
		s.endFlows()
		s.transport.CloseIdleConnections()
	}
	if s.admin != nil {
		s.admin.Close(ctx)
	}
	if s.stores != nil {
		errs = append(errs, s.stores.Close())
	}
	if s.dir != nil {
		errs = append(errs, s.dir.Close())
	}
	return errors.Join(errs...)
}
