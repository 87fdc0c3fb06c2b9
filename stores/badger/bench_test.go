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
	c, record := consume(b, s), numbered(0, 1024)
	b.SetBytes(1024)
	b.ReportAllocs()
	b.ResetTimer()
	var writers sync.WaitGroup
	var started atomic.Int64
	for range 64 {
		writers.Go(func() {
			for started.Add(1) <= int64(b.N) {
				if err := s.Append(b.Context(), []*sdk.Record{record})[0]; err != nil {
					panic(err)
				}
			}
		})
	}
	for left := b.N; left > 0; {
		leases, err := c.Receive(b.Context(), 256)
		check(b, err)
		check(b, c.Ack(b.Context(), receipts(leases)))
		left -= len(leases)
	}
	writers.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
	b.ReportMetric(float64(b.N)/float64(s.partition.db.commits.Load()), "msgs/commit")
}

// BenchmarkBacklog queues b.N records of 1 KiB, and reports what they cost.
func BenchmarkBacklog(b *testing.B) {
	dir := b.TempDir()
	s := open(b, dir)
	var peak int
	for n := 0; n < b.N; n += 1000 {
		fill(b, s, n, min(n+1000, b.N), 1024)
		status, err := os.ReadFile("/proc/self/status")
		if err != nil {
			b.Skip("anonymous memory is read from Linux's /proc")
		}
		kib, _ := strconv.Atoi(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]))
		peak = max(peak, kib)
	}
	check(b, s.Close())
	start := time.Now()
	s = open(b, dir)
	receive(b, consume(b, s), 1)
	b.ReportMetric(float64(time.Since(start).Milliseconds()), "ms-to-reopen")
	b.ReportMetric(float64(peak>>10), "MiB-anonymous")
	b.ReportMetric(float64(used(b, s)>>20), "MiB-disk")
}
