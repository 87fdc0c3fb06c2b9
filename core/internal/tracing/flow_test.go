package tracing_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

const (
	callersTrace  = "4bf92f3577b34da6a3ce929d0e0e4736"
	callersSpan   = "00f067aa0ba902b7"
	callersParent = "00-" + callersTrace + "-" + callersSpan + "-01"

	relay = `<call><endpoint name="shop"><address uri="$BACKEND/shop"/></endpoint></call><respond/>`
)

// variables takes NAME=VALUE, without the OTEL_. Of two with one name, the later wins.
func variables(pairs ...string) func(string) string {
	all := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		all["OTEL_"+name] = value
	}
	return func(name string) string { return all[name] }
}

// readSettings also returns what has been logged.
func readSettings(pairs ...string) (*tracing.Settings, string) {
	var log strings.Builder
	s := tracing.ReadSettings(variables(pairs...), slog.New(slog.NewTextHandler(&log, nil)))
	return s, log.String()
}

func settings(t testing.TB, pairs ...string) *tracing.Settings {
	t.Helper()
	s, log := readSettings(append([]string{"EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1"}, pairs...)...)
	if s == nil {
		t.Fatalf("tracing is off: %s", log)
	}
	return s
}

// keeper keeps its spans when it is shut down.
type keeper struct{ *tracetest.InMemoryExporter }

func (keeper) Shutdown(context.Context) error { return nil }

// inMemory returns a tracer, and a function that closes it and returns its spans in the order of their ends.
func inMemory(t testing.TB, pairs ...string) (*tracing.Tracer, func() tracetest.SpanStubs) {
	exporter := keeper{tracetest.NewInMemoryExporter()}
	tracer := tracing.New(settings(t, pairs...), exporter, slog.New(slog.DiscardHandler))
	t.Cleanup(tracer.Close)
	return tracer, func() tracetest.SpanStubs {
		tracer.Close()
		return exporter.GetSpans()
	}
}

// tracedBus runs artifacts. Their answers are small, so a caller gets one only after its span has ended.
func tracedBus(t *testing.T, xml string, pairs ...string) (*bustest.Bus, func() tracetest.SpanStubs) {
	bus := bustest.Start(t, xml)
	tracer, spans := inMemory(t, pairs...)
	bus.Env.Tracer = tracer
	return bus, spans
}

// textOf returns all that a span says.
func textOf(s tracetest.SpanStub) string {
	text := fmt.Sprintf("%s %s [%s] %s:%s", s.SpanKind, s.Name, s.SpanContext.TraceState(), s.Status.Code, s.Status.Description)
	for _, a := range s.Attributes {
		text += fmt.Sprintf(" %s=%v", a.Key, a.Value.AsInterface())
	}
	return text
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

func TestABackendGetsTheSendsSpanInTheCallersTrace(t *testing.T) {
	bus, ended := tracedBus(t, `<api name="A" context="/a"><resource uri-template="/orders/{id}?q={q}"><inSequence>`+relay+`</inSequence></resource></api>`)
	bus.Do("POST", "/a/orders/7?q=1", "x", "traceparent", callersParent, "tracestate", "a=1", "tracestate", "b=2", "baggage", "k=v")
	spans := ended()
	if len(spans) != 2 {
		t.Fatalf("got %d spans", len(spans))
	}
	client, server := spans[0], spans[1]
	wantIn(t, textOf(server), "server POST /a/orders/{id} [a=1,b=2] Unset", "url.path=/a/orders/7 ", "esb.service=A", "http.response.status_code=200")
	wantIn(t, textOf(client), "client POST ", "url.full="+bus.Backend+"/shop/orders/7 ", "esb.endpoint=shop", "http.response.status_code=200")
	if server.Parent.SpanID().String() != callersSpan || client.Parent.SpanID() != server.SpanContext.SpanID() {
		t.Errorf("the parents are %s and %s", server.Parent.SpanID(), client.Parent.SpanID())
	}
	got := bus.Received()[0].Header
	want := fmt.Sprintf("[00-%s-%s-01] [a=1,b=2] [k=v]", callersTrace, client.SpanContext.SpanID())
	if fmt.Sprint(got["Traceparent"], got["Tracestate"], got["Baggage"]) != want {
		t.Errorf("the backend got %v, want %s", got, want)
	}
	wantIn(t, server.Resource.String(), "service.name=esb")
}

func TestACallersHeadersPassUnchangedWithoutTracingOrPropagation(t *testing.T) {
	off := bustest.Start(t, bustest.Proxy(relay))
	silent, _ := tracedBus(t, bustest.Proxy(relay), "PROPAGATORS=none")
	for _, bus := range []*bustest.Bus{off, silent} {
		bus.Post("text/plain", "x", "traceparent", callersParent, "tracestate", "not a state")
		if got := bus.Received()[0].Header; got.Get("traceparent") != callersParent || got.Get("tracestate") != "not a state" {
			t.Errorf("the backend got %v", got)
		}
	}
}

func TestBadTraceHeadersAreHarmless(t *testing.T) {
	long := strings.Repeat("a", 5000)
	for name, c := range map[string]struct {
		headers []string
		joins   bool
	}{
		"malformed parent": {[]string{"traceparent", "00-xyz", "tracestate", "a=1"}, false},
		"zero trace":       {[]string{"traceparent", "00-" + strings.Repeat("0", 32) + "-" + callersSpan + "-01"}, false},
		"long parent":      {[]string{"traceparent", "01" + callersParent[2:] + "-" + long}, false},
		"two parents":      {[]string{"traceparent", callersParent, "traceparent", callersParent}, false},
		"malformed state":  {[]string{"traceparent", callersParent, "tracestate", "=\xff,,"}, true},
		"long state":       {[]string{"traceparent", callersParent, "tracestate", "a=" + long[:250] + ",b=" + long[:250] + ",c=" + long[:250]}, true},
		"bad baggage":      {[]string{"traceparent", callersParent, "baggage", ";;" + long}, true},
	} {
		t.Run(name, func(t *testing.T) {
			bus, ended := tracedBus(t, bustest.Proxy(relay))
			status := bus.Post("text/plain", "x", c.headers...).Status
			client := ended()[0].SpanContext
			got := bus.Received()[0].Header
			want := []string{fmt.Sprintf("00-%s-%s-01", client.TraceID(), client.SpanID())}
			if status != http.StatusOK || !slices.Equal(got["Traceparent"], want) || got["Tracestate"] != nil {
				t.Errorf("the status is %d, and the backend got %.300v", status, got)
			}
			if joined := client.TraceID().String() == callersTrace; joined != c.joins {
				t.Errorf("the trace is %s", client.TraceID())
			}
		})
	}
}

func TestARefusedRequestHasASpanWhoseNameNoCallerChooses(t *testing.T) {
	keys := filepath.Join(t.TempDir(), "keys")
	if err := os.WriteFile(keys, []byte("shop=0123456789abcdef0123\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	bus, ended := tracedBus(t, `<proxy name="P"><handlers><handler class="api-key"><property name="keys" value="`+keys+`"/></handler></handlers>
		<target><inSequence><respond/></inSequence></target></proxy>`)
	bus.Do("MADEUP", "/nowhere/%ff"+strings.Repeat("x", 5000), "")
	bus.Do("POST", "/services/P/more", "x")
	spans := ended()
	lost := textOf(spans[0])
	wantIn(t, lost, "server HTTP [] Unset", "method=_OTHER", "status_code=404")
	if len(lost) > 1000 || !utf8.ValidString(lost) {
		t.Errorf("the span is %q", lost)
	}
	wantIn(t, textOf(spans[1]), "server POST /services/P [] Unset", "status_code=401")
}

func TestSpansHoldNothingOfAMessageAndNoSecret(t *testing.T) {
	credential.Remember("MARKER in/a path")
	bus, ended := tracedBus(t, bustest.Proxy(`<throwError type="BAD" errorMessage="{json-eval($.card)}"/>`)+
		`<proxy name="Q"><target><inSequence><call><endpoint><address uri="http://MARKER:MARKER@127.0.0.1:1/?q=MARKER"/></endpoint></call></inSequence></target></proxy>`)
	bus.Post("application/json", `{"card": "MARKER"}`, "traceparent", callersParent, "User-Agent", "MARKER", "baggage", "a=MARKER")
	bus.Do("POST", "/services/Q/MARKER%20in/a%20path?plain=MARKER", "MARKER")
	spans := ended()
	wantIn(t, textOf(spans[0]), "Error:the flow failed at esb.xml:1:", "status_code=500")
	wantIn(t, textOf(spans[1]), "Error:dial tcp", "error.type=101503", "url.full=http://127.0.0.1:1/"+credential.Masked)
	for _, s := range spans {
		if strings.Contains(textOf(s), "MARKER") {
			t.Errorf("a span is %s", textOf(s))
		}
	}
	wantIn(t, bus.Log(), "trace_id="+callersTrace)
}

func TestATraceThatIsNotSampledStaysSoAfterTheStore(t *testing.T) {
	tracer, ended := inMemory(t)
	request := httptest.NewRequest(http.MethodPost, "/", nil)
	request.Header.Set("traceparent", "00-"+callersTrace+"-"+callersSpan+"-00")
	ctx, _ := tracer.StartRequest(t.Context(), request)
	_, _, stored := tracer.StartWrite(ctx, "orders", &sdk.Record{ID: "1"})
	ctx, attempt := tracer.StartAttempt(t.Context(), tracing.Attempt{Record: stored})
	tracer.StartSend(ctx, "", "1", request).EndSend(http.StatusOK)
	attempt.EndAttempt("delivered")
	sent := request.Header.Get("traceparent")
	if !strings.HasPrefix(sent, "00-"+callersTrace) || !strings.HasSuffix(sent, "-00") || len(ended()) > 0 {
		t.Errorf("the backend gets %s, and the spans are %v", sent, ended())
	}
}

func TestOnlyWithoutPropagationACallerCannotChooseToBeSampled(t *testing.T) {
	for propagators, want := range map[string]int{"tracecontext": 1, "none": 0} {
		tracer, ended := inMemory(t, "TRACES_SAMPLER=traceidratio", "TRACES_SAMPLER_ARG=1e-15", "PROPAGATORS="+propagators)
		request := httptest.NewRequest(http.MethodPost, "/", nil)
		request.Header.Set("traceparent", "00-"+strings.Repeat("0", 31)+"1-"+callersSpan+"-01")
		_, span := tracer.StartRequest(t.Context(), request)
		span.End()
		if got := len(ended()); got != want {
			t.Errorf("with %s, %d spans were kept", propagators, got)
		}
	}
}

func TestTheStoredFormOfATraceIsPinned(t *testing.T) {
	tracer, ended := inMemory(t)
	pinned := &sdk.Record{
		ID:      "1",
		Headers: []sdk.Header{{Name: "traceparent", Value: "00-" + strings.Repeat("1", 32) + "-" + callersSpan + "-01"}},
		Properties: []sdk.Property{
			{Scope: "esb", Name: "traceparent", Value: callersParent},
			{Scope: "esb", Name: "tracestate", Value: "a=1"},
		},
	}
	_, span, moved := tracer.StartWrite(t.Context(), "orders", pinned)
	span.EndWrite(nil)
	write := ended()[0]
	want := []sdk.Property{
		{Scope: "esb", Name: "traceparent", Value: fmt.Sprintf("00-%s-%s-01", callersTrace, write.SpanContext.SpanID())},
		{Scope: "esb", Name: "tracestate", Value: "a=1"},
	}
	if !slices.Equal(moved.Properties, want) || write.Parent.SpanID().String() != callersSpan || pinned.Properties[0].Value != callersParent {
		t.Errorf("%v became %v, under the span %s", pinned.Properties, moved.Properties, write.Parent.SpanID())
	}
	if !slices.Equal(moved.Headers, pinned.Headers) || !message.IsBookkeeping(want[0]) || !message.IsBookkeeping(want[1]) {
		t.Errorf("the trace shows in %v", moved)
	}
}

// oneMessage makes the calls of a message that is stored and delivered.
func oneMessage(tracer *tracing.Tracer, request *http.Request, r *sdk.Record) *sdk.Record {
	ctx, server := tracer.StartRequest(context.Background(), request)
	_ = tracing.ID(ctx)
	_, write, stored := tracer.StartWrite(ctx, "orders", r)
	write.EndWrite(nil)
	server.EndRequest(http.StatusAccepted, r.ID)
	ctx, attempt := tracer.StartAttempt(context.Background(), tracing.Attempt{Record: stored, Store: "orders", Number: 1, Began: time.Now()})
	tracer.StartSend(ctx, "shop", r.ID, request).EndSend(http.StatusOK)
	attempt.EndAttempt("delivered")
	return stored
}

func TestTracingThatIsOffAllocatesNothingAndLeavesRecordsAlone(t *testing.T) {
	request := httptest.NewRequest(http.MethodPost, "/services/Orders", nil)
	record := &sdk.Record{ID: "1"}
	var stored *sdk.Record
	allocations := testing.AllocsPerRun(100, func() { stored = oneMessage(nil, request, record) })
	if allocations != 0 || stored != record || record.Properties != nil || len(request.Header) > 0 {
		t.Errorf("%v allocations gave %v and %v", allocations, stored, request.Header)
	}
}

func BenchmarkOneMessage(b *testing.B) {
	for _, sampler := range []string{"off", "always_off", "always_on"} {
		b.Run(sampler, func(b *testing.B) {
			var tracer *tracing.Tracer
			if sampler != "off" {
				tracer = tracing.New(settings(b, "TRACES_SAMPLER="+sampler), tracetest.NewNoopExporter(), slog.New(slog.DiscardHandler))
			}
			defer tracer.Close()
			request := httptest.NewRequest(http.MethodPost, "/services/Orders", nil)
			record := &sdk.Record{ID: "1"}
			b.ReportAllocs()
			for b.Loop() {
				oneMessage(tracer, request, record)
			}
		})
	}
}
