package endpoint_test

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/test/certtest"
)

// partner is a backend that takes only its client's certificate, and the files to reach it with.
type partner struct {
	*httptest.Server
	dir      string
	requests atomic.Int64
}

// startPartner writes NAME.pem and NAME.key for backend, client, stranger and expired.
func startPartner(t *testing.T, version uint16, protocol string) *partner {
	p := &partner{dir: t.TempDir()}
	issued := map[string]certtest.Certificate{}
	for name, left := range map[string]time.Duration{"backend": time.Hour, "client": time.Hour, "stranger": time.Hour, "expired": -time.Hour} {
		issued[name] = certtest.New(t, name, left)
		issued[name].Write(t, filepath.Join(p.dir, name+".pem"), filepath.Join(p.dir, name+".key"))
	}
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		p.requests.Add(1)
		if r.URL.Path == "/wsdl" {
			fmt.Fprint(w, wsdlFor("https://"+r.Host))
			return
		}
		fmt.Fprint(w, r.TLS.PeerCertificates[0].Subject.CommonName, " from ", r.RemoteAddr)
	}))
	p.Config.ErrorLog = log.New(io.Discard, "", 0)
	p.TLS = &tls.Config{
		Certificates: []tls.Certificate{issued["backend"].Certificate}, MaxVersion: version, NextProtos: []string{protocol},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: issued["client"].Roots(),
	}
	p.StartTLS()
	t.Cleanup(p.Close)
	return p
}

func wsdlFor(address string) string {
	return `<definitions xmlns="http://schemas.xmlsoap.org/wsdl/"><service name="S"><port name="P"><address location="` + address + `"/></port></service></definitions>`
}

// fill puts the partner's URL for $URL, and its folder for @.
func (p *partner) fill(xml string) string {
	return strings.NewReplacer("$URL", p.URL, "@", p.dir+"/").Replace(xml)
}

// relay is a proxy that answers with its endpoint's reply, or with the text of the fault.
func relay(name, endpoint string) string {
	return `<proxy name="` + name + `"><target><inSequence><call>` + endpoint + `</call><respond/></inSequence><faultSequence>
		<header name="X-Error" scope="transport" expression="$ctx:ERROR_MESSAGE"/><respond/></faultSequence></target></proxy>`
}

func askRelay(bus *bustest.Bus, name string) string {
	answer := bus.Do(http.MethodPost, "/services/"+name, "<a/>", "Content-Type", "application/xml")
	if fault := answer.Header.Get("X-Error"); fault != "" {
		return fault
	}
	return answer.Body
}

const asClient = `<tls ca="@backend.pem" cert="@client.pem" key="@client.key"/>`

func TestEveryKindOfEndpointOffersItsCertificateOnSharedConnections(t *testing.T) {
	p := startPartner(t, tls.VersionTLS13, "h2")
	bus := bustest.Start(t, p.fill(
		relay("address", `<endpoint><address uri="$URL">`+asClient+`</address></endpoint>`)+
			relay("http", `<endpoint><http uri-template="$URL">`+asClient+`</http></endpoint>`)+
			relay("wsdl", `<endpoint><wsdl uri="$URL/wsdl" service="S" port="P">`+asClient+`</wsdl></endpoint>`)+
			relay("template", `<endpoint template="T" uri="$URL"><parameter name="who" value="client"/></endpoint>`)+
			`<template name="T"><parameter name="who"/><endpoint><address uri="$uri">
				<tls ca="@backend.pem" cert="@$who.pem" key="@$who.key"/></address></endpoint></template>`))
	first := askRelay(bus, "address")
	for _, name := range []string{"http", "wsdl", "template"} {
		if got := askRelay(bus, name); got != first || !strings.HasPrefix(got, "client from ") {
			t.Errorf("%s: got %q after %q", name, got, first)
		}
	}
}

func TestAnotherEndpointNeverUsesAnIdentitysConnection(t *testing.T) {
	cases := []struct{ tls, want string }{
		{asClient, "client from "},
		{``, `<tls ca="FILE"/>, or for all backends with --ca-file`},
		{`<tls ca="@stranger.pem"/>`, "trusts only the file in <tls ca>"},
		{`<tls ca="@backend.pem"/>`, "wants a client certificate"},
		{`<tls ca="@backend.pem" cert="@stranger.pem" key="@stranger.key"/>`, "refused the client certificate"},
		{`<tls ca="@backend.pem" cert="@expired.pem" key="@expired.key"/>`, "<tls cert> has expired"},
	}
	var xml string
	for i, c := range cases {
		xml += relay(fmt.Sprint("P", i), `<endpoint><address uri="$URL">`+c.tls+`</address></endpoint>`)
	}
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, protocol := range []string{"http/1.1", "h2"} {
			p := startPartner(t, version, protocol)
			bus := bustest.Start(t, p.fill(xml))
			for i, c := range cases {
				if got := askRelay(bus, fmt.Sprint("P", i)); !strings.Contains(got, c.want) {
					t.Errorf("%s, %s, %s: got %q, want %q", tls.VersionName(version), protocol, c.tls, got, c.want)
				}
			}
			if p.requests.Load() != 1 {
				t.Errorf("the backend got %d requests", p.requests.Load())
			}
		}
	}
}

func TestAMessageCannotTurnAnEndpointsTLSOff(t *testing.T) {
	p := startPartner(t, tls.VersionTLS13, "h2")
	bus := bustest.Start(t, p.fill(relay("P",
		`<endpoint><property name="uri.var.to" value="$BACKEND"/><http uri-template="{uri.var.to}">`+asClient+`</http></endpoint>`)))
	if got := askRelay(bus, "P"); !strings.Contains(got, "<tls> needs an https:// address") || len(bus.Received()) > 0 {
		t.Errorf("got %q, and the backend %v", got, bus.Received())
	}
}

func TestAFileThatTLSCannotUseIsNamedWithItsCause(t *testing.T) {
	p := startPartner(t, tls.VersionTLS13, "h2")
	cert, _ := os.ReadFile(p.fill("@client.pem"))
	key, _ := os.ReadFile(p.fill("@client.key"))
	keyBlock, _ := pem.Decode(key)
	certBlock, _ := pem.Decode(cert)
	keyLine := strings.Split(string(key), "\n")[2]
	for name, content := range map[string][]byte{
		"windows": append([]byte("\xef\xbb\xbf"), bytes.ReplaceAll(append(key, cert...), []byte("\n"), []byte(" \r\n  "))...),
		"pkcs8":   bytes.ReplaceAll(key, []byte("PRIVATE"), []byte("ENCRYPTED PRIVATE")),
		"legacy":  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Headers: map[string]string{"Proc-Type": "4,ENCRYPTED"}, Bytes: keyBlock.Bytes}),
		"broken":  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBlock.Bytes[:50]}),
		"cut":     key[:len(key)-20],
		"der":     certBlock.Bytes,
		"p12":     []byte("\x30\x82\x04\x00\x02\x01\x03\x30"),
		"jks":     []byte("\xfe\xed\xfe\xed\x00\x00\x00\x02"),
		"empty":   nil,
	} {
		err := os.WriteFile(filepath.Join(p.dir, name), content, 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
	with := func(attributes string) string { return `<address uri="$URL"><tls ` + attributes + `/></address>` }
	for _, c := range []struct{ endpoint, want string }{
		{with(`ca="@windows" cert="@windows" key="@windows"`), ""},
		{with(``), "<tls> needs ca="},
		{with(`ca=""`), "ca is empty"},
		{with(`ca="@absent"`), "there is no file"},
		{with(`ca="@empty"`), "is empty"},
		{with(`ca="@der"`), "is in DER"},
		{with(`ca="@jks"`), "Java key store"},
		{with(`ca="@p12"`), "PKCS#12"},
		{with(`ca="@client.key"`), "holds no certificate"},
		{with(`cert="@client.pem"`), "cert and key go together"},
		{with(`cert="@client.key" key="@client.key"`), "holds no certificate"},
		{with(`cert="@client.pem" key="@client.pem"`), "holds no private key"},
		{with(`cert="@stranger.pem" key="@client.key"`), "does not match"},
		{with(`cert="@client.pem" key="@pkcs8"`), "is encrypted"},
		{with(`cert="@client.pem" key="@legacy"`), "is encrypted"},
		{with(`cert="@client.pem" key="@broken"`), "is damaged"},
		{with(`cert="@client.pem" key="@cut"`), "is damaged PEM"},
		{with(`cert="@client.pem" key="` + string(key) + `"`), "and not its content"},
		{with(`cert="@expired.pem" key="@expired.key"`), "expired on"},
		{`<address uri="http://a.test">` + asClient + `</address>`, "needs an https:// address"},
		{`<http uri-template="HTTP://a.test/{uri.var.a}">` + asClient + `</http>`, "needs an https:// address"},
		{`<wsdl service="S" port="P">` + asClient + wsdlFor("http://a.test") + `</wsdl>`, "needs an https:// address"},
		{`<address uri="jms:/orders">` + asClient + `</address>`, "<tls> is for https://"},
	} {
		_, findings := bustest.Load(p.fill(`<endpoint name="E">` + c.endpoint + `</endpoint>`))
		got := fmt.Sprint(findings)
		if len(findings) != min(len(c.want), 1) || !strings.Contains(got, c.want) || strings.Contains(got, keyLine) {
			t.Errorf("%s: got %s, want %q", c.endpoint, got, c.want)
		}
	}
}
