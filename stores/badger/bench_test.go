package badger

import (
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

// BenchmarkAppendAndAck times 64 writers of single 1 KiB records until a consumer has acknowledged all.
func BenchmarkAppendAndAck(b *testing.B) {
	s := open(b, b.TempDir())
	b.SetBytes(1024)
	b.ReportAllocs()
	b.ResetTimer()
	b.ReportMetric(trafficRate(b, s, b.N), "msgs/s")
	b.ReportMetric(float64(b.N)/float64(s.partition.db.commits.Load()), "msgs/commit")
}

// trafficRate passes n records through a store, and returns how many that is a second.
func trafficRate(b *testing.B, s *store, n int) float64 {
	c, record := consume(b, s), numbered(0, 1024)
	defer c.Close()
	start := time.Now()
	var writers sync.WaitGroup
	var started atomic.Int64
	for range 64 {
		writers.Go(func() {
			for started.Add(1) <= int64(n) {
				if err := s.Append(b.Context(), []*sdk.Record{record})[0]; err != nil {
					panic(err)
				}
			}
		})
	}
	for left := n; left > 0; {
		leases, err := c.Receive(b.Context(), 256)
		check(b, err)
		check(b, c.Ack(b.Context(), receipts(leases)))
		left -= len(leases)
	}
	writers.Wait()
	return float64(n) / time.Since(start).Seconds()
}

func anonymousKiB(b *testing.B) int {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		b.Skip("anonymous memory is read from Linux's /proc")
	}
	kib, _ := strconv.Atoi(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]))
	return kib
}

// BenchmarkBacklog queues b.N records of 1 KiB, and reports what they cost.
func BenchmarkBacklog(b *testing.B) {
	dir := b.TempDir()
	s := open(b, dir)
	var peak int
	for n := 0; n < b.N; n += 1000 {
		fill(b, s, n, min(n+1000, b.N), 1024)
		peak = max(peak, anonymousKiB(b))
	}
	check(b, s.Close())
	start := time.Now()
	s = open(b, dir)
	receive(b, consume(b, s), 1)
	b.ReportMetric(float64(time.Since(start).Milliseconds()), "ms-to-reopen")
	b.ReportMetric(float64(peak>>10), "MiB-anonymous")
	b.ReportMetric(float64(used(b, s)>>20), "MiB-disk")
}

// BenchmarkDeferred defers b.N records of 1 KiB, reports what they cost, and drains them. Run it with
// -benchtime 1000000x, one case at a time, since memory is the process's.
func BenchmarkDeferred(b *testing.B) {
	b.Run("no key", func(b *testing.B) { benchmarkDeferred(b, func(string) string { return "" }) })
	b.Run("distinct keys", func(b *testing.B) { benchmarkDeferred(b, func(id string) string { return id }) })
	b.Run("one key", func(b *testing.B) { benchmarkDeferred(b, func(string) string { return "stuck" }) })
}

func benchmarkDeferred(b *testing.B, keyOf func(id string) string) {
	dir := b.TempDir()
	s := open(b, dir)
	c := consume(b, s)
	var peak int
	start := time.Now()
	for n := 0; n < b.N; n += sdk.MaxDeferrals {
		size := min(sdk.MaxDeferrals, b.N-n)
		fill(b, s, n, n+size, 1024)
		var deferrals []sdk.Deferral
		for _, l := range receive(b, c, size) {
			deferrals = append(deferrals, deferral(l, "the first attempt", sdk.Wait{Key: keyOf(l.Record.ID)}))
		}
		check(b, c.(sdk.DeferringConsumer).Defer(b.Context(), deferrals))
		peak = max(peak, anonymousKiB(b))
	}
	b.ReportMetric(float64(b.N)/time.Since(start).Seconds(), "deferred/s")

	check(b, s.Close())
	start = time.Now()
	s = open(b, dir)
	b.ReportMetric(float64(time.Since(start).Milliseconds()), "ms-to-reopen")
	b.ReportMetric(float64(used(b, s)>>20), "MiB-disk")

	// The two stores take turns, so that other work on the machine slows both alike.
	const rounds = 10
	empty := open(b, b.TempDir())
	var with, without float64
	for range rounds {
		with += trafficRate(b, s, 1+b.N/50) / rounds
		without += trafficRate(b, empty, 1+b.N/50) / rounds
	}
	check(b, empty.Close())
	b.ReportMetric(with, "healthy/s")
	b.ReportMetric(100*with/without, "%-of-healthy-rate")

	// One key drains a record a commit, so only both ends are timed, and an operator takes the rest.
	ends := b.N / 10
	if keyOf("a") == keyOf("b") && keyOf("a") != "" {
		ends = b.N / 500
	}
	drainRate := func(takes sdk.Takes, n int) float64 {
		c := consumeOf(b, s, takes)
		defer c.Close()
		start := time.Now()
		for left := n; left > 0; {
			leases, err := c.Receive(b.Context(), min(left, 256))
			check(b, err)
			check(b, c.Ack(b.Context(), receipts(leases)))
			left -= len(leases)
			peak = max(peak, anonymousKiB(b))
		}
		return float64(n) / time.Since(start).Seconds()
	}
	b.ReportMetric(drainRate(sdk.TakesDue, ends), "first-drained/s")
	b.ReportMetric(drainRate(sdk.TakesDeferred, b.N-2*ends), "removed/s")
	b.ReportMetric(drainRate(sdk.TakesDue, ends), "last-drained/s")
	b.ReportMetric(float64(peak>>10), "MiB-anonymous")
}

// BenchmarkBrowse pages through 100,000 records of 1 KiB, as a search does.
func BenchmarkBrowse(b *testing.B) {
	const records = 100_000
	s := open(b, b.TempDir())
	for n := 0; n < records; n += 1000 {
		fill(b, s, n, n+1000, 1024)
	}
	b.ReportAllocs()
	for b.Loop() {
		for page := (sdk.Page{}); page.Records == nil || page.Next != ""; {
			var err error
			page, err = s.Browse(b.Context(), page.Next, 4096)
			check(b, err)
		}
	}
	b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
}
