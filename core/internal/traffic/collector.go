package traffic

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	serviceRequests = prometheus.NewDesc("esb_service_requests_total",
		"Requests from callers, by the status of the answer.", []string{"kind", "service", "status"}, nil)
	serviceTimes = prometheus.NewDesc("esb_service_request_duration_seconds",
		"The time from a request's headers to its answer.", []string{"kind", "service"}, nil)
	endpointRequests = prometheus.NewDesc("esb_endpoint_requests_total",
		"Requests to backends and brokers, by the status of the reply or else the kind of failure.", []string{"endpoint", "status"}, nil)
	endpointTimes = prometheus.NewDesc("esb_endpoint_request_duration_seconds",
		"The time from the start of a request to the end of its reply, or to its failure.", []string{"endpoint"}, nil)
)

// Collector is a [prometheus.Collector] of the counts that it returns.
type Collector func() []*Counts

// Describe lists the metrics.
func (Collector) Describe(out chan<- *prometheus.Desc) {
	out <- serviceRequests
	out <- serviceTimes
	out <- endpointRequests
	out <- endpointTimes
}

// Collect gives each service and endpoint a counter for each result that it has had, and a histogram once it has a time.
func (list Collector) Collect(out chan<- prometheus.Metric) {
	for _, c := range list() {
		if c.kind == Endpoint {
			c.collect(out, endpointRequests, endpointTimes, c.name)
		} else {
			c.collect(out, serviceRequests, serviceTimes, string(c.kind), c.name)
		}
	}
}

func (c *Counts) collect(out chan<- prometheus.Metric, requests, times *prometheus.Desc, labels ...string) {
	for result, status := range resultLabels {
		n := c.byResult[result].Load()
		if n > 0 {
			out <- prometheus.MustNewConstMetric(requests, prometheus.CounterValue, float64(n), append(labels, status)...)
		}
	}
	// The total is the sum of the buckets, so that the two agree while requests are being added.
	var total uint64
	buckets := make(map[float64]uint64, len(bounds))
	for i, bound := range bounds {
		total += c.byTime[i].Load()
		buckets[bound.Seconds()] = total
	}
	total += c.byTime[len(bounds)].Load()
	// A histogram is 18 series, and a large configuration has thousands of endpoints that are seldom used.
	if total == 0 {
		return
	}
	out <- prometheus.MustNewConstHistogram(times, total, math.Float64frombits(c.seconds.Load()), buckets, labels...)
}
