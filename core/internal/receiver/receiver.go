// Package receiver serves HTTP/1.1 to the handler of proxies and APIs. net/http parses the requests,
// but its Server also watches each caller from a second goroutine and moves seven deadlines a
// request, which costs an eighth of esb's rate.
//
// An answer without a Content-Length is held whole until the handler returns. A request's context
// ends if its caller hangs up, which is looked for only once the handler has taken a while.
// The tests hold all else to what net/http's Server does.
package receiver

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Limits are those of one port.
type Limits struct {
	// A connection beyond Connections waits in the kernel's queue.
	Connections, HeaderBytes int
	// Header is the time for a request's headers, and Idle that between requests.
	Header, Idle time.Duration
	// Body is the time for a body and for an answer, unless the handler sets other deadlines.
	Body time.Duration
}

// Server serves one listener.
type Server struct {
	Handler http.Handler
	// TLS is nil for plain HTTP.
	TLS    *tls.Config
	Limits Limits
	Logger *slog.Logger

	stopping atomic.Bool
	mu       sync.Mutex
	open     map[*connection]struct{}
	serving  sync.WaitGroup
}

// Serve returns nil once the listener has been closed.
func (s *Server) Serve(l net.Listener) error {
	room := make(chan struct{}, s.Limits.Connections)
	for {
		room <- struct{}{}
		socket, err := l.Accept()
		for ; isTemporary(err); socket, err = l.Accept() {
			s.Logger.Warn("cannot take a connection; trying again", "error", err)
			time.Sleep(250 * time.Millisecond)
		}
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		c := newConnection(s, socket)
		if !s.enlist(c) {
			_ = socket.Close()
			return nil
		}
		go func() {
			c.serve()
			s.delist(c)
			<-room
		}()
	}
}

// isTemporary is true of running out of files, above all.
func isTemporary(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Temporary()
}

func (s *Server) enlist(c *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Load() {
		return false
	}
	if s.open == nil {
		s.open = map[*connection]struct{}{}
	}
	s.open[c] = struct{}{}
	s.serving.Add(1)
	return true
}

func (s *Server) delist(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, c)
	s.serving.Done()
}

// Shutdown lets the requests in progress be answered, and returns when all connections have closed
// or ctx ends. The caller closes the listener first.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stopEach((*connection).dismiss)
	closed := make(chan struct{})
	go func() {
		s.serving.Wait()
		close(closed)
	}()
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close cuts all connections. Their handlers go on, and can answer nobody.
func (s *Server) Close() error {
	s.stopEach(func(c *connection) { _ = c.socket.Close() })
	return nil
}

func (s *Server) stopEach(stop func(*connection)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping.Store(true)
	for c := range s.open {
		stop(c)
	}
}
