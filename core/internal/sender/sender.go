// Package sender carries HTTP/1.1 requests to backends. net/http writes and parses them, but on the
// caller's goroutine: its own Transport hands each request to two others and back, which costs a
// fifth of esb's processor time for a delivered message.
//
// It follows no redirect, uses no proxy and unpacks nothing. It never repeats a request that a
// backend may have acted on, except a GET, HEAD or OPTIONS without a body. It returns a 2xx only
// once the whole request has been written.
package sender

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	connectTimeout   = 10 * time.Second
	handshakeTimeout = 10 * time.Second
)

// Transport is an [http.RoundTripper] for requests whose body is in memory and has a GetBody.
type Transport struct {
	tls  *tls.Config
	idle pool
}

// New returns a transport that trusts roots, or if that is nil the system's.
func New(roots *x509.CertPool) *Transport {
	return &Transport{tls: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
}

// CloseIdleConnections closes those that no request is using.
func (t *Transport) CloseIdleConnections() { t.idle.closeBefore(time.Now().Add(time.Hour)) }

// RoundTrip returns once the reply's headers have come. The request's context bounds its body too.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := check(r); err != nil {
		return nil, err
	}
	to := origin{r.URL.Scheme, r.URL.Host}
	for {
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		c := t.idle.take(to)
		reused := c != nil
		if !reused {
			var err error
			if c, err = t.dial(r.Context(), to); err != nil {
				return nil, err
			}
		}
		response, err := c.exchange(r)
		if err == nil || !reused || !c.mayRepeat(r) {
			return response, err
		}
		// The backend closed a connection that had been idle.
		if r.Body != nil {
			again := *r
			if again.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
			r = &again
		}
	}
}

// check refuses what net/http would write changed, or not at all. A value may be secret.
func check(r *http.Request) error {
	switch {
	case r.URL.Scheme != "http" && r.URL.Scheme != "https":
		return fmt.Errorf("unsupported protocol scheme %q", r.URL.Scheme)
	case r.URL.Hostname() == "":
		return errors.New("the URL has no host")
	case r.Method != "" && !httpguts.ValidHeaderFieldName(r.Method):
		return fmt.Errorf("invalid method %q", r.Method)
	}
	for name, values := range r.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("invalid header field name %q", name)
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return fmt.Errorf("invalid header field value for %q", name)
			}
		}
	}
	return nil
}

func (t *Transport) dial(ctx context.Context, to origin) (*connection, error) {
	ascii, err := httpguts.PunycodeHostPort(to.host)
	if err != nil {
		return nil, err
	}
	u := url.URL{Host: ascii}
	dialer := net.Dialer{Timeout: connectTimeout, KeepAlive: 30 * time.Second}
	// The schemes are names of ports too.
	socket, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), to.scheme)))
	if err != nil {
		return nil, err
	}
	stream := socket
	if to.scheme == "https" {
		config := t.tls.Clone()
		config.ServerName = u.Hostname()
		secure := tls.Client(socket, config)
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		if err := secure.HandshakeContext(ctx); err != nil {
			_ = socket.Close()
			return nil, fmt.Errorf("TLS handshake: %w", err)
		}
		stream = secure
	}
	return newConnection(&t.idle, to, socket.(*net.TCPConn), stream), nil
}
