// Command otlp runs the OpenTelemetry Collector's own OTLP receiver, and prints each span that it gets
// as a line of JSON. It has a module of its own, so that esb's does not depend on the Collector.
//
//	otlp -http 127.0.0.1:4318 -grpc 127.0.0.1:4317
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
)

func main() {
	httpAddress := flag.String("http", "127.0.0.1:4318", "the address for OTLP over HTTP")
	grpcAddress := flag.String("grpc", "127.0.0.1:4317", "the address for OTLP over gRPC")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := receive(ctx, *httpAddress, *grpcAddress); err != nil {
		log.Fatal(err)
	}
}

func receive(ctx context.Context, httpAddress, grpcAddress string) error {
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	protocols := map[string]any{
		"http": map[string]any{"endpoint": httpAddress},
		"grpc": map[string]any{"endpoint": grpcAddress},
	}
	err := confmap.NewFromStringMap(map[string]any{"protocols": protocols}).Unmarshal(config)
	if err != nil {
		return err
	}
	next, err := consumer.NewTraces(printSpans)
	if err != nil {
		return err
	}
	settings := receiver.Settings{
		ID: component.NewID(factory.Type()),
		TelemetrySettings: component.TelemetrySettings{
			Logger:         zap.NewNop(),
			TracerProvider: tracenoop.NewTracerProvider(),
			MeterProvider:  metricnoop.NewMeterProvider(),
			Resource:       pcommon.NewResource(),
		},
	}
	traces, err := factory.CreateTraces(ctx, settings, config, next)
	if err != nil {
		return err
	}
	err = traces.Start(ctx, host{})
	if err != nil {
		return err
	}
	<-ctx.Done()
	return traces.Shutdown(context.WithoutCancel(ctx))
}

// host is a Collector with no extensions.
type host struct{}

func (host) GetExtensions() map[component.ID]component.Component { return nil }

// line has all of a span that can hold text, since tests search it for secrets.
type line struct {
	Trace, ID, Parent, State string
	Name, Kind               string
	Status, Error            string
	Attributes, Resource     map[string]any
	Links, Events            []map[string]any
}

var printing sync.Mutex

// printSpans returns once the spans are written, so a sender that has had its answer finds them there.
func printSpans(_ context.Context, traces ptrace.Traces) error {
	printing.Lock()
	defer printing.Unlock()
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	for _, ofResource := range traces.ResourceSpans().All() {
		for _, ofScope := range ofResource.ScopeSpans().All() {
			for _, span := range ofScope.Spans().All() {
				if err := out.Encode(lineOf(span, ofResource.Resource())); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func lineOf(span ptrace.Span, resource pcommon.Resource) line {
	l := line{
		Trace: span.TraceID().String(), ID: span.SpanID().String(), Parent: span.ParentSpanID().String(),
		State: span.TraceState().AsRaw(), Name: span.Name(), Kind: span.Kind().String(),
		Status: span.Status().Code().String(), Error: span.Status().Message(),
		Attributes: span.Attributes().AsRaw(), Resource: resource.Attributes().AsRaw(),
	}
	for _, link := range span.Links().All() {
		l.Links = append(l.Links, map[string]any{
			"Trace": link.TraceID().String(), "ID": link.SpanID().String(),
			"State": link.TraceState().AsRaw(), "Attributes": link.Attributes().AsRaw(),
		})
	}
	for _, event := range span.Events().All() {
		l.Events = append(l.Events, map[string]any{"Name": event.Name(), "Attributes": event.Attributes().AsRaw()})
	}
	return l
}
