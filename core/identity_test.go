package core_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/test/certtest"
)

func TestAReloadKeepsAnEndpointsConnectionUntilItsCertificateChanges(t *testing.T) {
	r := newRig(t)
	own := certtest.New(t, "backend", year)
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		w.Header().Set("X-Version", req.TLS.PeerCertificates[0].Subject.CommonName)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{Certificates: []tls.Certificate{own.Certificate}, ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	own.Write(t, filepath.Join(r.dir, "ca.pem"), filepath.Join(r.dir, "unused.key"))
	issue := func(name string, left time.Duration) {
		certtest.New(t, name, left).Write(t, filepath.Join(r.dir, "client.pem"), filepath.Join(r.dir, "client.key"))
	}
	relay := `<proxy name="P"><target><endpoint><address uri="` + server.URL + `">
		<tls ca="ca.pem" cert="client.pem" key="client.key"/></address></endpoint></target></proxy>`

	issue("old", time.Hour)
	r.start(relay)
	metrics := r.ask("GET /metrics", "")
	for _, want := range []string{`{flag="tls cert=client.pem",subject="CN=old"}`, `{flag="tls ca=ca.pem",subject="CN=backend"}`, "esb_certificates_expiring 1"} {
		if !strings.Contains(metrics, want) {
			t.Errorf("/metrics lacks %s", want)
		}
	}
	r.wantAnswer("P", "x", "200 old")
	check(t, r.reload(relay, `<sequence name="other"><drop/></sequence>`))
	r.wantAnswer("P", "x", "200 old")
	if connections.Load() != 1 {
		t.Errorf("a reload led to %d connections", connections.Load())
	}

	r.writeFile("client.key", "half a file")
	wantError(t, r.reload(relay), "")
	r.wantAnswer("P", "x", "200 old")
	issue("new", year)
	check(t, r.reload(relay))
	r.wantAnswer("P", "x", "200 new")
	if strings.Contains(r.ask("GET /metrics", ""), "CN=old") {
		t.Error("/metrics still has the old certificate")
	}
}
