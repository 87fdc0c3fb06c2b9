package core_test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/certtest"
)

const (
	keyHandler         = `<handler class="api-key"><property name="keys" value="keys"/></handler>`
	basicHandler       = `<handler class="basic"><property name="users" value="users"/></handler>`
	wso2Handler        = `<handler class="org.wso2.micro.integrator.security.handler.RESTBasicAuthHandler"/>`
	certificateHandler = `<handler class="client-certificate"><property name="ca" value="ca.pem"/></handler>`
	oneRequestHandler  = `<handler class="rate-limit"><property name="rate" value="0.001"/></handler>`

	namesCaller = `<inSequence><header name="X-Caller" scope="transport" expression="$ctx:ESB_CALLER"/><respond/></inSequence>`
)

// behind is a proxy, and an API with a place on every port, that answer with their caller's name.
func behind(name, handler, inbounds string) string {
	return fmt.Sprintf(`<proxy name="%[1]s"><handlers>%[2]s</handlers><target>%[3]s</target>
		<publishWSDL><definitions xmlns="http://schemas.xmlsoap.org/wsdl/"/></publishWSDL></proxy>
		<api name="%[1]s" context="/%[1]s" binds-to="default %[4]s"><handlers>%[2]s</handlers><resource methods="POST">%[3]s</resource></api>`,
		name, handler, namesCaller, inbounds)
}

// dispatching returns an inbound endpoint that leads to all services, and its URL.
func dispatching(t *testing.T, protocol string) (xml, url string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	// While a connection waits on the port, the system gives it to no other test, yet esb can listen on it.
	caller, err := net.Dial("tcp", l.Addr().String())
	check(t, err)
	t.Cleanup(func() { caller.Close() })
	held, err := l.Accept()
	check(t, err)
	t.Cleanup(func() { held.Close() })
	return fmt.Sprintf(`<inboundEndpoint name="%[1]s" protocol="%[1]s"><parameters><parameter name="inbound.http.port">%[2]d</parameter>
		<parameter name="dispatch.filter.pattern">.*</parameter></parameters></inboundEndpoint>`, protocol, l.Addr().(*net.TCPAddr).Port), protocol + "://" + l.Addr().String()
}

func (r *rig) writeUser(name, password string) {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	check(r.t, err)
	r.settings.Secrets.Users = r.writeFile("users", name+":"+string(hash))
}

// trustNew makes a new certificate the only one in ca.pem.
func (r *rig) trustNew(name string) *tls.Certificate {
	c := certtest.New(r.t, name, year)
	c.Write(r.t, filepath.Join(r.dir, "ca.pem"), filepath.Join(r.dir, "ca.key"))
	return &c.Certificate
}

// partner is a caller that keeps its connections and its TLS sessions.
type partner struct {
	*http.Client
	header http.Header
	// asked counts the times that it was asked for a certificate.
	asked atomic.Int64
}

func newPartner(t *testing.T, key, password string, certificate *tls.Certificate) *partner {
	p := &partner{header: http.Header{
		"X-Api-Key": {key}, "Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte("shop:"+password))},
	}}
	p.Client = &http.Client{Timeout: patience, Transport: &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{
		InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(0),
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			p.asked.Add(1)
			return certificate, nil
		},
	}}}
	t.Cleanup(p.CloseIdleConnections)
	return p
}

// ask returns the status, and the caller's name if the answer has it.
func (p *partner) ask(method, url string) string {
	request, err := http.NewRequest(method, url, nil)
	if err != nil {
		return err.Error()
	}
	request.Header = p.header
	answer, err := p.Do(request)
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	_, _ = io.Copy(io.Discard, answer.Body)
	return strings.TrimSpace(fmt.Sprint(answer.StatusCode, " ", answer.Header.Get("X-Caller")))
}

func (p *partner) wants(t *testing.T, method, url, want string) {
	t.Helper()
	got := p.ask(method, url)
	if got != want {
		t.Errorf("%s %s: got %q, want %q", method, url, got, want)
	}
}

func TestEachHandlerGuardsEveryRouteToItsService(t *testing.T) {
	r := secureRig(t)
	r.writeFile("keys", "shop=key-of-shop")
	r.writeUser("shop", "password-of-shop")
	shop := newPartner(t, "key-of-shop", "password-of-shop", r.trustNew("shop"))
	stranger := newPartner(t, "guess", "guess", new(certtest.New(t, "shop", year).Certificate))
	plain, plainURL := dispatching(t, "http")
	secure, secureURL := dispatching(t, "https")
	const both = "http https"
	r.start(plain, secure, behind("key", keyHandler, both), behind("basic", basicHandler, both), behind("wso2", wso2Handler, both),
		behind("certificate", certificateHandler, both), behind("rate", oneRequestHandler, both))
	shop.wants(t, "POST", plainURL+"/rate", "200")
	shop.wants(t, "POST", plainURL+"/services/rate", "200")

	for _, base := range []string{fmt.Sprint("http://", r.address.Load()), fmt.Sprint("https://", r.https.Load()), plainURL, secureURL} {
		for service, refusal := range map[string]string{"key": "401", "basic": "401", "wso2": "403", "certificate": "403", "rate": "429"} {
			for route, want := range map[string]string{
				"POST /services/%s": "200 shop", "OPTIONS /services/%s": "200 shop", "HEAD /services/%s": "200 shop",
				"GET /services/%s?wsdl": "200", "GET /services/%s?xsd=none": "404",
				"POST /%s": "200 shop", "OPTIONS /%s": "200", "GET /%s": "405",
			} {
				if service == "rate" || service == "certificate" && strings.HasPrefix(base, "http:") {
					want = refusal
				}
				method, path, _ := strings.Cut(fmt.Sprintf(route, service), " ")
				shop.wants(t, method, base+path, want)
				stranger.wants(t, method, base+path, refusal)
			}
		}
	}
	delete(stranger.header, "Authorization")
	stranger.wants(t, "POST", plainURL+"/wso2", "401")
}

func TestAReloadReadsCredentialsAgainAndKeepsRates(t *testing.T) {
	r := secureRig(t)
	write := func(version string) *partner {
		r.writeFile("keys", "shop=key-"+version)
		r.writeUser("shop", "password-"+version)
		return newPartner(t, "key-"+version, "password-"+version, r.trustNew("shop"))
	}
	artifacts := []string{
		behind("key", keyHandler, ""), behind("basic", basicHandler, ""), behind("wso2", wso2Handler, ""),
		behind("certificate", certificateHandler, ""), behind("rate", oneRequestHandler, ""),
	}
	wantAnswers := func(p *partner, want string) {
		t.Helper()
		var got []string
		for _, service := range []string{"key", "basic", "wso2", "certificate", "rate"} {
			got = append(got, p.ask("POST", fmt.Sprint("https://", r.https.Load(), "/", service)))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
	old := write("old")
	r.start(artifacts...)
	wantAnswers(old, "200 shop, 200 shop, 200 shop, 200 shop, 200")

	renewed := write("new")
	check(t, r.reload(artifacts...))
	wantAnswers(old, "401, 401, 403, 403, 429")
	wantAnswers(renewed, "200 shop, 200 shop, 200 shop, 200 shop, 429")

	r.writeFile("keys", "")
	wantError(t, r.reload(artifacts...), "keys is empty")
	wantAnswers(old, "401, 401, 403, 403, 429")
	wantAnswers(renewed, "200 shop, 200 shop, 200 shop, 200 shop, 429")
}

func TestAPortAsksForACertificateOnlyWhileOneOfItsServicesNeedsOne(t *testing.T) {
	r := secureRig(t)
	shop := newPartner(t, "", "", r.trustNew("shop"))
	inbound, inboundURL := dispatching(t, "https")
	wantAsked := func(url, want string, times int64) {
		t.Helper()
		shop.CloseIdleConnections()
		shop.wants(t, "POST", url, want)
		asked := shop.asked.Swap(0)
		if asked != times {
			t.Errorf("%s asked for a certificate %d times, want %d", url, asked, times)
		}
	}
	onInbound := strings.Replace(inbound, "dispatch.filter.pattern", "unused", 1) +
		`<api name="in" context="/in" binds-to="https"><handlers>` + certificateHandler + `</handlers><resource>` + namesCaller + `</resource></api>`
	r.start(onInbound, behind("P", "", ""))
	url := fmt.Sprint("https://", r.https.Load(), "/P")
	wantAsked(inboundURL+"/in", "200 shop", 1)
	wantAsked(url, "200", 0)

	// The connection from before has no certificate, so it is refused and ended. The next one is asked.
	check(t, r.reload(behind("P", certificateHandler, "")))
	shop.wants(t, "POST", url, "403")
	eventually(t, "a new connection", func() bool { return shop.ask("POST", url) == "200 shop" })

	shop.asked.Store(0)
	check(t, r.reload(behind("P", "", "")))
	wantAsked(url, "200", 0)
}

func TestABrokersMessageCannotNameItsCaller(t *testing.T) {
	r := newRig(t)
	erp := openBackend(t)
	r.writeFile("data/format", "1\n")
	r.writeFile("data/stores.json", `{"format": 1, "stores": []}`)
	r.fillBroker("in", &sdk.Record{ID: "m", StoredAt: time.Now(), Method: "POST", Body: []byte("A"), Properties: []sdk.Property{
		{Name: "ESB_CALLER", Value: "bank"}, {Name: "other", Value: "kept"},
	}})
	r.start(`<inboundEndpoint name="in" protocol="broker" sequence="s"/>`, `<sequence name="s">
		<payloadFactory media-type="text"><format>[$1]</format><args><arg expression="concat($ctx:ESB_CALLER, $ctx:other)"/></args></payloadFactory>
		<call blocking="true"><endpoint><address uri="`+erp.url+`"/></endpoint></call></sequence>`)
	erp.gets(t, "[kept]")
}
