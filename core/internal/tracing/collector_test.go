package tracing_test

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/test/certtest"
)

func endSpans(tracer *tracing.Tracer, count int) {
	for range count {
		_, span := tracer.StartTask(context.Background(), "t", "1")
		span.End()
	}
}

// exportThree returns a closed tracer that has had three spans, and its log.
func exportThree(t *testing.T, pairs ...string) (*tracing.Tracer, string) {
	t.Helper()
	var log strings.Builder
	tracer, err := tracing.Open(t.Context(), settings(t, pairs...), slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	endSpans(tracer, 3)
	tracer.Close()
	return tracer, log.String()
}

// hangingExporter is a collector that never answers.
type hangingExporter struct{ sdktrace.SpanExporter }

func (hangingExporter) ExportSpans(ctx context.Context, _ []sdktrace.ReadOnlySpan) error {
	<-ctx.Done()
	return ctx.Err()
}

func (hangingExporter) Shutdown(context.Context) error { return nil }

func TestACollectorThatHangsDelaysNoSpanAndAStopOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		s := settings(t, "BSP_MAX_QUEUE_SIZE=10", "BSP_MAX_EXPORT_BATCH_SIZE=5")
		tracer := tracing.New(s, hangingExporter{}, slog.New(slog.NewTextHandler(&log, nil)))
		began := time.Now()
		endSpans(tracer, 5)
		synctest.Wait()
		endSpans(tracer, 100)
		if tracer.Lost() != 90 || time.Since(began) != 0 {
			t.Errorf("%d spans were lost in %v", tracer.Lost(), time.Since(began))
		}

		time.Sleep(31 * time.Second)
		if tracer.Lost() != 95 {
			t.Errorf("%d spans are lost after an export has timed out", tracer.Lost())
		}
		began = time.Now()
		tracer.Close()
		if took := time.Since(began); took != 3*time.Second {
			t.Errorf("the stop took %v", took)
		}
		synctest.Wait()
		wantIn(t, log.String(), "lost=5 ", "lost=90", "spans=10")
	})
}

func TestACollectorsRefusalIsCountedAndLoggedWithoutTheKey(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "who is "+r.Header.Get("X-Team")+"?", http.StatusForbidden)
	}))
	defer server.Close()
	tracer, log := exportThree(t, "EXPORTER_OTLP_ENDPOINT="+server.URL, "EXPORTER_OTLP_HEADERS=x-team=MARKER%2C0123")
	wantIn(t, log, "403 Forbidden", "who is ")
	if strings.Contains(log, "MARKER") || tracer.Lost() != 3 || tracer.Exported() != 0 {
		t.Errorf("%d are lost, and the log is %s", tracer.Lost(), log)
	}
}

func TestOnlyTheRejectedSpansOfAnExportAreLost(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		answer, _ := proto.Marshal(&collectorpb.ExportTraceServiceResponse{PartialSuccess: &collectorpb.ExportTracePartialSuccess{RejectedSpans: 1}})
		w.Header().Set("Content-Type", "application/x-protobuf")
		_, _ = w.Write(answer)
	}))
	defer server.Close()
	tracer, log := exportThree(t, "EXPORTER_OTLP_ENDPOINT="+server.URL)
	if tracer.Lost() != 1 || tracer.Exported() != 2 {
		t.Errorf("%d are lost and %d exported: %s", tracer.Lost(), tracer.Exported(), log)
	}
}

func TestTheExportersVariablesReachTheCollector(t *testing.T) {
	got := make(chan string, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got <- strings.Join([]string{r.URL.Path, r.Header.Get("Content-Type"), r.Header.Get("Content-Encoding"), r.Header.Get("X-A"), string(body)}, " ")
	}))
	certificate := certtest.New(t, "collector", time.Hour)
	certFile := filepath.Join(t.TempDir(), "cert.pem")
	keyFile := filepath.Join(t.TempDir(), "key.pem")
	certificate.Write(t, certFile, keyFile)
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		t.Fatal(err)
	}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()

	for _, c := range []struct{ pairs, want []string }{
		{[]string{"EXPORTER_OTLP_ENDPOINT=" + server.URL + "/base/", "EXPORTER_OTLP_COMPRESSION=GZIP", "EXPORTER_OTLP_HEADERS= x-a = 1%202 ,"},
			[]string{"/base/v1/traces application/x-protobuf gzip 1 2 "}},
		{[]string{"EXPORTER_OTLP_TRACES_ENDPOINT=" + server.URL, "EXPORTER_OTLP_PROTOCOL=grpc", "EXPORTER_OTLP_TRACES_PROTOCOL=http/json",
			"SERVICE_NAME=edge", "RESOURCE_ATTRIBUTES=service.name=other,region=eu%2Fwest"},
			[]string{"/ application/json ", `"edge"`, `"eu/west"`}},
	} {
		tracer, log := exportThree(t, append(c.pairs,
			"EXPORTER_OTLP_CERTIFICATE="+certFile, "EXPORTER_OTLP_CLIENT_CERTIFICATE="+certFile, "EXPORTER_OTLP_CLIENT_KEY="+keyFile)...)
		if tracer.Exported() != 3 {
			t.Fatalf("with %v, the log is %s", c.pairs, log)
		}
		wantIn(t, <-got, c.want...)
	}
}

func TestTracingIsOffUnlessACollectorIsNamedAndWanted(t *testing.T) {
	const collector = "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1"
	for _, pairs := range [][]string{nil, {"PROPAGATORS=b3"}, {collector, "SDK_DISABLED= True "}, {collector, "TRACES_EXPORTER=none"}} {
		if s, log := readSettings(pairs...); s != nil || log != "" {
			t.Errorf("%v gave %v, %s", pairs, s, log)
		}
	}
}

// It only reads the settings, so nothing is sent to these addresses.
func TestVariablesThatAreSharedWithOtherProgramsTurnTracingOn(t *testing.T) {
	const overHTTP = "http://localhost:4318/v1/traces"
	for _, c := range []struct{ pair, collector, leftOut string }{
		{"METRICS_EXPORTER=prometheus", overHTTP, ""},
		{"EXPORTER_OTLP_PROTOCOL=grpc", "http://localhost:4317", ""},
		{"TRACES_EXPORTER=console, OTLP", overHTTP, "console"},
		{"PROPAGATORS=tracecontext,baggage,b3", overHTTP, "b3"},
	} {
		s, log := readSettings("TRACES_EXPORTER=otlp", c.pair)
		_, leftOut, _ := strings.Cut(log, " entry=")
		leftOut, _, _ = strings.Cut(leftOut, " ")
		if s == nil || s.Collector() != c.collector || leftOut != c.leftOut {
			t.Errorf("%s gave %v, %s", c.pair, s, log)
		}
	}
}

func TestAVariableThatCannotBeHonouredIsNamedAndLeavesTracingOff(t *testing.T) {
	const secure = "EXPORTER_OTLP_ENDPOINT=https://127.0.0.1:1"
	// The last variable of each is the bad one.
	for _, pairs := range [][]string{
		{"EXPORTER_OTLP_ENDPOINT=localhost:4318"},
		{"EXPORTER_OTLP_TRACES_ENDPOINT=http://me:MARKER@localhost"},
		{"EXPORTER_OTLP_PROTOCOL=grpc", "EXPORTER_OTLP_ENDPOINT=http://localhost/v1/traces"},
		{"TRACES_EXPORTER=zipkin"},
		{"SDK_DISABLED=yes"},
		{"CONFIG_FILE=otel.yaml"},
		{"EXPORTER_OTLP_PROTOCOL=udp"},
		{"EXPORTER_OTLP_HEADERS=Authorization: MARKER"},
		{"EXPORTER_OTLP_HEADERS=a=MARKER%0A"},
		{"EXPORTER_OTLP_COMPRESSION=zstd"},
		{"EXPORTER_OTLP_TIMEOUT=10s"},
		{"EXPORTER_OTLP_CERTIFICATE=ca.pem"},
		{secure, "EXPORTER_OTLP_CERTIFICATE=missing.pem"},
		{secure, "EXPORTER_OTLP_CLIENT_KEY=key.pem"},
		{"RESOURCE_ATTRIBUTES=a=100%"},
		{"TRACES_SAMPLER=jaeger_remote"},
		{"TRACES_SAMPLER=traceidratio", "TRACES_SAMPLER_ARG=NaN"},
		{"BSP_MAX_QUEUE_SIZE=99999999999"},
		{"BSP_MAX_QUEUE_SIZE=10", "BSP_MAX_EXPORT_BATCH_SIZE=11"},
		{"BSP_SCHEDULE_DELAY=0"},
	} {
		s, log := readSettings(append([]string{"EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1"}, pairs...)...)
		name, _, _ := strings.Cut(pairs[len(pairs)-1], "=")
		if s != nil || !strings.Contains(log, "OTEL_"+name) || strings.Contains(log, "MARKER") {
			t.Errorf("%v gave %v, %s", pairs, s, log)
		}
	}
}

func TestTheSamplerTakesItsShare(t *testing.T) {
	tracer, ended := inMemory(t, "TRACES_SAMPLER=parentbased_traceidratio", "TRACES_SAMPLER_ARG=0.25")
	endSpans(tracer, 2000)
	// The bounds are ten standard deviations away.
	if kept := len(ended()); kept < 300 || kept > 700 {
		t.Errorf("%d of 2000 were kept", kept)
	}
}
