package core_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/esb/esb/core"
	"github.com/esb/esb/test/certtest"
)

func TestQueuedMessagesGetARotatedSecretAndAReloadKeepsTheToken(t *testing.T) {
	r := newRig(t)
	var refused, issued, delivered atomic.Int64
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, secret, _ := request.BasicAuth(); secret != "the-new-secret" {
			refused.Add(1)
			http.Error(w, `{"error": "invalid_client"}`, http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token": "issued-token-%d"}`, issued.Add(1))
	}))
	t.Cleanup(issuer.Close)
	erp := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") == "Bearer issued-token-1" {
			delivered.Add(1)
		}
	}))
	t.Cleanup(erp.Close)
	config := func(path string) []string {
		return []string{volatile, intake, `<endpoint name="erp"><address uri="` + erp.URL + path + `"><authentication><oauth><clientCredentials>
			<clientId>esb</clientId><clientSecret>$FILE:erp</clientSecret><tokenUrl>` + issuer.URL + `</tokenUrl>
			</clientCredentials></oauth></authentication></address></endpoint>`,
			`<messageProcessor name="p" class="forwarding" messageStore="orders" targetEndpoint="erp">
			<parameter name="interval">0</parameter><parameter name="member.count">16</parameter><parameter name="client.retry.interval">20</parameter>
			<parameter name="max.delivery.attempts">-1</parameter><parameter name="non.retry.status.codes">400,401</parameter></messageProcessor>`}
	}
	r.writeFile("conf/file.properties", "erp=the-old-secret")
	r.start(config("/a")...)
	for n := range 32 {
		r.wantAnswer("Orders", fmt.Sprint(n), "202")
	}
	eventually(t, "the old secret to be refused", func() bool { return refused.Load() > 0 })

	r.writeFile("conf/file.properties", "erp=the-new-secret")
	check(t, r.reload(config("/a")...))
	r.await("GET /api/v1/stores/orders", `"depth":0`)
	check(t, r.reload(config("/b")...))
	r.wantAnswer("Orders", "last", "202")
	r.await("GET /api/v1/processors/p", `"delivered":33`)
	if delivered.Load() != 33 || issued.Load() != 1 {
		t.Errorf("%d messages came with the first of %d tokens", delivered.Load(), issued.Load())
	}
}

func clientCredentials(tokenURL string) string {
	return `<authentication><oauth><clientCredentials><clientId>esb</clientId><clientSecret>a-client-secret</clientSecret>
		<tokenUrl>` + tokenURL + `</tokenUrl></clientCredentials></oauth></authentication>`
}

// erpAt is the endpoint "erp".
func erpAt(url, options string) string {
	return `<endpoint name="erp"><address uri="` + url + `">` + options + `</address></endpoint>`
}

// forwarderToERP is the processor "p". Parameters come as names and values in turn.
func forwarderToERP(parameters ...string) string {
	xml := `<messageProcessor name="p" class="forwarding" messageStore="orders" targetEndpoint="erp"><parameter name="interval">0</parameter>`
	for pair := range slices.Chunk(parameters, 2) {
		xml += `<parameter name="` + pair[0] + `">` + pair[1] + `</parameter>`
	}
	return xml + `</messageProcessor>`
}

const callsERP = `<proxy name="Call"><target><inSequence><call><endpoint key="erp"/></call><respond/></inSequence></target></proxy>`

// issuerAndERP gives a token at /token, and wants it at any other path.
func issuerAndERP(w http.ResponseWriter, request *http.Request) {
	_, _ = io.Copy(io.Discard, request.Body)
	if request.URL.Path == "/token" {
		fmt.Fprint(w, `{"access_token": "the-only-token"}`)
	} else if request.Header.Get("Authorization") != "Bearer the-only-token" {
		w.WriteHeader(http.StatusForbidden)
	}
}

func TestAMessageOutlastsAnIssuersOutageAsItWouldItsBackends(t *testing.T) {
	for name, c := range map[string]struct {
		failures   int64
		retryAfter string
		parameters []string
	}{
		"the default four attempts": {failures: 3},
		"Retry-After":               {failures: 1, retryAfter: "1", parameters: []string{"retry.backoff.max", "1s"}},
		"deferred":                  {failures: 3, parameters: []string{"retry.mode", "deferred", "max.delivery.attempts", "4"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var requests atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				if requests.Add(1) > c.failures {
					issuerAndERP(w, request)
					return
				}
				w.Header().Set("Retry-After", c.retryAfter)
				w.WriteHeader(http.StatusServiceUnavailable)
			}))
			t.Cleanup(server.Close)
			r.start(volatile, intake, erpAt(server.URL, clientCredentials(server.URL+"/token")),
				forwarderToERP(append(c.parameters, "client.retry.interval", "5")...))
			r.wantAnswer("Orders", "1", "202")
			r.await("GET /api/v1/processors/p", `"delivered":1`)
		})
	}
}

func TestABatchInTheMiddleOfItsRetriesIsSignedWithARotatedSecret(t *testing.T) {
	r := newRig(t)
	const oldSecret, newSecret = "dGhlIG9sZCBzaWduaW5nIHNlY3JldA==", "dGhlIG5ldyBzaWduaW5nIHNlY3JldA=="
	webhook, err := standardwebhooks.NewWebhook(newSecret)
	check(t, err)
	var refused atomic.Int64
	erp := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		if webhook.Verify(body, request.Header) != nil {
			refused.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(erp.Close)
	config := []string{volatile, intake, erpAt(erp.URL, `<sign secret="$FILE:erp"/>`)}
	r.writeFile("conf/file.properties", "erp="+oldSecret)
	r.start(config...)
	for n := range 3 {
		answer, err := client.Post(fmt.Sprintf("http://%s/services/Orders", r.address.Load()), "application/json", strings.NewReader(fmt.Sprint(n)))
		check(t, err)
		check(t, answer.Body.Close())
	}
	config = append(config, forwarderToERP("batch.size", "3", "client.retry.interval", "5", "max.delivery.attempts", "-1"))
	check(t, r.reload(config...))
	eventually(t, "a retry", func() bool { return refused.Load() > 1 })
	r.writeFile("conf/file.properties", "erp="+newSecret)
	check(t, r.reload(config...))
	r.await("GET /api/v1/processors/p", `"delivered":3`)
}

func TestATokenIsFetchedThroughTheProxy(t *testing.T) {
	r := newRig(t)
	var direct atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { direct.Add(1) }))
	t.Cleanup(server.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !strings.HasPrefix(request.RequestURI, server.URL) || request.Header.Get("Proxy-Authorization") == "" {
			t.Errorf("the proxy got %s with %v", request.RequestURI, request.Header)
		}
		issuerAndERP(w, request)
	}))
	t.Cleanup(proxy.Close)
	r.settings.Proxy = strings.Replace(proxy.URL, "//", "//esb:a-proxy-password@", 1)
	r.start(callsERP, erpAt(server.URL, clientCredentials(server.URL+"/token")))
	r.wantAnswer("Call", "1", "200")
	if direct.Load() > 0 {
		t.Errorf("%d requests went past the proxy", direct.Load())
	}
}

func TestAnEndpointsOwnAuthorityShutsOthersOutOnlyAtItsBackend(t *testing.T) {
	r := newRig(t)
	serve := func(certificate certtest.Certificate) string {
		server := httptest.NewUnstartedServer(http.HandlerFunc(issuerAndERP))
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Certificate}}
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.URL
	}
	certificates := map[string]certtest.Certificate{}
	urls := map[string]string{}
	for _, name := range []string{"private", "public", "unknown"} {
		certificates[name] = certtest.New(t, name, 365*24*time.Hour)
		certificates[name].Write(t, filepath.Join(r.dir, name+".pem"), filepath.Join(r.dir, name+".key"))
		urls[name] = serve(certificates[name])
	}
	urls["another private"] = serve(certificates["private"])
	r.settings.CAFile = filepath.Join(r.dir, "public.pem")
	r.start(callsERP, erpAt(urls["private"], ""))
	for _, c := range []struct{ backend, issuer, want string }{
		{"private", "public", "200"},
		{"public", "public", "500"},
		{"private", "another private", "200"},
		{"public", "another private", "500"},
		{"private", "unknown", "500"},
	} {
		check(t, r.reload(callsERP, erpAt(urls[c.backend], `<tls ca="private.pem"/>`+clientCredentials(urls[c.issuer]+"/token"))))
		if got := r.post("Call", "1"); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestCredentialsThatCanGoNowhereAreWarnedOfAtTheStart(t *testing.T) {
	login := clientCredentials("https://login.test/token")
	endpoints := []string{
		`<endpoint name="a"><http uri-template="{uri.var.base}/orders">` + login + `</http></endpoint>`,
		`<endpoint name="b"><http uri-template="https://erp-{uri.var.stage}.test/">` + login + `</http></endpoint>`,
		`<endpoint name="c"><default>` + login + `</default></endpoint>`,
		erpAt("https://erp.test/", clientCredentials("{$ctx:issuer}")),
		`<endpoint name="fixed"><http uri-template="https://erp.test{+uri.var.path}">` + login + `</http></endpoint>`,
		`<endpoint name="signed"><http uri-template="{uri.var.base}"><sign secret="c2lnbmluZyBzZWNyZXQ="/></http></endpoint>`,
	}
	for want, allowed := range map[int][]string{4: nil, 0: {"erp.test"}} {
		t.Run(fmt.Sprint(allowed), func(t *testing.T) {
			r := newRig(t)
			r.settings.AllowDestinations = allowed
			var findings []core.Finding
			r.settings.Report = func(all []core.Finding) { findings = all }
			r.start(endpoints...)
			if strings.Count(fmt.Sprint(findings), "without --allow-destination") != want {
				t.Errorf("got %v, want %d warnings", findings, want)
			}
		})
	}
}
