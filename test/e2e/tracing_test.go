package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

var buildReceiver = sync.OnceValues(func() (string, error) { return build.Plain(binDir, "test/outside/otlp") })

// otlpReceiver is the OpenTelemetry Collector's receiver. Its Log has each span as a line of JSON, with
// all its texts. An esb that has stopped cleanly has exported all its spans.
type otlpReceiver struct {
	*harness.Process
	t *testing.T
	// addresses has one for each value of OTEL_EXPORTER_OTLP_PROTOCOL.
	addresses map[string]string
}

// startReceiver puts the test in the slow tier.
func startReceiver(t *testing.T) *otlpReceiver {
	t.Helper()
	need.Slow(t, "builds the OpenTelemetry Collector's receiver")
	program, err := buildReceiver()
	check(t, err)
	r := &otlpReceiver{t: t, addresses: map[string]string{}}
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		address, release, err := harness.ReservePort()
		check(t, err)
		t.Cleanup(release)
		r.addresses[protocol] = address
	}
	r.Process, err = harness.Start(exec.Command(program, "-http", r.addresses["http/protobuf"], "-grpc", r.addresses["grpc"]), t.TempDir())
	check(t, err)
	t.Cleanup(r.Kill)
	for _, address := range r.addresses {
		await(t, "the receiver's port", func() bool {
			conn, err := net.Dial("tcp", address)
			return err == nil && conn.Close() == nil
		})
	}
	return r
}

// env is what makes an esb export to the receiver, over "http/protobuf" or "grpc".
func (r *otlpReceiver) env(protocol string) []string {
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + r.addresses[protocol], "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol}
}

type receivedSpan struct {
	Trace, ID, Parent, Name, Kind string
	Attributes, Resource          map[string]any
}

func (r *otlpReceiver) spans() (spans []receivedSpan) {
	r.t.Helper()
	for line := range strings.Lines(r.Log()) {
		var span receivedSpan
		if err := json.Unmarshal([]byte(line), &span); err != nil {
			r.t.Fatalf("the receiver printed %q", line)
		}
		spans = append(spans, span)
	}
	return spans
}

// pathTo names the spans from the root down to one. The root's parent is named by its ID.
func pathTo(id string, spans []receivedSpan) string {
	for _, s := range spans {
		if s.ID == id {
			return pathTo(s.Parent, spans) + " > " + s.Kind + " " + s.Name
		}
	}
	return id
}

// startTraced is startWith with tracing and the access log on. Its collector throws the spans away.
func startTraced(t *testing.T, plugin string, artifacts ...string) *bus {
	t.Helper()
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(collector.Close)
	b := newBus(t, artifacts...)
	b.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "ESB_ACCESS_LOG=true"}
	b.installStore(plugin)
	b.start()
	return b
}

// awaitCallerInTraceOf waits for a line of the access log in the trace that a backend was told of. If the
// caller named no trace, only the broker's message can have carried it.
func (b *bus) awaitCallerInTraceOf(r harness.Request) {
	b.t.Helper()
	parts := strings.Split(r.Header.Get("traceparent"), "-")
	if len(parts) != 4 {
		b.t.Fatalf("the backend got the headers %v", r.Header)
	}
	line := regexp.MustCompile(`msg=request .* trace_id=` + parts[1])
	await(b.t, "a caller in the trace "+parts[1], func() bool { return line.MatchString(b.Log()) })
}

func TestARealReceiverGetsOneConnectedTraceAcrossARestart(t *testing.T) {
	const trace, callersSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			receiver := startReceiver(t)
			shop := upBackend(t, statuses(http.StatusServiceUnavailable, http.StatusOK))
			b := newBus(t, badgerStore, intake, forwarder(shop, unlimited, "client.retry.interval=600000"))
			// esb takes the last comma, of which the SDK would complain.
			b.Env = append(receiver.env(protocol), "OTEL_EXPORTER_OTLP_HEADERS=x-team=the-name-of-a-team,")
			b.start()
			accepted := b.request(http.StatusAccepted, http.MethodPost, ordersPath, "order", "traceparent", "00-"+trace+"-"+callersSpan+"-01")
			b.awaitLog("trace_id=" + trace)
			b.stop()
			if strings.Contains(b.Log(), "parse headers") {
				t.Errorf("the SDK has written to the log: %s", b.Log())
			}

			b.configure(badgerStore, intake, forwarder(shop, unlimited))
			b.start()
			b.awaitDepth("orders", 0)
			b.stop()

			spans := receiver.spans()
			var attempts []string
			for _, s := range spans {
				if s.Trace != trace || s.Resource["service.name"] != "esb" || s.Attributes["messaging.message.id"] != accepted.header.Get("ESB-Message-Id") {
					t.Errorf("a span is %+v", s)
				}
				if s.Kind == "Consumer" {
					attempts = append(attempts, fmt.Sprint(s.Attributes["esb.processor"], " ", s.Attributes["esb.attempt"], " ", s.Attributes["esb.outcome"]))
				}
			}
			same(t, "the attempts", attempts, []string{"deliver 1 failed", "deliver 2 delivered"})
			var paths []string
			for _, parent := range header(shop.Requests(), "traceparent") {
				paths = append(paths, pathTo(strings.Split(parent, "-")[2], spans))
			}
			const path = callersSpan + " > Server POST /services/Orders > Producer send orders > Consumer process orders > Client POST"
			same(t, "the backend's parents", paths, []string{path, path})
		})
	}
}
