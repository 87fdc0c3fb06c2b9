package endpoint

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/esb/esb/core/internal/flow"
)

// startHTTP2 starts a backend that offers both versions, and returns a transport that trusts it.
func startHTTP2(t *testing.T, server *httptest.Server) *Transport {
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return newTransport(t, roots)
}

func echoProtocol(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprint(w, r.Proto, " ", string(body))
}

func TestMoreRequestsThanABackendHasStreamsAllGoAtOnce(t *testing.T) {
	const requests = 6
	var arrived sync.WaitGroup
	arrived.Add(requests)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait()
		echoProtocol(w, r)
	}))
	server.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 3}
	transport := startHTTP2(t, server)
	var callers sync.WaitGroup
	for n := range requests {
		callers.Go(func() {
			got, err := send(t.Context(), transport, server.URL, fmt.Append(nil, n))
			if err != nil || got != fmt.Sprint("200 HTTP/2.0 ", n) {
				t.Errorf("request %d: got %q, %v", n, got, err)
			}
		})
	}
	callers.Wait()
}

func TestAnEarlyAnswerInHTTP2CountsOnlyIfTheWholeRequestIsTaken(t *testing.T) {
	large := bytes.Repeat([]byte("x"), 8<<20)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/refuses":
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		case "/echoes":
			_ = http.NewResponseController(w).Flush()
			_, _ = io.Copy(w, r.Body)
		}
	}))
	transport := startHTTP2(t, server)
	got, err := send(t.Context(), transport, server.URL+"/ignores", large)
	if err == nil || !strings.Contains(err.Error(), "answered 200 without taking the whole message") {
		t.Errorf("a backend that reads nothing: got %q, %v", got, err)
	}
	got, err = send(t.Context(), transport, server.URL+"/refuses", large)
	if err != nil || got != "413 " {
		t.Errorf("a backend that refuses: got %q, %v", got, err)
	}
	got, err = send(t.Context(), transport, server.URL+"/echoes", large)
	if err != nil || got != "200 "+string(large) {
		t.Errorf("a backend that replies as it reads: got %d bytes, %v", len(got), err)
	}
}

// serveFrames speaks just enough HTTP/2 to let answer deal with each whole request.
func serveFrames(conn io.ReadWriter, answer func(frames *http2.Framer, stream uint32)) {
	_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	frames := http2.NewFramer(conn, conn)
	_ = frames.WriteSettings()
	for {
		frame, err := frames.ReadFrame()
		if err != nil {
			return
		}
		last, isOfRequest := frame.(interface{ StreamEnded() bool })
		if isOfRequest && last.StreamEnded() {
			answer(frames, frame.Header().StreamID)
		}
	}
}

func accept(frames *http2.Framer, stream uint32) {
	answerWith(frames, stream, hpack.HeaderField{Name: ":status", Value: "200"})
}

// answerWith ends a stream with headers alone.
func answerWith(frames *http2.Framer, stream uint32, fields ...hpack.HeaderField) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, field := range fields {
		_ = encoder.WriteField(field)
	}
	_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true})
}

func TestARequestInHTTP2GoesAgainOnlyIfTheBackendSaysThatItDidNothing(t *testing.T) {
	reset := func(code http2.ErrCode) func(*http2.Framer, uint32) {
		return func(frames *http2.Framer, stream uint32) { _ = frames.WriteRSTStream(stream, code) }
	}
	for name, c := range map[string]struct {
		first func(*http2.Framer, uint32)
		// want is empty for an error. requests counts those in HTTP/2.
		want     string
		requests int64
	}{
		"refused stream": {reset(http2.ErrCodeRefusedStream), "200 ", 2},
		"going away":     {func(frames *http2.Framer, _ uint32) { _ = frames.WriteGoAway(0, http2.ErrCodeNo, nil) }, "200 ", 2},
		"wants HTTP/1.1": {reset(http2.ErrCodeHTTP11Required), "200 HTTP/1.1 ", 1},
		"protocol error": {reset(http2.ErrCodeProtocol), "", 1},
		"internal error": {reset(http2.ErrCodeInternal), "", 1},
	} {
		for _, body := range []string{"an order", ""} {
			var requests atomic.Int64
			server := httptest.NewUnstartedServer(http.HandlerFunc(echoProtocol))
			server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
				serveFrames(conn, func(frames *http2.Framer, stream uint32) {
					if requests.Add(1) == 1 {
						c.first(frames, stream)
					} else {
						accept(frames, stream)
					}
				})
			}}
			transport := startHTTP2(t, server)
			got, err := send(t.Context(), transport, server.URL, []byte(body))
			if strings.TrimSuffix(got, body) != c.want || (err != nil) != (c.want == "") || requests.Load() != c.requests {
				t.Errorf("%s, body %q: got %q after %d requests: %v", name, body, got, requests.Load(), err)
			}
			server.CloseClientConnections()
		}
	}
}

func TestAReplyThatCannotHaveABodyHasNoneWhateverLengthItNames(t *testing.T) {
	for method, status := range map[string]string{http.MethodHead: "200", http.MethodGet: "304"} {
		server := httptest.NewUnstartedServer(nil)
		server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			serveFrames(conn, func(frames *http2.Framer, stream uint32) {
				answerWith(frames, stream, hpack.HeaderField{Name: ":status", Value: status}, hpack.HeaderField{Name: "content-length", Value: "42"})
			})
		}}
		transport := startHTTP2(t, server)
		r, _ := http.NewRequestWithContext(t.Context(), method, server.URL, nil)
		response, err := transport.RoundTrip(r)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body != http.NoBody || response.Header.Get("Content-Length") != "42" {
			t.Errorf("%s to %s: the body is a %T, with the headers %v", status, method, response.Body, response.Header)
		}
		_ = response.Body.Close()
		server.CloseClientConnections()
	}
}

func TestAHeaderLeavesWithoutTheSpaceAroundItInHTTP2(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s %q", r.Proto, r.Header["X-Note"])
	}))
	transport := startHTTP2(t, server)
	target, _ := url.Parse(server.URL)
	m := new(flow.Env).NewMessage()
	m.Header = http.Header{"X-Note": {"a", " b c\t"}}
	got, err := do(transport, new(leaf).request(m, http.MethodGet, target, nil).Request)
	if err != nil || got != `200 HTTP/2.0 ["a" "b c"]` || m.Header["X-Note"][1] != " b c\t" {
		t.Errorf("got %s, %v; the message now has %q", got, err, m.Header)
	}
}

func TestWhatFitsTheKernelsBuffersHasNotArrivedYetInHTTP2(t *testing.T) {
	const size = 1 << 20
	for _, hangsUp := range []bool{false, true} {
		server := httptest.NewUnstartedServer(nil)
		server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
			frames := http2.NewFramer(conn, conn)
			_ = frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: size})
			_ = frames.WriteWindowUpdate(0, size)
			for {
				frame, err := frames.ReadFrame()
				if err != nil || frame.Header().Type == http2.FrameHeaders {
					break
				}
			}
			accept(frames, 1)
			time.Sleep(100 * time.Millisecond) // for the write to end
			if !hangsUp {
				_, _ = io.Copy(io.Discard, conn)
			}
		}}
		got, err := send(t.Context(), startHTTP2(t, server), server.URL, make([]byte, size))
		if (err != nil) != hangsUp {
			t.Errorf("hangs up %t: got %q, %v", hangsUp, got, err)
		}
		server.CloseClientConnections()
	}
}

func TestABackendMayHangUpInHTTP2OnceItHasReadAndAnswered(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Connection", "close")
	}))
	transport := startHTTP2(t, server)
	for range 10 {
		got, err := send(t.Context(), transport, server.URL, make([]byte, 4*smallBody))
		if err != nil || got != "200 " {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}
