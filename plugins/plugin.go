// Package plugins finds, installs and supervises plugins, and presents each as an ordinary
// [sdk.Plugin]. A Wasm module runs in package wasm, and a program in a process of its own.
//
// For a program, it promises that:
//   - a plugin has one process, started on first need, which dies with its host;
//   - a plugin that dies is started again, its stores are reopened and its processors remade;
//   - while it is away, calls fail promptly with [sdk.ErrUnavailable];
//   - a call that is cut has an unknown outcome, and never returns success;
//   - a plugin that is frozen holds no caller past its context, and holds up no Close for long.
//
// Start at [NewHost]. supervisor.go restarts processes, and link.go remakes what lived in them.
package plugins

import (
	"cmp"
	"context"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/wasm"
)

const (
	originInstalled = "installed"
	originBeside    = "beside esb"
	originBundled   = "bundled"
)

// Plugin is a plugin that was found. The functions of its [sdk.Plugin] call into its process, and
// each is nil if the plugin has none.
//
// Its stores are also [sdk.Counter], [sdk.Browser] and [sdk.StateKeeper], whatever their capabilities, and log to the
// host's logger rather than to [sdk.StoreConfig].Logger. Its consumers are [sdk.Revocable], and
// are revoked when the process dies. Its processors are [io.Closer].
type Plugin struct {
	sdk.Plugin
	// Origin is "installed", "beside esb" or "bundled".
	Origin string
	// Path is the plugin's file.
	Path string
	// Shadowed marks a plugin that is never used, because an earlier one has its name.
	Shadowed bool

	// Module is nil unless the plugin is Wasm. Close the plugin, not its module.
	Module *wasm.Module

	// Revision is the same for two plugins only if they are the same loaded code.
	Revision uint64

	file       fs.FileInfo
	supervisor *supervisor
	// users counts the hosts that share the code. The last to close ends it.
	users   *atomic.Int64
	end     func() error
	release func() error
}

var revisions atomic.Uint64

// Open returns the plugin in one program or Wasm module. A nil logger means the default one.
func Open(path string, logger *slog.Logger) (*Plugin, error) {
	return scanner{Options: Options{Logger: logger}}.open(path)
}

func loaded(plugin sdk.Plugin, origin, path string, end func() error) *Plugin {
	return (&Plugin{Plugin: plugin, Origin: origin, Path: path, Revision: revisions.Add(1), users: new(atomic.Int64), end: end}).share()
}

// share returns a plugin for another host, with the same code behind it.
func (p *Plugin) share() *Plugin {
	c := *p
	c.users.Add(1)
	c.release = sync.OnceValue(func() error {
		if c.users.Add(-1) > 0 {
			return nil
		}
		return c.end()
	})
	return &c
}

func newPlugin(m manifest, origin, path string, logger *slog.Logger) *Plugin {
	logger = cmp.Or(logger, slog.Default()).With("plugin", m.Description.Name)
	s := newSupervisor(program{Description: m.Description, path: path, bundled: origin == originBundled}, logger)
	p := loaded(sdk.Plugin{Description: m.Description}, origin, path, func() error { return s.close() })
	p.supervisor = s
	if m.Check {
		p.Check = s.checker(false, false)
	}
	if p.Inbound != nil {
		p.CheckInbound = s.checker(true, false)
	}
	if p.Outbound != nil {
		p.CheckOutbound = s.checker(false, true)
	}
	switch p.Kind {
	case sdk.KindStore:
		p.OpenStore = s.openStore
		if slices.Contains(p.Capabilities, sdk.KeepsData) {
			p.Data = localData{s}
		}
	case sdk.KindProcessor:
		p.NewProcessor = s.newProcessor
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

// Restarts counts the times that the process was started again after it died.
func (p *Plugin) Restarts() int64 {
	if p.supervisor == nil {
		return 0
	}
	return p.supervisor.restarts.Load()
}

// Close closes the stores and processors that are still open, and then ends the process or frees
// the module, unless another host still has the plugin.
func (p *Plugin) Close() error { return p.release() }

func (s *supervisor) checker(inbound, outbound bool) func(sdk.Params) []sdk.Finding {
	return func(params sdk.Params) []sdk.Finding {
		return s.check(&protocol.CheckRequest{Params: wireParams(params), Inbound: inbound, Outbound: outbound})
	}
}

func (s *supervisor) check(req *protocol.CheckRequest) []sdk.Finding {
	resp, err := s.askCheck(req)
	if err != nil {
		return []sdk.Finding{{Code: sdk.Invalid, Message: "the parameters could not be checked: " + err.Error()}}
	}
	var findings []sdk.Finding
	for _, f := range resp.Findings {
		findings = append(findings, sdk.Finding{Param: string(f.Param), Code: sdk.Code(f.Code), Message: string(f.Message)})
	}
	return findings
}

func (s *supervisor) askCheck(req *protocol.CheckRequest) (*protocol.CheckResponse, error) {
	p, err := s.need(context.Background())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	resp, err := p.rpc.Check(ctx, req)
	if err != nil {
		return nil, cut(s.Name, lost(err))
	}
	return resp, errorOf(resp.Error)
}
