package admin

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/esb/esb/core/internal/tracing"
)

func tracingMetrics(t *tracing.Tracer) []prometheus.Collector {
	return []prometheus.Collector{
		prometheus.NewCounterFunc(
			prometheus.CounterOpts{Name: "esb_trace_spans_exported_total", Help: "Spans that the collector has taken."},
			func() float64 { return float64(t.Exported()) }),
		prometheus.NewCounterFunc(
			prometheus.CounterOpts{Name: "esb_trace_spans_lost_total", Help: "Spans that found the queue full, or that the collector did not take."},
			func() float64 { return float64(t.Lost()) }),
	}
}
