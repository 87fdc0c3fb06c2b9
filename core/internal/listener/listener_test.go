package listener_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

func named(name string) string {
	return `<inSequence><header name="X-Hit" scope="transport" value="` + name + `"/><respond/></inSequence>`
}

func TestARequestReachesTheServiceThatSynapseWouldChoose(t *testing.T) {
	bus := bustest.Start(t, `
		<proxy name="A.b"><target>`+named("proxy")+`</target></proxy>
		<proxy name="Secure" transports="https"><target>`+named("secure")+`</target></proxy>
		<proxy name="Off" startOnLoad="false"><target>`+named("off")+`</target></proxy>
		<api name="short" context="/shop"><resource>`+named("short")+`</resource></api>
		<api name="elsewhere" context="/host" hostname="other.example"><resource>`+named("host")+`</resource></api>
		<api name="long" context="/shop/v2/">
			<resource methods="GET" uri-template="/items/{id}">`+named("template")+`</resource>
			<resource methods="get, post" url-mapping="/items/new">`+named("exact")+`</resource>
			<resource methods="GET" url-mapping="/files/*">`+named("prefix")+`</resource>
			<resource methods="GET" url-mapping="/files/big/*">`+named("longer")+`</resource>
			<resource methods="GET" url-mapping="*.csv">`+named("extension")+`</resource>
			<resource methods="GET" uri-template="/find?a={a}&amp;b=1">`+named("query")+`</resource>
			<resource methods="GET" uri-template="/café/{+rest}">`+named("rest")+`</resource>
			<resource methods="DELETE">`+named("any")+`</resource>
		</api>`)
	for request, want := range map[string]string{
		"POST /services/A.b":                     "200 proxy",
		"POST /services/A.b/more?x":              "200 proxy",
		"POST /services/A.b.AHttpSoap11Endpoint": "200 proxy",
		"GET /services/A.b?wsdl":                 "404 ",
		"POST /services/Secure":                  "404 ",
		"POST /services/Off":                     "503 ",
		"POST /services/A.b/%2e%2e/x":            "400 ",
		"GET /shop/v22":                          "200 short",
		"GET /shopping":                          "404 ",
		"GET /host":                              "404 ",
		"GET /shop/v2/items/a:b@c?x=1":           "200 template",
		"GET /shop/v2/items/new/":                "200 exact",
		"GET /shop/v2/files":                     "200 prefix",
		"GET /shop/v2/files/big/a.csv":           "200 longer",
		"GET /shop/v2/items/a.csv":               "200 extension",
		"GET /shop/v2/find?b=1&a=x":              "200 query",
		"GET /shop/v2/caf%C3%A9/a/b":             "200 rest",
		"DELETE /shop/v2/items/new":              "200 any",
		"PUT /shop/v2/items/new":                 "405 DELETE, GET, POST",
		"OPTIONS /shop/v2/items/7":               "200 DELETE, GET",
		"GET /shop/v2/find?b=2&a=x":              "405 DELETE",
	} {
		method, uri, _ := strings.Cut(request, " ")
		r := bus.Do(method, uri, "")
		if got := fmt.Sprint(r.Status, " ", r.Header.Get("X-Hit"), r.Header.Get("Allow")); got != want {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}

func TestAMismatchHandlerThatSaysNothingStillRefuses(t *testing.T) {
	bus := bustest.Start(t, `<api name="a" context="/a"><resource url-mapping="/x">`+named("x")+`</resource></api>
		<sequence name="_resource_mismatch_handler_"><log level="custom"><property name="no" value="match"/></log></sequence>`)
	if got := bus.Do("POST", "/a/y", "order"); got.Status != 404 || !strings.Contains(bus.Log(), "no = match") {
		t.Errorf("status %d, log %s", got.Status, bus.Log())
	}
}

func TestRepliesTakeTheOutPath(t *testing.T) {
	const to = `<endpoint><address uri="$BACKEND/to"/></endpoint>`
	mark := func(name string) string {
		return `<header name="X-Hit" scope="transport" value="` + name + `"/><send/>`
	}
	for want, xml := range map[string]string{
		"":        `<proxy name="P"><target>` + to + `</target></proxy>`,
		"out":     `<proxy name="P"><target outSequence="o">` + to + `</target></proxy><sequence name="o">` + mark("out") + `</sequence>`,
		"receive": bustest.Proxy(`<send receive="r">`+to+`</send>`) + `<sequence name="r">` + mark("receive") + `</sequence>`,
		"main":    `<sequence name="main"><in><send>` + to + `</send></in><out>` + mark("main") + `</out></sequence>`,
	} {
		bus := bustest.Start(t, xml)
		bus.Reply(201, "text/x-reply", "made")
		got := bus.Post("text/plain", "order")
		if got.Status != 201 || got.Body != "made" || got.Header.Get("X-Hit") != want || got.Header.Get("Content-Type") != "text/x-reply" {
			t.Errorf("%q: got %+v", want, got)
		}
		if sent := bus.Received(); len(sent) != 1 || sent[0].URI != "/to" || sent[0].Body != "order" {
			t.Errorf("%q: the backend got %+v", want, sent)
		}
	}
}

func TestAnEchoKeepsCredentialsToItself(t *testing.T) {
	got := bustest.Start(t, bustest.Proxy(`<respond/>`)).Post("text/plain", "x", "Authorization", "Basic c2VjcmV0", "X-Trace", "t")
	if got.Header["Authorization"] != nil || got.Header.Get("X-Trace") != "t" || got.Body != "x" {
		t.Errorf("got %+v", got)
	}
}

func TestABodyIsTakenUpToTheLimitWithOrWithoutALength(t *testing.T) {
	bus := bustest.Start(t, `<messageStore name="s" class="durable"/>`+bustest.Proxy(`<store messageStore="s"/>`))
	for size, want := range map[int]int{0: 202, 70_000: 202, bustest.MaxBody: 202, bustest.MaxBody + 1: 413} {
		body := strings.Repeat("x", size)
		for _, reader := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} {
			before := len(bus.Stored("s"))
			response, err := http.Post(bus.URL+"/services/P", "text/plain", reader)
			if err != nil {
				t.Fatal(err)
			}
			response.Body.Close()
			stored := bus.Stored("s")[before:]
			if response.StatusCode != want || (want == 202) != (len(stored) == 1 && len(stored[0].Body) == size) {
				t.Errorf("%d bytes by %T: status %d, %d stored", size, reader, response.StatusCode, len(stored))
			}
		}
	}
}
