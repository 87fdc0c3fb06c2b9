package endpoint

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/test/certtest"
)

// eachRoute runs a test for each kind of proxy and of backend. A TLS backend wants a client certificate.
func eachRoute(t *testing.T, handler func() http.HandlerFunc, test func(t *testing.T, p *testProxy, transport *Transport, backend string)) {
	server, client := certtest.New(t, "backend", time.Hour), certtest.New(t, "client", time.Hour)
	for _, scheme := range []string{"http", "https", "socks5"} {
		for _, protocol := range []string{"plain", "http/1.1", "h2"} {
			t.Run(scheme+" to "+protocol, func(t *testing.T) {
				backend := httptest.NewUnstartedServer(handler())
				backend.Config.ErrorLog = log.New(io.Discard, "", 0)
				backend.TLS = &tls.Config{
					Certificates: []tls.Certificate{server.Certificate}, NextProtos: []string{protocol},
					ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: client.Roots(),
				}
				if protocol == "plain" {
					backend.TLS = nil
					backend.Start()
				} else {
					backend.StartTLS()
				}
				t.Cleanup(backend.Close)
				p := startProxy(t, scheme)
				test(t, p, p.transport(t, &identity{roots: server.Roots(), certificate: &client.Certificate}), backend.URL)
			})
		}
	}
}

func TestAProxyGetsItsPasswordAndTheBackendGetsTheCertificate(t *testing.T) {
	echo := func() http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, r.RequestURI, " ", n, r.Header["Proxy-Authorization"], " ", r.ProtoMajor)
		}
	}
	eachRoute(t, echo, func(t *testing.T, p *testProxy, transport *Transport, backend string) {
		version := 1
		if strings.HasSuffix(t.Name(), "h2") {
			version = 2
		}
		for _, size := range []int{1, 4 * smallBody} {
			got, err := send(t.Context(), transport, backend+"/a%2Fb?c=d", make([]byte, size))
			want := fmt.Sprintf("200 /a%%2Fb?c=d %d [] %d", size, version)
			if err != nil || got != want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		}
		if p.passed.Load() == 0 || p.gotCertificate.Load() {
			t.Errorf("the proxy made %d connections, and got a certificate: %t", p.passed.Load(), p.gotCertificate.Load())
		}
	})
}

func TestARequestIsNotSentAgainThroughAProxy(t *testing.T) {
	var requests atomic.Int64
	dropsSecond := func() http.HandlerFunc {
		requests.Store(0)
		return func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if requests.Add(1) == 2 {
				panic(http.ErrAbortHandler)
			}
		}
	}
	eachRoute(t, dropsSecond, func(t *testing.T, _ *testProxy, transport *Transport, backend string) {
		for _, fails := range []bool{false, true} {
			r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, backend, strings.NewReader("an order"))
			r.Header.Set("Idempotency-Key", "1")
			got, err := do(transport, r)
			if (err != nil) != fails || fails && !faultOf(t, err).Unanswered {
				t.Errorf("got %q, %v", got, err)
			}
		}
		if requests.Load() != 2 {
			t.Errorf("the backend got %d requests", requests.Load())
		}
	})
}

func TestAnEarlyAnswerThroughAProxyIsNoDelivery(t *testing.T) {
	tooLargeForBuffers := make([]byte, 64<<20)
	readsNothing := func() http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.ProtoMajor == 1 {
				conn, _, _ := http.NewResponseController(w).Hijack()
				say(conn, accepted)
				_ = conn.Close()
			}
		}
	}
	eachRoute(t, readsNothing, func(t *testing.T, _ *testProxy, transport *Transport, backend string) {
		got, err := send(t.Context(), transport, backend, tooLargeForBuffers)
		if err == nil {
			t.Errorf("got %q", got)
		}
	})
}

func faultOf(t *testing.T, err error) *flow.Fault {
	t.Helper()
	if err == nil {
		t.Fatal("got no error")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return transportFault(ctx, time.Minute, err)
}

func TestAProxyThatRefusesOrIsDownIsAnOutage(t *testing.T) {
	for _, c := range []struct {
		proxy, backend string
		status         int64
		change         func(p *testProxy)
		want           string
	}{
		{proxy: "http", backend: "https", status: 403, want: "403 Forbidden to CONNECT"},
		{proxy: "https", backend: "https", status: 502, want: "502 Bad Gateway to CONNECT"},
		{proxy: "http", backend: "https", status: 407, want: "check the user and password"},
		{proxy: "http", backend: "http", status: 407, want: "407 Proxy Authentication Required to the request"},
		{proxy: "socks5", backend: "http", status: 1, want: "authentication failed"},
		{"http", "http", 0, func(p *testProxy) { p.url = "http://" + strings.Split(p.url, "@")[1] }, "put user:password@"},
		{"http", "https", 0, func(p *testProxy) { p.url = strings.Split(p.url, "@")[0] + "@127.0.0.1:1" }, "connection refused"},
		{"https", "http", 0, func(p *testProxy) { p.certificate = certtest.New(t, "other", time.Hour) }, "--ca-file"},
	} {
		p := startProxy(t, c.proxy)
		p.refusal.Store(c.status)
		if c.change != nil {
			c.change(p)
		}
		transport := p.transport(t, nil)
		_, err := send(t.Context(), transport, c.backend+"://127.0.0.1:1", []byte("an order"))
		fault := faultOf(t, err)
		isOutage := fault.IsDown() && !fault.Unanswered && fault.Code == flow.CodeConnectFailed
		text := err.Error()
		if !isOutage || !strings.HasPrefix(text, "the proxy "+c.proxy+"://127.0.0.1:") || !strings.Contains(text, c.want) || strings.Contains(text, "pr0xy") {
			t.Errorf("want an outage that says %q, got %+v: %v", c.want, *fault, err)
		}
	}
}

func TestAProxysOwnDenialIsToldFromTheBackendsWhereItIsSigned(t *testing.T) {
	for head, isProxys := range map[string]bool{
		"403 Forbidden\r\nX-Squid-Error: ERR_ACCESS_DENIED 0": true,
		"401 Unauthorized\r\nServer: tinyproxy/1.11.1":        true,
		"403 Forbidden\r\nVia: 1.1 a (squid/5.7)":             false,
		"413 Too Large\r\nX-Squid-Error: ERR_TOO_BIG 0":       false,
	} {
		answering := newBackend(t, func(_ int64, _ *http.Request, conn net.Conn) bool {
			return say(conn, "HTTP/1.1 "+head+"\r\nContent-Length: 0\r\n\r\n")
		})
		p := &testProxy{url: answering.url, certificate: certtest.New(t, "unused", time.Hour)}
		got, err := send(t.Context(), p.transport(t, nil), "http://127.0.0.1:1", nil)
		if (err != nil) != isProxys || isProxys && !faultOf(t, err).IsDown() {
			t.Errorf("%q: got %q, %v", head, got, err)
		}
	}
}

func TestAHostHeaderDoesNotChooseWhereAProxySends(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(echoProtocol))
	defer backend.Close()
	r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, backend.URL, nil)
	r.Host = "127.0.0.1:1"
	got, err := do(startProxy(t, "http").transport(t, nil), r)
	if err != nil || got != "200 HTTP/1.1 " || len(r.Header) > 0 {
		t.Errorf("got %q, %v; the request now has %v", got, err, r.Header)
	}
}

func TestTheEnvironmentCountsOnlyWhenItIsAskedFor(t *testing.T) {
	for name, value := range map[string]string{
		"http_proxy": "", "HTTP_PROXY": " plain:3128 ", "https_proxy": "socks5h://secure", "no_proxy": "", "NO_PROXY": ".inside.test, 10.0.0.0/8",
	} {
		t.Setenv(name, value)
	}
	for _, c := range []struct{ setting, backend, want string }{
		{"", "http://a.test", "none"},
		{"env", "http://a.test", "http://plain:3128"},
		{"ENV", "https://a.test", "socks5://secure:1080"},
		{"env", "https://a.inside.test", "none"},
		{"env", "http://10.1.2.3:9000", "none"},
		{"env", "http://localhost:9000", "none"},
		{"HTTPS://own/", "http://localhost:9000", "https://own:443"},
		{"http://own", "http://a.inside.test", "http://own:80"},
	} {
		setting, err := ParseProxy(c.setting)
		backend, _ := url.Parse(c.backend)
		if got := setting.serverFor(backend).String(); err != nil || got != c.want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestAProxysPasswordIsNeverShown(t *testing.T) {
	for _, bad := range []string{"u:s3cret@host:1", "ftp://u:s3cret@host", "http://u:s3cret#@host", "http://u:1/s3cret@host", "http://u:s3cret@host:99999"} {
		t.Setenv("https_proxy", strings.Replace(bad, "u:s3cret@host:1", "http://u:s3cret@", 1))
		for _, setting := range []string{bad, "env"} {
			_, err := ParseProxy(setting)
			if err == nil || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("%s as %s: got %v", bad, setting, err)
			}
		}
	}
	_, err := ParseProxy("http://u:an0ther%2Fone@host")
	for _, form := range []string{"an0ther/one", "an0ther%2Fone", base64.StdEncoding.EncodeToString([]byte("u:an0ther/one"))} {
		if got := credential.Mask("saw " + form); err != nil || got != "saw "+credential.Masked {
			t.Errorf("got %q, %v", got, err)
		}
	}
}
