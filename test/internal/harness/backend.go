package harness

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Request is what a [Backend] received.
type Request struct {
	// N counts the backend's requests from 1.
	N      int
	At     time.Time
	Method string
	// URI is the path and query as they were sent.
	URI    string
	Header http.Header
	Body   string
}

// Answer writes the reply to a request. It is called concurrently, and 200 is implied.
type Answer func(http.ResponseWriter, Request)

// Backend is an HTTP server that records its requests. It starts down, refusing connections, and
// keeps its port and its record through [Backend.Up] and [Backend.Down].
type Backend struct {
	// Addr is host:port.
	Addr string
	// TLS, if set before Up, makes it serve HTTPS.
	TLS *tls.Config

	release  func()
	mu       sync.Mutex
	server   *http.Server
	listener net.Listener
	answer   Answer
	requests []Request
}

// NewBackend reserves a port.
func NewBackend() (*Backend, error) {
	addr, release, err := ReservePort()
	return &Backend{Addr: addr, release: release}, err
}

// URL is the backend's address with its scheme.
func (b *Backend) URL() string {
	if b.TLS != nil {
		return "https://" + b.Addr
	}
	return "http://" + b.Addr
}

// Up listens, if the backend is down, and replies with answer from now on. Nil answers 200.
func (b *Backend) Up(answer Answer) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.answer = answer
	if b.server != nil {
		return nil
	}
	l, err := net.Listen("tcp", b.Addr)
	if err != nil {
		return err
	}
	if b.TLS != nil {
		l = tls.NewListener(l, b.TLS)
	}
	server := &http.Server{Handler: http.HandlerFunc(b.serve), ErrorLog: log.New(io.Discard, "", 0)}
	b.server, b.listener = server, l
	go func() { _ = server.Serve(l) }() // It ends when Down closes it.
	return nil
}

func (b *Backend) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		// A request that was cut short has not arrived, and must not be answered as if it had.
		panic(http.ErrAbortHandler)
	}
	b.mu.Lock()
	req := Request{N: len(b.requests) + 1, At: time.Now(), Method: r.Method, URI: r.RequestURI, Header: r.Header, Body: string(body)}
	b.requests = append(b.requests, req)
	answer := b.answer
	b.mu.Unlock()
	if answer != nil {
		answer(w, req)
	}
}

// Down cuts all connections and refuses new ones.
func (b *Backend) Down() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.server != nil {
		_ = b.server.Close()
		_ = b.listener.Close() // The server knows of it only once Serve has begun.
		b.server = nil
	}
}

// Close ends the backend and gives up its port.
func (b *Backend) Close() {
	b.Down()
	b.release()
}

// Requests returns all that arrived, in order.
func (b *Backend) Requests() []Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clip(b.requests)
}

// Bodies returns the body of each request.
func (b *Backend) Bodies() []string {
	var bodies []string
	for _, r := range b.Requests() {
		bodies = append(bodies, r.Body)
	}
	return bodies
}
