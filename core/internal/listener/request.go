package listener

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync"
	"time"
)

// guard refuses the requests that net/http lets pass though their body cannot be trusted, and
// decides whether the connection may take another.
func (p *Port) guard(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := connectionOf(r)
		c.handled.Store(true)
		r.TLS = c.tls
		if isHTTP2(r) {
			c.noteHTTP2()
		}
		if p.isRefusing() || p.callers.anyCrowded() || hasTwoLengths(r, c) {
			w.Header().Set("Connection", "close")
		}
		refused := checkFraming(w, r, c)
		if headerSize(r) > maxHeader {
			refused = &refusal{status: http.StatusRequestHeaderFieldsTooLarge, reason: headerTooLarge}
		}
		if refused != nil {
			rec := startRecording(p.Recorder, w, r)
			defer rec.end()
			closeAfter(rec, r)
			skipBody(rec, r)
			refuse(rec, refused)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// isHTTP2 is false for the preface of HTTP/2 where that is not spoken, which net/http passes on as a request.
func isHTTP2(r *http.Request) bool { return r.ProtoMajor == 2 && r.Method != "PRI" }

func headerSize(r *http.Request) int {
	size := len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return size
}

// hasTwoLengths reports whether a chunked request may have had a Content-Length too. A proxy in front
// may have gone by that, so what follows cannot be trusted to be a request (RFC 9112, section 6.1).
func hasTwoLengths(r *http.Request, c *connection) bool {
	if len(r.TransferEncoding) == 0 {
		return false
	}
	sent := c.sentHeader()
	return sent == nil || sent["Content-Length"] != nil
}

// checkFraming refuses a request whose body net/http would take to be other than the caller meant.
func checkFraming(w http.ResponseWriter, r *http.Request, c *connection) *refusal {
	announced := r.Header["Content-Length"]
	switch {
	case isHTTP2(r):
		if announced != nil && (!isLength(announced, r.ContentLength) || r.ContentLength == 0 && !isEmpty(w, r)) {
			return &refusal{status: http.StatusBadRequest, reason: "the Content-Length is not that of the body"}
		}
	case r.ProtoMajor != 1:
		return &refusal{status: http.StatusHTTPVersionNotSupported, reason: "HTTP/2 is spoken only over TLS"}
	case r.ProtoMinor > 0:
	case c.sentHeader()["Transfer-Encoding"] != nil:
		return &refusal{status: http.StatusBadRequest, reason: "HTTP/1.0 has no Transfer-Encoding; send a Content-Length, or use HTTP/1.1"}
	case announced == nil && (r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch):
		return &refusal{status: http.StatusLengthRequired, reason: "this request needs a Content-Length in HTTP/1.0"}
	}
	return nil
}

func isLength(announced []string, length int64) bool {
	for _, text := range announced {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n != length {
			return false
		}
	}
	return true
}

// isEmpty waits for the end of a stream whose body nobody else would read.
func isEmpty(w http.ResponseWriter, r *http.Request) bool {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(headerTimeout)) // cannot fail in HTTP/2
	return isAtEnd(r.Body)
}

func isAtEnd(body io.Reader) bool {
	n, err := body.Read(make([]byte, 1))
	return n == 0 && errors.Is(err, io.EOF)
}

// closeAfter ends an HTTP/1 connection after this answer. In HTTP/2 only the request's own stream has to end.
func closeAfter(w http.ResponseWriter, r *http.Request) {
	if !isHTTP2(r) {
		w.Header().Set("Connection", "close")
	}
}

// skipBody keeps net/http from waiting for a body that nobody will read before it sends the answer.
// It then keeps the connection only if all of that body has come already.
func skipBody(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now()) // fails only on a closed connection
	}
}

// forMessages adapts each version of HTTP to a handler that runs flows.
func (p *Port) forMessages(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var returned bool
		if isHTTP2(r) {
			returned = p.serveStream(handler, w, r)
		} else {
			returned = p.call(handler, w, r.WithContext(connectionOf(r).ctx))
		}
		if !returned {
			panic(http.ErrAbortHandler) // This is how net/http is told to answer nothing.
		}
	})
}

// call returns false if the handler panicked.
func (p *Port) call(handler http.Handler, w http.ResponseWriter, r *http.Request) (returned bool) {
	defer func() {
		cause := recover()
		if cause != nil {
			p.logger.Error("a request panicked, and its caller gets no answer", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
		}
	}()
	handler.ServeHTTP(w, r)
	return true
}

// serveStream runs the handler of an HTTP/2 request on a goroutine of its own. A caller has its
// answer only when the stream ends, which takes a return to net/http, and a flow may go on after it
// has answered. It returns false if the handler panicked before that.
func (p *Port) serveStream(handler http.Handler, w http.ResponseWriter, r *http.Request) bool {
	if r.ContentLength >= 0 {
		r.Body = &sizedBody{ReadCloser: r.Body, left: r.ContentLength}
	}
	s := &stream{ResponseWriter: w, ended: make(chan bool, 1)}
	p.streams.Add(1)
	go func() {
		defer p.streams.Add(-1)
		s.end(p.call(handler, s, r))
	}()
	return <-s.ended
}

// stream is the ResponseWriter of an HTTP/2 request.
type stream struct {
	http.ResponseWriter
	// ended gets whether the answer is to be sent.
	ended chan bool
	once  sync.Once
}

func (s *stream) end(answered bool) { s.once.Do(func() { s.ended <- answered }) }

// Unwrap serves [http.ResponseController].
func (s *stream) Unwrap() http.ResponseWriter { return s.ResponseWriter }

// sendNow gives the caller an answer that has been written whole, though the handler has more to do.
// The handler must not use w afterwards.
func sendNow(w http.ResponseWriter) {
	s, isStream := w.(*stream)
	if isStream {
		s.end(true)
		return
	}
	_ = http.NewResponseController(w).Flush() // a caller who has gone can be told nothing
}

var errNoEnd = errors.New("the body does not end at its Content-Length")

// sizedBody gives the last bytes of an HTTP/2 body only once the stream has ended there. Whoever
// reads just the announced length would otherwise take the start of a longer body for all of it.
type sizedBody struct {
	io.ReadCloser
	left int64
}

func (b *sizedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.left -= int64(n)
	if err != nil || b.left > 0 {
		return n, err
	}
	if !isAtEnd(b.ReadCloser) {
		return 0, errNoEnd
	}
	return n, io.EOF
}
