package core

import (
	"errors"
	"net/http"
	"sync"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/listener"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/core/internal/traffic"
	"github.com/esb/esb/plugins/host"
)

// generation is one configuration, the plugins and pooled values that it holds, and the requests and
// attempts that began under it.
type generation struct {
	plugins *host.Plugins
	held    *pool.Holder
	// close lets go of both. What another generation has too stays open. It may be called again.
	close func() error

	// Config is set by the load, tls and transport as it is prepared, and handler and counts by the switch.
	*Config
	tls       *tlsFiles
	transport http.RoundTripper
	handler   *listener.Handler
	counts    []*traffic.Counts
	users     sync.WaitGroup
}

// newGeneration takes over the closing of the plugins.
func (r *Runner) newGeneration(plugins *host.Plugins) *generation {
	held := r.pool.NewHolder()
	return &generation{plugins: plugins, held: held, close: sync.OnceValue(func() error {
		// The values come first, since some live in a plugin.
		return errors.Join(held.Release(), plugins.Close())
	})}
}

func (r *Runner) newHandler(g *generation) *listener.Handler {
	env := r.shared
	env.Artifacts = g.set.Artifacts
	env.Transport = g.transport
	return &listener.Handler{Services: &g.set.Services, Env: &env, Flows: r.flows, Recorder: r.requests}
}

// enter returns the current generation, which does not retire before users.Done is called.
func (r *Runner) enter() *generation {
	r.mu.RLock()
	defer r.mu.RUnlock()
	r.current.users.Add(1)
	return r.current
}

func (r *Runner) enterEnv() (*flow.Env, func()) {
	g := r.enter()
	return g.handler.Env, g.users.Done
}

// look returns the current generation, for a reader that calls none of its plugins.
func (r *Runner) look() *generation {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.current
}

func (r *Runner) serveHTTP(w http.ResponseWriter, req *http.Request) {
	g := r.enter()
	defer g.users.Done()
	g.handler.ServeHTTP(w, req)
}
