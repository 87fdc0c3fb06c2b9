package handler_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

// slowRate gives no token back while a test runs.
const slowRate = "0.001"

func TestARateLimitCountsByNameAfterAHandlerThatGivesOneAndElseByAddress(t *testing.T) {
	key := handlerXML("api-key", "keys", writeFile(t, "shop=key-of-shop\nbank=key-of-bank"))
	limit := handlerXML("rate-limit", "rate", slowRate, "burst", "2")
	for handlers, want := range map[string]string{key + limit: "[401 202 202 429 202]", limit + key: "[401 202 429 429 429]"} {
		bus := bustest.Start(t, guarded(handlers))
		var statuses []int
		for i, key := range []string{"wrong", "key-of-shop", "key-of-shop", "key-of-shop", "key-of-bank"} {
			claimed := fmt.Sprint("192.0.2.", i)
			got := bus.Post("text/plain", "hello", "X-Api-Key", key, "X-Forwarded-For", claimed, "X-Real-Ip", claimed, "Forwarded", "for="+claimed)
			statuses = append(statuses, got.Status)
			wait := got.Header.Get("Retry-After")
			if got.Status == http.StatusTooManyRequests && len(wait) < len("100") {
				t.Errorf("Retry-After is %q, want up to 1000", wait)
			}
		}
		if fmt.Sprint(statuses) != want {
			t.Errorf("got %v, want %s", statuses, want)
		}
	}
}

func TestEveryHandlerMustPassAndTheFirstNameStays(t *testing.T) {
	bus := bustest.Start(t, guarded(
		handlerXML("api-key", "keys", writeFile(t, "shop=key-of-shop")), handlerXML("basic", "users", writeFile(t, userLine(t, "ann", "of-ann")))))
	key, password := []string{"X-Api-Key", "key-of-shop"}, []string{"Authorization", basicAuth("ann:of-ann")}
	got := fmt.Sprint(bus.Post("text/plain", "", key...).Status, bus.Post("text/plain", "", password...).Status,
		bus.Post("text/plain", "", append(key, password...)...).Status)
	if got != "401 401 202" || storedCaller(bus.Stored("S")[0]) != "shop" {
		t.Errorf("got %s, and stored %+v", got, bus.Stored("S"))
	}
}

func TestACallerCannotNameItself(t *testing.T) {
	const resource = `<resource uri-template="/{ESB_CALLER}"><inSequence><store messageStore="S"/></inSequence></resource>`
	bus := bustest.Start(t, `<messageStore name="S" class="durable"/><api name="open" context="/open">`+resource+`</api>
		<api name="closed" context="/closed"><handlers>`+handlerXML("api-key", "keys", writeFile(t, "shop=key-of-shop"))+`</handlers>`+resource+`</api>`)
	for _, api := range []string{"/open", "/closed"} {
		bus.Do(http.MethodPost, api+"/bank?ESB_CALLER=bank", "ESB_CALLER=bank",
			"X-Api-Key", "key-of-shop", "ESB_CALLER", "bank", "ESB-Caller", "bank", "Content-Type", "application/x-www-form-urlencoded")
	}
	stored := bus.Stored("S")
	if len(stored) != 2 || storedCaller(stored[0]) != "" || storedCaller(stored[1]) != "shop" {
		t.Errorf("stored %+v", stored)
	}
}

func TestAStrangerLearnsNothingOfAServiceAndRunsNoSequence(t *testing.T) {
	handlers := `<handlers>` + handlerXML("api-key", "keys", writeFile(t, "shop=key-of-shop")) + `</handlers>`
	const logs = `<log level="custom"><property name="ran" value="yes"/></log>`
	bus := bustest.Start(t, `<api name="A" context="/a">`+handlers+`<resource url-mapping="/b" methods="POST"><inSequence><respond/></inSequence></resource></api>
		<proxy name="P">`+handlers+`<target><inSequence><respond/></inSequence></target></proxy>
		<proxy name="Off" startOnLoad="false">`+handlers+`<target><inSequence><respond/></inSequence></target></proxy>
		<sequence name="fault">`+logs+`</sequence><sequence name="_resource_mismatch_handler_">`+logs+`</sequence>`)
	known := map[string]int{
		"POST /a/b": 200, "GET /a/b": 405, "HEAD /a/b": 405, "OPTIONS /a/b": 200, "POST /a/c": 404, "POST /a": 404, "POST /a//b": 404,
		"POST /services/P": 200, "POST /services/%50/x": 200, "POST /services/P.PHttpSoap11Endpoint": 200, "POST /services/Off": 503,
	}
	for request := range known {
		method, uri, _ := strings.Cut(request, " ")
		got := bus.Do(method, uri, "")
		if got.Status != http.StatusUnauthorized || got.Header.Get("Allow") != "" {
			t.Errorf("%s without a key: %+v", request, got)
		}
	}
	if strings.Contains(bus.Log(), "ran") {
		t.Errorf("a sequence ran: %s", bus.Log())
	}
	for request, want := range known {
		method, uri, _ := strings.Cut(request, " ")
		got := bus.Do(method, uri, "", "X-Api-Key", "key-of-shop")
		if got.Status != want {
			t.Errorf("%s with a key: got %d, want %d", request, got.Status, want)
		}
	}
}

// firstAnswer announces a body that it never sends, and returns the first line of the answer.
func firstAnswer(t *testing.T, bus *bustest.Bus, headers string) string {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(bus.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "POST /services/P HTTP/1.1\r\nHost: esb\r\nContent-Length: 100000\r\n%s\r\n", headers)
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(line)
}

func TestARefusedCallerIsNotAskedForItsBody(t *testing.T) {
	bus := bustest.Start(t, guarded(handlerXML("api-key", "keys", writeFile(t, "shop=key-of-shop"))))
	for headers, want := range map[string]string{
		"":                         "HTTP/1.1 401 Unauthorized",
		"Expect: 100-continue\r\n": "HTTP/1.1 401 Unauthorized",
		"Expect: 100-continue\r\nX-Api-Key: key-of-shop\r\n": "HTTP/1.1 100 Continue",
	} {
		got := firstAnswer(t, bus, headers)
		if got != want {
			t.Errorf("%q: got %q, want %q", headers, got, want)
		}
	}
}
