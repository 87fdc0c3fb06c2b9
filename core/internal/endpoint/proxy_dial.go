package endpoint

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/proxy"
)

// net/http's own support for proxies is not used. It would make the TLS connection to the backend
// itself, where an exchange cannot follow it, and offer the endpoint's certificate to the proxy.

const (
	// tunnelTimeout leaves a proxy the time for a connection of its own.
	tunnelTimeout = 2 * connectTimeout
	// maxTunnelReply bounds the head of the answer to CONNECT.
	maxTunnelReply = 64 << 10
)

// proxyError says that a proxy is down or has refused, so the backend has seen nothing.
type proxyError struct {
	server *proxyServer
	cause  error
}

func (e *proxyError) Error() string { return fmt.Sprintf("the proxy %s: %v", e.server, e.cause) }
func (e *proxyError) Unwrap() error { return e.cause }

// relays reports whether the proxy is sent the request itself. Otherwise it opens a tunnel.
func (s *proxyServer) relays(r *http.Request) bool {
	return s != nil && s.scheme != "socks5" && r.URL.Scheme != "https"
}

// relayed returns a request as a proxy takes it, with the whole URL in its first line. That has the
// address's host, since a Host header from the flow must not choose where the request goes.
func (s *proxyServer) relayed(r *http.Request) (*http.Request, error) {
	host, err := httpguts.PunycodeHostPort(r.URL.Host)
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	if r.URL.Opaque == "" {
		r.URL.Opaque = "//" + host + cmp.Or(r.URL.EscapedPath(), "/")
	}
	if r.Header == nil {
		r.Header = http.Header{}
	}
	s.authorize(r.Header)
	return r, nil
}

func (s *proxyServer) authorize(header http.Header) {
	header.Del("Proxy-Authorization")
	if s.authorization != "" {
		header.Set("Proxy-Authorization", s.authorization)
	}
}

// isProxysRefusal reports whether the answer to a relayed request says that the proxy denied it access.
// Only 407 says so by itself. Squid denies with 403 and Tinyproxy with 401 too, and both sign their answers.
func isProxysRefusal(response *http.Response) bool {
	switch response.StatusCode {
	case http.StatusProxyAuthRequired:
		return true
	case http.StatusUnauthorized, http.StatusForbidden:
		header := response.Header
		return header.Get("X-Squid-Error") != "" || strings.HasPrefix(header.Get("Server"), "tinyproxy")
	}
	return false
}

// refusal describes a proxy's status in esb's own words, since the proxy's may quote the request.
func (s *proxyServer) refusal(status int, to string) error {
	advice := ""
	switch {
	case status == http.StatusProxyAuthRequired && s.user == nil:
		advice = "; put user:password@ in its URL"
	case status == http.StatusProxyAuthRequired, status == http.StatusUnauthorized:
		advice = "; check the user and password in its URL, which esb sends as Basic"
	case status == http.StatusForbidden:
		advice = "; its rules must allow this host and port"
	case status >= http.StatusInternalServerError:
		advice = "; it may be unable to reach the backend"
	}
	return fmt.Errorf("it answered %d %s to %s%s", status, http.StatusText(status), to, advice)
}

// open returns a stream for a request's connection, and the socket below it. The stream leads to the
// backend at address, or to the proxy that relays the request.
func (t *Transport) open(ctx context.Context, address string) (net.Conn, *socket, error) {
	x := exchangeOf(ctx)
	if x.proxy == nil {
		s, err := t.dialer.dial(ctx, address)
		return s, s, err
	}
	s, err := t.dialer.dial(ctx, x.proxy.address)
	if err != nil {
		return nil, nil, &proxyError{x.proxy, err}
	}
	stream, err := t.enterProxy(ctx, x, s, address)
	if err != nil {
		_ = s.Close()
		return nil, nil, &proxyError{x.proxy, err}
	}
	return stream, s, nil
}

func (t *Transport) enterProxy(ctx context.Context, x *exchange, s *socket, address string) (net.Conn, error) {
	var stream net.Conn = s
	if x.proxy.scheme == "https" {
		// An endpoint's <tls> is for its backend, so the proxy is trusted as the server trusts.
		secure, err := handshake(ctx, s, x.proxy.address, &tls.Config{RootCAs: t.profile.Roots, MinVersion: tls.VersionTLS12})
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return nil, fmt.Errorf("%w; esb trusts a proxy through the system's authorities and --ca-file", err)
		}
		if err != nil {
			return nil, err
		}
		stream = secure
	}
	if x.proxy.relays(x.request) {
		return stream, nil
	}
	// The deadlines fail only on a closed socket, as its next use then does.
	_ = s.SetDeadline(time.Now().Add(tunnelTimeout))
	defer func() { _ = s.SetDeadline(time.Time{}) }()
	if x.proxy.scheme == "socks5" {
		return stream, x.proxy.askSOCKS(stream, address)
	}
	return stream, x.proxy.askConnect(stream, address)
}

func (s *proxyServer) askConnect(stream net.Conn, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	omitDefaultUserAgent(request.Header)
	s.authorize(request.Header)
	err := request.Write(stream)
	if err != nil {
		return fmt.Errorf("sending CONNECT: %w", err)
	}
	in := bufio.NewReader(io.LimitReader(stream, maxTunnelReply))
	response, err := http.ReadResponse(in, request) //nolint:bodyclose // Closing it would read from the tunnel.
	switch {
	case err != nil:
		return fmt.Errorf("reading its answer to CONNECT: %w", err)
	case response.StatusCode/100 != 2:
		return s.refusal(response.StatusCode, "CONNECT")
	case in.Buffered() > 0:
		return errors.New("its tunnel leads to something that does not speak TLS")
	}
	return nil
}

func (s *proxyServer) askSOCKS(stream net.Conn, address string) error {
	var auth *proxy.Auth
	if s.user != nil {
		password, _ := s.user.Password()
		auth = &proxy.Auth{User: s.user.Username(), Password: password}
	}
	dialer, err := proxy.SOCKS5("tcp", s.address, auth, opened{stream})
	if err != nil {
		return err
	}
	_, err = dialer.Dial("tcp", address)
	return err
}

// opened is a [proxy.Dialer] for a connection that is open already.
type opened struct{ conn net.Conn }

func (o opened) Dial(_, _ string) (net.Conn, error) { return o.conn, nil }
