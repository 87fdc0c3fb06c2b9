package endpoint

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/test/certtest"
)

const proxyUser, proxyPassword = "esb", "pr0xy/pass word"

// testProxy is a forward proxy on loopback that wants a password.
type testProxy struct {
	url         string
	certificate certtest.Certificate
	// passed counts the connections that it has made to backends.
	passed atomic.Int64
	// refusal, if set, is the status of every answer.
	refusal atomic.Int64
	// gotCertificate says that a client has offered one to the proxy itself.
	gotCertificate atomic.Bool
}

func startProxy(t *testing.T, scheme string) *testProxy {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	p := &testProxy{url: scheme + "://esb:pr0xy%2Fpass%20word@" + l.Addr().String(), certificate: certtest.New(t, "proxy", time.Hour)}
	if scheme == "https" {
		l = tls.NewListener(l, &tls.Config{
			Certificates: []tls.Certificate{p.certificate.Certificate},
			ClientAuth:   tls.RequestClientCert,
			VerifyConnection: func(state tls.ConnectionState) error {
				p.gotCertificate.CompareAndSwap(false, len(state.PeerCertificates) > 0)
				return nil
			},
		})
	}
	serve := p.serveHTTP
	if scheme == "socks5" {
		serve = p.serveSOCKS
	}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				serve(conn, bufio.NewReader(conn))
			}()
		}
	}()
	return p
}

// transport trusts the proxy, and has an identity if id is not nil.
func (p *testProxy) transport(t *testing.T, id *identity) *Transport {
	setting, err := ParseProxy(p.url)
	if err != nil {
		t.Fatal(err)
	}
	transport := NewTransport(NewDialer(100), Profile{Roots: p.certificate.Roots(), Proxy: setting, identity: id})
	t.Cleanup(func() { _ = transport.Close() })
	return transport
}

func (p *testProxy) serveHTTP(conn net.Conn, in *bufio.Reader) {
	r, err := http.ReadRequest(in)
	if err != nil {
		return
	}
	status := p.refusal.Load()
	if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(proxyUser+":"+proxyPassword)) {
		status = http.StatusProxyAuthRequired
	}
	if status != 0 {
		_ = r.Body.Close()
		say(conn, fmt.Sprintf("HTTP/1.1 %d No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", status))
		return
	}
	p.connect(conn, r.URL.Host, func(backend net.Conn) {
		if r.Method == http.MethodConnect {
			say(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
			_, _ = io.Copy(backend, in)
			return
		}
		for ; err == nil; r, err = http.ReadRequest(in) {
			r.Header.Del("Proxy-Authorization")
			if r.Write(backend) != nil {
				return
			}
		}
	})
}

// serveSOCKS knows only passwords and IPv4 addresses (RFC 1928 and RFC 1929).
func (p *testProxy) serveSOCKS(conn net.Conn, in *bufio.Reader) {
	take := func(n int) []byte {
		b := make([]byte, n)
		_, _ = io.ReadFull(in, b)
		return b
	}
	counted := func() string { return string(take(int(take(1)[0]))) }
	take(1)
	counted()
	say(conn, "\x05\x02")
	take(1)
	user, password := counted(), counted()
	if user != proxyUser || password != proxyPassword || p.refusal.Load() != 0 {
		say(conn, "\x01\x01")
		return
	}
	say(conn, "\x01\x00")
	request := take(10)
	to := netip.AddrPortFrom(netip.AddrFrom4([4]byte(request[4:8])), binary.BigEndian.Uint16(request[8:]))
	p.connect(conn, to.String(), func(backend net.Conn) {
		say(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
		_, _ = io.Copy(backend, in)
	})
}

// connect returns when the backend hangs up. Until then it passes the backend's bytes to the client.
func (p *testProxy) connect(client net.Conn, address string, forward func(backend net.Conn)) {
	backend, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer backend.Close()
	p.passed.Add(1)
	go func() {
		forward(backend)
		_ = backend.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, backend)
}
