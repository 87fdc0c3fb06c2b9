package core

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/artifact"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/listener"
	"github.com/esb/esb/core/internal/store"
)

// storeChangeTimeout bounds a change of the stores, during which writes to them wait.
const storeChangeTimeout = 2 * time.Minute

// generation is one configuration, and the requests and attempts that began under it.
type generation struct {
	*Config
	handler *listener.Handler
	users   sync.WaitGroup
}

func (s *Server) newGeneration(c *Config) *generation {
	set := c.set
	env := s.shared
	env.Artifacts = set.Artifacts
	return &generation{Config: c, handler: &listener.Handler{Services: &set.Services, Env: &env, Bodies: s.bodies, Flows: s.flows}}
}

func (s *Server) enter() *generation {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.current.users.Add(1)
	return s.current
}

func (s *Server) enterEnv() (*flow.Env, func()) {
	g := s.enter()
	return g.handler.Env, g.users.Done
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	g := s.enter()
	defer g.users.Done()
	g.handler.ServeHTTP(w, r)
}

// Reload runs another configuration, or returns an error and runs the one that it had. Requests
// and attempts in progress finish under the old one, whose plugins are needed until retired is
// closed. Stores and processors that have not changed go on undisturbed.
func (s *Server) Reload(ctx context.Context, c *Config) (retired <-chan struct{}, err error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.stopped {
		return nil, errors.New("the server has stopped")
	}
	// A reload that has begun is finished, so that a stop cuts no attempt short.
	ctx = context.WithoutCancel(ctx)
	changing, cancel := context.WithTimeout(ctx, processorDrain+storeChangeTimeout)
	defer cancel()
	if err := s.stores.Refuses(changing, c.stores()); err != nil {
		return nil, err
	}
	leaving, coming := s.compareProcessors(c.set)
	for _, p := range coming {
		if s.desk.Busy(p.Store) {
			return nil, fmt.Errorf("messages of %q are being moved, replayed or removed, which its processor %q would disturb; try again afterwards", p.Store, p.Name)
		}
	}
	opened, err := s.openInbounds(c.set.Services.Inbounds)
	if err != nil {
		return nil, err
	}
	made, err := makeProcessors(coming)
	if err != nil {
		closeUnused(opened)
		return nil, err
	}
	// An old loop has given all its messages back before its successor takes any, which keeps their order.
	if err := stopProcessors(ctx, leaving); err != nil {
		s.logger.Warn("a processor did not stop cleanly for the reload", "error", err)
	}
	if err := s.stores.Change(changing, c.stores()); err != nil {
		forget(made)
		closeUnused(opened)
		if again := s.startProcessors(leaving); again != nil || errors.Is(err, store.ErrNotRestored) {
			s.fail(errors.Join(err, again))
		}
		return nil, err
	}

	s.mu.Lock()
	old := s.current
	s.current = s.newGeneration(c)
	for _, p := range leaving {
		if !slices.ContainsFunc(coming, func(d artifact.Processor) bool { return d.Name == p.Name }) {
			delete(s.processors, p.Name)
			s.latency.DeleteLabelValues(p.Name)
		}
	}
	s.mu.Unlock()
	forget(leaving)
	s.keepChanges(c)
	s.serveInbounds(opened, c.set.Services.Inbounds)
	s.runTasks(c.set.Tasks)
	if err := s.startProcessors(made); err != nil {
		// Loading has checked their plans, so only a plugin that answers differently each time gets here.
		s.fail(err)
	} else {
		s.report(c.set)
	}
	return s.retire(old), nil
}

// keepChanges forgets the deployments that an edit of the files has overtaken.
func (s *Server) keepChanges(c *Config) {
	if err := c.changes.Save(); err != nil {
		s.logger.Error("the list of deployed artifacts was not brought up to date", "error", err)
	}
}

// compareProcessors returns the running processors that must stop, and those that must start.
func (s *Server) compareProcessors(set *artifact.Set) (leaving []*processor, coming []artifact.Processor) {
	reopened, staying := map[string]bool{}, map[string]bool{}
	for _, d := range set.Stores {
		reopened[d.Name] = s.stores.Reopens(d)
	}
	for _, d := range set.Processors {
		if p := s.processors[d.Name]; p != nil && p.Same(d) && !reopened[d.Store] {
			staying[d.Name] = true
		} else {
			coming = append(coming, d)
		}
	}
	for name, p := range s.processors {
		if !staying[name] {
			leaving = append(leaving, p)
		}
	}
	return leaving, coming
}

// retire waits for the last user of a generation. The last to retire takes away the stores that only old ones had.
func (s *Server) retire(old *generation) <-chan struct{} {
	s.retiring++
	retired := make(chan struct{})
	go func() {
		defer close(retired)
		old.users.Wait()
		s.changing.Lock()
		defer s.changing.Unlock()
		if s.retiring--; s.retiring == 0 && !s.stopped {
			ctx, cancel := context.WithTimeout(s.flows, storeChangeTimeout)
			defer cancel()
			s.stores.Prune(ctx)
		}
	}()
	return retired
}
