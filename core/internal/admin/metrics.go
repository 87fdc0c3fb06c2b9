package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/delivery/scheduler"
)

// NewLatency returns the histogram that processors tell of each delivery.
func NewLatency() *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "esb_delivery_latency_seconds", Help: "The time from a message's being stored to its hand-off.",
		Buckets: []float64{.001, .005, .025, .1, .5, 2.5, 10, 60, 300, 1800, 7200, 86400},
	}, []string{"processor"})
}

func (a *api) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), &collector{api: a})
	if a.Latency != nil {
		registry.MustRegister(a.Latency)
	}
	if a.Requests != nil {
		registry.MustRegister(a.Requests)
	}
	if a.Tracker != nil {
		registry.MustRegister(trackingMetrics(a.Tracker)...)
	}
	if a.Tracer != nil {
		registry.MustRegister(tracingMetrics(a.Tracer)...)
	}
	if a.Memory != nil {
		registry.MustRegister(memoryCollector{a.Memory})
	}
	if a.Certificates != nil {
		registry.MustRegister(certificateCollector(a.Certificates))
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8, ErrorHandling: promhttp.ContinueOnError})
}

// collector reads the counts when it is scraped, so that delivery pays nothing for them.
type collector struct {
	*api
	stores   gauge[reading]
	deferred gauge[deferred]
}

// Describe says nothing, since the names of stores and processors change.
func (c *collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	var labels prometheus.Labels
	emit := func(kind prometheus.ValueType, name, help string, value float64) {
		if m, err := prometheus.NewConstMetric(prometheus.NewDesc("esb_"+name, help, nil, labels), kind, value); err == nil {
			out <- m
		}
	}
	count := func(name, help string, n int64) { emit(prometheus.CounterValue, name+"_total", help, float64(n)) }
	flag := func(name, help string, set bool) {
		emit(prometheus.GaugeValue, name, help, map[bool]float64{true: 1}[set])
	}
	if flows := c.Counters; flows != nil {
		count("flow_dropped", "Faults after which a flow gave up a message, a branch or an element, as the configuration asks.", flows.Dropped.Load())
		count("flow_failed_after_answer", "Flows in which a branch failed after another had answered the caller.", flows.FailedAfterAnswer.Load())
	}
	if c.LastReloadWorked != nil {
		flag("config_last_reload_successful", "Whether the last reload took effect.", c.LastReloadWorked())
	}
	if c.LostLogLines != nil {
		count("log_lines_lost", "Lines that the reader of the log did not take.", c.LostLogLines())
	}
	stores := c.Stores()
	readings := c.stores.read(context.Background(), storeReaders(stores, true))
	for _, s := range stores {
		for reason, n := range map[string]int64{"full": s.RefusedFull, "away": s.RefusedAway} {
			labels = prometheus.Labels{"store": s.Name, "reason": reason}
			count("store_refused", "Writes that the store refused.", n)
		}
		labels = prometheus.Labels{"store": s.Name}
		r := readings[s.Name]
		count("store_accepted", "Messages written to the store.", s.Accepted)
		count("store_repeats", "Messages that were not written because they repeat an earlier request.", s.Repeats)
		flag("store_parking", "Whether messages that fail are parked in the store.", s.Parking || r.oldestIsParked)
		flag("store_unconfigured", "Whether the store is no longer configured, and may hold messages.", s.Unconfigured)
		flag("store_up", "Whether the store answers.", !r.away)
		if !r.counted {
			continue
		}
		emit(prometheus.GaugeValue, "store_depth", "Messages in the store.", float64(r.Messages))
		emit(prometheus.GaugeValue, "store_deferred", "Messages in the store that are deferred.", float64(r.Deferred))
		flag("store_depth_is_floor", "Whether the store may hold more than its depth says.", r.AtLeast)
		const age = "The age of the store's oldest message."
		if r.Messages == 0 {
			emit(prometheus.GaugeValue, "store_oldest_age_seconds", age, 0)
		} else if !r.oldest.IsZero() {
			emit(prometheus.GaugeValue, "store_oldest_age_seconds", age, max(0, time.Since(r.oldest).Seconds()))
		}
	}
	processors := c.Processors()
	deferrals := c.deferred.read(context.Background(), deferredReaders(processors))
	for _, p := range processors {
		labels = prometheus.Labels{"processor": p.Name}
		status := p.Loop.Status()
		count("processor_delivered", "Messages handed off.", status.Delivered)
		count("processor_retried", "Attempts after a message's first.", status.Retried)
		count("processor_parked", "Messages set aside.", status.Parked)
		count("processor_dropped", "Messages dropped, as the configuration asks.", status.Dropped)
		emit(prometheus.GaugeValue, "processor_in_flight", "Messages that are being tried, or wait for a retry.", float64(status.InFlight))
		w := waitsOf(status, deferrals[p.Name])
		if deferrals[p.Name].counted {
			emit(prometheus.GaugeValue, "processor_retrying", "Messages that wait for another attempt, the deferred included.", float64(w.retrying))
			emit(prometheus.GaugeValue, "processor_next_attempt_timestamp_seconds", "When the first of them is due, or 0.", float64(max(0, w.nextAttempt.Unix())))
		}
		for _, cause := range scheduler.Causes {
			labels = prometheus.Labels{"processor": p.Name, "cause": string(cause)}
			flag("processor_waiting", "Whether a cause keeps the processor from its next attempt.", w.waiting.For == cause)
		}
		for _, state := range []delivery.State{delivery.Active, delivery.Paused, delivery.Deactivated} {
			labels = prometheus.Labels{"processor": p.Name, "state": string(state)}
			flag("processor_state", "Whether the processor is in a state.", status.State == state)
		}
	}
	for _, p := range c.Plugins() {
		labels = prometheus.Labels{"plugin": p.Name}
		form := "plugin"
		if p.Wasm {
			form = "wasm"
			count("wasm_restarts", "Instances of a Wasm module that were discarded after a call broke them.", p.Restarts)
		} else {
			count("plugin_restarts", "Times that a plugin's process was started again after it died.", p.Restarts)
		}
		if u := p.Usage; u != nil {
			count(form+"_calls", "Calls to the plugin for messages.", u.Calls)
			count(form+"_errors", "Calls to the plugin for messages that failed.", u.Errors)
			emit(prometheus.CounterValue, form+"_seconds_total", "The time that the plugin's calls for messages took.", u.Seconds)
		}
	}
}
