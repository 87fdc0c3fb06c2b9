// Package traffic counts and times the requests that services take and endpoints send, and writes
// the access log.
//
// Each service and endpoint gets its [Counts] while the configuration loads, so a request costs a few
// atomic additions. No label comes from a caller or a backend, except a status, of which there is a
// fixed list. A [Collector] reads the counts when Prometheus asks.
package traffic

import (
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/pool"
)

// Kind is what a name is the name of. For a service, it is the value of the label "kind".
type Kind string

// The kinds of service, and the endpoints.
const (
	Proxy   Kind = "proxy"
	API     Kind = "api"
	Inbound Kind = "inbound"
	Main    Kind = "main"
	// None has the requests that no service takes.
	None     Kind = "none"
	Endpoint Kind = "endpoint"
)

// bounds are the upper bounds of the histograms' buckets. The last is an endpoint's default time-out.
var bounds = [...]time.Duration{
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
	10 * time.Second, 30 * time.Second, 2 * time.Minute,
}

// Counts is the requests of one service or endpoint. A nil one counts nothing.
type Counts struct {
	kind Kind
	name string

	byResult [maxResults]atomic.Uint64
	// byTime has the requests of each bucket alone, and then those beyond the last bound.
	byTime [len(bounds) + 1]atomic.Uint64
	// seconds is the sum of the times, as the bits of a float. An integer of nanoseconds would
	// overflow in 11 days with 10,000 requests waiting.
	seconds atomic.Uint64
}

// CountsOf returns the counts of a service or an endpoint. They go on for as long as each
// configuration has one of that kind and name, however else it changes.
func CountsOf(held *pool.Holder, kind Kind, name string) *Counts {
	// A name may come from a file's, and Prometheus takes only UTF-8.
	name = strings.ToValidUTF8(name, "?")
	counts, _ := pool.Get(held, config.FingerprintOf(kind, name), func() (*Counts, error) {
		return &Counts{kind: kind, name: name}, nil
	})
	return counts
}

// Count adds a request that was not made, and so has no time.
func (c *Counts) Count(result Result) {
	if c != nil {
		c.byResult[result].Add(1)
	}
}

// Observe adds a request and its time.
func (c *Counts) Observe(result Result, took time.Duration) {
	if c == nil {
		return
	}
	c.Count(result)
	bucket := 0
	for bucket < len(bounds) && took > bounds[bucket] {
		bucket++
	}
	c.byTime[bucket].Add(1)
	for {
		old := c.seconds.Load()
		sum := math.Float64frombits(old) + took.Seconds()
		if c.seconds.CompareAndSwap(old, math.Float64bits(sum)) {
			return
		}
	}
}
