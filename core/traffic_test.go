package core_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/internal/logging"
)

// accessLines is a writer that passes on each line of the access log, decoded.
type accessLines chan map[string]any

func (lines accessLines) Write(line []byte) (int, error) {
	var fields map[string]any
	err := json.Unmarshal(line, &fields)
	if fields["msg"] == "request" {
		lines <- fields
	}
	return len(line), err
}

// logRequests turns the access log on. A line that the test has not taken by its end fails it.
func (r *rig) logRequests() accessLines {
	lines := make(accessLines, 100)
	r.settings.AccessLog = true
	r.settings.Logger = slog.New(splitLog{
		Handler: r.settings.Logger.Handler(),
		access:  slog.NewJSONHandler(lines, nil),
	})
	r.t.Cleanup(func() {
		r.stop()
		if len(lines) > 0 {
			r.t.Errorf("a line too many: %v", <-lines)
		}
	})
	return lines
}

// splitLog leaves the rig the lines that tell it the listeners' addresses.
type splitLog struct {
	slog.Handler
	access slog.Handler
}

func (s splitLog) Handle(ctx context.Context, line slog.Record) error {
	if line.Message == "request" {
		return s.access.Handle(ctx, line)
	}
	return s.Handler.Handle(ctx, line)
}

// want takes the next line, which must have some fields, given as in "status=200 caller=".
func (lines accessLines) want(t *testing.T, fields string) map[string]any {
	t.Helper()
	line := receive(t, "a line with "+fields, lines)
	for field := range strings.FieldsSeq(fields) {
		name, want, _ := strings.Cut(field, "=")
		if fmt.Sprint(line[name]) != want {
			t.Errorf("want %s in %v", field, line)
		}
	}
	return line
}

// sendRaw writes to a new connection, and leaves it open until the test ends.
func sendRaw(t *testing.T, address any, raw string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address.(string))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = io.WriteString(conn, raw)
	check(t, err)
	return conn
}

func rawRequest(line, body string, headers ...string) string {
	headers = append(headers, "Host: esb", "Content-Length: "+strconv.Itoa(len(body)))
	return line + " HTTP/1.1\r\n" + strings.Join(headers, "\r\n") + "\r\n\r\n" + body
}

func (r *rig) wantMetrics(series ...string) {
	r.t.Helper()
	metrics := r.ask("GET /metrics", "")
	for _, want := range series {
		if !strings.Contains(metrics, "\n"+want+"\n") {
			r.t.Errorf("the metrics lack %s", want)
		}
	}
}

func callTo(endpoint string) string { return `<call>` + endpoint + `</call>` }

func inlineEndpoint(name, uri string) string {
	return `<endpoint name="` + name + `"><address uri="` + uri + `"/></endpoint>`
}

func TestEachRequestHasOneLineAndOneCount(t *testing.T) {
	r := secureRig(t)
	lines := r.logRequests()
	r.writeFile("keys", "shop=0123456789abcdef0123\n")
	r.start(echoProxy,
		`<proxy name="Taken"><target><inSequence><drop/></inSequence></target></proxy>`,
		`<proxy name="Off" startOnLoad="false"><target><inSequence><respond/></inSequence></target></proxy>`,
		`<api name="A" context="/a"><resource methods="POST"><inSequence><respond/></inSequence></resource>
			<handlers><handler class="api-key"><property name="keys" value="keys"/></handler></handlers></api>`)
	const key = "X-Api-Key: 0123456789abcdef0123"
	for _, c := range []struct {
		raw   string
		lines []string
	}{
		{rawRequest("POST /services/P/a%20b?x=secret", "hello", "X-Forwarded-For: 192.0.2.1"), []string{"method=POST kind=proxy service=P status=200 bytes_in=5 bytes_out=5 caller="}},
		{rawRequest("POST /services/Taken?x=secret", "hello"), []string{"path=/services/Taken status=202 bytes_in=5 bytes_out=0"}},
		{rawRequest("POST /services/Off", ""), []string{"service=Off status=503"}},
		{rawRequest("POST /a", "hi", key), []string{"kind=api service=A caller=shop status=200"}},
		{rawRequest("POST /a", "hi"), []string{"service=A caller= status=401 bytes_in=0 id="}},
		{rawRequest("PUT /a", "", key), []string{"service=A caller=shop status=405"}},
		{rawRequest("HEAD /nothing", ""), []string{"kind=none service=none status=404 bytes_out=0"}},
		{rawRequest("GET /a/../b", ""), []string{"kind=none status=400"}},
		{"POST /services/P HTTP/1.1\r\nHost: esb\r\nContent-Length: 2000000\r\n\r\n", []string{"service=P status=413 bytes_in=0"}},
		{"POST /services/P HTTP/1.0\r\n\r\n", []string{"kind=none path=/services/P status=411"}},
		{rawRequest("GET /", "", "Note: "+strings.Repeat("a", 80<<10)), []string{"kind=none status=431"}},
		{rawRequest("POST /services/P", "hi", "Expect: 100-continue"), []string{"status=200 bytes_in=2"}},
		// The answer's body looks like an answer, and net/http answers the next two requests by itself.
		{
			rawRequest("POST /services/P", "HTTP/1.1 418 \r\n\r\n") + rawRequest("OPTIONS *", "") + "nonsense\r\n\r\n",
			[]string{"status=200 service=P", "status=200 kind=none method=", "status=400 method= path="},
		},
	} {
		conn := sendRaw(t, r.address.Load(), c.raw)
		for _, fields := range c.lines {
			line := lines.want(t, fields+" address="+conn.LocalAddr().String())
			if strings.Contains(fmt.Sprint(line), "secret") {
				t.Errorf("the query is in %v", line)
			}
		}
		conn.Close()
	}
	sendRaw(t, r.https.Load(), rawRequest("GET /", "")).Close()
	lines.want(t, "kind=none status=400")

	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	answer, err := (&http.Client{Transport: transport}).Post(fmt.Sprintf("https://%s/services/Taken", r.https.Load()), "text/plain", strings.NewReader("abc"))
	check(t, err)
	answer.Body.Close()
	if answer.ProtoMajor != 2 {
		t.Errorf("the request went by %s", answer.Proto)
	}
	lines.want(t, "service=Taken status=202 bytes_in=3 id="+answer.Header.Get("ESB-Message-Id"))

	for range 2 * logging.Burst {
		r.wantAnswer("Off", "", "503")
		lines.want(t, "service=Off status=503")
	}
	r.wantMetrics(
		`esb_service_requests_total{kind="proxy",service="P",status="200"} 3`,
		`esb_service_requests_total{kind="proxy",service="P",status="413"} 1`,
		`esb_service_requests_total{kind="api",service="A",status="401"} 1`,
		`esb_service_requests_total{kind="none",service="none",status="400"} 3`,
		`esb_service_request_duration_seconds_count{kind="api",service="A"} 3`,
		`esb_service_request_duration_seconds_count{kind="none",service="none"} 7`)
}

func TestACallerWhoHangsUpIsNoFailureOfTheService(t *testing.T) {
	r := newRig(t)
	lines := r.logRequests()
	slow := heldBackend(t)
	r.start(versioned("P", "1", callTo(inlineEndpoint("slow", slow.url))))
	conn := sendRaw(t, r.address.Load(), rawRequest("POST /services/P", "A"))
	slow.gets(t, "A")
	conn.Close()
	lines.want(t, "service=P status=499 bytes_in=1")

	sendRaw(t, r.address.Load(), strings.TrimSuffix(rawRequest("POST /services/P", "half of it"), " of it")).Close()
	lines.want(t, "service=P status=499 unsent_status=400 bytes_in=4")
	r.wantMetrics(
		`esb_service_requests_total{kind="proxy",service="P",status="499"} 2`,
		`esb_endpoint_requests_total{endpoint="slow",status="cancelled"} 1`)
}

func TestAnEarlyAnswerIsLoggedWhileItsFlowGoesOn(t *testing.T) {
	r := newRig(t)
	lines := r.logRequests()
	slow := heldBackend(t)
	r.start(`<proxy name="P"><target><inSequence><clone>
		<target><sequence>` + callTo(inlineEndpoint("slow", slow.url)) + `</sequence></target>
		<target><sequence><respond/></sequence></target>
	</clone></inSequence></target></proxy>`)
	r.wantAnswer("P", "A", "200")
	lines.want(t, "service=P status=200 bytes_out=1")
	slow.gets(t, "A")
}

func TestInboundEndpointsAndMainAreServices(t *testing.T) {
	r := newRig(t)
	lines := r.logRequests()
	address := takenPortToFree(t)
	_, port, _ := net.SplitHostPort(address)
	inbound := `<inboundEndpoint name="in" protocol="http" sequence="main" suspend="false">
		<parameters><parameter name="inbound.http.port">` + port + `</parameter></parameters></inboundEndpoint>`
	main := `<sequence name="main"><respond/></sequence>`
	r.start(inbound, main)
	ask := func(address any, raw, fields string) {
		conn := sendRaw(t, address, raw)
		defer conn.Close()
		lines.want(t, fields)
	}
	ask(address, rawRequest("POST /x", "A"), "kind=inbound service=in status=200")
	ask(address, "nonsense\r\n\r\n", "kind=none status=400")
	ask(r.address.Load(), rawRequest("POST /x", "A"), "kind=main service=main status=200")
	check(t, r.reload(strings.Replace(inbound, "false", "true", 1), main))
	ask(address, rawRequest("POST /x", "A"), "kind=inbound service=in status=503")
}

func TestCountsOutliveAReloadAndGoWithTheirArtifact(t *testing.T) {
	r := newRig(t)
	shop := openBackend(t)
	r.start(versioned("P", "1", callTo(inlineEndpoint("shop", shop.url))), versioned("Gone", "1", callTo(inlineEndpoint("gone", shop.url))))
	r.wantAnswer("P", "", "200 1")
	r.wantAnswer("Gone", "", "200 1")
	wantError(t, r.reload(versioned("Refused", "1", ""), `<nonsense/>`), "nonsense")
	check(t, r.reload(versioned("P", "2", callTo(inlineEndpoint("shop", shop.url+"/v2")))))
	r.wantAnswer("P", "", "200 2")
	r.wantMetrics(
		`esb_service_requests_total{kind="proxy",service="P",status="200"} 2`,
		`esb_endpoint_requests_total{endpoint="shop",status="200"} 2`)
	metrics := r.ask("GET /metrics", "")
	for _, name := range []string{`"Gone"`, `"gone"`, `"Refused"`} {
		if strings.Contains(metrics, name) {
			t.Errorf("the metrics still have %s", name)
		}
	}
}

func TestEndpointsAreCountedByNameOrPlaceAndByResult(t *testing.T) {
	r := newRig(t)
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/slow":
			_, _ = io.Copy(io.Discard, req.Body)
			select {
			case <-req.Context().Done():
			case <-time.After(patience):
			}
		case "/hang-up":
			panic(http.ErrAbortHandler)
		default:
			status, _ := strconv.Atoi(req.URL.Path[1:])
			w.WriteHeader(status)
		}
	}))
	t.Cleanup(backend.Close)
	to := func(path string) string { return `<endpoint><address uri="` + backend.URL + path + `"/></endpoint>` }
	// The test holds the other end of this address's only connection, so nothing can listen there.
	held := sendRaw(t, takenPort(t).String(), "")
	down := `<endpoint><address uri="http://` + held.LocalAddr().String() + `"/></endpoint>`
	r.start(
		`<template name="T"><endpoint name="$uri"><address uri="$uri"/></endpoint></template>`,
		`<endpoint name="group"><failover>`+down+to("/200")+`</failover></endpoint>`,
		versioned("Places", "1", callTo(to("/200?token=secret"))+callTo(to("/299"))+callTo(`<endpoint key="group"/>`)+callTo(`<endpoint key="group"/>`)+
			callTo(`<endpoint template="T" uri="`+backend.URL+`/201"/>`)+callTo(`<endpoint name="made" template="T" uri="`+backend.URL+`/200"/>`)),
		versioned("Refusing", "1", `<callout serviceURL="`+backend.URL+`/503"/>`),
		versioned("Slow", "1", `<call blocking="true"><endpoint name="slow"><address uri="`+backend.URL+`/slow"><timeout><duration>20</duration></timeout></address></endpoint></call>`),
		versioned("Closed", "1", callTo(inlineEndpoint("closed", backend.URL+"/hang-up"))),
		versioned("Token", "1", callTo(`<endpoint name="erp"><address uri="`+backend.URL+`/200"><authentication><oauth><clientCredentials>
			<clientId>esb</clientId><clientSecret>a-client-secret</clientSecret><tokenUrl>`+backend.URL+`/500</tokenUrl>
			</clientCredentials></oauth></authentication></address></endpoint>`)),
		versioned("Broker", "1", `<property name="OUT_ONLY" value="true"/><send>`+inlineEndpoint("queue", "broker:/orders")+`</send>`))
	for _, proxy := range []string{"Places", "Refusing", "Slow", "Closed", "Token", "Broker"} {
		r.post(proxy, "A")
	}
	r.wantMetrics(
		`esb_endpoint_requests_total{endpoint="proxy:Places/target/inSequence/call/endpoint",status="200"} 1`,
		`esb_endpoint_requests_total{endpoint="proxy:Places/target/inSequence/call[2]/endpoint",status="2xx"} 1`,
		`esb_endpoint_requests_total{endpoint="proxy:Places/target/inSequence/call[5]/endpoint",status="201"} 1`,
		`esb_endpoint_requests_total{endpoint="made",status="200"} 1`,
		`esb_endpoint_requests_total{endpoint="endpoint:group/failover/endpoint",status="no_connection"} 1`,
		`esb_endpoint_requests_total{endpoint="endpoint:group/failover/endpoint",status="suspended"} 1`,
		`esb_endpoint_request_duration_seconds_count{endpoint="endpoint:group/failover/endpoint"} 1`,
		`esb_endpoint_requests_total{endpoint="endpoint:group/failover/endpoint[2]",status="200"} 2`,
		`esb_endpoint_requests_total{endpoint="proxy:Refusing/target/inSequence/callout",status="503"} 1`,
		`esb_endpoint_requests_total{endpoint="slow",status="timeout"} 1`,
		`esb_endpoint_requests_total{endpoint="closed",status="closed"} 1`,
		`esb_endpoint_requests_total{endpoint="erp",status="no_token"} 1`,
		`esb_endpoint_requests_total{endpoint="queue",status="202"} 1`)
	if strings.Contains(r.ask("GET /metrics", ""), "127.0.0.1") {
		t.Error("the metrics have an address")
	}
}
