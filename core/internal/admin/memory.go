package admin

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/esb/esb/internal/budget"
)

var (
	memoryInUse   = prometheus.NewDesc("esb_memory_in_use_bytes", "The memory that messages and Wasm instances hold.", nil, nil)
	memoryLimit   = prometheus.NewDesc("esb_memory_limit_bytes", "The setting --max-memory.", nil, nil)
	memoryRefused = prometheus.NewDesc("esb_memory_refused_total", "Times that work was refused memory.", []string{"reason"}, nil)
)

// memoryCollector reports the account of memory.
type memoryCollector struct{ account *budget.Account }

func (c memoryCollector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c memoryCollector) Collect(out chan<- prometheus.Metric) {
	stats := c.account.Stats()
	out <- prometheus.MustNewConstMetric(memoryInUse, prometheus.GaugeValue, float64(stats.InUse))
	out <- prometheus.MustNewConstMetric(memoryLimit, prometheus.GaugeValue, float64(stats.Limit))
	out <- prometheus.MustNewConstMetric(memoryRefused, prometheus.CounterValue, float64(stats.Busy), "busy")
	out <- prometheus.MustNewConstMetric(memoryRefused, prometheus.CounterValue, float64(stats.TooLarge), "too_large")
}
