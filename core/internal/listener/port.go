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
)

// Limits of one port. A connection beyond maxConnections waits in the kernel's queue.
const (
	maxConnections = 10_000
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
)

// Port is an open port and its HTTP server.
type Port struct {
	Name     string
	listener net.Listener
	server   *http.Server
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
	if l = netutil.LimitListener(l, maxConnections); secure != nil {
		l = tls.NewListener(l, secure)
	}
	return &Port{Name: name, listener: l, server: &http.Server{
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		// This bounds a body that no handler reads. Handler moves the deadline for one that it does.
		ReadTimeout: Patience,
		ErrorLog:    slog.NewLogLogger(logger.With("listener", name).Handler(), slog.LevelWarn),
	}}, nil
}

// Addr is the address that the port has, which tells the number where 0 was asked for.
func (p *Port) Addr() string { return p.listener.Addr().String() }

// Serve starts to take requests, and calls failed if that ends for any reason but Close.
func (p *Port) Serve(handler http.Handler, failed func(error)) {
	p.server.Handler = handler
	go func() {
		if err := p.server.Serve(p.listener); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			failed(fmt.Errorf("the %s listener: %w", p.Name, err))
		}
	}()
}

// Refuse frees the address at once. Requests in progress go on until Close.
func (p *Port) Refuse() { _ = p.listener.Close() }

// Close takes no more requests, and lets those in progress finish until ctx ends. One that is cut
// short then gets no answer, so its caller knows that it was not accepted.
func (p *Port) Close(ctx context.Context) {
	if p.server.Shutdown(ctx) != nil {
		_ = p.server.Close()
	}
	_ = p.listener.Close() // it is still open only if Serve never ran
}
