package badger

import (
	"sync"
	"sync/atomic"
	"testing"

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
	b.ReportMetric(float64(b.N)/float64(s.shelf.db.commits.Load()), "msgs/commit")
}
