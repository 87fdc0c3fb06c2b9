//go:build !wasip1

package sdk

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"

	"github.com/esb/esb/plugins/protocol"
)

// Serve is a plugin's whole main function, and never returns. Started by esb, it serves until esb
// stops it or dies, and what it logs with log/slog goes to esb's log. Run by hand, it says what it
// is and how to install it.
func Serve(p Plugin) {
	switch {
	case p.Kind == KindMediator:
		exitf("%s is a mediator, which runs as Wasm; give `esb plugin install` the folder of its source", p.Name)
	case p.Kind == KindStore && p.OpenStore == nil:
		exitf("plugin %q is a store, so it needs OpenStore", p.Name)
	case p.Inbound != nil && p.OpenSource == nil:
		exitf("plugin %q serves inbound endpoints, so it needs OpenSource", p.Name)
	case p.Outbound != nil && p.OpenSink == nil:
		exitf("plugin %q serves addresses, so it needs OpenSink", p.Name)
	case slices.Contains(p.Capabilities, KeepsData) && p.Data == nil:
		exitf("plugin %q declares the capability %q, so it needs Data", p.Name, KeepsData)
	case !slices.Contains(p.Capabilities, KeepsData) && p.Data != nil:
		exitf("plugin %q has Data, so it needs the capability %q", p.Name, KeepsData)
	case p.Kind == KindProcessor && p.NewProcessor == nil:
		exitf("plugin %q is a processor, so it needs NewProcessor", p.Name)
	}
	manifest, err := json.Marshal(protocol.Manifest[Description]{
		Protocols: []int{protocol.Version}, Check: p.Check != nil, Description: p.Description,
	})
	if err != nil {
		exitf("describe plugin %q: %v", p.Name, err)
	}
	switch {
	case len(os.Args) > 1 && os.Args[1] == protocol.DescribeCommand:
		fmt.Printf("\n%s\n", manifest)
	case os.Getenv(protocol.CookieKey) == protocol.CookieValue:
		serveHost(&server{plugin: p, manifest: manifest})
	default:
		exitf("%s %s: %s\n\nThis is a message %s plugin, which esb starts when a configuration has class=%q.\nInstall it with:\n\n\tesb plugin install %s",
			p.Name, p.Version, p.Summary, p.Kind, p.Name, os.Args[0])
	}
	os.Exit(0)
}

func exitf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	os.Exit(2)
}

func serveHost(s *server) {
	// A service manager signals every process at once, and esb needs its plugins while it drains.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, os.Interrupt)
	// An orphan would keep its store locked. Only the host holds the other end of this pipe.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()

	// Logs take the real standard error rather than gRPC, so that the last lines outlive a crash.
	var level slog.Level
	_ = level.UnmarshalText([]byte(os.Getenv(protocol.LogLevelKey)))
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Value.Kind() == slog.KindDuration {
				return slog.String(a.Key, a.Value.String())
			}
			return a
		},
	})))

	config := protocol.ServeConfig(s)
	config.Logger = hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: os.Stderr, DisableTime: true})
	goplugin.Serve(config)
}

// server is the plugin's side of the protocol.
type server struct {
	protocol.UnimplementedPluginServer
	plugin   Plugin
	manifest []byte

	stores     sync.Map // handle to *servedStore
	processors sync.Map // handle to Processor
}

func (s *server) Describe(context.Context, *protocol.DescribeRequest) (*protocol.DescribeResponse, error) {
	return &protocol.DescribeResponse{Manifest: s.manifest}, nil
}

func (s *server) Check(_ context.Context, req *protocol.CheckRequest) (*protocol.CheckResponse, error) {
	var resp protocol.CheckResponse
	check := s.plugin.Check
	if req.Inbound {
		check = s.plugin.CheckInbound
	} else if req.Outbound {
		check = s.plugin.CheckOutbound
	}
	if check == nil {
		return &resp, nil
	}
	findings, err := guarded("Check", func() ([]Finding, error) { return check(paramsOf(req.Params)), nil })
	for _, f := range findings {
		resp.Findings = append(resp.Findings, &protocol.CheckResponse_Finding{
			Param: []byte(f.Param), Code: []byte(f.Code), Message: []byte(f.Message),
		})
	}
	resp.Error = wireError(err)
	return &resp, nil
}

// guarded turns a panic into an error. An open store's methods are not guarded: after a panic its
// state is unknown, and a new process is the safe way on.
func guarded[T any](name string, call func() (T, error)) (result T, err error) {
	defer func() {
		if r := recover(); r != nil {
			slog.Error("plugin panicked", "in", name, "panic", fmt.Sprint(r), "stack", string(debug.Stack()))
			err = fmt.Errorf("panic in %s: %v", name, r)
		}
	}()
	return call()
}
