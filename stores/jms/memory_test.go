package jms_test

import (
	"crypto/rand"
	"runtime"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/test/broker/brokertest"
)

// watchHeap fails the test if the live heap grows by more than a limit before it ends.
func watchHeap(t *testing.T, limit uint64) {
	live := func() uint64 {
		runtime.GC()
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := live()
	var peak uint64
	var watching sync.WaitGroup
	watching.Go(func() {
		for t.Context().Err() == nil {
			peak = max(peak, live())
			time.Sleep(150 * time.Millisecond)
		}
	})
	t.Cleanup(func() {
		watching.Wait()
		t.Logf("the heap grew from %d to %d MiB", before>>20, peak>>20)
		if peak > before+limit {
			t.Errorf("that is more than %d MiB", limit>>20)
		}
	})
}

// It is not parallel, since other tests share the heap.
func TestLargeMessagesThatFollowSmallOnesAreNotAllHeldInMemory(t *testing.T) {
	const small, large, size = 200, 150, 768 << 10
	for name, broker := range map[string]func(testing.TB) *brokertest.Broker{"Classic": brokertest.SharedActiveMQ, "Artemis": brokertest.SharedArtemis} {
		t.Run(name, func(t *testing.T) {
			cable := newCable(t, broker(t).Addr)
			store := openQueue(t, cable.addr, rand.Text())
			fill(t, store, 0, small, 0)
			fill(t, store, small, small+large, size)
			watchHeap(t, 90<<20)

			// The small ones open the window wide, at a time when the first large one has yet to come.
			before := cable.passed.Load()
			consumer := consume(t, store, true)
			receipts := receive(t, consumer, 0, 100)
			receiveSome(t, consumer, 100, small+large)
			must(t, consumer.Ack(t.Context(), receipts))
			cable.awaitQuiet()
			t.Logf("%d MiB were read ahead", (cable.passed.Load()-before)>>20)
			must(t, consumer.Close())

			// Classic puts the few that this one gives back behind all the others, which the next must sort.
			consumer = consume(t, store, true)
			receive(t, consumer, 100, 101)
			must(t, consumer.Close())
			drain(t, consume(t, store, true), 100, small+large)
			wantDepth(t, store, 0)
		})
	}
}
