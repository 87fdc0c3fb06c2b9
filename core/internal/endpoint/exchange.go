package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

var errNotResent = fmt.Errorf("the backend may have the message, so it was not sent again: %w", io.ErrUnexpectedEOF)

// exchange follows one request through net/http's Transport, by the hooks of httptrace.
type exchange struct {
	transport *Transport
	request   *http.Request
	// proxy is nil for a backend that is reached directly.
	proxy *proxyServer
	trace httptrace.ClientTrace
	ctx   context.Context
	// cancel is nil unless net/http might send the request again when it should not.
	cancel context.CancelCauseFunc
	// awaitsFile is set while the request's dial waits for the dialer's limit.
	awaitsFile atomic.Bool
	// askedForCertificate is set if a backend did so in the request's own dial, until it is known to be content.
	askedForCertificate atomic.Bool
	// current is nil until the request has a connection, and is replaced if net/http tries another.
	current atomic.Pointer[transfer]
}

// transfer is a request's passage over one connection.
type transfer struct {
	// conn is nil for HTTP/2, and shared is nil for HTTP/1.1.
	conn   *connection
	shared *socket
	reused bool
	// length is that of the request's body.
	length int64

	// written is closed once all of the request has been written, or writeErr says why not.
	written  chan struct{}
	writeErr error
	once     sync.Once
	// end is how much the shared socket had been given when the request's write ended.
	end atomic.Int64
	// begun says that an HTTP/1.1 connection has taken at least a byte.
	begun atomic.Bool
	// failure is why esb itself ended an HTTP/1.1 connection.
	failure atomic.Pointer[error]
}

func (t *transfer) endWrite(err error) {
	t.once.Do(func() {
		t.writeErr = err
		close(t.written)
	})
}

func (t *transfer) writeHasEnded() bool {
	select {
	case <-t.written:
		return true
	default:
		return false
	}
}

// exchangeKey finds a dial's exchange in its context.
type exchangeKey struct{}

func exchangeOf(dial context.Context) *exchange { return dial.Value(exchangeKey{}).(*exchange) }

func newExchange(t *Transport, r *http.Request, proxy *proxyServer) *exchange {
	x := &exchange{transport: t, request: r, proxy: proxy}
	x.trace = httptrace.ClientTrace{GetConn: x.wantsConn, GotConn: x.gotConn, GotFirstResponseByte: x.gotReply}
	if r.URL.Scheme == "https" {
		x.trace.WroteRequest = x.wroteRequest
	}
	ctx := context.WithValue(r.Context(), exchangeKey{}, x)
	x.ctx = httptrace.WithClientTrace(ctx, &x.trace)
	if isReplayable(r) && !isHarmless(r) {
		x.ctx, x.cancel = context.WithCancelCause(x.ctx)
	}
	return x
}

func (x *exchange) run(via *http.Transport) (*http.Response, error) {
	response, err := via.RoundTrip(x.request.WithContext(x.ctx))
	if err == nil {
		err = x.checkReply(response)
		if err != nil {
			_ = response.Body.Close()
		}
	}
	if err != nil {
		return nil, x.explain(err)
	}
	if isHeadOnly(x.request.Method, response.StatusCode) {
		_ = response.Body.Close()
		response.Body = http.NoBody
	}
	return response, nil
}

// isHeadOnly reports whether a reply has no body, whatever its Content-Length. net/http gives one all
// the same: in HTTP/2 one that seems cut short, and after a 101 the connection, with no time-out.
func isHeadOnly(method string, status int) bool {
	switch status {
	case http.StatusSwitchingProtocols, http.StatusNoContent, http.StatusNotModified:
		return true
	}
	return method == http.MethodHead
}

// explain returns the cause of an error that net/http knows only the effect of.
func (x *exchange) explain(err error) error {
	t := x.current.Load()
	if t == nil && x.awaitsFile.Load() {
		return x.transport.dialer.errFull
	}
	if t != nil && t.failure.Load() != nil {
		return *t.failure.Load()
	}
	return cmp.Or(x.request.Context().Err(), context.Cause(x.ctx), err)
}

func (x *exchange) wantsConn(string) {
	x.refuseResend()
	last := x.current.Load()
	if last != nil && last.conn != nil && !last.begun.Load() {
		// Nothing came of it, so any error from here on is about getting another connection.
		x.current.Store(nil)
	}
}

// refuseResend cancels a request that net/http is about to send a second time, unless that is safe.
func (x *exchange) refuseResend() {
	last := x.current.Load()
	if x.cancel != nil && last != nil && last.begun.Load() {
		x.cancel(errNotResent)
	}
}

// isReplayable reports whether net/http, by its documentation, sends a request again when its connection drops.
func isReplayable(r *http.Request) bool {
	_, hasKey := r.Header["Idempotency-Key"]
	_, hasOldKey := r.Header["X-Idempotency-Key"]
	return hasKey || hasOldKey || isReading(r.Method) || r.Method == http.MethodOptions || r.Method == http.MethodTrace
}

func isHarmless(r *http.Request) bool {
	return !hasBody(r) && (isReading(r.Method) || r.Method == http.MethodOptions)
}

func (x *exchange) gotConn(info httptrace.GotConnInfo) {
	x.refuseResend()
	conn, _ := info.Conn.(*connection)
	t := &transfer{conn: conn, reused: info.Reused, length: x.request.ContentLength, written: make(chan struct{})}
	secure, isHTTP2 := info.Conn.(*tls.Conn)
	if isHTTP2 {
		t.shared = socketBelow(secure)
	}
	cancelled := x.ctx.Err() != nil
	if !cancelled {
		x.current.Store(t)
	}
	if conn == nil {
		return
	}
	conn.begin(t)
	// Over HTTP/1.1, net/http starts to write before it looks at the context.
	if cancelled || info.Reused && !conn.isFit(info.IdleTime) {
		conn.discard()
	}
}

// metClosedConnection reports whether the request failed on an old connection that took none of it.
func (x *exchange) metClosedConnection() bool {
	t := x.current.Load()
	return t != nil && t.conn != nil && t.reused && t.conn.socket.isClosed() && !t.begun.Load() && t.failure.Load() == nil
}

// wroteRequest serves HTTP/2. Over HTTP/1.1 it is called while the last bytes are still in a buffer.
func (x *exchange) wroteRequest(info httptrace.WroteRequestInfo) {
	t := x.current.Load()
	if t != nil && t.conn == nil {
		t.end.Store(t.shared.sent.Load())
		t.endWrite(info.Err)
	}
}

func (x *exchange) gotReply() {
	x.askedForCertificate.Store(false)
	t := x.current.Load()
	if t != nil && t.conn != nil {
		t.conn.checkReplyIsNew()
	}
}

func (x *exchange) checkReply(response *http.Response) error {
	t := x.current.Load()
	switch {
	case t == nil:
		return errUnasked
	case t.failure.Load() != nil:
		return *t.failure.Load()
	case x.proxy.relays(x.request) && isProxysRefusal(response):
		return &proxyError{x.proxy, x.proxy.refusal(response.StatusCode, "the request")}
	case t.conn != nil:
		t.conn.finishReply(response)
		return nil
	case response.StatusCode/100 != 2 || !hasBody(x.request):
		return nil
	}
	if !t.writeHasEnded() {
		response.Body = readAhead(response.Body, t.length+maxReplyHeader)
	}
	select {
	case <-t.written:
	case <-x.ctx.Done():
		return context.Cause(x.ctx)
	}
	err := t.writeErr
	if err == nil && t.length > smallBody {
		// The margin is for frames that followed the request, which a backend that has it need not wait for.
		err = t.shared.awaitArrival(x.ctx, t.end.Load()-smallBody)
	}
	if err != nil {
		return notWhole(response.StatusCode, err)
	}
	return nil
}

func notWhole(status int, cause error) error {
	return fmt.Errorf("it answered %d without taking the whole message: %w", status, cause)
}

// bufferedBody is an HTTP/2 reply whose start is being read into memory.
type bufferedBody struct {
	io.ReadCloser
	done  chan struct{}
	start bytes.Buffer
	// err is nil if more may follow start.
	err error
}

// readAhead keeps a backend that replies as it reads from blocking, and so from reading no further.
func readAhead(body io.ReadCloser, limit int64) io.ReadCloser {
	b := &bufferedBody{ReadCloser: body, done: make(chan struct{})}
	go func() {
		_, b.err = io.CopyN(&b.start, body, limit)
		close(b.done)
	}()
	return b
}

func (b *bufferedBody) Read(p []byte) (int, error) {
	<-b.done
	switch {
	case b.start.Len() > 0:
		return b.start.Read(p)
	case b.err != nil:
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}
