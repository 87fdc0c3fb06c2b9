// Package plugins finds, installs and supervises the stores and processors that run in processes
// of their own, and presents each as an ordinary [sdk.Plugin].
//
// It promises that:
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
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/esb/esb/plugins/protocol"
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
// Its stores are also [sdk.Counter] and [sdk.Browser], whatever their capabilities, and log to the
// host's logger rather than to [sdk.StoreConfig].Logger. Its consumers are [sdk.Revocable], and
// are revoked when the process dies. Its processors are [io.Closer].
type Plugin struct {
	sdk.Plugin
	// Origin is "installed", "beside esb" or "bundled".
	Origin string
	// Path is the program's file.
	Path string
	// Shadowed marks a plugin that is never used, because an earlier one has its name.
	Shadowed bool

	supervisor *supervisor
}

// Open returns the plugin in one binary. A nil logger means the default one.
func Open(path string, logger *slog.Logger) (*Plugin, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	m, err := describe(context.Background(), abs)
	if err != nil {
		return nil, fmt.Errorf("%s is not an esb plugin: %w", path, err)
	}
	return newPlugin(m, originInstalled, abs, logger), nil
}

func newPlugin(m manifest, origin, path string, logger *slog.Logger) *Plugin {
	logger = cmp.Or(logger, slog.Default()).With("plugin", m.Description.Name)
	s := newSupervisor(program{Description: m.Description, path: path, bundled: origin == originBundled}, logger)
	p := &Plugin{Plugin: sdk.Plugin{Description: m.Description}, Origin: origin, Path: path, supervisor: s}
	if m.Check {
		p.Check = s.check
	}
	switch p.Kind {
	case sdk.KindStore:
		p.OpenStore = s.openStore
	case sdk.KindProcessor:
		p.NewProcessor = s.newProcessor
	}
	return p
}

// Restarts counts the times that the process was started again after it died.
func (p *Plugin) Restarts() int64 { return p.supervisor.restarts.Load() }

// Close closes the stores and processors that are still open, and then ends the process.
func (p *Plugin) Close() error { return p.supervisor.close() }

func (s *supervisor) check(params sdk.Params) []sdk.Finding {
	resp, err := s.askCheck(params)
	if err != nil {
		return []sdk.Finding{{Code: sdk.Invalid, Message: "the parameters could not be checked: " + err.Error()}}
	}
	var findings []sdk.Finding
	for _, f := range resp.Findings {
		findings = append(findings, sdk.Finding{Param: string(f.Param), Code: sdk.Code(f.Code), Message: string(f.Message)})
	}
	return findings
}

func (s *supervisor) askCheck(params sdk.Params) (*protocol.CheckResponse, error) {
	p, err := s.need(context.Background())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	resp, err := p.rpc.Check(ctx, &protocol.CheckRequest{Params: wireParams(params)})
	if err != nil {
		return nil, cut(s.Name, lost(err))
	}
	return resp, errorOf(resp.Error)
}
