package listener

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"
)

// echo answers with what it was sent, and with the status that the query names.
func echo(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/refuse" {
		skipBody(w, r)
		http.Error(w, "not now", http.StatusServiceUnavailable)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		closeAfter(w, r)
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

// serveOn serves a handler of messages until the test ends.
func serveOn(t testing.TB, l net.Listener, secure *tls.Config, callers *Callers, h http.HandlerFunc) *Port {
	port := newPort("test", l, secure, callers, slog.New(slog.DiscardHandler))
	port.Serve(h, func(err error) { t.Error(err) })
	t.Cleanup(func() { port.Close(t.Context()) })
	return port
}

// listen serves on loopback, with TLS unless secure is nil.
func listen(t testing.TB, secure *tls.Config, h http.HandlerFunc) *Port {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return serveOn(t, l, secure, NewCallers(100), h)
}

// testTLS returns the settings of a server on loopback, and of a client that trusts it.
func testTLS() (server, client *tls.Config) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	roots := x509.NewCertPool()
	roots.AddCert(certified.Certificate())
	return &tls.Config{Certificates: certified.TLS.Certificates}, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}
}

// halfCloser is a connection that can say that it has no more to send.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// dial uses TLS unless secure is nil.
func dial(t testing.TB, port *Port, secure *tls.Config) halfCloser {
	conn, err := net.Dial("tcp", port.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if secure != nil {
		return tls.Client(conn, secure)
	}
	return conn.(*net.TCPConn)
}

// converse sends raw bytes, and returns the status of each answer, and all their bodies.
func converse(conn halfCloser, raw string) (statuses, bodies string) {
	defer conn.Close()
	go func() {
		_, _ = io.WriteString(conn, raw)
		_ = conn.CloseWrite()
	}()
	method, _, _ := strings.Cut(raw, " ")
	for in := bufio.NewReader(conn); ; method = "" {
		resp, err := http.ReadResponse(in, &http.Request{Method: method})
		if err != nil {
			return strings.TrimSpace(statuses), bodies
		}
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		statuses += strconv.Itoa(resp.StatusCode) + " "
		bodies += string(body)
	}
}

const (
	post = "POST / HTTP/1.1\r\nHost: a\r\n"
	next = "GET /next HTTP/1.1\r\nHost: a\r\n\r\n"
)

// conversations gives the statuses of each. A second request shows whether the connection was kept, and in step.
var conversations = map[string]struct{ raw, statuses string }{
	"sized":                  {post + "Content-Length: 2\r\nX-Note: 1\r\nx-note: 2\r\n\r\nhi" + next, "200 200"},
	"chunked with trailer":   {post + "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nSum: 1\r\n\r\n" + next, "200 200"},
	"chunked with a length":  {post + "content-length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n" + next, "200"},
	"the same, pipelined":    {next + post + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n" + next, "200 200"},
	"1.0 sized":              {"POST / HTTP/1.0\r\nContent-Length: 2\r\n\r\nhi", "200"},
	"1.0 with no length":     {"POST / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n" + next, "411"},
	"1.0 chunked":            {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", "400"},
	"1.0 chunked and sized":  {"POST / HTTP/1.0\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", "400"},
	"late preface of HTTP/2": {next + "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "200 505"},
	"headers at the limit":   {post + "X-Note: " + strings.Repeat("a", 63<<10) + "\r\n\r\n", "200"},
	"break after a body":     {post + "Content-Length: 2\r\n\r\nhi\r\n" + next, "200 200"},
	"bare line feeds":        {"GET / HTTP/1.1\nHost: a\n\n" + next, "200 200"},
	"continue":               {post + "Expect: 100-Continue\r\nContent-Length: 2\r\n\r\nhi" + next, "100 200 200"},
	"continue, refused":      {"POST /refuse HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n", "503"},
	"other expectation":      {post + "Expect: much\r\n\r\n" + next, "417"},
	"head":                   {"HEAD / HTTP/1.1\r\nHost: a\r\n\r\n" + next, "200 200"},
	"head, refused":          {"HEAD /refuse HTTP/1.1\r\nHost: a\r\n\r\n" + next, "503 200"},
	"no content":             {"GET /?status=204 HTTP/1.1\r\nHost: a\r\n\r\n" + next, "204 200"},
	"not modified":           {"GET /?status=304 HTTP/1.1\r\nHost: a\r\n\r\n" + next, "304 200"},
	"unnamed status":         {"GET /?status=299 HTTP/1.1\r\nHost: a\r\n\r\n" + next, "299 200"},
	"unsized answer":         {"GET /unsized HTTP/1.1\r\nHost: a\r\n\r\n" + next, "200 200"},
	"line break in a value":  {"GET /?note=a%0D%0AX-Note:b HTTP/1.1\r\nHost: a\r\n\r\n" + next, "200 200"},
	"close":                  {post + "Connection: close\r\n\r\n" + next, "200"},
	"1.0":                    {"GET / HTTP/1.0\r\n\r\n" + next, "200"},
	"1.0 kept":               {"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n" + next, "200 200"},
	"absolute":               {"GET http://b/x HTTP/1.1\r\nHost: a\r\n\r\n" + next, "200 200"},
	"options":                {"OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n" + next, "200 200"},
	"unread body":            {"POST /refuse HTTP/1.1\r\nHost: a\r\nContent-Length: " + strconv.Itoa(len(next)) + "\r\n\r\n" + next + next, "503 200"},
	"cut body":               {post + "Content-Length: 9\r\n\r\nhi", "400"},
	"cut chunks":             {post + "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n", "400"},
	"bad chunk":              {post + "Transfer-Encoding: chunked\r\n\r\nzz\r\n" + next, "400"},
	"two lengths":            {post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nhi" + next, "400"},
	"signed length":          {post + "Content-Length: +2\r\n\r\nhi" + next, "400"},
	"space in a name":        {post + "Content-Length : 2\r\n\r\nhi" + next, "400"},
	"control in a value":     {post + "X-Note: a\x00b\r\n\r\n" + next, "400"},
	"no host":                {"GET / HTTP/1.1\r\n\r\n" + next, "400"},
	"two hosts":              {post + "Host: b\r\n\r\n" + next, "400"},
	"bad host":               {"GET / HTTP/1.1\r\nHost: a b\r\n\r\n" + next, "400"},
	"other version":          {"GET / HTTP/2.0\r\nHost: a\r\n\r\n" + next, "505"},
	"no HTTP":                {"hello\r\n\r\n", "400"},
	"large headers":          {post + "X-Note: " + strings.Repeat("a", 80<<10) + "\r\n\r\n", "431"},
}

func TestEachConversationGetsItsAnswers(t *testing.T) {
	server, client := testTLS()
	plain, secure := listen(t, nil, echo), listen(t, server, echo)
	for name, c := range conversations {
		overTCP, _ := converse(dial(t, plain, nil), c.raw)
		overTLS, _ := converse(dial(t, secure, client), c.raw)
		if overTCP != c.statuses || overTLS != c.statuses {
			t.Errorf("%s: got %q, and over TLS %q; want %q", name, overTCP, overTLS, c.statuses)
		}
	}
}

func TestAChunkedCallerKeepsItsConnectionUntilItAlsoSendsALength(t *testing.T) {
	conn := dial(t, listen(t, nil, echo), nil)
	answers := bufio.NewReader(conn)
	const chunks = "Transfer-Encoding: chunked\r\n\r\n15\r\n\nContent-Length: 9\r\n\n\r\n0\r\n\r\n"
	for _, length := range []string{"", "", "", "Content-Length: 5\r\n"} {
		_, _ = io.WriteString(conn, post+length+chunks)
		answer, err := http.ReadResponse(answers, nil)
		if err != nil {
			t.Fatal(err)
		}
		_ = answer.Body.Close()
		if answer.StatusCode != http.StatusOK || answer.Close != (length != "") {
			t.Fatalf("with %q: status %d, closes %t", length, answer.StatusCode, answer.Close)
		}
	}
}

func TestTheRefusalOfLargeHeadersNamesTheLimit(t *testing.T) {
	server, client := testTLS()
	plain, secure := listen(t, nil, echo), listen(t, server, echo)
	for _, size := range []int{65 << 10, 100 << 10, 8 << 20} {
		for _, conn := range []halfCloser{dial(t, plain, nil), dial(t, secure, client)} {
			status, body := converse(conn, post+"X-Note: "+strings.Repeat("a", size)+"\r\n\r\n")
			if status != "431" || !strings.Contains(body, "64 KiB") {
				t.Errorf("%d bytes by %T: got %s %.80q", size, conn, status, body)
			}
		}
	}
	got := call(http2Client(t, client), secure, "GET", "/"+strings.Repeat("a", 100<<10), "")
	if got != "431 the headers are larger than 64 KiB\n" {
		t.Errorf("in HTTP/2: got %.80q", got)
	}
}

func TestACallerWhoSendsAllBeforeItReadsSeesTheRefusal(t *testing.T) {
	server, client := testTLS()
	for _, conn := range []net.Conn{dial(t, listen(t, nil, echo), nil), dial(t, listen(t, server, echo), client)} {
		const size = 32 << 20
		_, err := fmt.Fprintf(conn, "POST /refuse HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", size, make([]byte, size))
		if err != nil {
			t.Fatalf("%T: %v", conn, err)
		}
		answer, err := io.ReadAll(conn)
		if err != nil || !strings.HasPrefix(string(answer), "HTTP/1.1 503") {
			t.Errorf("%T: got %q, %v", conn, answer, err)
		}
	}
}

func TestPlainHTTPToASecurePortIsToldSo(t *testing.T) {
	status, body := converse(dial(t, listen(t, &tls.Config{}, echo), nil), next)
	if status != "400" || !strings.Contains(body, "HTTPS") {
		t.Errorf("got %s %q", status, body)
	}
}

func panicOnPost(w http.ResponseWriter, r *http.Request) {
	w.WriteHeader(http.StatusAccepted)
	if r.Method == http.MethodPost {
		panic("a fault in a mediator")
	}
}

func TestAPanicAnswersNothingAndSparesTheOthers(t *testing.T) {
	port := listen(t, nil, panicOnPost)
	first, _ := converse(dial(t, port, nil), post+"\r\n")
	second, _ := converse(dial(t, port, nil), next)
	if first != "" || second != "202" {
		t.Errorf("the request that panicked got %q, and the next %q", first, second)
	}
}
