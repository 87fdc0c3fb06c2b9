package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

func TestAnExpiryCrossesHoweverFarOffItIs(t *testing.T) {
	s, _ := openShelfStore(t, nil)
	// The shelf takes an ID that is a time for the expiry.
	records := []*sdk.Record{typical("never"), typical("2030-01-02T03:04:05Z"), typical("9999-01-01T00:00:00Z"), typical("1500-01-01T00:00:00Z")}
	must(t, errors.Join(s.Append(t.Context(), records)...))
	leases, err := consume(t, s, "").Receive(t.Context(), 10)
	must(t, err)
	for i, want := range []string{"0001-01-01T00:00:00Z", "2030-01-02T03:04:05Z", "2262-04-11T23:47:16Z", "1970-01-01T00:00:00Z"} {
		if got := leases[i].Expires.UTC().Format(time.RFC3339); got != want {
			t.Errorf("%s arrived as %s, want %s", records[i].ID, got, want)
		}
	}
}

func TestRecordsCrossUnchanged(t *testing.T) {
	s, _ := openShelfStore(t, nil)
	parked := typical("b\xff")
	parked.Failure = &sdk.Failure{Store: "s", Attempts: 2, Reply: []byte{0}}
	records := []*sdk.Record{typical("a"), parked, typical("unreadable")}
	must(t, errors.Join(s.Append(t.Context(), records)...))

	leases, err := consume(t, s, "").Receive(t.Context(), 10)
	must(t, err)
	if len(leases) != 3 || !reflect.DeepEqual(leases[1], sdk.Lease{Receipt: 2, Record: parked}) {
		t.Fatalf("leases = %+v", leases)
	}
	wantText(t, leases[2].Unreadable, "bad checksum")

	first, err := s.Browse(t.Context(), "", 2)
	must(t, err)
	second, err := s.Browse(t.Context(), first.Next, 2)
	must(t, err)
	if !reflect.DeepEqual(append(first.Records, second.Records...), records) || second.Next != "" {
		t.Errorf("pages = %+v, %+v", first, second)
	}
	if r, err := s.Find(t.Context(), parked.ID); err != nil || !reflect.DeepEqual(r, parked) {
		t.Errorf("Find = %+v, %v", r, err)
	}
	if depth, err := s.Count(t.Context()); err != nil || depth.Messages != 3 {
		t.Errorf("Count = %v, %v", depth, err)
	}
}

func TestStoresShareOneProcessAndGetTheirOwnConfiguration(t *testing.T) {
	p, log := bundledPlugin(t, shelfPlugin.Description)
	var wg sync.WaitGroup
	for i := range 4 {
		wg.Go(func() {
			config := sdk.StoreConfig{Name: fmt.Sprint("é\xe9", i), Params: sdk.Params{"k": "\xe9"}, Derived: i > 1}
			wantText(t, find(t, open(t, p, config), "config"), fmt.Sprint(config.Name, " ", config.Params, config.Derived))
		})
	}
	wg.Wait()
	if len(log.pids()) != 1 {
		t.Errorf("started %v", log.pids())
	}
}

func TestErrorsKeepTheirTextAndSentinels(t *testing.T) {
	s, _ := openShelfStore(t, sdk.Params{"close.error": "flush failed"})
	results := s.Append(t.Context(), []*sdk.Record{typical("a"), typical("full"), typical("both"), typical("b")})
	must(t, errors.Join(results[0], results[3]))
	if !errors.Is(results[1], sdk.ErrFull) || errors.Is(results[1], sdk.ErrUnavailable) || results[1].Error() != "no room \xff: store is full" {
		t.Errorf("got %q", results[1])
	}
	wantIs(t, results[2], sdk.ErrFull)
	wantIs(t, results[2], sdk.ErrUnavailable)
	_, err := s.Find(t.Context(), "nothing")
	wantIs(t, err, sdk.ErrNotFound)
	_, err = s.Browse(t.Context(), "junk", 1)
	wantIs(t, err, sdk.ErrNotFound)
	_, err = s.Consume(t.Context(), sdk.ConsumerConfig{Name: "refused", Ordered: true})
	wantIs(t, err, sdk.ErrUnavailable)
	wantText(t, err, "ordered=true")
	wantText(t, s.Close(), "flush failed")
}

func TestAMissingResultIsNeverSuccess(t *testing.T) {
	s, _ := openShelfStore(t, nil)
	wantText(t, put(t.Context(), s, "miscount"), "0 results for 1 records")

	for _, resp := range []*protocol.StoreResponse{
		{},
		{Stored: 1},
		{Stored: 1, Refused: map[uint32]*protocol.Error{2: {}}},
		{Stored: 1, Refused: map[uint32]*protocol.Error{1: nil}},
	} {
		if accountsFor(resp, 2) {
			t.Errorf("%v passes for two results", resp)
		}
	}
}

func TestStoreThatLacksADeclaredCapabilityIsRefused(t *testing.T) {
	p, log := bundledPlugin(t, shelfPlugin.Description)
	_, err := p.OpenStore(t.Context(), sdk.StoreConfig{Params: sdk.Params{"bare": "true"}})
	wantText(t, err, `declares the capability "count"`)
	log.await(t, "shelf closed")
}

func TestCancelledOpenLeavesNoStoreOpen(t *testing.T) {
	p, log := bundledPlugin(t, shelfPlugin.Description)
	open(t, p, sdk.StoreConfig{Name: "other"})
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := p.OpenStore(ctx, sdk.StoreConfig{Name: "slow", Params: sdk.Params{"open.delay": "1s"}})
	wantIs(t, err, context.DeadlineExceeded)
	log.await(t, `msg="shelf closed" plugin=shelf store=slow`)
}

func TestWaitingCallsShareABatchAndGetTheirOwnResults(t *testing.T) {
	s, _ := openShelfStore(t, sdk.Params{"latency": "50ms"})
	const callers = 2000
	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() {
			id := []string{"fine", "full"}[i%2]
			if err := put(t.Context(), s, id); errors.Is(err, sdk.ErrFull) != (id == "full") || (err == nil) != (id == "fine") {
				t.Errorf("%s: %v", id, err)
			}
		})
	}
	wg.Wait()
	var batches, largest int
	_, err := fmt.Sscan(find(t, s, "batches"), &batches, &largest)
	must(t, err)
	if batches > callers/2 || largest > batchRecords {
		t.Errorf("%d batches, the largest of %d", batches, largest)
	}
}

func TestLargeCallIsSplitInOrder(t *testing.T) {
	s, _ := openShelfStore(t, nil)
	var ids []string
	for i := range 3*batchRecords + 1 {
		ids = append(ids, strconv.Itoa(i))
	}
	must(t, put(t.Context(), s, ids...))
	wantText(t, find(t, s, "batches"), fmt.Sprint(4, batchRecords))
	take(t, consume(t, s, ""), ids...)
}

// ESB_TEST_HUGE=true raises the size to 1 GiB, which takes some 10 GiB of memory.
func TestLargeRecordCrosses(t *testing.T) {
	size := 9 << 20
	if os.Getenv("ESB_TEST_HUGE") == "true" {
		size = 1 << 30
	}
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	s, _ := openShelfStore(t, nil)
	must(t, errors.Join(s.Append(t.Context(), []*sdk.Record{typical("a"), {ID: "large", Body: body}, typical("b")})...))
	leases, err := consume(t, s, "").Receive(t.Context(), 3)
	must(t, err)
	if len(leases) != 3 || !bytes.Equal(leases[1].Record.Body, body) || leases[2].Record.ID != "b" {
		t.Error("the records changed")
	}
}

func TestRecordAboveTheLimitIsRefusedAlone(t *testing.T) {
	s, _ := openShelfStore(t, nil)
	huge := &sdk.Record{Headers: slices.Repeat([]sdk.Header{{Value: string(make([]byte, 1<<20))}}, 2001)}
	results := s.Append(t.Context(), []*sdk.Record{typical("a"), huge, typical("b")})
	must(t, errors.Join(results[0], results[2]))
	wantText(t, results[1], "larger than the 2000 MiB")
}

func TestBatchesOverlapAndThoseThatNobodyWaitsForAreCancelled(t *testing.T) {
	s, log := openShelfStore(t, nil)
	ctx, cancel := context.WithCancel(t.Context())
	var calls []func() error
	for i := range batchesInFlight {
		calls = append(calls, inBackground(t, func() error { return put(ctx, s, "block") }))
		eventually(t, "the batch is in the store", func() bool { return bytes.Count([]byte(log.String()), []byte("blocked")) > i })
	}
	queued, cancelQueued := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancelQueued()
	wantIs(t, put(queued, s, "never sent"), context.DeadlineExceeded)
	cancel()
	for _, wait := range calls {
		wantIs(t, wait(), context.Canceled)
	}
	must(t, inBackground(t, func() error { return put(t.Context(), s, "a") })())
	take(t, consume(t, s, ""), "a")
}

func TestAckReleaseAndCloseRunBesideAWaitingReceive(t *testing.T) {
	s, _ := openShelfStore(t, nil)
	must(t, put(t.Context(), s, "a", "b", "c"))
	c := consume(t, s, "")
	receipts := take(t, c, "a", "b", "c")
	receive := func() error { _, err := c.Receive(t.Context(), 1); return err }

	wait := inBackground(t, receive)
	must(t, c.Ack(t.Context(), receipts[:1]))
	must(t, c.Release(t.Context(), receipts[1:2]))
	must(t, wait())

	wait = inBackground(t, receive)
	must(t, c.Close())
	if wait() == nil || c.Ack(t.Context(), receipts[2:]) == nil {
		t.Error("a closed consumer still works")
	}
	must(t, c.Close())
	take(t, consume(t, s, ""), "b", "c")
}

func TestCancelledReceiveStrandsNoLease(t *testing.T) {
	for _, next := range []string{"same", "other"} {
		t.Run(next+" consumer", func(t *testing.T) {
			s, log := openShelfStore(t, nil)
			must(t, put(t.Context(), s, "a", "b"))
			c := consume(t, s, "late")
			ctx, cancel := context.WithCancel(t.Context())
			wait := inBackground(t, func() error { _, err := c.Receive(ctx, 1); return err })
			log.await(t, "leased")
			if next == "other" {
				c = consume(t, s, "")
				take(t, c, "b")
			}
			cancel()
			wantIs(t, wait(), context.Canceled)
			take(t, c, "a")
		})
	}
}

func TestImpatientConsumerGetsEveryRecordOnceAndInOrder(t *testing.T) {
	s, _ := openShelfStore(t, nil)
	const total = 300
	written := inBackground(t, func() (err error) {
		for i := 0; i < total && err == nil; i++ {
			err = put(t.Context(), s, strconv.Itoa(i))
		}
		return err
	})
	c, random := consume(t, s, ""), rand.New(rand.NewPCG(1, 2))
	for next, misses := 0, 0; next < total; misses++ {
		if misses > 22 {
			t.Fatalf("record %d is stranded", next)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+random.IntN(4000))<<misses)
		leases, _ := c.Receive(ctx, 3)
		cancel()
		for _, lease := range leases {
			if lease.Record.ID != strconv.Itoa(next) {
				t.Fatalf("got %s, want %d", lease.Record.ID, next)
			}
			next, misses = next+1, 0
		}
	}
	must(t, written())
}

func TestRevocationReachesTheHost(t *testing.T) {
	s, _ := openShelfStore(t, nil)
	revoked := consume(t, s, "").(sdk.Revocable).Revoked()
	must(t, put(t.Context(), s, "a"))
	if isClosed(revoked) {
		t.Fatal("revoked too soon")
	}
	must(t, put(t.Context(), s, "revoke"))
	eventually(t, "the consumer is revoked", func() bool { return isClosed(revoked) })
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestClosingAStoreEndsItsCallsAndNoOthers(t *testing.T) {
	p, log := bundledPlugin(t, shelfPlugin.Description)
	s, other := open(t, p, sdk.StoreConfig{Name: "s"}), open(t, p, sdk.StoreConfig{Name: "other"})
	c := consume(t, s, "")
	receive := inBackground(t, func() error { _, err := c.Receive(t.Context(), 1); return err })
	write := inBackground(t, func() error { return put(t.Context(), s, "block") })
	log.await(t, "blocked")
	must(t, s.Close())
	if receive() == nil || write() == nil {
		t.Error("a call that was cut succeeded")
	}
	wantIs(t, put(t.Context(), s, "a"), sdk.ErrUnavailable)
	must(t, errors.Join(s.Close(), c.Close(), put(t.Context(), other, "a")))
}

func BenchmarkAppend(b *testing.B) {
	for _, callers := range []int{1, 64} {
		for _, latency := range []string{"0", "1ms"} {
			b.Run(fmt.Sprintf("callers=%d/latency=%s", callers, latency), func(b *testing.B) {
				s, _ := openShelfStore(b, sdk.Params{"discard": "true", "latency": latency})
				records := []*sdk.Record{typical("id")}
				b.ReportAllocs()
				b.ResetTimer()
				var wg sync.WaitGroup
				for i := range callers {
					wg.Go(func() {
						for n := i; n < b.N; n += callers {
							if err := s.Append(b.Context(), records)[0]; err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				wg.Wait()
			})
		}
	}
}

// An operation is one record, received and acknowledged.
func BenchmarkReceiveAndAck(b *testing.B) {
	for _, limit := range []int{1, 64} {
		b.Run(fmt.Sprint("limit=", limit), func(b *testing.B) {
			s, _ := openShelfStore(b, nil)
			c, receipts := consume(b, s, "endless"), make([]sdk.Receipt, limit)
			b.ReportAllocs()
			b.ResetTimer()
			for n := 0; n < b.N; n += limit {
				_, err := c.Receive(b.Context(), limit)
				must(b, errors.Join(err, c.Ack(b.Context(), receipts)))
			}
		})
	}
}
