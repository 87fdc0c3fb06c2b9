package endpoint

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

const (
	// maxReplyHeader bounds a reply's headers, with those of any 1xx before it.
	maxReplyHeader = 1 << 20
	maxIdlePerHost = 1024
	// idleTimeout is below the 5 s after which common servers close an idle connection, so that a
	// request is rarely written to one that is closing.
	idleTimeout = 4 * time.Second
	// pingAfter is the silence after which an HTTP/2 connection is checked. All requests to a backend
	// share it, so a dead one would fail them all.
	pingAfter = 30 * time.Second
	// streamBuffer bounds what HTTP/2 holds of a reply that is not being read, and so is not counted yet.
	streamBuffer = 1 << 20
)

// Profile is what requests must have in common to share a connection.
type Profile struct {
	// Roots are the authorities that backends are trusted by. Nil stands for the system's.
	Roots *x509.CertPool
	Proxy *Proxy
	// identity is an endpoint's <tls>, or nil.
	identity *identity
	// issuerRoots, if set, are trusted in place of the identity's authorities, and include those.
	issuerRoots *x509.CertPool
}

// Transport is the [http.RoundTripper] of one [Profile]. It speaks HTTP/2 where a backend offers
// that over TLS, and otherwise HTTP/1.1. A request's body must have a length and a GetBody.
//
// It follows no redirect and unpacks nothing. To net/http's Transport it adds:
//   - A request that a backend may have acted on is never sent again, except a GET, HEAD or OPTIONS
//     without a body.
//   - A 2xx is returned only once the whole request has left.
//   - A lack of files or ports in esb itself is an error that wraps budget.ErrBusy.
//   - A proxy's refusal is an error, and no reply.
type Transport struct {
	dialer  *Dialer
	profile Profile
	// negotiating offers HTTP/2, and http1 does not.
	negotiating *http.Transport
	http1       *http.Transport
	// needHTTP1 has as its keys the hosts that have answered HTTP/2 with HTTP_1_1_REQUIRED.
	needHTTP1 sync.Map
}

// NewTransport returns a transport whose connections count against the dialer's limit. Close it after use.
func NewTransport(dialer *Dialer, profile Profile) *Transport {
	t := &Transport{dialer: dialer, profile: profile}
	t.negotiating = t.newHTTPTransport(true)
	t.http1 = t.newHTTPTransport(false)
	dialer.transports.Store(t, nil)
	return t
}

func (t *Transport) newHTTPTransport(offerHTTP2 bool) *http.Transport {
	var protocols []string
	if offerHTTP2 {
		protocols = []string{http2.NextProtoTLS, "http/1.1"}
	}
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return t.dialPlain(ctx, address)
		},
		DialTLSContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return t.dialTLS(ctx, address, protocols)
		},
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: pingAfter, MaxReceiveBufferPerStream: streamBuffer},
		DisableCompression:     true,
		MaxIdleConnsPerHost:    maxIdlePerHost,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxReplyHeader,
	}
	if offerHTTP2 {
		// The copy of HTTP/2 in Go 1.26 sends a request again after PROTOCOL_ERROR. This newer one does
		// so only after REFUSED_STREAM and GOAWAY, which promise that the backend did nothing with it.
		_ = http2.ConfigureTransport(transport) //nolint:staticcheck // It fails only when called twice.
	}
	return transport
}

// Close closes the idle connections. Requests in progress go on.
func (t *Transport) Close() error {
	t.dialer.transports.Delete(t)
	t.closeIdle()
	return nil
}

func (t *Transport) isClosed() bool {
	_, isOpen := t.dialer.transports.Load(t)
	return !isOpen
}

func (t *Transport) closeIdle() {
	t.negotiating.CloseIdleConnections()
	t.http1.CloseIdleConnections()
}

// RoundTrip returns once the reply's headers have come. The request's context bounds its body too.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if hasBody(r) && (r.ContentLength <= 0 || r.GetBody == nil) {
		return nil, errors.New("the request's body is not held in memory")
	}
	proxy := t.profile.Proxy.serverFor(r.URL)
	if proxy.relays(r) {
		var err error
		r, err = proxy.relayed(r)
		if err != nil {
			return nil, err
		}
	}
	for {
		via := t.choose(r)
		x := newExchange(t, r, proxy)
		response, err := x.run(via)
		switch {
		case err == nil:
			return response, nil
		case r.Context().Err() != nil:
			return nil, err
		case via == t.negotiating && requiresHTTP1(err):
			t.needHTTP1.Store(r.URL.Host, nil)
		case !x.metClosedConnection():
			return nil, x.withHint(err)
		}
		r, err = rewound(r)
		if err != nil {
			return nil, err
		}
	}
}

func (t *Transport) choose(r *http.Request) *http.Transport {
	if r.URL.Scheme != "https" {
		return t.http1
	}
	_, refusesHTTP2 := t.needHTTP1.Load(r.URL.Host)
	// Opaque asks for a whole URL in the request line, which HTTP/2 does not have.
	if refusesHTTP2 || r.URL.Opaque != "" {
		return t.http1
	}
	return t.negotiating
}

// requiresHTTP1 reports whether a backend has asked for the request again in HTTP/1.1, as IIS does
// for some paths.
func requiresHTTP1(err error) bool {
	var reset http2.StreamError
	return errors.As(err, &reset) && reset.Code == http2.ErrCodeHTTP11Required
}

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

// rewound returns the request with its body at the start.
func rewound(r *http.Request) (*http.Request, error) {
	if !hasBody(r) {
		return r, nil
	}
	body, err := r.GetBody()
	again := *r
	again.Body = body
	return &again, err
}
