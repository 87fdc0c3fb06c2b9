package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/esb/esb/core/internal/receiver"
)

var limits = receiver.Limits{Connections: 10_000, HeaderBytes: 64 << 10, Header: 10 * time.Second, Idle: 2 * time.Minute, Body: Patience}

// Port is an open port and its HTTP server.
type Port struct {
	Name     string
	listener net.Listener
	secure   *tls.Config
	logger   *slog.Logger
	// server is nil until the port is served.
	server server
}

type server interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
	Close() error
}

// Listen opens a port, whose address a setting chooses. Connections wait there until Serve.
func Listen(name, setting, address string, secure *tls.Config, logger *slog.Logger) (*Port, error) {
	l, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the address %s is already in use; stop what listens there, or choose another with %s", address, setting)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return &Port{Name: name, listener: l, secure: secure, logger: logger.With("listener", name)}, nil
}

// Addr is the address that the port has, which tells the number where 0 was asked for.
func (p *Port) Addr() string { return p.listener.Addr().String() }

// Serve starts to take messages, and calls failed if that ends for any reason but Close.
func (p *Port) Serve(handler http.Handler, failed func(error)) {
	p.serve(&receiver.Server{Handler: handler, TLS: p.secure, Limits: limits, Logger: p.logger}, p.listener, failed)
}

// ServeAdmin is Serve with net/http's own server, for answers that stream and work that ends with its caller.
func (p *Port) ServeAdmin(handler http.Handler, failed func(error)) {
	l := netutil.LimitListener(p.listener, limits.Connections)
	if p.secure != nil {
		l = tls.NewListener(l, p.secure)
	}
	p.serve(&http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(p.logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: limits.Header, ReadTimeout: limits.Body, IdleTimeout: limits.Idle, MaxHeaderBytes: limits.HeaderBytes,
	}, l, failed)
}

func (p *Port) serve(s server, l net.Listener, failed func(error)) {
	p.server = s
	go func() {
		if err := s.Serve(l); err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			failed(fmt.Errorf("the %s listener: %w", p.Name, err))
		}
	}()
}

// Refuse frees the address at once. Requests in progress go on until Close.
func (p *Port) Refuse() { _ = p.listener.Close() }

// Close takes no more requests, and lets those in progress finish until ctx ends. One that is cut
// short then gets no answer, so its caller knows that it was not accepted.
func (p *Port) Close(ctx context.Context) {
	if p.Refuse(); p.server != nil && p.server.Shutdown(ctx) != nil {
		_ = p.server.Close()
	}
}
