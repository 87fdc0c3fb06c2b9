package receiver

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var limits = Limits{Connections: 100, HeaderBytes: 1 << 10, Header: 10 * time.Second, Idle: 2 * time.Minute, Body: 30 * time.Second}

// echo answers with what it was sent, and with the status that the query names.
func echo(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/refuse" {
		http.Error(w, "not now", http.StatusServiceUnavailable)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		w.Header().Set("Connection", "close")
		http.Error(w, "cut", http.StatusBadRequest)
		return
	}
	text := fmt.Sprintf("%s %s %s %q %q", r.Method, r.Host, r.RequestURI, r.Header["X-Note"], body)
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("X-Note", r.URL.Query().Get("note"))
	if r.URL.Path != "/unsized" {
		w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	}
	if status, _ := strconv.Atoi(r.URL.Query().Get("status")); status >= 200 && status < 600 {
		w.WriteHeader(status)
	}
	_, _ = io.WriteString(w, text)
}

func listen(t testing.TB, serve func(net.Listener) error) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	go func() { _ = serve(l) }()
	return l
}

func newServer(h http.HandlerFunc) *Server {
	return &Server{Handler: h, Limits: limits, Logger: slog.New(slog.DiscardHandler)}
}

func dial(t testing.TB, l net.Listener) *net.TCPConn {
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn.(*net.TCPConn)
}

// converse sends raw bytes, and describes each answer. A refusal is described by its status alone.
func converse(t testing.TB, l net.Listener, raw string) (answers []string) {
	conn := dial(t, l)
	defer conn.Close()
	go func() {
		_, _ = io.WriteString(conn, raw)
		_ = conn.CloseWrite()
	}()
	method, _, _ := strings.Cut(raw, " ")
	for in := bufio.NewReader(conn); ; method = "" {
		resp, err := http.ReadResponse(in, &http.Request{Method: method})
		if err != nil {
			return answers
		}
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		text := strconv.Itoa(resp.StatusCode)
		if resp.StatusCode >= 200 && resp.StatusCode < 400 {
			text += fmt.Sprintf(" %s length=%d close=%t dated=%t note=%q %s", resp.Proto, resp.ContentLength, resp.Close, resp.Header.Get("Date") != "", resp.Header["X-Note"], body)
		}
		answers = append(answers, text)
	}
}

const (
	post = "POST / HTTP/1.1\r\nHost: a\r\n"
	next = "GET /next HTTP/1.1\r\nHost: a\r\n\r\n"
)

// conversations gives the statuses of each. A second request shows whether the connection was kept, and in step.
var conversations = map[string]struct{ raw, statuses string }{
	"sized":                 {post + "Content-Length: 2\r\nX-Note: 1\r\nx-note: 2\r\n\r\nhi" + next, "200 200"},
	"chunked with trailer":  {post + "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nSum: 1\r\n\r\n" + next, "200 200"},
	"chunked beats length":  {post + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n" + next, "200 200"},
	"break after a body":    {post + "Content-Length: 2\r\n\r\nhi\r\n" + next, "200 200"},
	"bare line feeds":       {"GET / HTTP/1.1\nHost: a\n\n" + next, "200 200"},
	"continue":              {post + "Expect: 100-Continue\r\nContent-Length: 2\r\n\r\nhi" + next, "100 200 200"},
	"continue, refused":     {"POST /refuse HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n", "503"},
	"other expectation":     {post + "Expect: much\r\n\r\n" + next, "417"},
	"head":                  {"HEAD / HTTP/1.1\r\nHost: a\r\n\r\n" + next, "200 200"},
	"head, refused":         {"HEAD /refuse HTTP/1.1\r\nHost: a\r\n\r\n" + next, "503 200"},
	"no content":            {"GET /?status=204 HTTP/1.1\r\nHost: a\r\n\r\n" + next, "204 200"},
	"not modified":          {"GET /?status=304 HTTP/1.1\r\nHost: a\r\n\r\n" + next, "304 200"},
	"unnamed status":        {"GET /?status=299 HTTP/1.1\r\nHost: a\r\n\r\n" + next, "299 200"},
	"unsized answer":        {"GET /unsized HTTP/1.1\r\nHost: a\r\n\r\n" + next, "200 200"},
	"line break in a value": {"GET /?note=a%0D%0AX-Note:b HTTP/1.1\r\nHost: a\r\n\r\n" + next, "200 200"},
	"close":                 {post + "Connection: close\r\n\r\n" + next, "200"},
	"1.0":                   {"GET / HTTP/1.0\r\n\r\n" + next, "200"},
	"1.0 kept":              {"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n" + next, "200 200"},
	"absolute":              {"GET http://b/x HTTP/1.1\r\nHost: a\r\n\r\n" + next, "200 200"},
	"options":               {"OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n" + next, "200 200"},
	"unread body":           {"POST /refuse HTTP/1.1\r\nHost: a\r\nContent-Length: " + strconv.Itoa(len(next)) + "\r\n\r\n" + next + next, "503 200"},
	"cut body":              {post + "Content-Length: 9\r\n\r\nhi", "400"},
	"cut chunks":            {post + "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n", "400"},
	"bad chunk":             {post + "Transfer-Encoding: chunked\r\n\r\nzz\r\n" + next, "400"},
	"two lengths":           {post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nhi" + next, "400"},
	"signed length":         {post + "Content-Length: +2\r\n\r\nhi" + next, "400"},
	"space in a name":       {post + "Content-Length : 2\r\n\r\nhi" + next, "400"},
	"control in a value":    {post + "X-Note: a\x00b\r\n\r\n" + next, "400"},
	"no host":               {"GET / HTTP/1.1\r\n\r\n" + next, "400"},
	"two hosts":             {post + "Host: b\r\n\r\n" + next, "400"},
	"bad host":              {"GET / HTTP/1.1\r\nHost: a b\r\n\r\n" + next, "400"},
	"other version":         {"GET / HTTP/2.0\r\nHost: a\r\n\r\n" + next, "505"},
	"no HTTP":               {"hello\r\n\r\n", "400"},
	"large headers":         {post + "X-Note: " + strings.Repeat("a", 20<<10) + "\r\n\r\n", "431"},
}

func TestConversationsGoAsWithNetHTTP(t *testing.T) {
	ours := listen(t, newServer(echo).Serve)
	theirs := listen(t, (&http.Server{Handler: http.HandlerFunc(echo), MaxHeaderBytes: limits.HeaderBytes, ErrorLog: log.New(io.Discard, "", 0)}).Serve)
	for name, c := range conversations {
		got, want := converse(t, ours, c.raw), converse(t, theirs, c.raw)
		var statuses []string
		for _, answer := range got {
			statuses = append(statuses, answer[:3])
		}
		if strings.Join(statuses, " ") != c.statuses || fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			t.Errorf("%s: want %s\n     got %q\nnet/http %q", name, c.statuses, got, want)
		}
	}
}

// FuzzOnlyWhatWasSentIsServed wants each body that a handler reads whole to be one that net/http's parser finds in turn.
func FuzzOnlyWhatWasSentIsServed(f *testing.F) {
	for _, c := range conversations {
		f.Add(c.raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		in := bufio.NewReader(strings.NewReader(raw))
		s := newServer(func(w http.ResponseWriter, r *http.Request) {
			var want *http.Request
			for want == nil || want.Method == http.MethodOptions && want.RequestURI == "*" {
				if want != nil {
					_ = want.Body.Close()
				}
				for first, _ := in.Peek(1); string(first) == "\r" || string(first) == "\n"; first, _ = in.Peek(1) {
					_, _ = in.Discard(1)
				}
				var err error
				if want, err = http.ReadRequest(in); err != nil {
					t.Errorf("served %s %s, where the input has %v", r.Method, r.RequestURI, err)
					return
				}
			}
			wanted, wantErr := io.ReadAll(want.Body)
			if r.URL.Path == "/refuse" {
				return
			}
			if body, err := io.ReadAll(r.Body); r.RequestURI != want.RequestURI || err == nil && (wantErr != nil || string(body) != string(wanted)) {
				t.Errorf("served %s %q, want %s %q", r.RequestURI, body, want.RequestURI, wanted)
			}
		})
		newConnection(s, script{Reader: strings.NewReader(raw)}).serve()
	})
}

// script is a connection that says its lines and hears nothing.
type script struct {
	net.Conn
	io.Reader
}

func (s script) Read(b []byte) (int, error)     { return s.Reader.Read(b) }
func (script) Write(b []byte) (int, error)      { return len(b), nil }
func (script) Close() error                     { return nil }
func (script) LocalAddr() net.Addr              { return nil }
func (script) SetReadDeadline(time.Time) error  { return nil }
func (script) SetWriteDeadline(time.Time) error { return nil }

func TestACallerWhoSendsAllBeforeItReadsSeesTheRefusal(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	for _, secure := range []*tls.Config{nil, {Certificates: certified.TLS.Certificates}} {
		s := newServer(echo)
		s.TLS = secure
		var conn net.Conn = dial(t, listen(t, s.Serve))
		if secure != nil {
			config := certified.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
			config.ServerName = "127.0.0.1"
			conn = tls.Client(conn, config)
		}
		const size = 32 << 20
		if _, err := fmt.Fprintf(conn, "POST /refuse HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", size, make([]byte, size)); err != nil {
			t.Fatalf("TLS %t: %v", secure != nil, err)
		}
		if answer, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(answer), "HTTP/1.1 503") {
			t.Errorf("TLS %t: got %q, %v", secure != nil, answer, err)
		}
	}
}

func TestPlainHTTPToASecurePortIsToldSo(t *testing.T) {
	s := newServer(echo)
	s.TLS = &tls.Config{}
	if got := converse(t, listen(t, s.Serve), next); len(got) != 1 || got[0] != "400" {
		t.Errorf("got %q", got)
	}
}

func TestAPanicAnswersNothingAndSparesTheOthers(t *testing.T) {
	l := listen(t, newServer(func(w http.ResponseWriter, r *http.Request) {
		if w.WriteHeader(http.StatusAccepted); r.Method == http.MethodPost {
			panic("a fault in a mediator")
		}
	}).Serve)
	if got := converse(t, l, post+"\r\n"); got != nil {
		t.Errorf("the request that panicked got %q", got)
	}
	if got := converse(t, l, next); len(got) != 1 {
		t.Errorf("the next got %q", got)
	}
}

// pipe serves one connection in memory, for tests with a fake clock. Closed is closed with it.
func pipe(s *Server) (caller net.Conn, closed chan struct{}) {
	caller, socket := net.Pipe()
	c, closed := newConnection(s, socket), make(chan struct{})
	s.enlist(c)
	go func() {
		c.serve()
		s.delist(c)
		close(closed)
	}()
	return caller, closed
}

func TestASilentCallerIsLetGo(t *testing.T) {
	for name, c := range map[string]struct {
		sent  string
		reads bool
		after time.Duration
	}{
		"never speaks":      {"", true, limits.Header},
		"half a head":       {post, true, limits.Header},
		"half a body":       {post + "Content-Length: 9\r\n\r\nhi", true, limits.Header + limits.Body},
		"idle":              {next, true, limits.Idle},
		"takes no answer":   {next, false, limits.Body},
		"takes no continue": {post + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n", false, limits.Body},
	} {
		synctest.Test(t, func(t *testing.T) {
			caller, closed := pipe(newServer(echo))
			began := time.Now()
			if c.sent != "" {
				_, _ = io.WriteString(caller, c.sent)
			}
			if c.reads {
				go func() { _, _ = io.Copy(io.Discard, caller) }()
			}
			<-closed
			if took := time.Since(began); took < c.after || took > c.after+lingerSilence {
				t.Errorf("%s: closed after %v, want %v", name, took, c.after)
			}
		})
	}
}

func TestAStopAnswersTheRequestsInProgressAndWaitsForNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			w.WriteHeader(http.StatusAccepted)
		})
		pipe(s)
		busy, _ := pipe(s)
		_, _ = io.WriteString(busy, next)
		synctest.Wait()
		began, stopped := time.Now(), make(chan error)
		go func() { stopped <- s.Shutdown(t.Context()) }()
		if answer, _ := io.ReadAll(busy); !strings.HasPrefix(string(answer), "HTTP/1.1 202") || !strings.Contains(string(answer), "Connection: close") {
			t.Errorf("got %q", answer)
		}
		if err := <-stopped; err != nil || time.Since(began) > time.Second+lastCall {
			t.Errorf("stopped after %v with %v", time.Since(began), err)
		}
	})
}

func TestAStopServesARequestThatIsOnItsWay(t *testing.T) {
	for _, c := range []struct {
		used, answered bool
		after          time.Duration
	}{{false, true, 900 * time.Millisecond}, {false, false, 1100 * time.Millisecond}, {true, true, 40 * time.Millisecond}, {true, false, 60 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(echo)
			caller, closed := pipe(s)
			ask := func() bool {
				_, _ = io.WriteString(caller, next)
				n, _ := caller.Read(make([]byte, 4096))
				return n > 0
			}
			if c.used {
				ask()
			}
			synctest.Wait()
			go func() { _ = s.Shutdown(t.Context()) }()
			if time.Sleep(c.after); ask() != c.answered {
				t.Errorf("%+v does not hold", c)
			}
			<-closed
		})
	}
}

func TestARequestThatOutlastsTheStopGetsNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Hour) })
		caller, closed := pipe(s)
		_, _ = io.WriteString(caller, next)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := s.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Shutdown gave %v", err)
		}
		_ = s.Close()
		if answer, _ := io.ReadAll(caller); len(answer) > 0 {
			t.Errorf("got %q", answer)
		}
		<-closed
	})
}

func TestAConnectionBeyondTheLimitWaitsItsTurn(t *testing.T) {
	served := make(chan string, 2)
	s := newServer(func(_ http.ResponseWriter, r *http.Request) { served <- r.Method })
	s.Limits.Connections = 1
	l := listen(t, s.Serve)
	first := dial(t, l)
	_, _ = io.WriteString(dial(t, l), next)
	_, _ = io.WriteString(first, post+"\r\n"+post+"Connection: close\r\n\r\n")
	_ = first.CloseWrite()
	if order := <-served + <-served + <-served; order != "POSTPOSTGET" {
		t.Errorf("served %s", order)
	}
}
