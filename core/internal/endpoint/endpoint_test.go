package endpoint_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/view"
)

func TestTheBackendGetsTheMethodAndURLThatSynapseWouldSend(t *testing.T) {
	for _, c := range []struct{ endpoint, before, request, want string }{
		{`<address uri="$BACKEND/to/"/>`, ``, "PUT /a/items/a%2Fb?mode=a%20b", "PUT /to/items/a%2Fb?mode=a%20b"},
		{`<address uri=" $BACKEND/to?key=1 "/>`, ``, "POST /a?x=1", "POST /to?key=1&x=1"},
		{`<address uri="$BACKEND/to"/>`, `<property name="REST_URL_POSTFIX" action="remove" scope="axis2"/>`, "POST /a/x", "POST /to"},
		{`<address uri="$BACKEND/to"/>`, `<property name="REST_URL_POSTFIX" value="a b#c?d e" scope="axis2"/>`, "POST /a", "POST /to/a%20b%23c?d%20e"},
		{`<address uri="$BACKEND/to"/>`, `<property name="REST_URL_POSTFIX" value="../admin" scope="axis2"/>`, "POST /a", ""},
		{`<address uri="$BACKEND/to"/>`, `<property name="HTTP_METHOD" value="patch" scope="axis2"/>`, "POST /a", "PATCH /to"},
		{`<address uri="$BACKEND/${p}?q=${p}"/>`, `<property name="p" value="a?b&amp;c"/>`, "POST /a", "POST /a%3Fb&c?q=a%3Fb%26c"},
		{`<address uri="$BACKEND/${unset}"/>`, ``, "POST /a", ""},
		{`<http method="get" uri-template="$BACKEND/x/{uri.var.item-id}?q={query.param.q}"/>`, ``, "POST /a/items/%C3%A9%2F%3F?q=a%26b", "GET /x/%C3%A9%2F%3F?q=a%26b"},
		{`<http method="put" uri-template="{uri.var.base}/x{?query.param.q,query.param.r}"/>`, `<property name="uri.var.base" value="$BACKEND"/>`, "POST /a?q=1", "PUT /x?query.param.q=1"},
		{`<http uri-template="$BACKEND/x"/>`, ``, "POST /a/more", "POST /x/more"},
		{`<http method="get" uri-template="$BACKEND/x/{uri.var.v}"/>`, `<property name="uri.var.v" value=".."/>`, "POST /a", ""},
		{`<http method="get" uri-template="$BACKEND/x/{uri.var.unset}"/>`, ``, "POST /a", ""},
		{`<address uri="$BACKEND/to"/><property name="HTTP_METHOD" value="PUT" scope="axis2"/>`, ``, "POST /a", "PUT /to"},
	} {
		in := `<inSequence>` + c.before + `<send><endpoint key="alias"/></send></inSequence>`
		bus := bustest.Start(t, `<endpoint name="alias" key="e"/><endpoint name="e">`+c.endpoint+`</endpoint>
			<api name="a" context="/a"><resource uri-template="/items/{item-id}">`+in+`</resource><resource>`+in+`</resource></api>`)
		method, uri, _ := strings.Cut(c.request, " ")
		status, got := bus.Do(method, uri, "body").Status, ""
		for _, r := range bus.Received() {
			got += r.Method + " " + r.URI
			if (r.Body == "") != (r.Method == http.MethodGet) {
				t.Errorf("%s: %s with the body %q", c.endpoint, r.Method, r.Body)
			}
		}
		if got != c.want || (status == 500) != (c.want == "") {
			t.Errorf("%s %s: the backend got %q and the caller %d, want %q\n%s", c.before, c.endpoint, got, status, c.want, bus.Log())
		}
	}
}

func TestSOAPKeepsItsActionAndGetsNoPostfix(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(`<header name="Action" value="urn:new"/><send><endpoint><address uri="$BACKEND/to"/></endpoint></send>`))
	bus.Do("POST", "/services/P/op", "<e/>", "Content-Type", "text/xml", "SOAPAction", "urn:old")
	bus.Do("POST", "/services/P/op", "<e/>", "Content-Type", `application/soap+xml; action="urn:old"`)
	got := bus.Received()
	if got[0].URI != "/to" || got[0].Header.Get("SOAPAction") != `"urn:new"` || got[1].Header.Get("Content-Type") != `application/soap+xml; action="urn:new"` {
		t.Errorf("the backend got %+v", got)
	}
}

// send sends a message in a flow of its own.
func send(t *testing.T, bus *bustest.Bus, to flow.Endpoint, m *message.Message, call flow.Call) (reply *flow.Reply, err error) {
	bus.Env.Run(t.Context(), flow.Start{Message: m, Sequence: flow.MediatorFunc(func(ctx context.Context, mc *flow.Context) (bool, error) {
		reply, err = mc.Send(ctx, to, m, call)
		return false, err
	})}).Release()
	return reply, err
}

func TestACallersAddressIsFollowedOnlyWhereAllowed(t *testing.T) {
	bus := bustest.Start(t, `<sequence name="main"><in><send/></in><out><send/></out></sequence>`+
		bustest.Proxy(`<header name="To" value="$BACKEND/chosen"/><send/>`))
	viaBus := func() int {
		r := httptest.NewRequest(http.MethodGet, bus.Backend+"/wanted", nil)
		m := bus.Env.NewMessage()
		m.To = r.URL.String()
		if _, err := send(t, bus, endpoint.To, m, flow.Call{Discard: true}); err != nil {
			return 500
		}
		return 200
	}
	if viaBus() != 500 || bus.Do("GET", "/relative", "").Status != 500 || len(bus.Received()) != 0 {
		t.Fatalf("followed without --allow-destination: %v", bus.Received())
	}
	if bus.Post("text/plain", "x").Status != 200 {
		t.Errorf("the configuration's own To was refused: %s", bus.Log())
	}
	bus.Env.AllowedDestinations = []string{"127.0.0.1"}
	if viaBus() != 200 {
		t.Error("an allowed destination was refused")
	}
}

func TestATimeOutIsAFaultAndSuspendsOnlyWhereConfigured(t *testing.T) {
	for options, c := range map[string]struct{ requests, stored int }{
		`</timeout>`: {3, 3},
		`<responseAction>discard</responseAction></timeout>`:                                                    {3, 0},
		`</timeout><suspendOnFailure><initialDuration>1h</initialDuration></suspendOnFailure>`:                  {1, 3},
		`</timeout><suspendOnFailure><initialDuration>0</initialDuration></suspendOnFailure>`:                   {3, 3},
		`</timeout><markForSuspension><retriesBeforeSuspension>1</retriesBeforeSuspension></markForSuspension>`: {2, 3},
	} {
		bus := bustest.Start(t, `<messageStore name="s" class="durable"/><sequence name="fault"><store messageStore="s"/></sequence>`+
			bustest.Proxy(`<call><endpoint><address uri="$BACKEND"><timeout><duration>20</duration>`+options+`</address></endpoint></call>`))
		bus.Handle(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		for range 3 {
			bus.Post("text/plain", "x")
		}
		timeouts := strings.Count(bus.Log(), "code=101504")
		for _, r := range bus.Stored("s") {
			if view.Of(r).Property(message.ErrorCode) == "101504" {
				timeouts++
			}
		}
		if timeouts != c.requests || len(bus.Stored("s")) != c.stored {
			t.Errorf("%s: %d time-outs and %d stored, want %+v", options, timeouts, len(bus.Stored("s")), c)
		}
	}
}

func TestAReplyThatIsTooLargeIsAFaultButStillADelivery(t *testing.T) {
	bus := bustest.Start(t, `<endpoint name="e"><address uri="$BACKEND"/></endpoint>`)
	bus.Handle(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat("x", bustest.MaxBody+1))
	})
	m := bus.Env.NewMessage()
	if _, err := send(t, bus, endpoint.Named("e"), m, flow.Call{}); err == nil || !strings.Contains(err.Error(), "--max-body") {
		t.Errorf("call: %v", err)
	}
	if reply, err := send(t, bus, endpoint.Named("e"), m, flow.Call{Attempt: true}); err != nil || reply.Cut == nil {
		t.Errorf("attempt: %v", err)
	}
}

func TestAPasswordInTheURLIsSentAndNeverLogged(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(`<call><endpoint><address uri="http://me:hunter2@127.0.0.1:1/x?key=hunter2"/></endpoint></call>`))
	if got := bus.Post("text/plain", "x"); got.Status != 500 || strings.Contains(bus.Log()+got.Body, "hunter2") {
		t.Errorf("status %d, log %s", got.Status, bus.Log())
	}
	withUser := strings.Replace(bus.Backend, "//", "//me:hunter2@", 1)
	bustest.Start(t, bustest.Proxy(`<call><endpoint><address uri="`+withUser+`"/></endpoint></call>`)).Post("text/plain", "x")
	if got := bus.Received()[0].Header.Get("Authorization"); got != "Basic bWU6aHVudGVyMg==" {
		t.Errorf("Authorization = %q", got)
	}
}
