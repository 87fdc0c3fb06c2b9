package core_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/test/certtest"
)

const (
	year      = 365 * 24 * time.Hour
	echoProxy = `<proxy name="P"><target><inSequence><respond/></inSequence></target></proxy>`
)

// secureRig has an HTTPS listener, whose certificate is called "first".
func secureRig(t *testing.T) *rig {
	r := newRig(t)
	r.settings.HTTPS = "127.0.0.1:0"
	r.settings.TLSCert, r.settings.TLSKey = filepath.Join(r.dir, "cert.pem"), filepath.Join(r.dir, "key.pem")
	certtest.New(t, "first", year).Write(t, r.settings.TLSCert, r.settings.TLSKey)
	return r
}

// offered returns the name in a listener's certificate, and the protocol that it chooses.
func offered(t *testing.T, address any) string {
	t.Helper()
	conn, err := tls.Dial("tcp", address.(string), &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2", "http/1.1"}}) //nolint:gosec // only looks
	check(t, err)
	defer conn.Close()
	state := conn.ConnectionState()
	return state.PeerCertificates[0].Subject.CommonName + " " + state.NegotiatedProtocol
}

func TestAReloadServesRenewedCertificatesOrElseChangesNothing(t *testing.T) {
	r := secureRig(t)
	s := &r.settings
	s.AdminTLSCert, s.AdminTLSKey = filepath.Join(r.dir, "admin.pem"), filepath.Join(r.dir, "admin.key")
	certtest.New(t, "admin", year).Write(t, s.AdminTLSCert, s.AdminTLSKey)
	r.start()
	wantOffered := func(want string) {
		t.Helper()
		got := offered(t, r.https.Load()) + ", " + offered(t, r.admin.Load())
		if got != want {
			t.Fatalf("the listeners offer %q, want %q", got, want)
		}
	}
	wantOffered("first h2, admin h2")

	renewed := certtest.New(t, "second", year)
	certtest.New(t, "new admin", year).Write(t, s.AdminTLSCert, s.AdminTLSKey)
	renewed.Write(t, s.TLSCert, filepath.Join(r.dir, "elsewhere.key"))
	wantError(t, r.reload(echoProxy), "--tls-cert and --tls-key: tls: private key does not match")
	wantOffered("first h2, admin h2")
	r.wantAnswer("P", "x", "404")

	renewed.Write(t, s.TLSCert, s.TLSKey)
	wantError(t, r.reload(`<proxy/>`), "name")
	wantOffered("first h2, admin h2")

	check(t, r.reload(echoProxy))
	wantOffered("second h2, new admin h2")
}

func TestWatchingFollowsACertificate(t *testing.T) {
	r := secureRig(t)
	r.settings.Watch = true
	r.start()
	certtest.New(t, "second", year).Write(t, r.settings.TLSCert, r.settings.TLSKey)
	eventually(t, "the renewed certificate", func() bool { return offered(t, r.https.Load()) == "second h2" })
}

func TestAReloadChangesWhichBackendsAreTrusted(t *testing.T) {
	r := newRig(t)
	own, other := certtest.New(t, "backend", year), certtest.New(t, "other", year)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		// In HTTP/2 an answer may otherwise overtake the body, which is a fault.
		_, _ = io.Copy(io.Discard, req.Body)
		w.Header().Set("X-Version", req.Proto)
	}))
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{Certificates: []tls.Certificate{own.Certificate}}
	server.StartTLS()
	defer server.Close()
	relay := `<proxy name="P"><target><endpoint><address uri="` + server.URL + `"/></endpoint></target></proxy>`
	r.settings.CAFile = filepath.Join(r.dir, "ca.pem")
	trust := func(c certtest.Certificate) { c.Write(t, r.settings.CAFile, filepath.Join(r.dir, "unused.key")) }

	trust(other)
	r.start(relay)
	r.wantAnswer("P", "x", "500")
	trust(own)
	check(t, r.reload(relay))
	r.wantAnswer("P", "x", "200 HTTP/2.0")
	r.writeFile("ca.pem", "half a file")
	wantError(t, r.reload(relay), "holds no PEM certificate")
	r.wantAnswer("P", "x", "200 HTTP/2.0")
	// The connection that is open must not outlive its authority.
	trust(other)
	check(t, r.reload(relay))
	r.wantAnswer("P", "x", "500")
}

func TestAnExpiredCertificateIsAWarningAndAMetricUntilItIsRenewed(t *testing.T) {
	r := secureRig(t)
	old := certtest.New(t, "old", -time.Hour)
	old.Write(t, r.settings.TLSCert, r.settings.TLSKey)
	r.start()
	wantMetric := func(want string) {
		t.Helper()
		if !strings.Contains(r.ask("GET /metrics", ""), "\n"+want+"\n") {
			t.Errorf("/metrics lacks %s", want)
		}
	}
	wantMetric("esb_certificates_expiring 1")
	wantMetric(fmt.Sprintf(`esb_certificate_expiry_timestamp_seconds{flag="--tls-cert",subject="CN=old"} %g`, float64(old.Leaf.NotAfter.Unix())))
	if r.expiry.Swap("") != "CN=old" {
		t.Error("the start gave no warning")
	}

	certtest.New(t, "brief", 24*time.Hour).Write(t, r.settings.TLSCert, r.settings.TLSKey)
	check(t, r.reload())
	if r.expiry.Swap("") != "CN=brief" {
		t.Error("the reload gave no warning")
	}

	certtest.New(t, "new", year).Write(t, r.settings.TLSCert, r.settings.TLSKey)
	check(t, r.reload())
	wantMetric("esb_certificates_expiring 0")
	if r.expiry.Load() != "" {
		t.Error("the renewed certificate was warned of")
	}
}
