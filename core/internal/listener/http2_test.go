package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/esb/esb/core/internal/flow"
)

// http2Client speaks nothing else.
func http2Client(t *testing.T, secure *tls.Config) *http.Client {
	transport := &http.Transport{TLSClientConfig: secure, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// call returns the status and the body, or the error.
func call(client *http.Client, port *Port, method, path, body string) string {
	r, _ := http.NewRequest(method, "https://"+port.Addr()+path, strings.NewReader(body))
	answer, err := client.Do(r)
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(answer.StatusCode, " ", string(text))
}

func TestARefusalOrAPanicEndsOnlyItsOwnStream(t *testing.T) {
	server, client := testTLS()
	port := listen(t, server, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/panic":
			panicOnPost(w, r)
		case "/refuse":
			closeAfter(w, r)
			echo(w, r)
		default:
			fmt.Fprint(w, r.Proto, " ", r.TLS != nil, " ", r.RemoteAddr)
		}
	})
	caller := http2Client(t, client)
	before := call(caller, port, "GET", "/", "")
	refused := call(caller, port, "POST", "/refuse", strings.Repeat("x", 8<<20))
	panicked := call(caller, port, "POST", "/panic", "")
	after := call(caller, port, "GET", "/", "")
	if !strings.HasPrefix(before, "200 HTTP/2.0 true") || after != before || refused != "503 not now\n" || !strings.Contains(panicked, "INTERNAL_ERROR") {
		t.Errorf("got in turn %q, %q, %q and %q", before, refused, panicked, after)
	}
}

func TestAnEarlyAnswerEndsItsStreamAndAStopWaitsForTheRestOfItsFlow(t *testing.T) {
	server, client := testTLS()
	var finished atomic.Bool
	var port *Port
	goOn := make(chan struct{})
	port = listen(t, server, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "early")
		sendNow(w)
		<-goOn
		waitUntil(context.Background(), func() bool { return len(port.callers.of(port)) == 0 })
		finished.Store(true)
	})
	got := call(http2Client(t, client), port, "GET", "/", "")
	close(goOn)
	port.Close(t.Context())
	if got != "200 early" || !finished.Load() {
		t.Errorf("got %q; the flow had finished: %t", got, finished.Load())
	}
}

// frameCaller writes the frames of HTTP/2 itself, for what no library would send.
type frameCaller struct{ *http2.Framer }

func dialFrames(t *testing.T, port *Port, secure *tls.Config) frameCaller {
	secure.NextProtos = []string{"h2"}
	conn := dial(t, port, secure)
	_, _ = io.WriteString(conn, http2.ClientPreface)
	c := frameCaller{http2.NewFramer(conn, conn)}
	c.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_ = c.WriteSettings()
	return c
}

func (c frameCaller) post(stream uint32, length string, ended bool) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, field := range [][2]string{{":method", "POST"}, {":scheme", "https"}, {":authority", "a"}, {":path", "/"}, {"content-length", length}} {
		_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true})
	}
	_ = c.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndStream: ended, EndHeaders: true})
}

// sync returns once the server has dealt with all that was sent, or has closed the connection.
func (c frameCaller) sync() {
	_ = c.WritePing(false, [8]byte{})
	for {
		frame, err := c.ReadFrame()
		if err != nil || frame.Header().Type == http2.FramePing || frame.Header().Type == http2.FrameGoAway {
			return
		}
	}
}

func TestABodyThatDiffersFromItsContentLengthIsNeverTaken(t *testing.T) {
	server, client := testTLS()
	for _, c := range []struct {
		length string
		frames []string
		taken  bool
	}{{"4", []string{"ab", "cd"}, true}, {"0", nil, true}, {"4", nil, false}, {"four", []string{"abcd"}, false},
		{"0", []string{"ab"}, false}, {"2", []string{"ab", "cd"}, false}, {"9", []string{"ab"}, false}} {
		var taken atomic.Bool
		port := listen(t, server, func(_ http.ResponseWriter, r *http.Request) {
			_, err := io.ReadFull(r.Body, make([]byte, r.ContentLength))
			taken.Store(err == nil)
		})
		caller := dialFrames(t, port, client)
		caller.post(1, c.length, c.frames == nil)
		for i, data := range c.frames {
			caller.sync()
			_ = caller.WriteData(1, i == len(c.frames)-1, []byte(data))
		}
		caller.sync()
		waitUntil(t.Context(), func() bool { return taken.Load() || !c.taken && port.streams.Load() == 0 })
		if taken.Load() != c.taken {
			t.Errorf("%+v does not hold", c)
		}
	}
}

func TestACallerThatResetsItsStreamsStopsTheirFlowsAndStartsNoMoreThanTheLimit(t *testing.T) {
	server, client := testTLS()
	var started, stopped atomic.Int64
	port := listen(t, server, func(_ http.ResponseWriter, r *http.Request) {
		started.Add(1)
		<-r.Context().Done()
		stopped.Add(1)
		<-t.Context().Done() // as a flow that has stored something goes on
	})
	caller := dialFrames(t, port, client)
	for n := range uint32(3 * maxStreams) {
		caller.post(2*n+1, "0", true)
		_ = caller.WriteRSTStream(2*n+1, http2.ErrCodeCancel)
	}
	caller.sync()
	waitUntil(t.Context(), func() bool { return stopped.Load() >= maxStreams })
	if started.Load() != maxStreams {
		t.Errorf("%d flows were started", started.Load())
	}
}

func TestAFrameOfOneByteDoesNotHoldUpItsConnection(t *testing.T) {
	server, client := testTLS()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Hour) }) // lets every goroutine see its connection end
		pipes := NewPipeListener()
		serveOn(t, pipes, server, NewCallers(1), echo)
		caller := http2Client(t, client)
		caller.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) { return pipes.Dial(), nil }
		began := time.Now()
		answer, err := caller.Post("https://127.0.0.1/", "text/plain", strings.NewReader("1"))
		if err != nil {
			t.Fatal(err)
		}
		_ = answer.Body.Close()
		if answer.StatusCode != http.StatusOK || time.Since(began) != 0 {
			t.Errorf("got %d after %v", answer.StatusCode, time.Since(began))
		}
	})
}

func TestAnAnswersHeaderLeavesWithoutTheSpaceAroundIt(t *testing.T) {
	server, client := testTLS()
	port := listen(t, server, func(w http.ResponseWriter, _ *http.Request) {
		respond(w, &flow.Answer{Status: http.StatusOK, Header: http.Header{"X-Note": {"\n a\nb\t"}}})
	})
	answer, err := http2Client(t, client).Get("https://" + port.Addr())
	if err != nil {
		t.Fatal(err)
	}
	_ = answer.Body.Close()
	if answer.Header.Get("X-Note") != "a b" {
		t.Errorf("got %q", answer.Header["X-Note"])
	}
}
