package listener

import (
	"log/slog"
	"net"
	"sync"
)

// PortOn is a port on a listener that may be in memory, where time can be virtual.
func PortOn(l net.Listener) *Port {
	return newPort("test", l, nil, NewCallers(100), slog.New(slog.DiscardHandler))
}

// PipeListener makes connections in memory. Like the kernel, it queues those that are not accepted yet.
type PipeListener struct {
	queue  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func NewPipeListener() *PipeListener {
	return &PipeListener{queue: make(chan net.Conn, 100), closed: make(chan struct{})}
}

// Dial returns the caller's end of a new connection.
func (l *PipeListener) Dial() net.Conn {
	caller, server := net.Pipe()
	l.queue <- server
	return caller
}

func (l *PipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.queue:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *PipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *PipeListener) Addr() net.Addr { return &net.TCPAddr{} }
