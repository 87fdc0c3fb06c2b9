// Package queue is what the Badger and memory stores share: which records a store holds, its
// limits, who has leased what, what is deferred until when, and browsing.
//
// Records are known by ascending sequence numbers. A [Backend] keeps their bytes, and the [Index] of
// those that are deferred. No operation's time or memory depends on the queue's depth.
package queue

import (
	"fmt"
	"slices"
	"sync"

	"github.com/esb/esb/sdk"
)

// ErrClosed is the result of using a store or a consumer after its Close.
var ErrClosed = fmt.Errorf("the store or its consumer is closed: %w", sdk.ErrUnavailable)

// Queue is the state of one named store, shared by all who have it open.
type Queue struct {
	backend  Backend
	clock    *Clock
	deferred deferredState

	// lending is held from choosing free records to leasing them, so that loading needs no other lock.
	lending sync.Mutex

	mu       sync.Mutex // guards these, and the handles and consumers
	contents Contents
	free     Runs   // held and not leased
	freed    signal // of free growing
}

// New returns a queue in which nothing is leased.
func New(backend Backend, c Contents, clock *Clock) *Queue {
	q := &Queue{backend: backend, clock: clock, contents: c, free: slices.Clone(c.Held)}
	q.deferred.leased = map[uint64]bool{}
	return q
}

// Contents returns a copy, which the backend's one writer may change and publish.
func (q *Queue) Contents() Contents {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := q.contents
	c.Held = slices.Clone(c.Held)
	return c
}

// Publish replaces the contents, once the backend has made the change. Only leased records may
// have been removed.
func (q *Queue) Publish(c Contents) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.makeFree(Run{q.contents.Next, c.Next})
	q.contents = c
}

// Size returns the number of records, queued or deferred, and their bytes.
func (q *Queue) Size() (messages, bytes int64) {
	c := q.totals()
	return c.Total(), c.Bytes
}

// totals returns the contents without Held.
func (q *Queue) totals() Contents {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := q.contents
	c.Held = nil
	return c
}

// Held returns the lowest numbers held that are not below from, at most limit of them.
func (q *Queue) Held(from uint64, limit int) Runs {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.contents.Held.First(from, limit)
}

func (q *Queue) makeFree(r Run) {
	q.free.Add(r)
	if r.From != r.To {
		q.freed.notify()
	}
}

// release ends the lease of a record that stays where it is. The caller holds mu.
func (q *Queue) release(t Ticket) {
	if t.Section == Queued {
		q.makeFree(Run{t.Seq, t.Seq + 1})
		return
	}
	d := &q.deferred
	delete(d.leased, t.Seq)
	d.unleasedFrom = min(d.unleasedFrom, t.Seq)
	d.changed.notify()
}

// signal wakes those who wait for an event. The queue's mu guards it.
type signal struct{ next chan struct{} }

// wait returns a channel that the next event closes.
func (s *signal) wait() <-chan struct{} {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) notify() {
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}
