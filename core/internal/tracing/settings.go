package tracing

import (
	"cmp"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
)

const (
	// maxQueue bounds OTEL_BSP_MAX_QUEUE_SIZE, since the SDK makes room for that many spans at once.
	maxQueue = 1 << 20
	// defaultLinks has room for the messages of the largest batch, which the SDK's 128 has not.
	defaultLinks = 256
)

// Settings are what the OTEL_ variables ask for.
type Settings struct {
	collector  collector
	resource   []attribute.KeyValue
	sampler    sdktrace.Sampler
	batch      sdktrace.BatchSpanProcessorOptions
	limits     sdktrace.SpanLimits
	propagates bool
}

// ReadSettings returns nil if tracing is off. The variables may be meant for other programs, so none
// stops esb: a value that cannot be honoured is logged, and leaves tracing off.
func ReadSettings(lookUp func(name string) string, logger *slog.Logger) *Settings {
	v := &variables{lookUp: lookUp, logger: logger}
	if !isOn(v) {
		return nil
	}
	s := &Settings{
		collector:  readCollector(v),
		resource:   readResource(v),
		sampler:    readSampler(v),
		batch:      readBatch(v),
		limits:     readLimits(v),
		propagates: readPropagators(v),
	}
	if v.refused {
		return nil
	}
	return s
}

// Collector is where spans go, as a log may show it.
func (s *Settings) Collector() string { return shownURL(s.collector.url) }

// isOn reports whether the variables ask for traces over OTLP.
func isOn(v *variables) bool {
	if v.flag("OTEL_SDK_DISABLED") {
		return false
	}
	for _, name := range []string{"OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE"} {
		if v.text(name) != "" {
			// The standard has the file replace all the other variables.
			v.refuse(name, "is not supported; unset it, and set OTEL_EXPORTER_OTLP_ENDPOINT and the other variables instead")
			return false
		}
	}
	const exporter = "OTEL_TRACES_EXPORTER"
	if v.text(exporter) == "" {
		return v.text(v.ofExporter("ENDPOINT")) != ""
	}
	return slices.Contains(v.list(exporter, "otlp", "none"), "otlp")
}

func readResource(v *variables) []attribute.KeyValue {
	attributes := []attribute.KeyValue{semconv.TelemetrySDKName("opentelemetry"), semconv.TelemetrySDKLanguageGo, semconv.TelemetrySDKVersion(sdk.Version())}
	given := v.pairs("OTEL_RESOURCE_ATTRIBUTES")
	const serviceName = string(semconv.ServiceNameKey)
	given[serviceName] = cmp.Or(v.text("OTEL_SERVICE_NAME"), given[serviceName], "esb")
	for key, value := range given {
		attributes = append(attributes, attribute.String(validText(key), validText(value)))
	}
	return attributes
}

func readSampler(v *variables) sdktrace.Sampler {
	name := v.choice("OTEL_TRACES_SAMPLER",
		"parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio", "always_on", "always_off", "traceidratio")
	name, followsParent := strings.CutPrefix(name, "parentbased_")
	sampler := sdktrace.AlwaysSample()
	switch name {
	case "always_off":
		sampler = sdktrace.NeverSample()
	case "traceidratio":
		sampler = sdktrace.TraceIDRatioBased(readRatio(v))
	}
	if followsParent {
		return sdktrace.ParentBased(sampler)
	}
	return sampler
}

func readRatio(v *variables) float64 {
	const name = "OTEL_TRACES_SAMPLER_ARG"
	ratio, err := strconv.ParseFloat(cmp.Or(v.text(name), "1"), 64)
	if err != nil || math.IsNaN(ratio) || ratio < 0 || ratio > 1 {
		v.refuse(name, "is %.60q; write a share from 0 to 1, such as 0.05", v.text(name))
		return 1
	}
	return ratio
}

func readBatch(v *variables) sdktrace.BatchSpanProcessorOptions {
	size := v.number("OTEL_BSP_MAX_QUEUE_SIZE", sdktrace.DefaultMaxQueueSize, 1, maxQueue)
	return sdktrace.BatchSpanProcessorOptions{
		MaxQueueSize:       size,
		MaxExportBatchSize: v.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", min(sdktrace.DefaultMaxExportBatchSize, size), 1, size),
		BatchTimeout:       v.milliseconds("OTEL_BSP_SCHEDULE_DELAY", sdktrace.DefaultScheduleDelay, 1),
		ExportTimeout:      v.milliseconds("OTEL_BSP_EXPORT_TIMEOUT", sdktrace.DefaultExportTimeout, 0),
	}
}

// readLimits leaves out the limits on events and on a link's attributes, since esb's spans have neither.
func readLimits(v *variables) sdktrace.SpanLimits {
	ofAttributes := func(limit string, fallback int) int {
		return v.number(v.either("OTEL_SPAN_ATTRIBUTE_"+limit, "OTEL_ATTRIBUTE_"+limit), fallback, 0, math.MaxInt32)
	}
	limits := sdktrace.NewSpanLimits()
	limits.AttributeValueLengthLimit = ofAttributes("VALUE_LENGTH_LIMIT", sdktrace.DefaultAttributeValueLengthLimit)
	limits.AttributeCountLimit = ofAttributes("COUNT_LIMIT", sdktrace.DefaultAttributeCountLimit)
	limits.LinkCountLimit = v.number("OTEL_SPAN_LINK_COUNT_LIMIT", defaultLinks, 0, math.MaxInt32)
	return limits
}

// readPropagators reports whether traceparent is read and sent. Baggage needs nothing done, since it
// travels with a message like any header.
func readPropagators(v *variables) bool {
	const name = "OTEL_PROPAGATORS"
	return v.text(name) == "" || slices.Contains(v.list(name, "tracecontext", "baggage", "none"), "tracecontext")
}
