// Package host finds, installs and supervises plugins, and presents each as an ordinary
// [sdk.Plugin]. A Wasm module runs in package wasm, and a program in a process of its own.
//
// For a program, it promises that:
//   - a plugin has one process, started on first need, which dies with its host;
//   - a plugin that dies is started again, from the version that was running; its stores are reopened and its processors remade;
//   - while it is away, calls fail promptly with [sdk.ErrUnavailable];
//   - a call that is cut has an unknown outcome, and never returns success;
//   - a plugin that is frozen holds no caller past its context, and holds up no Close for long.
//
// Start at [Scan]. supervisor.go restarts processes, and link.go remakes what lived in them.
// module.go compiles modules on first need, and install.go changes the plugins directory.
package host

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/esb/esb/sdk"
)

const (
	originInstalled = "installed"
	originBeside    = "beside esb"
	originBundled   = "bundled"
)

// Plugin is a plugin that was found. The functions of its [sdk.Plugin] call into its process, and
// each is nil if the plugin has none.
//
// Its stores are also [sdk.Counter], [sdk.Browser], [sdk.StateKeeper] and [sdk.Deferrer], and its consumers
// [sdk.DeferringConsumer], whatever their capabilities. Stores log to the host's logger rather than to
// [sdk.StoreConfig].Logger. Consumers are [sdk.Revocable], and are revoked when the process dies. Its
// processors are [io.Closer].
type Plugin struct {
	sdk.Plugin
	// Origin is "installed", "beside esb" or "bundled".
	Origin string
	// Path is the plugin's file.
	Path string
	// Shadowed marks a plugin that is never used, because an earlier one has its name.
	Shadowed bool

	// Module is nil unless the plugin is Wasm.
	Module *Module

	// Revision is the same for two plugins only if they are the same loaded code.
	Revision uint64

	// stamp is that of the file, and zero for a bundled plugin.
	stamp      stamp
	supervisor *supervisor
	// users counts the hosts that share a program. The last to close calls end.
	users   *atomic.Int64
	end     func() error
	release func() error
	closed  *atomic.Bool
}

var revisions atomic.Uint64

// Open returns the plugin in one program or Wasm module. A nil logger means the default one.
func Open(path string, logger *slog.Logger) (*Plugin, error) {
	return newScanner(Options{Logger: logger}).open(path)
}

// newShared returns a plugin that no host has yet.
func newShared(plugin sdk.Plugin, origin, path string, end func() error) *Plugin {
	return &Plugin{Plugin: plugin, Origin: origin, Path: path, Revision: revisions.Add(1), users: new(atomic.Int64), end: end}
}

// share returns a plugin for another host, with the same code behind it.
func (p *Plugin) share() *Plugin {
	c := *p
	c.users.Add(1)
	c.closed = new(atomic.Bool)
	if c.Module != nil {
		c.Module.bind(&c)
	}
	c.release = sync.OnceValue(func() error {
		c.closed.Store(true)
		if c.Module != nil {
			return c.Module.leave(&c)
		}
		if c.users.Add(-1) > 0 {
			return nil
		}
		return c.end()
	})
	return &c
}

func newPlugin(m manifest, origin string, g program, logger *slog.Logger) *Plugin {
	logger = cmp.Or(logger, slog.Default()).With("plugin", m.Description.Name)
	g.Description = m.Description
	s := newSupervisor(g, logger)
	p := newShared(sdk.Plugin{Description: m.Description}, origin, g.path, s.close).share()
	p.supervisor = s
	loadCalls{supervisor: s, ctx: context.Background(), giveUp: func(error) {}}.bind(&p.Plugin, m.Check)
	if p.Inbound != nil {
		p.OpenSource = s.openSource
	}
	if p.Outbound != nil {
		p.OpenSink = s.openSink
	}
	if p.Kind == sdk.KindStore {
		p.OpenStore = s.openStore
		if slices.Contains(p.Capabilities, sdk.KeepsData) {
			p.Data = localData{s}
		}
	}
	return p
}

// Prestart starts the plugin's process without waiting for it, so that several can start at once.
// The first call that needs the process reports a failure.
func (p *Plugin) Prestart() {
	if p.supervisor != nil {
		p.supervisor.begin()
	}
}

// Restarts counts the times that the process was started again after it died, or that an instance of
// the module was discarded after a call broke it.
func (p *Plugin) Restarts() int64 {
	if p.Module != nil {
		return p.Module.options.Usage.Read().Broken
	}
	if p.supervisor == nil {
		return 0
	}
	return p.supervisor.restarts.Load()
}

// Close closes the stores and processors that are still open, and then ends the process or frees
// the module, unless another host still has the plugin.
func (p *Plugin) Close() error { return p.release() }
