package delivery_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// firstAttempts gives a record with no ID its place as one.
func firstAttempts(d sdk.Decision, records ...*sdk.Record) []delivery.Attempt {
	var attempts []delivery.Attempt
	for i, r := range records {
		own := *r
		own.ID = cmp.Or(r.ID, strconv.Itoa(i))
		attempts = append(attempts, delivery.Attempt{Decision: d, Record: &own, Number: 1})
	}
	return attempts
}

// sendAll sends in as many requests as it takes, and returns those. It checks that each message is in one.
func sendAll(t testing.TB, bus *bustest.Bus, attempts []delivery.Attempt) []bustest.Message {
	t.Helper()
	before := len(bus.Received())
	for len(attempts) > 0 {
		sent, result := actionsOn(bus).SendBatch(t.Context(), attempts)
		if result.Failure != nil {
			t.Fatalf("sending %q: %+v", attempts[0].Record.ID, result.Failure)
		}
		received := bus.Received()
		header := received[len(received)-1].Header
		ids := strings.Split(cmp.Or(header.Get("ESB-Message-Ids"), header.Get("ESB-Message-Id")), ",")
		same := slices.EqualFunc(ids, attempts[:sent], func(id string, a delivery.Attempt) bool {
			id, _ = url.PathUnescape(id)
			return id == a.Record.ID
		})
		if !same {
			t.Fatalf("%d count as sent, but the request names %q", sent, ids)
		}
		attempts = attempts[sent:]
	}
	return bus.Received()[before:]
}

func bodiesOf(requests []bustest.Message) string {
	var bodies []string
	for _, r := range requests {
		bodies = append(bodies, r.Body)
	}
	return strings.Join(bodies, " | ")
}

func withProperty(r *sdk.Record, scope, name, value string) *sdk.Record {
	r.Properties = append(r.Properties, sdk.Property{Scope: scope, Name: name, Value: value})
	return r
}

func withMethod(r *sdk.Record, method string) *sdk.Record {
	r.Method = method
	return r
}

func TestBodiesAreJoined(t *testing.T) {
	bus := bustest.Start(t, shopEndpoint)
	for name, c := range map[string]struct {
		records           []*sdk.Record
		contentType, body string
	}{
		"JSON keeps its bytes": {
			[]*sdk.Record{postedJSON(`{ "b": 1.10, "a": "\u00e9" }`), postedJSON("[1]\n"), postedJSON(`"é"`), postedJSON(`null`)},
			"application/json", `[{ "b": 1.10, "a": "\u00e9" },[1]` + "\n" + `,"é",null]`,
		},
		"JSON however it is labelled and packed": {
			[]*sdk.Record{
				postedJSON(gzipped(`1`), "Content-Encoding", "gzip"), postedJSON("\uFEFF2"),
				posted("Application/JSON; charset=utf-8", `3`), posted("application/json;charset=ISO-8859-1", `4`),
			},
			"application/json", `[1,2,3,4]`,
		},
		"one packed body": {[]*sdk.Record{postedJSON(gzipped(`1`), "Content-Encoding", "gzip")}, "application/json", `[1]`},
		"XML": {
			[]*sdk.Record{
				posted("text/xml", "\uFEFF<?xml version='1.0'?>\n<a xmlns='urn:a'><![CDATA[<?xml version='1.0'?></batch>]]></a>"),
				posted("text/xml", "<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><b>\xe9</b>"),
				posted("text/xml; charset=UTF-16", "\xff\xfe<\x00c\x00/\x00>\x00"),
				posted("text/xml", `<!-- note --><p:d xmlns:p="urn:p"/>`),
			},
			"text/xml; charset=UTF-8",
			`<batch><a xmlns='urn:a'><![CDATA[<?xml version='1.0'?></batch>]]></a><b>é</b><c/><!-- note --><p:d xmlns:p="urn:p"/></batch>`,
		},
	} {
		got := sendAll(t, bus, firstAttempts(sdk.Send("shop"), c.records...))
		if bodiesOf(got) != c.body || got[0].Header.Get("Content-Type") != c.contentType || got[0].Header["Content-Encoding"] != nil {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestABodyThatCannotJoinGoesAsItWouldWithoutBatches(t *testing.T) {
	const envelope = `<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body><a/></s:Body></s:Envelope>`
	bus := bustest.Start(t, shopEndpoint)
	for name, r := range map[string]*sdk.Record{
		"two JSON values":        postedJSON(`1,2`),
		"JSON that ends a batch": postedJSON(`1],[2`),
		"unfinished JSON":        postedJSON(`{"a":`),
		"JSON that is not UTF-8": postedJSON("\"\xe9\""),
		"JSON in Latin-1":        posted("application/json; charset=ISO-8859-1", "\"\xe9\""),
		"no body":                postedJSON(``),
		"only space":             postedJSON(` `),
		"a GET":                  withMethod(postedJSON(`1`), http.MethodGet),
		"a signed body":          postedJSON(`1`, "X-Hub-Signature-256", "sha256=00"),
		"broken gzip":            postedJSON(`1`, "Content-Encoding", "gzip"),
		"an unknown encoding":    postedJSON(`1`, "Content-Encoding", "br"),
		"text":                   posted("text/plain", `1`),
		"two roots":              posted("text/xml", `<a/><b/>`),
		"XML that ends a batch":  posted("text/xml", `<a/></batch><batch>`),
		"an open comment":        posted("text/xml", `<a/><!--`),
		"an undeclared prefix":   posted("text/xml", `<p:a/>`),
		"a DOCTYPE":              posted("text/xml", `<!DOCTYPE a><a/>`),
		"a late declaration":     posted("text/xml", `<a/><?xml version="1.0"?>`),
		"only a declaration":     posted("text/xml", `<?xml version="1.0"?>`),
		"an envelope":            posted("text/xml", envelope),
		"a SOAP action":          posted("text/xml", `<a/>`, "SOAPAction", `"order"`),
		"SOAP 1.2":               posted("application/soap+xml", `<a/>`),
	} {
		good, alone := postedJSON(`0`), `[0]`
		if strings.Contains(r.Headers[0].Value, "xml") {
			good, alone = posted("text/xml", `<ok/>`), `<batch><ok/></batch>`
		}
		attempts := firstAttempts(sdk.Send("shop"), good, r, good)
		got := sendAll(t, bus, attempts)
		if len(got) != 3 || got[0].Body != alone || got[2].Body != alone {
			t.Errorf("%s: got %s", name, bodiesOf(got))
			continue
		}
		actionsOn(bus).Perform(t.Context(), attempts[1])
		all := bus.Received()
		if want := all[len(all)-1]; fmt.Sprint(got[1]) != fmt.Sprint(want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got[1], want)
		}
	}
}

func TestOnlyNeighboursWithOneDestinationShareARequest(t *testing.T) {
	bus := bustest.Start(t, shopEndpoint+`
		<endpoint name="other"><address uri="$BACKEND/orders"/></endpoint>
		<endpoint name="chosen" key-expression="$ctx:to"/>
		<endpoint name="template"><http uri-template="$BACKEND/{uri.var.to}"/></endpoint>
		<endpoint name="keyed"><address uri="$BACKEND"/><property name="X-Api-Key" scope="transport" expression="$ctx:to"/></endpoint>
		<endpoint name="group"><failover><endpoint><address uri="$DOWN"/></endpoint><endpoint key="template"/></failover></endpoint>`)
	property := func(scope, name string) func(string, string) *sdk.Record {
		return func(body, value string) *sdk.Record { return withProperty(postedJSON(body), scope, name, value) }
	}
	header := func(name string) func(string, string) *sdk.Record {
		return func(body, value string) *sdk.Record {
			if value == "" {
				return postedJSON(body)
			}
			return postedJSON(body, name, value)
		}
	}
	for name, c := range map[string]struct {
		endpoint   string
		record     func(body, value string) *sdk.Record
		one, other string
	}{
		"endpoint":              {"", property("", "target.endpoint"), "shop", "other"},
		"chosen endpoint":       {"chosen", property("", "to"), "shop", "other"},
		"path":                  {"shop", property("axis2", "REST_URL_POSTFIX"), "/a", "/b"},
		"query":                 {"shop", property("axis2", "REST_URL_POSTFIX"), "?a=1", "?a=2"},
		"template":              {"template", property("", "uri.var.to"), "a", "b"},
		"template in a group":   {"group", property("", "uri.var.to"), "a", "b"},
		"endpoint's credential": {"keyed", property("", "to"), "a", "b"},
		"credential":            {"shop", header("Authorization"), "Bearer a", "Bearer b"},
		"tenant":                {"shop", header("X-Tenant"), "a", "b"},
		"no tenant":             {"shop", header("X-Tenant"), "", "b"},
		"no credential":         {"shop", header("Cookie"), "", "a=1"},
		"method":                {"shop", func(body, value string) *sdk.Record { return withMethod(postedJSON(body), value) }, "POST", "PUT"},
		"media type":            {"shop", func(body, value string) *sdk.Record { return posted(value, body) }, "application/json", "application/ld+json"},
		"media type's version":  {"shop", func(body, value string) *sdk.Record { return posted(value, body) }, "application/json;v=1", "application/json;v=2"},
	} {
		records := []*sdk.Record{c.record("1", c.one), c.record("2", c.one), c.record("3", c.other), c.record("4", c.other), c.record("5", c.one)}
		got := bodiesOf(sendAll(t, bus, firstAttempts(sdk.Send(c.endpoint), records...)))
		if got != "[1,2] | [3,4] | [5]" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestANeighbourThatCannotBeSentOnlyEndsTheBatch(t *testing.T) {
	bus := bustest.Start(t, `<endpoint name="shop"><address uri="$BACKEND"/><property name="X-N" scope="transport" expression="json-eval($.n)"/></endpoint>`)
	for name, bad := range map[string]*sdk.Record{
		"a property that fails": postedJSON(`{"n":`),
		"a path that leads out": withProperty(postedJSON(`{}`), "axis2", "REST_URL_POSTFIX", "/../a"),
	} {
		attempts := firstAttempts(sdk.Send("shop"), postedJSON(`{}`), postedJSON(`{}`), bad, postedJSON(`{}`))
		if sent, result := actionsOn(bus).SendBatch(t.Context(), attempts); sent != 2 || result.Failure != nil {
			t.Errorf("%s: sent %d before it, %+v", name, sent, result.Failure)
		}
		if sent, result := actionsOn(bus).SendBatch(t.Context(), attempts[2:]); sent != 1 || result.Failure == nil {
			t.Errorf("%s: sent %d from it on, %+v", name, sent, result.Failure)
		}
	}
}

func TestAHeaderThatTheEndpointRemovesEndsNoBatch(t *testing.T) {
	bus := bustest.Start(t, `<endpoint name="shop"><address uri="$BACKEND"/><property name="X-Order" scope="transport" action="remove"/></endpoint>`)
	attempts := firstAttempts(sdk.Send("shop"), postedJSON(`1`, "X-Order", "1"), postedJSON(`2`, "X-Order", "2"))
	if got := sendAll(t, bus, attempts); bodiesOf(got) != "[1,2]" {
		t.Errorf("got %s", bodiesOf(got))
	}
}

func TestACallersListOfIDsDoesNotReachTheBackend(t *testing.T) {
	bus := bustest.Start(t, shopEndpoint)
	_, _ = actionsOn(bus).SendBatch(t.Context(), firstAttempts(sdk.Send("shop"), postedJSON(`no JSON`, "ESB-Message-Ids", "x,y")))
	if got := bus.Received()[0].Header["Esb-Message-Ids"]; got != nil {
		t.Errorf("got %q", got)
	}
}

func TestABatchHasTheHeadersThatItsMessagesAgreeOn(t *testing.T) {
	bus := bustest.Start(t, shopEndpoint)
	shared := []string{"X-Shop", "north", "Authorization", "Bearer a", "Content-MD5", "AAAA", "ESB-Message-Ids", "theirs"}
	attempts := firstAttempts(sdk.Send("shop"),
		postedJSON(`1`, append([]string{"X-Request-Id", "1", "User-Agent", "a", "Idempotency-Key", "1"}, shared...)...),
		postedJSON(`1`, append([]string{"X-Request-Id", "2", "User-Agent", "b"}, shared...)...))
	attempts[1].Record.ID = "a,b%2C\r\nX-More: é"

	const both = "map[Authorization:[Bearer a] Content-Length:[5] Content-Type:[application/json] Esb-Attempt:[1] " +
		"Esb-Message-Ids:[0,a%2Cb%252C%0D%0AX-More:%20%C3%A9] X-Shop:[north]]"
	if got := fmt.Sprint(sendAll(t, bus, attempts)[0].Header); got != both {
		t.Errorf("got %s\nwant %s", got, both)
	}
	attempts[0].Number = 2
	if got := sendAll(t, bus, attempts)[0].Header; got["Esb-Attempt"] != nil {
		t.Errorf("attempts with two numbers gave %v", got)
	}
	one := sendAll(t, bus, attempts[:1])[0]
	if one.Body != "[1]" || one.Header.Get("ESB-Message-Id") != "0" || one.Header.Get("X-Request-Id") != "1" || one.Header["Content-Md5"] != nil {
		t.Errorf("a batch of one is %+v", one)
	}
}

func TestABatchEndsAtItsBounds(t *testing.T) {
	bus := bustest.Start(t, shopEndpoint)
	sizes := func(count int, body string, id func() string) (sizes []int) {
		attempts := firstAttempts(sdk.Send("shop"), slices.Repeat([]*sdk.Record{postedJSON(body)}, count)...)
		for _, a := range attempts {
			a.Record.ID = id()
		}
		for _, r := range sendAll(t, bus, attempts) {
			sizes = append(sizes, strings.Count(r.Header.Get("ESB-Message-Ids"), ",")+1)
		}
		return sizes
	}
	text := func(size int) string { return `"` + strings.Repeat("a", size-2) + `"` }
	longID := func() string { return strings.Repeat("i", 1000) }
	for name, c := range map[string][2][]int{
		"the most UUIDs":       {sizes(sdk.MaxBatch, `1`, uuid.NewString), {sdk.MaxBatch}},
		"long IDs":             {sizes(10, `1`, longID), {7, 3}},
		"1 MiB exactly":        {sizes(4, text((1<<20-4)/3), uuid.NewString), {3, 1}},
		"just over":            {sizes(4, text((1<<20-4)/3+1), uuid.NewString), {2, 2}},
		"each over on its own": {sizes(2, text(1<<20), uuid.NewString), {1, 1}},
	} {
		if !slices.Equal(c[0], c[1]) {
			t.Errorf("%s: got batches of %v, want %v", name, c[0], c[1])
		}
	}
}

func TestWhatABatchsStatusSaysOfItsMessages(t *testing.T) {
	for _, c := range []struct {
		status, messages int
		want             string
		faultSequences   int
	}{
		{200, 3, "delivered", 0},
		{422, 3, "singly", 0},
		{422, 1, "failed", 1},
		{304, 3, "singly", 0},
		{304, 1, "delivered", 0},
		{500, 3, "failed", 3},
		{503, 3, "down", 3},
	} {
		bus := bustest.Start(t, shopEndpoint+`<messageStore name="told" class="durable"/><sequence name="f"><store messageStore="told"/></sequence>`)
		bus.Reply(c.status, "text/plain", "")
		attempts := firstAttempts(sdk.Send("shop").Accept(304).OnFault("f"), slices.Repeat([]*sdk.Record{postedJSON(`1`)}, c.messages)...)
		sent, result := actionsOn(bus).SendBatch(t.Context(), attempts)
		got := "failed"
		switch {
		case result.Failure == nil:
			got = "delivered"
		case result.Failure.Singly:
			got = "singly"
		case result.Failure.Down:
			got = "down"
		}
		ids := map[string]bool{}
		for _, r := range bus.Stored("told") {
			ids[r.ID] = true
		}
		if sent != c.messages || got != c.want || len(ids) != c.faultSequences {
			t.Errorf("%+v: %d were %s, and the fault sequence ran for %d", c, sent, got, len(ids))
		}
	}
}

func TestTheMemberOfAGroupThatTakesABatchSaysHowLongItIs(t *testing.T) {
	bus := bustest.Start(t, `<endpoint name="shop"><failover>
		<endpoint><address uri="$DOWN"/></endpoint>
		<endpoint><address uri="$BACKEND" format="soap11"/></endpoint></failover></endpoint>`)
	got := sendAll(t, bus, firstAttempts(sdk.Send("shop"), posted("application/xml", `<a/>`), posted("application/xml", `<b/>`)))
	if len(got) != 2 {
		t.Errorf("got %s", bodiesOf(got))
	}
}

func TestABatchForNoEndpointIsStuckAtItsFirstMessage(t *testing.T) {
	bus := bustest.Start(t, shopEndpoint)
	sent, result := actionsOn(bus).SendBatch(t.Context(), firstAttempts(sdk.Send("gone"), postedJSON(`1`), postedJSON(`2`)))
	if sent != 1 || result.Failure == nil || !result.Failure.Stuck {
		t.Errorf("sent %d, %+v", sent, result.Failure)
	}
}

func TestABatchWithNoMemoryIsAShortageAndSendsNothing(t *testing.T) {
	bus := bustest.Start(t, shopEndpoint)
	bus.Env.Memory = budget.NewAccount(64<<20, bustest.MaxBody)
	for {
		other := bus.Env.Memory.NewClaim()
		t.Cleanup(other.Release)
		if other.Take(256<<10) != nil {
			break
		}
	}
	large := postedJSON(`"` + strings.Repeat("a", 100<<10) + `"`)
	_, result := actionsOn(bus).SendBatch(t.Context(), firstAttempts(sdk.Send("shop"), slices.Repeat([]*sdk.Record{large}, 9)...))
	f := result.Failure
	if f == nil || f.Shortage == nil || f.Shortage.HadEffect || f.Down || len(bus.Received()) != 0 {
		t.Errorf("got %+v after %d requests", f, len(bus.Received()))
	}
}

// BenchmarkSendBatch reports messages a second, to a backend that takes 20 ms and to one that takes none.
func BenchmarkSendBatch(b *testing.B) {
	filler := strings.Repeat("a", 1000)
	for kind, record := range map[string]*sdk.Record{
		"json": postedJSON(`{"id":1,"note":"` + filler + `"}`),
		"xml":  posted("application/xml", `<order><id>1</id><note>`+filler+`</note></order>`),
	} {
		for _, delay := range []time.Duration{0, 20 * time.Millisecond} {
			for _, size := range []int{1, 100} {
				b.Run(fmt.Sprintf("%s/%v/%d", kind, delay, size), func(b *testing.B) {
					bus := bustest.Start(b, shopEndpoint)
					bus.Handle(func(http.ResponseWriter, *http.Request) { time.Sleep(delay) })
					attempts := firstAttempts(sdk.Send("shop"), slices.Repeat([]*sdk.Record{record}, size)...)
					for b.Loop() {
						if sent, result := actionsOn(bus).SendBatch(b.Context(), attempts); sent != size || result.Failure != nil {
							b.Fatalf("sent %d, %+v", sent, result.Failure)
						}
					}
					b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "messages/s")
				})
			}
		}
	}
}
