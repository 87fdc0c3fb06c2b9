package endpoint_test

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/certtest"
)

const (
	basic = `<authentication><basicAuth><username>erp</username><password>basic-password</password></basicAuth></authentication>`
	// basicForm is erp:basic-password.
	basicForm = "ZXJwOmJhc2ljLXBhc3N3b3Jk"
)

// issuer answers its nth request with the token "CLIENT-token-n", or else with a status that is set.
type issuer struct {
	url    string
	status atomic.Int64

	mu sync.Mutex
	// asked has a line for each request: its Basic credentials, its form, and its X-Tenant.
	asked []string
}

func newIssuer(t *testing.T) *issuer {
	i := &issuer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		form, _ := io.ReadAll(r.Body)
		id, secret, _ := r.BasicAuth()
		i.mu.Lock()
		defer i.mu.Unlock()
		i.asked = append(i.asked, strings.TrimSpace(fmt.Sprintf("%s:%s %s %s", id, secret, form, r.Header.Get("X-Tenant"))))
		status := int(i.status.Load())
		if secret == "wrong" {
			status = http.StatusUnauthorized
		}
		if status != 0 {
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"error": "invalid_client", "error_description": %q}`, secret)
			return
		}
		fmt.Fprintf(w, `{"access_token": "%s-token-%d", "expires_in": 3600}`, id, len(i.asked))
	}))
	t.Cleanup(server.Close)
	i.url = server.URL
	return i
}

func (i *issuer) requests() []string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.asked)
}

func grant(kind, id, secret, tokenURL, more string) string {
	return fmt.Sprintf(`<authentication><oauth><%s><clientId>%s</clientId><clientSecret>%s</clientSecret><tokenUrl>%s</tokenUrl>%s</%[1]s></oauth></authentication>`,
		kind, id, secret, tokenURL, more)
}

func (i *issuer) client(id, secret string) string {
	return grant("clientCredentials", id, secret, i.url, "")
}

// startWith runs the endpoint "e", the proxy P that calls it, and the proxy Q that stores in "s".
func startWith(t *testing.T, endpoint string) *bustest.Bus {
	return bustest.Start(t, `<endpoint name="e">`+endpoint+`</endpoint><messageStore name="s" class="durable"/>
		<proxy name="Q"><target><inSequence><store messageStore="s"/></inSequence></target></proxy>`+
		bustest.Proxy(`<property name="uri.var.host" expression="$trp:X-Host"/><call><endpoint key="e"/></call><respond/>`))
}

func address(options string) string { return `<address uri="$BACKEND">` + options + `</address>` }

// store stores a JSON message, and returns its first attempt.
func store(bus *bustest.Bus, body string, headers ...string) delivery.Attempt {
	bus.Do(http.MethodPost, "/services/Q", body, append(headers, "Content-Type", "application/json")...)
	stored := bus.Stored("s")
	return delivery.Attempt{Decision: sdk.Decision{Action: sdk.ActionSend, Target: "e"}, Record: stored[len(stored)-1], Number: 1}
}

func actions(bus *bustest.Bus) *delivery.FlowActions {
	return &delivery.FlowActions{Processor: "p", Enter: func() (*flow.Env, func()) { return bus.Env, func() {} }}
}

// authorizations lists the Authorization headers that the backend got.
func authorizations(bus *bustest.Bus) string {
	var all []string
	for _, r := range bus.Received() {
		all = append(all, r.Header["Authorization"]...)
	}
	return strings.Join(all, ", ")
}

func TestBasicCredentialsReplaceTheCallersInEveryKindOfEndpoint(t *testing.T) {
	t.Setenv("ERP_PASSWORD", "basic-password\n")
	fromOutside := strings.Replace(basic, "basic-password", "$SYSTEM:ERP_PASSWORD", 1)
	for _, endpoint := range []string{
		address(basic), address(fromOutside), address(strings.Replace(basic, "basic-password", "{$trp:X-Word}", 1)),
		`<http uri-template="$BACKEND/{uri.var.host}">` + basic + `</http>`,
		`<address uri="$BACKEND${uri.var.host}">` + basic + `</address>`,
		`<failover><endpoint><address uri="$DOWN"/></endpoint><endpoint>` + address(basic) + `</endpoint></failover>`,
		`<loadbalance><endpoint template="t" uri="$BACKEND"><parameter name="word" value="$SYSTEM:ERP_PASSWORD"/></endpoint></loadbalance></endpoint>
			<template name="t"><parameter name="word"/><endpoint><address uri="$uri">` + strings.Replace(basic, "basic-password", "$word", 1) +
			`</address></endpoint></template><endpoint name="other" key="e">`,
		`<wsdl service="s" port="p"><definitions xmlns="http://schemas.xmlsoap.org/wsdl/"><service name="s"><port name="p">
			<address location="$BACKEND"/></port></service></definitions>` + basic + `</wsdl>`,
	} {
		bus := startWith(t, endpoint)
		bus.Post("application/xml", "<a/>", "Authorization", "Bearer callers", "X-Word", "basic-password", "X-Host", "/x")
		if got := authorizations(bus); got != "Basic "+basicForm {
			t.Errorf("%s: the backend got %q\n%s", endpoint, got, bus.Log())
		}
	}
	if shown := credential.Mask("it is " + basicForm + " or basic-password"); strings.Count(shown, credential.Masked) != 2 {
		t.Errorf("a log would show %q", shown)
	}
}

func TestEachGrantAsksAsWSO2Does(t *testing.T) {
	const extras = `<requestParameters><parameter name="scope">a b</parameter></requestParameters>
		<customHeaders><header name="x-tenant">{$trp:X-Who}</header></customHeaders>`
	for _, c := range []struct{ kind, more, want string }{
		{"clientCredentials", "", "id:s+/= grant_type=client_credentials"},
		{"clientCredentials", "<authMode>Payload</authMode>", ": client_id=id&client_secret=s%2B%2F%3D&grant_type=client_credentials"},
		{"clientCredentials", "<authMode>header</authMode>" + extras, "id:s+/= grant_type=client_credentials&scope=a+b acme"},
		{"clientCredentials", `<requestParameters><parameter name="grant_type">own</parameter></requestParameters>`, "id:s+/= grant_type=own"},
		{"passwordCredentials", "<username>u</username><password>p&amp;q</password>" + extras, "id:s+/= grant_type=password&password=p%26q&scope=a+b&username=u acme"},
		{"authorizationCode", "<refreshToken>r</refreshToken><requestParameters/>", "id:s+/= grant_type=refresh_token&refresh_token=r"},
	} {
		i := newIssuer(t)
		bus := startWith(t, address(grant(c.kind, "id", "s+/=", i.url, c.more)))
		bus.Post("text/plain", "a", "X-Who", "acme")
		if got := strings.Join(i.requests(), "; "); got != c.want || !strings.HasSuffix(authorizations(bus), "-token-1") {
			t.Errorf("the issuer got %q, want %q; the backend got %q\n%s", got, c.want, authorizations(bus), bus.Log())
		}
	}
}

func TestATokenIsFetchedWithTheEndpointsCertificateAndNotSharedWithAnother(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/token" {
			fmt.Fprintf(w, `{"access_token": %q}`, r.TLS.PeerCertificates[0].Subject.CommonName)
			return
		}
		fmt.Fprint(w, r.Header.Get("Authorization"))
	}))
	dir := t.TempDir()
	issued := map[string]certtest.Certificate{}
	for _, name := range []string{"server", "a", "b"} {
		issued[name] = certtest.New(t, name, time.Hour)
		issued[name].Write(t, filepath.Join(dir, name+".pem"), filepath.Join(dir, name+".key"))
	}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{issued["server"].Certificate}, ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	as := func(name string) string {
		return fmt.Sprintf(`<endpoint><address uri="%s"><tls ca="%s/server.pem" cert="%[2]s/%[3]s.pem" key="%[2]s/%[3]s.key"/>%s</address></endpoint>`,
			server.URL, dir, name, grant("clientCredentials", "id", "s", server.URL+"/token", ""))
	}
	bus := startWith(t, `<loadbalance>`+as("a")+as("b")+`</loadbalance>`)
	if got := bus.Post("text/plain", "1").Body + ", " + bus.Post("text/plain", "2").Body; got != "Bearer a, Bearer b" {
		t.Errorf("the backend got %s\n%s", got, bus.Log())
	}
}

func TestAfterA401TheMessageGoesOnceMoreWithANewToken(t *testing.T) {
	i := newIssuer(t)
	member := `<endpoint>` + address(i.client("id", "secret")) + `</endpoint>`
	bus := startWith(t, `<loadbalance>`+member+member+`</loadbalance>`)
	var refused sync.WaitGroup
	refused.Add(16)
	bus.Handle(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer id-token-1" {
			refused.Done()
			refused.Wait()
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	var workers sync.WaitGroup
	for n := range 16 {
		attempt := store(bus, fmt.Sprint(n))
		workers.Go(func() {
			if result := actions(bus).Perform(t.Context(), attempt); result.Failure != nil {
				t.Errorf("message %d: %+v", n, result.Failure)
			}
		})
	}
	workers.Wait()
	sends := map[string]int{}
	for _, r := range bus.Received() {
		sends[r.Header.Get("ESB-Message-Id")+r.Body]++
	}
	if len(i.requests()) != 2 || len(sends) != 16 || len(bus.Received()) != 32 {
		t.Errorf("%d token requests, and these sends: %v", len(i.requests()), sends)
	}

	bus.Reply(http.StatusUnauthorized, "text/plain", "no")
	for range 20 {
		if status := bus.Post("text/plain", "a").Status; status != http.StatusUnauthorized {
			t.Fatalf("the caller got %d", status)
		}
	}
	if asked := len(i.requests()); asked > 10 {
		t.Errorf("a backend that always answers 401 has caused %d token requests", asked)
	}
}

func TestAnIssuersFailureIsAnOutageAndNeverTheBackendsAnswer(t *testing.T) {
	for _, status := range []int64{400, 401, 429, 503} {
		i := newIssuer(t)
		i.status.Store(status)
		bus := startWith(t, address(i.client("id", "short")))
		attempt := store(bus, "1")
		attempt.Decision.Accepted = []int{int(status)}
		f := actions(bus).Perform(t.Context(), attempt).Failure
		if f == nil || !f.Down || f.Status != 0 || f.Unanswered || len(f.Reply) > 0 || len(bus.Received()) > 0 ||
			!strings.Contains(f.Error, "(invalid_client)") || strings.Contains(f.Error, "short") {
			t.Errorf("%d: the attempt ended with %+v", status, f)
		}
	}
}

func TestAnIssuerThatIsAwayGivesItsCodeAndLetsAGroupFailOver(t *testing.T) {
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer hanging.Close()
	defer hanging.CloseClientConnections()
	for _, c := range []struct{ options, want string }{
		{grant("clientCredentials", "id", "s", "$DOWN/t?key=hidden", ""), "connection refused"},
		{grant("clientCredentials", "id", "s", hanging.URL, "") + `<timeout><duration>20</duration></timeout>`, "no answer within 20ms"},
	} {
		bus := bustest.Start(t, `<proxy name="P"><target><inSequence><call blocking="true"><endpoint>`+address(c.options)+`</endpoint></call></inSequence>
			<faultSequence><header name="X-Error" scope="transport" expression="concat($ctx:ERROR_CODE, ' ', $ctx:ERROR_MESSAGE)"/><respond/></faultSequence></target></proxy>`)
		got := bus.Post("text/plain", "a").Header.Get("X-Error")
		if !strings.HasPrefix(got, "303003 ") || !strings.Contains(got, c.want) || strings.Contains(got, "hidden") {
			t.Errorf("the fault is %q, want %q", got, c.want)
		}
		bus = startWith(t, `<failover><endpoint>`+address(c.options)+`</endpoint><endpoint>`+address("")+`</endpoint></failover>`)
		if status := bus.Post("text/plain", "a").Status; status != http.StatusOK || len(bus.Received()) != 1 {
			t.Errorf("a group answered %d\n%s", status, bus.Log())
		}
	}
}

func TestEachTenantHasItsOwnTokenBatchAndFailure(t *testing.T) {
	i := newIssuer(t)
	bus := startWith(t, address(i.client("{json-eval($.id)}", "{json-eval($.secret)}")+`<suspendOnFailure/>`))
	message := func(id, secret string) string { return fmt.Sprintf(`{"id": %q, "secret": %q}`, id, secret) }
	for _, c := range []struct {
		id, secret string
		want       int
	}{{"a", "1", 200}, {"a", "wrong", 500}, {"b", "1", 200}, {"a", "", 500}, {"a", strings.Repeat("x", 17<<10), 500}, {"a", "1", 200}} {
		if status := bus.Post("application/json", message(c.id, c.secret)).Status; status != c.want {
			t.Errorf("%s with %.10q got %d\n%s", c.id, c.secret, status, bus.Log())
		}
	}
	sent, _ := actions(bus).SendBatch(t.Context(), []delivery.Attempt{
		store(bus, message("b", "1"), "Authorization", "stale"), store(bus, message("b", "1")), store(bus, message("a", "1")),
	})
	if got := authorizations(bus); sent != 2 || got != "Bearer a-token-1, Bearer b-token-3, Bearer a-token-1, Bearer b-token-3" {
		t.Errorf("the batch had %d messages, and the backend got %s", sent, got)
	}
	if f := actions(bus).Perform(t.Context(), store(bus, message("a", "wrong"))).Failure; f == nil || f.Down || f.Status != 0 {
		t.Errorf("a wrong secret ended with %+v", f)
	}
}

func TestCredentialsGoToAHostThatAMessageChoseOnlyIfItIsAllowed(t *testing.T) {
	i := newIssuer(t)
	for _, c := range []struct{ endpoint, host string }{
		{`<http uri-template="http://{+uri.var.host}/x">` + basic + `</http>`, "BACKEND"},
		{`<http uri-template="{uri.var.host}/x">` + basic + `</http>`, "http://BACKEND"},
		{`<address uri="http://${uri.var.host}/x">` + i.client("id", "s") + `</address>`, "BACKEND"},
		{`<default>` + basic + `</default>`, "http://BACKEND"},
		{address(grant("clientCredentials", "id", "s", "{$trp:X-Host}", "")), i.url},
	} {
		bus := bustest.Start(t, bustest.Proxy(`<property name="uri.var.host" expression="$trp:X-Host"/><header name="To" expression="$trp:X-Host"/>
			<call><endpoint>`+c.endpoint+`</endpoint></call><respond/>`))
		backend := strings.TrimPrefix(bus.Backend, "http://")
		host := strings.Replace(c.host, "BACKEND", backend, 1)
		asked := len(i.requests())
		bus.Post("text/plain", "a", "X-Host", host)
		if len(bus.Received()) > 0 || len(i.requests()) > asked || !strings.Contains(bus.Log(), "--allow-destination") {
			t.Errorf("%s: the backend got %v\n%s", c.endpoint, bus.Received(), bus.Log())
		}
		bus.Env.AllowedDestinations = []string{strings.TrimPrefix(host, "http://")}
		bus.Post("text/plain", "a", "X-Host", strings.Replace(host, "127.", "u:p@127.", 1))
		if len(bus.Received()) > 0 {
			t.Errorf("%s: with user:password@, the backend got %v", c.endpoint, bus.Received())
		}
		if status := bus.Post("text/plain", "a", "X-Host", host).Status; status != http.StatusOK {
			t.Errorf("%s: an allowed host gave %d\n%s", c.endpoint, status, bus.Log())
		}
	}
}

func TestAnEchoedCredentialReachesNoCallerBackendOrStore(t *testing.T) {
	i := newIssuer(t)
	for secret, options := range map[string]string{basicForm: basic, "id-token-1": i.client("id", "s")} {
		bus := bustest.Start(t, `<endpoint name="e">`+address(options)+`</endpoint>`+
			bustest.Proxy(`<call><endpoint key="e"/></call><call><endpoint><address uri="$BACKEND/next"/></endpoint></call><respond/>`))
		bus.Handle(func(w http.ResponseWriter, r *http.Request) {
			sent := r.Header.Get("Authorization")
			w.Header().Set("Authorization", sent)
			w.Header().Set("X-Echo", sent)
			body, _ := io.ReadAll(r.Body)
			if string(body) != "refuse" {
				fmt.Fprintf(w, "%s[%s]", body, sent)
				return
			}
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(http.StatusForbidden)
			packed := gzip.NewWriter(w)
			fmt.Fprintf(packed, "not for %s, nor for %[1]s", sent)
			_ = packed.Close()
		})
		answer := bus.Post("text/plain", "a")
		if seen := fmt.Sprint(answer, bus.Received()[1]); strings.Contains(seen, secret) || !strings.HasPrefix(answer.Body, "a[B") {
			t.Errorf("the caller and the next backend got %s", seen)
		}
		attempt := delivery.Attempt{Decision: sdk.Decision{Action: sdk.ActionSend, Target: "e"}, Record: &sdk.Record{ID: "1", Body: []byte("refuse")}, Number: 1}
		f := actions(bus).Perform(t.Context(), attempt).Failure
		if f == nil || !bytes.HasPrefix(f.Reply, []byte("not for B")) || strings.Contains(fmt.Sprintf("%s %v", f.Reply, f.Header), secret) {
			t.Errorf("the refusal is kept as %+v", f)
		}
	}
}

func TestAnEchoIsFoundInTheEscapesOfCommonJSONWriters(t *testing.T) {
	// The Basic form is ZXJwOj8/Pz8+Pj4+Pg==.
	bus := startWith(t, address(strings.Replace(basic, "basic-password", "????>>>>>", 1)))
	for plain, escaped := range map[string]string{"/": `\/`, "=": `\u003d`, "+": `\u002B`} {
		bus.Handle(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, strings.ReplaceAll(r.Header.Get("Authorization"), plain, escaped))
		})
		got := bus.Post("text/plain", "a").Body
		if strings.TrimRight(got, "*") != "Basic " || !strings.Contains(authorizations(bus), plain) {
			t.Errorf("with %s the caller got %s", escaped, got)
		}
	}
}

func TestCredentialsThatCannotWorkStopTheLoad(t *testing.T) {
	client := func(more string) string { return address(grant("clientCredentials", "id", "s", "http://issuer", more)) }
	for endpoint, want := range map[string]string{
		address(`<authentication/>`):                                            "either a <basicAuth> or an <oauth>",
		address(`<authentication><oauth/></authentication>`):                    "exactly one of",
		address(strings.Replace(basic, "erp", "a:b", 1)):                        "has a colon",
		address(strings.Replace(basic, "basic-password", "$SYSTEM:NOT_SET", 1)): "NOT_SET is not set",
		address(strings.Replace(basic, "basic-password", "${vars.word}", 1)):    "${…} expressions",
		`<address uri="http://u:hidden-word@erp">` + basic + `</address>`:       "remove one",
		`<http uri-template="http://u:{uri.var.p}@erp">` + basic + `</http>`:    "remove one",
		`<address uri="jms:/orders">` + basic + `</address>`:                    "are for HTTP",
		`<address uri="jms:/orders"><sign secret="AAAA"/></address>`:            "are for HTTP",
		address(`<sign/>`):                                                                                                     "needs a value for secret",
		address(`<sign secret="hidden-word"/>`):                                                                                "not base64",
		address(grant("clientCredentials", "id", "", "http://issuer", "")):                                                     "needs a value for <clientSecret>",
		address(grant("clientCredentials", "id", "s", "issuer/token", "")):                                                     "must be a URL",
		address(grant("clientCredentials", "id", "s", "http://u:p@issuer", "")):                                                "put those in <clientId>",
		address(grant("authorizationCode", "id", "s", "http://issuer", "")):                                                    "needs a value for <refreshToken>",
		client(`<authMode>body</authMode>`):                                                                                    "write one of header, payload",
		client(`<proxyConfigs><proxyHost>p</proxyHost></proxyConfigs>`):                                                        "--proxy",
		client(`<customHeaders><header name="a b">c</header></customHeaders>`):                                                 "is no header",
		client(`<customHeaders><header name="a">b&#10;c</header></customHeaders>`):                                             "line break",
		client(`<authMode>payload</authMode><requestParameters><parameter name="client_id">x</parameter></requestParameters>`): "already",
	} {
		_, findings := bustest.Load(`<endpoint name="e">` + strings.ReplaceAll(endpoint, "$BACKEND", "http://erp") + `</endpoint>`)
		stops := slices.ContainsFunc(findings, func(f config.Finding) bool { return f.Severity == config.Error && strings.Contains(f.Message, want) })
		if !stops || strings.Contains(fmt.Sprint(findings), "hidden-word") {
			t.Errorf("%s: got %v, want %q", endpoint, findings, want)
		}
	}
}
