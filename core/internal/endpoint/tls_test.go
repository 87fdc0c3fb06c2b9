package endpoint

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"log"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/test/certtest"
	"github.com/esb/esb/test/need"
)

// faultFrom returns the text of the fault that sending to a backend ends in.
func faultFrom(t *testing.T, url string, roots *x509.CertPool) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	got, err := send(ctx, newTransport(t, roots), url, []byte("an order"))
	if err == nil {
		t.Fatalf("got %q, want an error", got)
	}
	return transportFault(ctx, time.Minute, err).Error()
}

func TestAFailureOfTLSNamesItsCause(t *testing.T) {
	onlyCN := certtest.From(t, &x509.Certificate{Subject: pkix.Name{CommonName: "127.0.0.1"}, NotAfter: time.Now().Add(time.Hour)})
	for want, config := range map[string]*tls.Config{
		"RSA key exchange":     {MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256}},
		"Common Name (CN)":     {Certificates: []tls.Certificate{onlyCN.Certificate}},
		"TLS 1.2 or later":     {MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11},
		"a client certificate": {ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12},
		"--ca-file":            {},
	} {
		server := httptest.NewUnstartedServer(nil)
		server.TLS = config
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		roots := x509.NewCertPool()
		if want != "--ca-file" {
			roots.AddCert(server.Certificate())
		}
		got := faultFrom(t, server.URL, roots)
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want it to say %q", got, want)
		}
		server.Close()
	}
}

func TestABackendThatRenegotiatesIsNamedAsSuch(t *testing.T) {
	need.Tool(t, "as a backend that renegotiates, which Go's TLS cannot", "openssl", "version")
	certificate := certtest.New(t, "backend", time.Hour)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	certificate.Write(t, certFile, keyFile)
	server := exec.CommandContext(t.Context(), "openssl", "s_server", "-accept", "127.0.0.1:0", "-tls1_2", "-cert", certFile, "-key", keyFile)
	commands, _ := server.StdinPipe()
	output, _ := server.StdoutPipe()
	err := server.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	address := make(chan string, 1)
	go func() {
		defer close(address)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			at, isAddress := strings.CutPrefix(lines.Text(), "ACCEPT ")
			if isAddress {
				address <- at
			}
			if strings.HasPrefix(lines.Text(), "POST ") {
				_, _ = io.WriteString(commands, "R\n")
			}
		}
	}()
	got := faultFrom(t, "https://"+<-address, certificate.Roots())
	if !strings.Contains(got, "asked for TLS renegotiation") {
		t.Errorf("got %q", got)
	}
}
