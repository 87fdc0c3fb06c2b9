package core_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/esb/esb/sdk"
)

const callersSpan = "00f067aa0ba902b7"

func traceID(n int) string     { return fmt.Sprintf("%032x", n) }
func traceparent(n int) string { return "00-" + traceID(n) + "-" + callersSpan + "-01" }

// collector keeps the spans that a rig exports. They are all there once the rig has stopped.
type collector struct {
	t     *testing.T
	mu    sync.Mutex
	spans []*tracepb.Span
}

// traceToCollector turns tracing on through --env-file.
func (r *rig) traceToCollector() *collector {
	c := &collector{t: r.t}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		var export collectorpb.ExportTraceServiceRequest
		if err := proto.Unmarshal(body, &export); err != nil {
			r.t.Error(err)
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.spans = append(c.spans, export.ResourceSpans[0].ScopeSpans[0].Spans...)
	}))
	r.t.Cleanup(server.Close)
	r.settings.Secrets.EnvFile = r.writeFile("esb.env", "OTEL_EXPORTER_OTLP_ENDPOINT="+server.URL+"\nOTEL_BSP_SCHEDULE_DELAY=10\n")
	return c
}

// tree draws the spans under a parent, with their kinds and the attributes that tell what happened.
func (c *collector) tree(trace, parent, indent string) string {
	var text strings.Builder
	for _, s := range c.spans {
		if fmt.Sprintf("%x", s.TraceId) != trace || fmt.Sprintf("%x", s.ParentSpanId) != parent {
			continue
		}
		fmt.Fprintf(&text, "\n%s%s: %s", indent, strings.ToLower(strings.TrimPrefix(s.Kind.String(), "SPAN_KIND_")), s.Name)
		for _, key := range []string{"esb.action", "esb.attempt", "esb.outcome", "esb.repeat", "esb.parked", "error.type"} {
			for _, a := range s.Attributes {
				if a.Key == key {
					_, value, _ := strings.Cut(a.Value.String(), ":")
					fmt.Fprintf(&text, " %s=%s", strings.TrimPrefix(key, "esb."), strings.Trim(value, ` "`))
				}
			}
		}
		if len(s.Links) > 0 {
			fmt.Fprintf(&text, " links=%d", len(s.Links))
		}
		text.WriteString(c.tree(trace, fmt.Sprintf("%x", s.SpanId), indent+"  "))
	}
	return text.String()
}

func (c *collector) wantTree(trace, parent, want string) {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	slices.SortStableFunc(c.spans, func(a, b *tracepb.Span) int { return int(int64(a.StartTimeUnixNano - b.StartTimeUnixNano)) })
	if got := c.tree(trace, parent, ""); got != want {
		c.t.Errorf("trace %s is%s\nwant%s", trace, got, want)
	}
}

// traceOf returns the trace of the first span with a name.
func (c *collector) traceOf(name string) string {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.spans, func(s *tracepb.Span) bool { return s.Name == name })
	if at < 0 {
		c.t.Fatalf("no span is named %q", name)
	}
	return fmt.Sprintf("%x", c.spans[at].TraceId)
}

// postInTrace posts to Orders as a caller in the trace with a number.
func (r *rig) postInTrace(trace int, body string) (status int) {
	r.t.Helper()
	req, err := http.NewRequest(http.MethodPost, fmt.Sprintf("http://%s/services/Orders", r.address.Load()), strings.NewReader(body))
	check(r.t, err)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("traceparent", traceparent(trace))
	answer, err := client.Do(req)
	check(r.t, err)
	defer answer.Body.Close()
	return answer.StatusCode
}

// failingFirst returns the endpoint "shop", whose backend answers 500 so many times.
func failingFirst(t *testing.T, failures int64) string {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) <= failures {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(server.Close)
	return `<endpoint name="shop"><address uri="` + server.URL + `"/></endpoint>`
}

func deliverWith(params ...string) string {
	xml := `<messageProcessor name="deliver" class="forwarding" messageStore="orders" targetEndpoint="shop">`
	for _, param := range append(params, "interval=0", "client.retry.interval=1") {
		name, value, _ := strings.Cut(param, "=")
		xml += `<parameter name="` + name + `">` + value + `</parameter>`
	}
	return xml + `</messageProcessor>`
}

func TestATraceFollowsRetriesAParkAndAReplay(t *testing.T) {
	r := newRig(t)
	c := r.traceToCollector()
	r.start(intake, durable, `<messageStore name="parked" class="badger"/>`, failingFirst(t, 2),
		deliverWith("retry.mode=deferred", "max.delivery.attempts=2", "message.processor.failMessagesStore=parked"))
	r.postInTrace(1, `{}`)
	r.await("GET /api/v1/processors/deliver", `"parked":1`)
	if got := r.ask("POST /api/v1/stores/parked/replay", `{"all": true}`); !strings.Contains(got, `"done":1`) {
		t.Fatalf("the replay answered %s", got)
	}
	r.await("GET /api/v1/processors/deliver", `"delivered":1`)
	r.await("GET /metrics", "esb_trace_spans_exported_total 11")
	r.await("GET /metrics", "esb_trace_spans_lost_total 0")
	r.stop()
	c.wantTree(traceID(1), callersSpan, `
server: POST /services/Orders
  producer: send orders
    consumer: process orders action=send attempt=1 outcome=failed error.type=500
      client: POST error.type=500
    consumer: process orders action=send attempt=2 outcome=failed error.type=500
      client: POST error.type=500
    consumer: process orders action=move attempt=1 outcome=parked
      producer: send parked parked=failed
        producer: send orders
          consumer: process orders action=send attempt=1 outcome=delivered
            client: POST`)
}

func TestABatchShowsInTheTraceOfEachOfItsMessages(t *testing.T) {
	r := newRig(t)
	c := r.traceToCollector()
	config := []string{intake, volatile, `<messageStore name="alerts" class="memory"/>`, failingFirst(t, 1),
		`<sequence name="alert"><store messageStore="alerts"/></sequence>`}
	r.start(config...)
	for trace := 1; trace <= 3; trace++ {
		r.postInTrace(trace, `{}`)
	}
	check(t, r.reload(append(config, deliverWith("batch.size=3", "message.processor.fault.sequence=alert"))...))
	r.await("GET /api/v1/processors/deliver", `"delivered":3`)
	r.stop()
	c.wantTree(traceID(1), callersSpan, `
server: POST /services/Orders
  producer: send orders
    consumer: process orders action=send attempt=1 outcome=failed error.type=500 links=3
      client: POST error.type=500
      producer: send alerts
    consumer: process orders action=send attempt=2 outcome=delivered links=3
      client: POST`)
	c.wantTree(traceID(3), callersSpan, `
server: POST /services/Orders
  producer: send orders
    consumer: process orders action=send attempt=1 outcome=failed error.type=500 links=1
    producer: send alerts
    consumer: process orders action=send attempt=2 outcome=delivered links=1`)
}

func TestRepeatsSplitsAndAFailoverStayInTheirTraces(t *testing.T) {
	r := newRig(t)
	c := r.traceToCollector()
	r.start(`<messageStore name="spare" class="memory"/>`,
		`<messageStore name="orders" class="badger"><parameter name="idempotency.key">json-eval($.id)</parameter></messageStore>`,
		`<messageStore name="small" class="memory"><parameter name="max.messages">1</parameter>
			<parameter name="store.producer.guaranteed.delivery.enable">true</parameter>
			<parameter name="store.failover.message.store.name">spare</parameter></messageStore>`,
		`<proxy name="Orders"><target><inSequence><iterate expression="json-eval($.items)" sequential="true"><target><sequence>
			<store messageStore="{json-eval($.to)}"/></sequence></target></iterate></inSequence></target></proxy>`)
	body := `{"items": [{"id": 1, "to": "orders"}, {"to": "small"}]}`
	r.postInTrace(1, body)
	r.postInTrace(2, body)
	if got := r.postInTrace(3, `{"items": [{"to": "MARKER"}]}`); got == http.StatusAccepted {
		t.Error("a store that does not exist took a message")
	}
	r.await("GET /api/v1/stores/orders", `"depth":1`)
	r.stop()
	if all := fmt.Sprint(c.spans); strings.Contains(all, "MARKER") {
		t.Errorf("a store's name from a message is in %s", all)
	}
	c.wantTree(traceID(1), callersSpan, `
server: POST /services/Orders
  producer: send orders
  producer: send small`)
	c.wantTree(traceID(2), callersSpan, `
server: POST /services/Orders
  producer: send orders repeat=true
  producer: send small error.type=full
    producer: send spare`)
}

func TestATraceGoesFromATaskThroughABrokerToAnInboundEndpoint(t *testing.T) {
	r := newRig(t)
	c := r.traceToCollector()
	shop := openBackend(t)
	call := `<call blocking="true"><endpoint><address uri="` + shop.url + `"/></endpoint></call>`
	r.start(`<task name="tick"><trigger once="true"/><property name="injectTo" value="sequence"/><property name="sequenceName" value="s"/>
		<property name="message" value="A"/></task>`,
		`<sequence name="s"><property name="OUT_ONLY" value="true"/><call><endpoint><address uri="broker:/in"/></endpoint></call></sequence>`)
	r.await("GET /metrics", "esb_trace_spans_exported_total 2")
	r.stop()
	r.start(`<inboundEndpoint name="in" protocol="broker" sequence="s"/>`, `<sequence name="s">`+call+`</sequence>`)
	shop.gets(t, "A")
	r.stop()
	c.wantTree(c.traceOf("task tick"), "", `
internal: task tick
  producer: send in
    consumer: process in action=inject attempt=1 outcome=delivered
      client: POST`)
}

func TestAMessageThatCameWithNoTraceGetsOneForAllThatHappensToIt(t *testing.T) {
	r := newRig(t)
	c := r.traceToCollector()
	config := []string{`<inboundEndpoint name="in" protocol="broker" sequence="s"/>`, failingFirst(t, 1),
		`<sequence name="s"><call><endpoint key="shop"/></call></sequence>`}
	r.start(config...)
	r.stop()
	r.fillBroker("in", &sdk.Record{ID: "plain", StoredAt: time.Now(), Method: http.MethodPost, Body: []byte("A")})
	r.start(config...)
	r.await("GET /api/v1/processors/in", `"parked":1`)
	if got := r.ask("POST /api/v1/stores/in.failed/replay", `{"all": true}`); !strings.Contains(got, `"done":1`) {
		t.Fatalf("the replay answered %s", got)
	}
	r.stop()
	c.wantTree(c.traceOf("process in"), "", `
consumer: process in action=inject attempt=1 outcome=failed error.type=500
  client: POST error.type=500
consumer: process in action=move attempt=1 outcome=parked
  producer: send in.failed parked=failed
    consumer: process in action=replay attempt=1 outcome=delivered
      client: POST`)
}

func TestATracingVariableThatIsMeantForAnotherProgramDoesNotStopTheStart(t *testing.T) {
	r := newRig(t)
	r.settings.Secrets.EnvFile = r.writeFile("esb.env", "OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:1\n")
	r.start(intake, volatile)
	if status := r.postInTrace(1, `{}`); status != http.StatusAccepted {
		t.Errorf("the status is %d", status)
	}
	if strings.Contains(r.ask("GET /metrics", ""), "esb_trace_spans") {
		t.Error("tracing is on")
	}
}
