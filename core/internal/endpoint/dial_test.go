package endpoint

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/esb/esb/internal/budget"
)

func TestAnIdleConnectionGivesItsFileToAnotherBackend(t *testing.T) {
	answer := func(_ int64, r *http.Request, conn net.Conn) bool { return r.Body.Close() == nil && say(conn, ok) }
	dialer := NewDialer(1)
	for range 3 {
		transport := NewTransport(dialer, Profile{})
		t.Cleanup(func() { _ = transport.Close() })
		// That is sooner than an idle connection would close by itself.
		ctx, cancel := context.WithTimeout(t.Context(), idleTimeout-time.Second)
		got, err := send(ctx, transport, newBackend(t, answer).url, []byte("an order"))
		cancel()
		if err != nil || got != "200 ok" {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestATimeoutWhileWaitingForAFileIsNotTheBackends(t *testing.T) {
	arrived := make(chan struct{})
	b := newBackend(t, func(int64, *http.Request, net.Conn) bool {
		close(arrived)
		<-t.Context().Done()
		return false
	})
	transport := NewTransport(NewDialer(1), Profile{})
	defer transport.Close()
	go func() { _, _ = send(t.Context(), transport, b.url, []byte("1")) }()
	<-arrived
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := send(ctx, transport, b.url, []byte("2"))
	fault := transportFault(ctx, time.Second, err)
	if !errors.Is(fault, budget.ErrBusy) || b.connections.Load() != 1 {
		t.Errorf("got %v, with %d connections", fault, b.connections.Load())
	}
}

func TestOnlyALackOnThisMachineIsAShortage(t *testing.T) {
	failed := func(cause syscall.Errno) error {
		return &net.OpError{Op: "dial", Addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}, Err: os.NewSyscallError("connect", cause)}
	}
	for err, want := range map[error]bool{
		failed(syscall.EMFILE):        true,
		failed(syscall.ENFILE):        true,
		failed(syscall.EADDRNOTAVAIL): true,
		failed(syscall.ECONNREFUSED):  false,
		&net.OpError{Op: "dial", Err: &net.DNSError{Err: failed(syscall.EMFILE).Error()}}: true,
		&net.OpError{Op: "dial", Err: &net.DNSError{Err: "no such host"}}:                 false,
	} {
		if isShortage(err) != want {
			t.Errorf("%v: want %t", err, want)
		}
	}
}
