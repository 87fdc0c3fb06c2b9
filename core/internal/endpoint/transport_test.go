package endpoint

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	ok       = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	accepted = "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n"
)

// backend counts its connections and requests, and lets answer write what it likes. A false hangs up.
type backend struct {
	url                   string
	connections, requests atomic.Int64
}

func newBackend(t *testing.T, answer func(n int64, r *http.Request, conn net.Conn) bool) *backend {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	b := &backend{url: "http://" + l.Addr().String()}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			b.connections.Add(1)
			go func() {
				defer conn.Close()
				for in := bufio.NewReader(conn); ; {
					r, err := http.ReadRequest(in)
					if err != nil || !answer(b.requests.Add(1), r, conn) || r.Body.Close() != nil {
						return
					}
				}
			}()
		}
	}()
	return b
}

func say(conn net.Conn, text string) bool {
	_, err := io.WriteString(conn, text)
	return err == nil
}

func newTransport(t *testing.T, roots *x509.CertPool) *Transport {
	transport := NewTransport(NewDialer(100), Profile{Roots: roots})
	t.Cleanup(func() { _ = transport.Close() })
	return transport
}

// send returns the status and the body. Without a body it is a GET.
func send(ctx context.Context, transport *Transport, url string, body []byte) (string, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if body != nil {
		r, err = http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	}
	if err != nil {
		return "", err
	}
	return do(transport, r)
}

func do(transport *Transport, r *http.Request) (string, error) {
	resp, err := transport.RoundTrip(r)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(reply)), err
}

func TestAConnectionIsKeptOnlyWhileItIsInStep(t *testing.T) {
	for name, c := range map[string]struct {
		reply, want string
		hangsUp     bool
		connections int64
	}{
		"sized":        {reply: ok, want: "200 ok", connections: 1},
		"chunked":      {reply: "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nSum: 1\r\n\r\n", want: "200 ok", connections: 1},
		"no content":   {reply: "HTTP/1.1 204 No Content\r\n\r\n", want: "204 ", connections: 1},
		"after 1xx":    {reply: "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + ok, want: "200 ok", connections: 1},
		"close":        {reply: "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok", want: "200 ok", connections: 2},
		"until closed": {reply: "HTTP/1.0 200 OK\r\n\r\nok", want: "200 ok", hangsUp: true, connections: 2},
		"switches":     {reply: "HTTP/1.1 101 Switching Protocols\r\n\r\n", want: "101 ", connections: 2},
		"upgrades":     {reply: "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\nraw", want: "101 ", hangsUp: true, connections: 2},
	} {
		b := newBackend(t, func(n int64, r *http.Request, conn net.Conn) bool {
			_ = r.Body.Close()
			if n == 1 {
				return say(conn, c.reply) && !c.hangsUp
			}
			return say(conn, "HTTP/1.1 500 Second\r\nContent-Length: 0\r\n\r\n")
		})
		transport := newTransport(t, nil)
		first, err1 := send(t.Context(), transport, b.url, []byte("1"))
		second, err2 := send(t.Context(), transport, b.url, []byte("2"))
		if err := errors.Join(err1, err2); err != nil || first != c.want || second != "500 " || b.connections.Load() != c.connections {
			t.Errorf("%s: got %q and %q on %d connections: %v", name, first, second, b.connections.Load(), err)
		}
	}
}

func TestWhatABackendDoesToAnIdleConnectionIsNoReply(t *testing.T) {
	for name, meddle := range map[string]func(net.Conn){
		"closes":  func(conn net.Conn) { _ = conn.Close() },
		"answers": func(conn net.Conn) { say(conn, ok) },
	} {
		idle := make(chan net.Conn, 2)
		b := newBackend(t, func(n int64, _ *http.Request, conn net.Conn) bool {
			idle <- conn
			return say(conn, fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n", 500+n))
		})
		transport := newTransport(t, nil)
		if _, err := send(t.Context(), transport, b.url, []byte("1")); err != nil {
			t.Fatal(err)
		}
		meddle(<-idle) // Loopback delivers it before the call returns.
		got, err := send(t.Context(), transport, b.url, []byte("2"))
		// A stray reply that is being read just as the request begins fails that request.
		if got != "502 " && !errors.Is(err, errUnasked) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestOnlyAHarmlessRequestIsRepeatedUnseen(t *testing.T) {
	for _, c := range []struct {
		method, body, key string
		repeated          bool
	}{
		{method: "POST", body: "an order"},
		{method: "POST"},
		{method: "POST", body: "an order", key: "Idempotency-Key"},
		{method: "DELETE", key: "X-Idempotency-Key"},
		{method: "GET", body: "a query"},
		{method: "PUT", body: "an order"},
		{method: "DELETE"},
		{method: "TRACE"},
		{method: "GET", repeated: true},
	} {
		b := newBackend(t, func(n int64, r *http.Request, conn net.Conn) bool {
			return r.Body.Close() == nil && n != 2 && say(conn, ok)
		})
		transport := newTransport(t, nil)
		var errs [2]error
		for i := range errs {
			r, _ := http.NewRequestWithContext(t.Context(), c.method, b.url, strings.NewReader(c.body))
			if c.key != "" {
				r.Header.Set(c.key, "1")
			}
			_, errs[i] = do(transport, r)
		}
		if errs[0] != nil || (errs[1] == nil) != c.repeated || (b.requests.Load() == 3) != c.repeated {
			t.Errorf("%+v: %d requests, errors %v", c, b.requests.Load(), errs)
		}
		if !c.repeated && !isHangUp(errs[1]) {
			t.Errorf("%+v: %v does not say that the connection closed", c, errs[1])
		}
	}
}

func TestASecondReplyIsNeverTakenForThatOfAWaitingRequest(t *testing.T) {
	first, queued := make(chan struct{}), make(chan struct{})
	b := newBackend(t, func(n int64, r *http.Request, conn net.Conn) bool {
		if n > 1 {
			return say(conn, "HTTP/1.1 500 X\r\nContent-Length: 0\r\n\r\n")
		}
		close(first)
		<-queued
		return say(conn, accepted+accepted)
	})
	// With one connection allowed, the second request takes over the first's the moment that it is free.
	transport := NewTransport(NewDialer(1), Profile{})
	defer transport.Close()
	go func() { _, _ = send(t.Context(), transport, b.url, []byte("1")) }()
	<-first
	answer := sync.OnceFunc(func() { close(queued) })
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GetConn: func(string) {
		time.AfterFunc(20*time.Millisecond, answer)
	}})
	got, err := send(ctx, transport, b.url, []byte("2"))
	if got != "500 " && !errors.Is(err, errUnasked) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestABackendMayAnswerAsSoonAsItIsConnectedTo(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	received := make(chan string, 1)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			say(conn, "HTTP/1.0 202 Accepted\r\nContent-Length: 0\r\n\r\n")
			request, _ := io.ReadAll(conn)
			received <- string(request)
			_ = conn.Close()
		}
	}()
	transport := newTransport(t, nil)
	for range 50 {
		got, err := send(t.Context(), transport, "http://"+l.Addr().String(), []byte("an order"))
		if err != nil || got != "202 " || !strings.HasSuffix(<-received, "an order") {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}

func TestAConnectionIsNotUsedCloseToTheTimeoutThatItsBackendAnnounces(t *testing.T) {
	b := newBackend(t, func(_ int64, r *http.Request, conn net.Conn) bool {
		return r.Body.Close() == nil && say(conn, "HTTP/1.1 200 OK\r\nKeep-Alive: max=100, timeout=1\r\nContent-Length: 0\r\n\r\n")
	})
	transport := newTransport(t, nil)
	_, first := send(t.Context(), transport, b.url, []byte("1"))
	time.Sleep(600 * time.Millisecond)
	_, second := send(t.Context(), transport, b.url, []byte("2"))
	if first != nil || second != nil || b.connections.Load() != 2 || b.requests.Load() != 2 {
		t.Errorf("%d requests on %d connections: %v, %v", b.requests.Load(), b.connections.Load(), first, second)
	}
}

func TestARequestLeavesAsItWasWrittenAndItsReplyComesBackSo(t *testing.T) {
	b := newBackend(t, func(_ int64, r *http.Request, conn net.Conn) bool {
		if r.Header["Accept-Encoding"] != nil {
			t.Error("compression was asked for")
		}
		return say(conn, "HTTP/1.1 302 Found\r\nLocation: /other\r\nContent-Encoding: gzip\r\nContent-Length: 3\r\n\r\nraw")
	})
	got, err := send(t.Context(), newTransport(t, nil), b.url, []byte("an order"))
	if err != nil || got != "302 raw" || b.requests.Load() != 1 {
		t.Errorf("got %q after %d requests: %v", got, b.requests.Load(), err)
	}
}

func TestABrokenReplyIsAnError(t *testing.T) {
	for reply, want := range map[string]string{
		"":                    "EOF",
		"HTTP/1.1 200 OK\r\n": "EOF",
		"hello\r\n\r\n":       "malformed",
		"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok":             "EOF",
		"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("a", 2<<20):        "exceeded 1048576 bytes",
		strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", 50_000) + ok: "exceeded 1048576 bytes",
	} {
		b := newBackend(t, func(_ int64, _ *http.Request, conn net.Conn) bool { return say(conn, reply) && false })
		if got, err := send(t.Context(), newTransport(t, nil), b.url, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %q, %v; want %s", reply, got, err, want)
		}
	}
}

func TestALargeBodyMeetsAnEarlyAnswer(t *testing.T) {
	large := bytes.Repeat([]byte("x"), 32<<20)
	t.Run("a refusal is seen though nothing is read", func(t *testing.T) {
		b := newBackend(t, func(_ int64, _ *http.Request, conn net.Conn) bool {
			say(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
			<-t.Context().Done()
			return false
		})
		if got, err := send(t.Context(), newTransport(t, nil), b.url, large); err != nil || got != "413 " {
			t.Errorf("got %q, %v", got, err)
		}
	})
	t.Run("a backend that accepts first gets every byte", func(t *testing.T) {
		read := make(chan int64, 1)
		b := newBackend(t, func(_ int64, r *http.Request, conn net.Conn) bool {
			say(conn, "HTTP/1.1 202 Accepted\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
			time.Sleep(200 * time.Millisecond) // longer than a refusal is given
			n, _ := io.Copy(io.Discard, r.Body)
			read <- n
			return false
		})
		if got, err := send(t.Context(), newTransport(t, nil), b.url, large); err != nil || got != "202 " {
			t.Errorf("got %q, %v", got, err)
		}
		if n := <-read; n != int64(len(large)) {
			t.Errorf("it read %d bytes", n)
		}
	})
	t.Run("a backend that accepts and hangs up has not got it", func(t *testing.T) {
		for _, reply := range []string{ok, "HTTP/1.1 204 No Content\r\n\r\n", ""} {
			b := newBackend(t, func(_ int64, _ *http.Request, conn net.Conn) bool { return say(conn, reply) && false })
			got, err := send(t.Context(), newTransport(t, nil), b.url, large)
			if !isHangUp(err) {
				t.Errorf("after %q: got %q, %v", reply, got, err)
			}
		}
	})
	t.Run("what fits the kernel's buffers has not arrived yet", func(t *testing.T) {
		for _, hangsUp := range []bool{false, true} {
			read := make(chan int64, 1)
			b := newBackend(t, func(_ int64, r *http.Request, conn net.Conn) bool {
				say(conn, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n")
				time.Sleep(100 * time.Millisecond) // for the write to end
				if say(conn, "more"); !hangsUp {
					n, _ := io.Copy(io.Discard, r.Body)
					read <- n
				}
				return false
			})
			r, _ := http.NewRequest(http.MethodPost, b.url, bytes.NewReader(large[:1<<20]))
			resp, err := newTransport(t, nil).RoundTrip(r)
			if (err != nil) != hangsUp {
				t.Fatalf("hangs up %t: %v", hangsUp, err)
			}
			if err == nil {
				_ = resp.Body.Close()
				if n := <-read; n != 1<<20 {
					t.Errorf("it read %d bytes", n)
				}
			}
		}
	})
	t.Run("a backend may reply as it reads", func(t *testing.T) {
		b := newBackend(t, func(_ int64, r *http.Request, conn net.Conn) bool {
			say(conn, fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", len(large)))
			_, err := io.Copy(conn, r.Body)
			return err == nil
		})
		if got, err := send(t.Context(), newTransport(t, nil), b.url, large); err != nil || got != "200 "+string(large) {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
	})
}

func TestTheContextEndsAWaitForHeadOrBody(t *testing.T) {
	for _, start := range []string{"", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok"} {
		ctx, cancel := context.WithCancel(t.Context())
		b := newBackend(t, func(_ int64, _ *http.Request, conn net.Conn) bool {
			say(conn, start)
			cancel()
			return true
		})
		if _, err := send(ctx, newTransport(t, nil), b.url, nil); !errors.Is(err, context.Canceled) {
			t.Errorf("after %q: %v", start, err)
		}
	}
}

func TestAHeaderThatCannotBeWrittenAsItIsSendsNothing(t *testing.T) {
	b := newBackend(t, func(_ int64, _ *http.Request, conn net.Conn) bool { return say(conn, ok) })
	for name, value := range map[string]string{"X-Note": "secret\r\nX-Admin: 1", "X Note": "secret"} {
		r, _ := http.NewRequest(http.MethodGet, b.url, nil)
		r.Header[name] = []string{value}
		resp, err := newTransport(t, nil).RoundTrip(r)
		if err == nil {
			_ = resp.Body.Close()
		}
		if err == nil || strings.Contains(err.Error(), "secret") || b.connections.Load() > 0 {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEachOfManyCallersGetsItsOwnReplyOverTLS(t *testing.T) {
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	transport := newTransport(t, roots)
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for n := range 30 {
				body := strings.Repeat(fmt.Sprint(caller, ":", n, ";"), 1+n*n*10)
				if got, err := send(t.Context(), transport, server.URL, []byte(body)); err != nil || got != "200 "+body {
					t.Errorf("sent %.20s, got %.20s, %v", body, got, err)
				}
			}
		})
	}
	callers.Wait()
	// A caller that is dialling takes another's connection if that comes free first, so there are spare ones.
	if connections.Load() > 80 {
		t.Errorf("240 requests made %d connections", connections.Load())
	}
	_, err := send(t.Context(), newTransport(t, x509.NewCertPool()), server.URL, nil)
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); !untrusted {
		t.Errorf("without its authority: %v", err)
	}
}

// corked holds back what is written until it is uncorked, so that two TLS records arrive in one read.
type corked struct {
	net.Conn
	held *bytes.Buffer
}

func (c *corked) Write(b []byte) (int, error) {
	if c.held != nil {
		return c.held.Write(b)
	}
	return c.Conn.Write(b)
}

func TestASecondReplyInsideTLSIsNotTakenForTheNext(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	roots := x509.NewCertPool()
	roots.AddCert(certified.Certificate())
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	go func() {
		for _, replies := range [][]string{{ok, ok}, {"HTTP/1.1 500 X\r\nContent-Length: 0\r\n\r\n"}} {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(t.Context(), func() { _ = conn.Close() })
			socket := &corked{Conn: conn}
			secure := tls.Server(socket, &tls.Config{Certificates: certified.TLS.Certificates})
			_, _ = http.ReadRequest(bufio.NewReader(secure))
			socket.held = new(bytes.Buffer)
			for _, reply := range replies {
				say(secure, reply)
			}
			_, _ = socket.held.WriteTo(conn)
		}
	}()
	transport := newTransport(t, roots)
	got, err := send(t.Context(), transport, "https://"+l.Addr().String(), []byte("an order"))
	if err != nil || got != "200 ok" {
		t.Fatalf("got %q, %v", got, err)
	}
	// If the request is quicker than the stray reply is noticed, it fails.
	got, err = send(t.Context(), transport, "https://"+l.Addr().String(), []byte("another"))
	if err == nil && got != "500 " {
		t.Errorf("the second request got %q", got)
	}
}

func TestIdleConnectionsAreClosedInTime(t *testing.T) {
	t.Parallel()
	closed := make(chan struct{})
	b := newBackend(t, func(_ int64, _ *http.Request, conn net.Conn) bool {
		say(conn, ok)
		_, _ = io.Copy(io.Discard, conn)
		close(closed)
		return false
	})
	transport := newTransport(t, nil)
	if _, err := send(t.Context(), transport, b.url, nil); err != nil {
		t.Fatal(err)
	}
	select {
	case <-closed:
	case <-time.After(time.Minute):
		t.Error("the connection is still open")
	}
}
