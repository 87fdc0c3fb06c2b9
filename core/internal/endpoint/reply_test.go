package endpoint_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/sdk"
)

const toBackend = `<endpoint><address uri="$BACKEND/to"/></endpoint>`

// refusalOf makes a processor's attempt at a backend that refuses, and returns what the processor is told.
func refusalOf(t *testing.T, answer http.HandlerFunc) *delivery.Failure {
	t.Helper()
	bus := bustest.Start(t, `<sequence name="deliver"><call>`+toBackend+`</call></sequence>`)
	bus.Handle(answer)
	result := bus.Inject("deliver", &sdk.Record{ID: "1", Body: []byte("an order")})
	if result.Failure == nil {
		t.Fatalf("got %+v, want a failure", result)
	}
	return result.Failure
}

func TestThePackedBodyOfARefusalIsKeptAsText(t *testing.T) {
	var long strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&long, "line %d is wrong\n", i*7919)
	}
	for _, c := range []struct{ encoding, text, want string }{
		{"gzip", "no such customer", "no such customer"},
		{"gzip", long.String(), long.String()[:sdk.MaxReply]},
		{"br", "x", `(a body with the Content-Encoding "br", which esb cannot unpack)`},
	} {
		got := refusalOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", c.encoding)
			w.WriteHeader(http.StatusUnprocessableEntity)
			packer := gzip.NewWriter(w)
			_, _ = io.WriteString(packer, c.text)
			_ = packer.Close()
		})
		if string(got.Reply) != c.want {
			t.Errorf("got %.80q, want %.80q", got.Reply, c.want)
		}
	}
}

func TestARetryAfterDateIsReadByTheBackendsClock(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		got := refusalOf(t, func(w http.ResponseWriter, _ *http.Request) {
			now := time.Now().Add(skew).UTC()
			w.Header().Set("Date", now.Format(http.TimeFormat))
			w.Header().Set("Retry-After", now.Add(90*time.Second).Format(http.TimeFormat))
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		if got.RetryAfter != 90*time.Second {
			t.Errorf("with a clock that is off by %v: the wait is %v", skew, got.RetryAfter)
		}
	}
}

func TestAHeaderThatAReplysConnectionNamesGoesNoFurther(t *testing.T) {
	for _, connection := range []string{"X-Hop", "close, X-Hop"} {
		bus := bustest.Start(t, bustest.Proxy(`<send>`+toBackend+`</send>`))
		bus.Handle(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprintf(conn, "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nConnection: %s\r\nX-Hop: 1\r\nX-End: 2\r\nContent-Length: 6\r\n\r\n<html>", connection)
		})
		got := bus.Post("text/plain", "x")
		if got.Header["X-Hop"] != nil || got.Header.Get("X-End") != "2" {
			t.Errorf("with %q: got %v", connection, got.Header)
		}
		if got.Header["Content-Type"] != nil {
			t.Errorf("a reply with no type was given %q", got.Header["Content-Type"])
		}
	}
}

func TestACallersRangeReachesTheBackendOnlyIfTheReplyIsPassedOnAsItIs(t *testing.T) {
	const (
		document = `{"name":"Ada","city":"London"}`
		call     = `<call>` + toBackend + `</call>`
		pick     = `<payloadFactory media-type="text"><format>$1</format><args><arg evaluator="json" expression="$.city"/></args></payloadFactory>`
	)
	for _, c := range []struct{ mediators, want string }{
		{`<send>` + toBackend + `</send>`, `206 {"nam`},
		{`<log/><property name="a" value="b"/><header name="X-A" scope="transport" value="b"/>` + call + `<respond/>`, `206 {"nam`},
		{call + pick + `<respond/>`, "200 London"},
		{call + `<sequence key="outer"/><respond/>`, "200 London"},
		{call + `<property name="city" expression="json-eval($.city)"/><respond/>`, "200 " + document},
		{`<header name="Range" scope="transport" value="bytes=2-5"/>` + call + `<log level="full"/><respond/>`, "206 name"},
	} {
		bus := bustest.Start(t, bustest.Proxy(c.mediators)+`<sequence name="outer"><sequence key="inner"/></sequence><sequence name="inner">`+pick+`</sequence>`)
		bus.Handle(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Range") != "bytes=2-5" {
				w.Header().Set("Content-Type", "application/json")
			}
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(document))
		})
		got := bus.Do(http.MethodGet, "/services/P", "", "Range", "bytes=0-4")
		if fmt.Sprint(got.Status, " ", got.Body) != c.want {
			t.Errorf("%s: got %d %s, want %s", c.mediators, got.Status, got.Body, c.want)
		}
	}
}

func TestAnActionWithoutQuotesSurvivesAConversion(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(`<send><endpoint><address uri="$BACKEND" format="soap11"/></endpoint></send>`))
	const envelope = `<e:Envelope xmlns:e="http://www.w3.org/2003/05/soap-envelope"><e:Body><name>Andr` + "\xe9" + `</name></e:Body></e:Envelope>`
	bus.Post(`application/soap+xml; charset=ISO-8859-1; note="a;b=c"; action=http://example.com/orders#add`, envelope)
	got := bus.Received()
	if len(got) != 1 || got[0].Header.Get("SOAPAction") != `"http://example.com/orders#add"` || !strings.Contains(got[0].Body, "André") {
		t.Errorf("the backend got %+v", got)
	}
}
