package receiver

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestARequestsContextEndsWhenItsCallerHangsUp(t *testing.T) {
	for _, request := range []string{"GET / HTTP/1.1\r\nHost: h\r\n\r\n", "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\nab"} {
		started, ended := make(chan struct{}), make(chan struct{})
		l := listen(t, newServer(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			close(started)
			<-r.Context().Done()
			close(ended)
		}).Serve)
		caller, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(caller, request)
		<-started
		_ = caller.Close()
		select {
		case <-ended:
		case <-time.After(time.Minute):
			t.Fatalf("the context of %q never ended", request)
		}
	}
}

func TestAWatchedConnectionTakesItsNextRequests(t *testing.T) {
	l := listen(t, newServer(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-r.Context().Done():
			w.WriteHeader(http.StatusInternalServerError)
		case <-time.After(watchAfter + watchAfter/2):
		}
	}).Serve)
	caller, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer caller.Close()
	const request = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
	answers := bufio.NewReader(caller)
	// The last comes while the one before it is being served.
	for i, sent := range []string{request, request + request, ""} {
		_, _ = io.WriteString(caller, sent)
		answer, err := http.ReadResponse(answers, nil)
		if err != nil {
			t.Fatalf("request %d: %v", i+1, err)
		}
		_ = answer.Body.Close()
		if answer.StatusCode != http.StatusOK {
			t.Errorf("request %d was taken for abandoned", i+1)
		}
	}
}

func TestABodyThatTheHandlerLeftUnreadStartsNoWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, closed := pipe(newServer(func(http.ResponseWriter, *http.Request) {}))
		defer caller.Close()
		go func() { _, _ = io.Copy(io.Discard, caller) }()
		_, _ = io.WriteString(caller, "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\nab")
		// A watch would read beside the connection's own goroutine, and lift its deadline.
		select {
		case <-closed:
		case <-time.After(2 * limits.Idle):
			t.Error("the idle connection was never closed")
		}
	})
}
