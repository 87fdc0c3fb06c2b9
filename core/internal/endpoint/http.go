package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"syscall"
	"time"

	"github.com/esb/esb/core/internal/budget"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/units"
)

// drainLimit is how much of an unwanted body is read so that its connection can be used again.
const drainLimit = 64 << 10

// NewTransport returns the transport for all endpoints. It follows no redirect, uses no proxy and
// unpacks nothing. Nil roots means the system's.
func NewTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		DialContext:            (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    10 * time.Second,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    1024,
		MaxResponseHeaderBytes: 1 << 20,
		// Below the 5 s after which common servers close an idle connection, so that a request is
		// rarely written to one that is closing.
		IdleConnTimeout: 4 * time.Second,
	}
}

func (l *leaf) roundTrip(ctx context.Context, m *flow.Message, target *url.URL, call flow.Call) (*flow.Reply, *flow.Fault) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	response, err := m.Transport.RoundTrip(l.request(m, target).WithContext(ctx))
	if err != nil {
		return nil, l.transportFault(ctx, err)
	}
	defer response.Body.Close()
	flow.RemoveConnectionHeaders(response.Header)
	reply := &flow.Reply{Status: response.StatusCode, Header: response.Header}
	accepted := call.Accept == nil || call.Accept(reply.Status)
	switch {
	case response.Body == http.NoBody:
	case accepted && call.Discard:
		// The status has decided, so a body that never ends must not hold up the next message.
		defer time.AfterFunc(time.Second, cancel).Stop()
		_, _ = io.CopyN(io.Discard, response.Body, drainLimit)
	default:
		reply.Body, reply.Cut = m.Replies.Read(ctx, response.Body, response.ContentLength, m.ReplyHold())
		if errors.Is(reply.Cut, budget.ErrTooLarge) {
			reply.Cut = fmt.Errorf("the reply is larger than --max-body (%s)", units.Size(m.Replies.MaxBody()))
		}
	}
	if !accepted {
		fault := flow.Faultf(reply.Status, "answered %d %s", reply.Status, http.StatusText(reply.Status))
		fault.Reply = reply
		return nil, fault
	}
	if reply.Cut != nil && !call.Attempt {
		if ctx.Err() != nil {
			return nil, l.transportFault(ctx, reply.Cut)
		}
		return nil, flow.Faultf(flow.CodeReceiveFailed, "reading the reply: %w", reply.Cut)
	}
	return reply, nil
}

func (l *leaf) request(m *flow.Message, target *url.URL) *http.Request {
	r := &http.Request{
		Method: cmp.Or(l.method, m.Method, http.MethodPost),
		URL:    target,
		Host:   m.Text(flow.Axis2, flow.HostHeader),
		Header: make(http.Header, len(m.Header)+3),
		Close:  m.Flag(flow.Axis2, flow.NoKeepAlive),
	}
	m.WriteHeaders(r.Header)
	if r.Header["User-Agent"] == nil {
		r.Header["User-Agent"] = nil // or net/http adds its own
	}
	if m.Attempt > 0 || r.Header["ESB-Message-Id"] == nil { //nolint:staticcheck // the spelling is deliberate
		r.Header["ESB-Message-Id"] = []string{m.HandOffID()}
	}
	if m.Attempt > 0 {
		r.Header["ESB-Attempt"] = []string{strconv.Itoa(m.Attempt)}
	}
	if target.User != nil {
		password, _ := target.User.Password()
		r.SetBasicAuth(target.User.Username(), password)
	}
	reading := r.Method == http.MethodGet || r.Method == http.MethodHead
	body := m.Body()
	// A GET that came with a body keeps it. One that the endpoint made of another request has none.
	if len(body) == 0 || m.Flag(flow.Axis2, flow.NoEntityBody) || reading && (l.method != "" || m.Response) {
		return r
	}
	r.ContentLength, r.Body = int64(len(body)), io.NopCloser(bytes.NewReader(body))
	// With GetBody, net/http retries a request of which it wrote nothing. It would also repeat, unseen,
	// one that it takes for idempotent.
	if !reading && r.Method != http.MethodOptions && r.Header["Idempotency-Key"] == nil && r.Header["X-Idempotency-Key"] == nil {
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	}
	return r
}

func (l *leaf) transportFault(ctx context.Context, err error) *flow.Fault {
	op, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return flow.Faultf(flow.CodeTimeout, "no answer within %s", l.timeout)
	case op != nil && op.Op == "dial" && op.Timeout():
		return flow.Faultf(flow.CodeConnectTimeout, "%w", err)
	case op != nil && op.Op == "dial":
		return flow.Faultf(flow.CodeConnectFailed, "%w", err)
	case untrusted:
		return flow.Faultf(flow.CodeSendFailed, "%w; pass its authority's certificate with --ca-file", err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return flow.Faultf(flow.CodeConnectionClosed, "the connection closed before an answer: %w", err)
	}
	return flow.Faultf(flow.CodeSendFailed, "%w", err)
}
