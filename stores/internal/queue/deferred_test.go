package queue

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/sdk"
)

// slowBackend makes a commit only when it is given its result. Its index stays empty.
type slowBackend struct {
	Backend
	queue   *Queue
	results chan error
}

type emptyIndex struct{ Index }

func (emptyIndex) Timers(Timer, int) []Timer { return nil }

func (*slowBackend) ReadIndex(read func(Index) error) error { return read(emptyIndex{}) }

func (*slowBackend) Load(section Section, seqs Runs) (entries []Entry, err error) {
	for seq := range seqs.All() {
		entries = append(entries, Entry{Ticket: Ticket{Section: section, Seq: seq}, Record: &sdk.Record{}})
	}
	return entries, nil
}

func (b *slowBackend) Commit(change *Change) error {
	contents := b.queue.Contents()
	if err := errors.Join(<-b.results, contents.Apply(change)); err != nil {
		return err
	}
	b.queue.Publish(contents)
	return nil
}

// openSlow returns a store with one queued record, and a consumer that has leased it.
func openSlow(t *testing.T) (*slowBackend, *Handle, *consumer) {
	b := &slowBackend{results: make(chan error)}
	b.queue = New(b, Contents{Next: 1, Held: Runs{{0, 1}}, Messages: 1}, NewClock(Reading{}, SystemTime()))
	h := b.queue.Open(sdk.StoreConfig{}, func() error { return nil })
	c, err := h.Consume(t.Context(), sdk.ConsumerConfig{})
	if err == nil {
		_, err = c.Receive(t.Context(), 1)
	}
	if err != nil {
		t.Fatal(err)
	}
	return b, h, c.(*consumer)
}

func TestCountDoesNotWaitForACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, h, _ := openSlow(t)
		// With all of the empty index read, the timers that follow are known without it.
		b.queue.deferred.earliest.extend(nil)
		go func() {
			for range 2 {
				if err := h.AppendDeferred(t.Context(), []sdk.DeferredRecord{{Record: &sdk.Record{}, Wait: sdk.Wait{For: time.Hour}}}); err != nil {
					t.Error(err)
				}
			}
		}()
		b.results <- nil
		synctest.Wait()
		if depth, err := h.Count(t.Context()); err != nil || depth.Deferred != 1 || time.Until(depth.NextDue) != time.Hour {
			t.Errorf("the depth is %+v: %v", depth, err)
		}
		b.results <- nil
	})
}

func TestACloseDuringAChangeFreesItsRecordOnlyOnceItIsKnownToStay(t *testing.T) {
	for name, test := range map[string]struct {
		defers     bool
		result     error
		wantQueued int64
	}{
		"Defer succeeds":        {defers: true},
		"Defer fails":           {defers: true, result: sdk.ErrFull, wantQueued: 1},
		"SaveAttempts succeeds": {wantQueued: 1},
		"SaveAttempts fails":    {result: sdk.ErrFull, wantQueued: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, _, c := openSlow(t)
				done := make(chan error)
				go func() {
					if test.defers {
						done <- c.Defer(t.Context(), make([]sdk.Deferral, 1))
					} else {
						done <- c.SaveAttempts(t.Context(), make([]sdk.LeaseAttempts, 1))
					}
				}()
				synctest.Wait()
				if err := c.Close(); err != nil || b.queue.free.Len() != 0 {
					t.Errorf("during the commit, %v are free: %v", b.queue.free, err)
				}
				b.results <- test.result
				if err := <-done; !errors.Is(err, test.result) || b.queue.free.Len() != test.wantQueued {
					t.Errorf("after the commit, %v are free: %v", b.queue.free, err)
				}
			})
		})
	}
}
