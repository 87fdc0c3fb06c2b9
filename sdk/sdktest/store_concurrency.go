package sdktest

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/esb/esb/sdk"
)

// pending is a Receive that runs in the background.
type pending struct {
	*rig
	cancel context.CancelFunc
	done   chan struct{}
	leases []sdk.Lease
	err    error
}

func (r *rig) startReceive(c sdk.Consumer) *pending {
	ctx, cancel := context.WithCancel(context.Background())
	r.Cleanup(cancel)
	p := &pending{rig: r, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.leases, p.err = receive(ctx, c, 10)
	}()
	return p
}

func (p *pending) endsWithin(d time.Duration) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(d):
		return false
	}
}

func (p *pending) mustWait() *pending {
	p.Helper()
	if p.endsWithin(p.opts.Quiet) {
		p.Fatalf("Receive did not wait, with nothing to lease: %d leases, error %v", len(p.leases), p.err)
	}
	return p
}

func (p *pending) mustEnd(after string) {
	p.Helper()
	if !p.endsWithin(p.opts.Timeout) {
		p.Fatalf("Receive still waits after %s", after)
	}
}

func receiveWaitsForARecord(r *rig) {
	m := r.newModel()
	for _, wake := range []struct {
		name string
		do   func()
	}{
		{"an Append", func() { m.appendPlain(1) }},
		{"a Release", func() { m.release(0) }},
	} {
		p := r.startReceive(m.consume()).mustWait()
		wake.do()
		if p.mustEnd(wake.name); p.err != nil {
			r.Fatalf("Receive after %s: %v", wake.name, p.err)
		}
		m.expect(p.leases)
	}
	r.startReceive(m.consume()).mustWait()
	m.ack(0) // a waiting Receive must not hold it up
	m.closeConsumer()
}

func cancelledReceiveLeasesNothing(r *rig) {
	m := r.newModel()
	p := r.startReceive(m.consume()).mustWait()
	p.cancel()
	if p.mustEnd("its context was cancelled"); !errors.Is(p.err, context.Canceled) {
		r.Fatalf("a cancelled Receive returned %v; want context.Canceled", p.err)
	}
	// When a record and the cancellation come together, either may win, and the record is not lost.
	for i := range 30 {
		p := r.startReceive(m.consume())
		timer := time.AfterFunc(time.Duration(i*i)*5*time.Microsecond, p.cancel)
		m.appendPlain(1)
		timer.Stop()
		p.cancel()
		if p.mustEnd("its context was cancelled"); p.err != nil && !errors.Is(p.err, context.Canceled) {
			r.Fatalf("a cancelled Receive returned %v; want leases or context.Canceled", p.err)
		}
		m.expect(p.leases)
		m.lease(len(m.items))
	}
	m.drain()
}

func closeEndsAWaitingReceive(r *rig) {
	m := r.newModel()
	for _, end := range []struct {
		name string
		do   func()
	}{{"its consumer's Close", m.closeConsumer}, {"its store's Close", m.close}} {
		p := r.startReceive(m.consume()).mustWait()
		end.do()
		if p.mustEnd(end.name); p.err == nil || errors.Is(p.err, errBroken) {
			r.Fatalf("Receive after %s: %d leases, error %v; want the store's error", end.name, len(p.leases), p.err)
		}
	}
}

func aRecordIsLeasedToOneConsumer(r *rig) {
	m := r.newModel()
	m.appendPlain(3)
	m.lease(3)
	second := m.newConsumer(true)
	p := r.startReceive(second)
	if p.endsWithin(r.opts.Quiet) && p.err == nil && !revoked(m.consumer) {
		r.Fatalf("record %q is leased to two consumers", p.leases[0].Record.ID)
	}
	m.closeConsumer()
	p.mustEnd("the consumer that held the records was closed")
	m.consumer = second
	switch {
	case revoked(second):
		m.closeConsumer()
	case p.err != nil:
		r.Fatalf("Receive on a second consumer: %v", p.err)
	default:
		m.expect(p.leases)
	}
	m.drain()
}

// traffic appends from several goroutines while consumers acknowledge, and returns the IDs in the
// order of their first leases. A record may repeat only if leases were revoked.
func traffic(r *rig, writers, each, consumers int) (ids []string) {
	m := r.newModel()
	var mu sync.Mutex
	var repeated string
	var revocations bool
	unacked := map[string]bool{} // false once acknowledged
	remaining := writers * each

	r.must("concurrent traffic", func(ctx context.Context) error {
		ctx, end := context.WithCancelCause(ctx)
		defer end(nil)
		finished := errors.New("finished")
		consume := func(c sdk.Consumer) error {
			for {
				leases, err := receive(ctx, c, 7)
				if err != nil {
					return fmt.Errorf("in Receive: %w", err)
				}
				mu.Lock()
				for _, l := range leases {
					if _, seen := unacked[l.Record.ID]; seen {
						repeated = l.Record.ID
					} else {
						unacked[l.Record.ID], ids = true, append(ids, l.Record.ID)
					}
					if err := compare(l.Record, plainRecord(l.Record.ID)); err != nil {
						end(err)
					}
				}
				mu.Unlock()
				err = c.Ack(ctx, receiptsOf(leases))
				mu.Lock()
				// A revoked consumer's acknowledgement may have counted, and then nothing comes again.
				for _, l := range leases {
					if unacked[l.Record.ID] && (err == nil || revoked(c)) {
						if unacked[l.Record.ID], remaining = false, remaining-1; remaining == 0 {
							end(finished)
						}
					}
				}
				mu.Unlock()
				if err != nil {
					return fmt.Errorf("in Ack: %w", err)
				}
			}
		}
		var wg sync.WaitGroup
		for range consumers {
			wg.Go(func() {
				for ctx.Err() == nil {
					c, err := m.store.Consume(ctx, sdk.ConsumerConfig{Name: "sdktest", Ordered: consumers == 1})
					if err != nil {
						end(fmt.Errorf("in Consume: %w", err))
						return
					}
					if err = consume(c); revoked(c) && !errors.Is(err, errBroken) {
						mu.Lock()
						revocations = true
						mu.Unlock()
					} else {
						end(err)
					}
					_ = c.Close()
				}
			})
		}
		// The last record may be acknowledged before its Append has returned.
		writing, stopWriting := context.WithTimeout(context.Background(), r.opts.Timeout)
		defer stopWriting()
		for w := range writers {
			wg.Go(func() {
				for i := 0; i < each && ctx.Err() == nil; {
					var records []*sdk.Record
					for n := 1 + w%3; n > 0 && i < each; n, i = n-1, i+1 {
						records = append(records, plainRecord(fmt.Sprintf("%02d/%04d", w, i)))
					}
					if err := appendAll(writing, m.store, records); err != nil {
						end(fmt.Errorf("in Append: %w", err))
					}
				}
			})
		}
		wg.Wait()
		if err := context.Cause(ctx); !errors.Is(err, finished) {
			return fmt.Errorf("%d of %d records arrived: %w", len(ids), writers*each, err)
		}
		return nil
	})
	if repeated != "" && !revocations {
		r.Fatalf("record %q was leased twice", repeated)
	}
	return ids
}

func competingConsumersGetEachRecordOnce(r *rig) { traffic(r, 4, 75, 3) }

func concurrentAppendsKeepTheirOrder(r *rig) {
	last := map[string]string{}
	for _, id := range traffic(r, 16, 30, 1) {
		writer, _, _ := strings.Cut(id, "/")
		if id < last[writer] {
			r.Fatalf("record %q arrived after %q, which was appended after it", id, last[writer])
		}
		last[writer] = id
	}
}

// closeLeavesNoGoroutine follows a profiler label, which goroutines inherit, and so is not misled
// by other tests that run beside it.
func closeLeavesNoGoroutine(r *rig) {
	use := func(context.Context) {
		m := r.newModel()
		m.appendPlain(3)
		m.lease(2)
		m.ack(0)
		m.closeConsumer()
		m.lease(3)
		m.close()
	}
	use(context.Background()) // starts whatever a library starts once
	label := newName()
	pprof.Do(context.Background(), pprof.Labels("sdktest", label), use)
	r.eventually(func() error {
		var profile strings.Builder
		if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
			return err
		}
		stacks := strings.Split(profile.String(), "\n\n")
		if stacks = slices.DeleteFunc(stacks, func(s string) bool { return !strings.Contains(s, label) }); len(stacks) > 0 {
			return fmt.Errorf("goroutines outlive the store's Close:\n%s", strings.Join(stacks, "\n\n"))
		}
		return nil
	})
}
