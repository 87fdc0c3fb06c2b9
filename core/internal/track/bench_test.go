package track

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/esb/esb/sdk"
)

var tracked = flag.Int("tracked", 10_000_000, "messages that BenchmarkFind tracks")

func numberedOrder(i int) *sdk.Record {
	id := uuid.NewSHA1(uuid.Nil, fmt.Append(nil, i)).String()
	key := fmt.Sprint("order-", i)
	if i%1000 == 1 {
		key = "shared"
	}
	return order(id, key)
}

// fill tracks messages behind a backlog, so that no message has both of its events in one block. That takes the most room.
func (r *rig) fill(count int) {
	const backlog = 2000
	waiting := make([]*sdk.Record, backlog)
	for i := range count + backlog {
		if i >= backlog {
			r.Record(waiting[i%backlog], Event{Kind: Delivered, Store: "orders", Processor: "deliver", Attempt: 1, Status: 200})
		}
		if i < count {
			waiting[i%backlog] = numberedOrder(i)
			r.Record(waiting[i%backlog], Event{At: time.Now(), Kind: Stored, Store: "orders"})
		}
		if i%10_000 == 0 {
			r.flush()
		}
	}
	r.flush()
}

func TestTenMillionMessagesFitInTheDefaultSize(t *testing.T) {
	r := startRig(t, 1<<30)
	const sample = 20_000
	r.fill(sample)
	if size := r.Bytes() * (10_000_000 / sample); size > 1<<30-2*maxSegment {
		t.Errorf("they would take %d MiB", size>>20)
	}
}

// processorTime says more than the clock on a busy machine.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkRecord is one message's two events, with the writer's share.
func BenchmarkRecord(b *testing.B) {
	r := startRig(b, 1<<30)
	records := make([]*sdk.Record, 10_000)
	for i := range records {
		records[i] = numberedOrder(i)
	}
	before := processorTime(b)
	for i := 0; b.Loop(); i++ {
		record := records[i%len(records)]
		r.Record(record, Event{Kind: Stored, Store: "orders"})
		r.Record(record, Event{Kind: Delivered, Store: "orders", Processor: "deliver", Attempt: 1, Status: 200})
		if i%len(records) == 0 {
			r.flush()
		}
	}
	b.ReportMetric(float64(processorTime(b)-before)/float64(b.N), "cpu-ns/op")
}

func BenchmarkFind(b *testing.B) {
	r := startRig(b, 1<<30)
	r.fill(*tracked)
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.Logf("%d messages take %d MiB on disk and %d MiB of heap; %d events were lost", *tracked, bytesIn(r.options.Dir)>>20, memory.HeapAlloc>>20, r.Lost())

	for _, c := range []struct {
		name string
		text func(i int) string
		want int
	}{
		{"id", func(i int) string { return numberedOrder(i).ID }, 1},
		{"key", func(i int) string { return fmt.Sprint("order-", i) }, 1},
		{"unknown", func(i int) string { return fmt.Sprint("none-", i) }, 0},
		{"shared key", func(int) string { return "shared" }, min(MaxMessages, *tracked/1000)},
	} {
		b.Run(c.name, func(b *testing.B) {
			var times []time.Duration
			before := processorTime(b)
			for i := 0; b.Loop(); i = (i + 777_770) % *tracked {
				began := time.Now()
				found, err := r.Find(b.Context(), c.text(i))
				times = append(times, time.Since(began))
				if err != nil || len(found.Messages) != c.want {
					b.Fatalf("%s finds %d messages: %v", c.text(i), len(found.Messages), err)
				}
			}
			b.ReportMetric((processorTime(b)-before).Seconds()*1000/float64(len(times)), "cpu-ms/op")
			b.ReportMetric(slices.Max(times).Seconds()*1000, "slowest-ms")
		})
	}
	b.Run("start", func(b *testing.B) {
		for b.Loop() {
			r.restart()
			r.flush()
		}
	})
}
