package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/esb/esb/core/internal/traffic"
)

const (
	maxHeader = 64 << 10
	// headerTimeout is the time for a TLS handshake and a request's headers, and idleTimeout that between requests.
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// maxStreams bounds the requests in progress on one HTTP/2 connection. net/http counts a handler
	// until it returns, so a caller that resets its streams can start no more than this either.
	maxStreams = 100
	// maxFrame bounds a buffer that each HTTP/2 connection keeps.
	maxFrame = 16 << 10

	// A stop waits stopGrace for a request that is already on its way, or firstRequestGrace on a new connection.
	stopGrace         = 50 * time.Millisecond
	firstRequestGrace = time.Second
)

// Port is an open port and its HTTP server.
type Port struct {
	Name string
	// Recorder, if it is set before Serve, is told of the requests that are refused before the handler.
	Recorder *traffic.Recorder

	listener net.Listener
	// secure is nil for plain HTTP.
	secure  *tls.Config
	callers *Callers
	logger  *slog.Logger
	// server is nil until the port is served.
	server *http.Server

	// refusing is closed when the port takes no more connections.
	refusing chan struct{}
	refuse   sync.Once
	// streams counts the handlers of HTTP/2 requests, which may outlast their streams.
	streams atomic.Int64
}

// Listen opens a port, whose address a setting chooses. Connections wait there until Serve, and then
// count against callers. With TLS, it speaks HTTP/2 too.
func Listen(name, setting, address string, secure *tls.Config, callers *Callers, logger *slog.Logger) (*Port, error) {
	l, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the address %s is already in use; stop what listens there, or choose another with %s", address, setting)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return newPort(name, l, secure, callers, logger), nil
}

func newPort(name string, l net.Listener, secure *tls.Config, callers *Callers, logger *slog.Logger) *Port {
	if secure != nil {
		secure = secure.Clone()
		secure.NextProtos = []string{"h2", "http/1.1"}
	}
	return &Port{Name: name, listener: l, secure: secure, callers: callers, logger: logger.With("listener", name), refusing: make(chan struct{})}
}

// Addr is the address that the port has, which tells the number where 0 was asked for.
func (p *Port) Addr() string { return p.listener.Addr().String() }

// Serve starts to take messages, and calls failed if that ends for any reason but Close.
// The handler sets its own deadlines for a body and an answer.
func (p *Port) Serve(handler http.Handler, failed func(error)) {
	p.serve(p.newServer(p.forMessages(handler)), failed)
}

// ServeAdmin is Serve for the admin API, whose bodies all have the same time and whose answers may stream.
func (p *Port) ServeAdmin(handler http.Handler, failed func(error)) {
	server := p.newServer(handler)
	server.ReadTimeout = Patience
	p.serve(server, failed)
}

func (p *Port) newServer(handler http.Handler) *http.Server {
	// A connection does its own TLS, so to net/http all of HTTP/2 is unencrypted.
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(p.secure != nil)
	headerRoom := maxHeader
	if p.secure != nil {
		// Beyond its own limit, HTTP/2 closes the connection. Below that, guard can answer with ours.
		headerRoom *= 2
	}
	return &http.Server{
		Handler:           p.guard(handler),
		Protocols:         protocols,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReadFrameSize: maxFrame, WriteByteTimeout: Patience},
		MaxHeaderBytes:    headerRoom,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          log.New(serverLog{p.logger}, "", 0),
		ConnContext:       func(ctx context.Context, c net.Conn) context.Context { return c.(*connection).attach(ctx) },
		ConnState:         func(c net.Conn, state http.ConnState) { c.(*connection).setState(state) },
	}
}

func (p *Port) serve(server *http.Server, failed func(error)) {
	p.server = server
	go func() {
		err := server.Serve(acceptor{Listener: p.listener, port: p})
		if !p.isRefusing() {
			failed(fmt.Errorf("the %s listener: %w", p.Name, err))
		}
	}()
}

// acceptor gives net/http each connection once there is room for it.
type acceptor struct {
	net.Listener
	port *Port
}

func (a acceptor) Accept() (net.Conn, error) {
	socket, err := a.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := newConnection(a.port, socket)
	admitted := a.port.callers.admit(c)
	if !admitted {
		_ = socket.Close()
		return nil, net.ErrClosed
	}
	return c, nil
}

// serverLog gives net/http's lines one message, so that they can be limited as repeats.
type serverLog struct{ logger *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	l.logger.Warn("a caller's connection failed", "error", strings.TrimSpace(string(line)))
	return len(line), nil
}

// Refuse frees the address at once. Requests in progress go on until Close.
func (p *Port) Refuse() {
	p.refuse.Do(func() { close(p.refusing) })
	_ = p.listener.Close()
}

func (p *Port) isRefusing() bool {
	select {
	case <-p.refusing:
		return true
	default:
		return false
	}
}

// Close takes no more requests, and lets those in progress finish until ctx ends. One that is cut
// short then gets no answer, so its caller knows that it was not accepted.
func (p *Port) Close(ctx context.Context) {
	p.Refuse()
	if p.server == nil {
		return
	}
	// Shutdown drops any request that it has not read yet, so those on their way get a moment first.
	began := time.Now()
	waitUntil(ctx, func() bool { return p.callers.dismiss(p, time.Since(began)) })
	_ = p.server.Shutdown(ctx) // It fails when ctx ends, and then the rest are cut.
	waitUntil(ctx, func() bool { return p.streams.Load() == 0 })
	p.callers.cut(p)
}

// waitUntil returns when done does, or ctx ends.
func waitUntil(ctx context.Context, done func() bool) {
	for !done() && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
}
