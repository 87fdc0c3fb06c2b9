package e2e

import (
	"compress/gzip"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

// indiscreet is the servers around an esb, each of which repeats the credentials that it gets.
type indiscreet struct {
	markers             *markers
	erp, secure, issuer *backend
	proxy, collector    *httptest.Server

	mu sync.Mutex
	// heard has all that any of them was sent.
	heard strings.Builder
}

// startIndiscreet has the secure backend insist on a certificate, and the collector pass spans to a receiver.
func startIndiscreet(t *testing.T, m *markers, cert certificateFiles, receiver *otlpReceiver) *indiscreet {
	s := &indiscreet{markers: m, secure: downBackend(t)}
	s.erp = upBackend(t, s.answer)
	s.issuer = upBackend(t, s.issue)
	s.secure.TLS = cert.TLS.Clone()
	s.secure.TLS.ClientAuth = tls.RequireAnyClientCert
	s.secure.up(s.answer)
	s.proxy = httptest.NewServer(http.HandlerFunc(s.relay))
	t.Cleanup(s.proxy.Close)
	toReceiver := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: receiver.addresses["http/protobuf"]})
	s.collector = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		toReceiver.ServeHTTP(httptest.NewRecorder(), r)
		http.Error(w, s.hear(r.RequestURI, r.Header, ""), http.StatusUnauthorized)
	}))
	t.Cleanup(s.collector.Close)
	return s
}

// hear notes a request, and returns it as JSON, with its passwords decoded too.
func (s *indiscreet) hear(uri string, header http.Header, body string) string {
	unescaped, _ := url.PathUnescape(uri + " " + body)
	said := []string{uri, body, unescaped, header.Get("X-Api-Key"), header.Get("X-Region"), header.Get("X-Team")}
	for _, name := range []string{"Authorization", "Proxy-Authorization"} {
		basic := http.Request{Header: http.Header{"Authorization": header[name]}}
		_, password, _ := basic.BasicAuth()
		// Without its scheme, only its value gives a token away.
		_, token, _ := strings.Cut(header.Get(name), " ")
		said = append(said, token, password)
	}
	echo, _ := json.Marshal(said) // strings always can be
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintln(&s.heard, string(echo), header)
	return string(echo)
}

func (s *indiscreet) allHeard() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heard.String()
}

// The first word of a body says how a backend answers it.
var answerWords = []string{"accept", "accept-packed", "refuse", "refuse-packed", "hang-up"}

func (s *indiscreet) answer(w http.ResponseWriter, r harness.Request) {
	echo := s.hear(r.URI, r.Header, r.Body)
	word, _, _ := strings.Cut(r.Body, " ")
	if word == "hang-up" {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Echo", echo)
	var body io.Writer = w
	if strings.HasSuffix(word, "-packed") {
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		defer packer.Close()
		body = packer
	}
	if strings.HasPrefix(word, "refuse") {
		w.WriteHeader(http.StatusUnauthorized)
	}
	fmt.Fprint(body, echo)
}

// issue gives the client that the path names a token, unless it is "denied".
func (s *indiscreet) issue(w http.ResponseWriter, r harness.Request) {
	echo := s.hear(r.URI, r.Header, r.Body)
	client := strings.TrimPrefix(r.URI, "/")
	w.Header().Set("Content-Type", "application/json")
	if client == "denied" {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error": %q, "error_description": %q}`, echo, echo)
		return
	}
	fmt.Fprintf(w, `{"token_type": "Bearer", "expires_in": 3600, "access_token": "%s-%d", "refresh_token": "%s-%d"}`,
		s.markers.plain("access token of "+client), r.N, s.markers.plain("issued refresh token"), r.N)
}

// relay is a proxy for the three backends alone, which refuses the path /barred.
func (s *indiscreet) relay(w http.ResponseWriter, r *http.Request) {
	echo := s.hear(r.RequestURI, r.Header, "")
	switch {
	case r.URL.Path == "/barred" || !slices.Contains([]string{s.erp.Addr, s.issuer.Addr, s.secure.Addr}, r.Host):
		http.Error(w, echo, http.StatusProxyAuthRequired)
	case r.Method == http.MethodConnect:
		tunnel(w, r.Host)
	default:
		relay := httputil.ReverseProxy{
			Rewrite:      func(*httputil.ProxyRequest) {},
			Transport:    &http.Transport{DisableKeepAlives: true, DisableCompression: true},
			ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		}
		relay.ServeHTTP(w, r)
	}
}

func tunnel(w http.ResponseWriter, address string) {
	far, err := net.Dial("tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(far, near) // Either side ends the tunnel by closing.
		_ = far.Close()
	}()
	_, _ = io.Copy(near, far)
}
