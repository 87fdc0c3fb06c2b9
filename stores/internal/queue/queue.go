// Package queue is what the Badger and memory stores share: which records a store holds, its
// limits, who has leased what, and browsing. Records are known by ascending sequence numbers, and
// a [Backend] keeps their bytes. No operation's time or memory depends on the queue's depth.
package queue

import (
	"fmt"
	"slices"
	"sync"

	"github.com/esb/esb/sdk"
)

// ErrClosed is the result of using a store or a consumer after its Close.
var ErrClosed = fmt.Errorf("the store or its consumer is closed: %w", sdk.ErrUnavailable)

// Backend keeps the records of one queue.
type Backend interface {
	// Load returns an entry for each number in turn, until they hold [sdk.MaxBatchBytes].
	Load(Runs) ([]Entry, error)
	// Remove removes all the records and publishes that, or fails and removes none. After
	// [sdk.ErrFull] it is called again.
	Remove([]Ticket) error
}

// Ticket is what it takes to remove a record.
type Ticket struct {
	Seq  uint64
	Size int64
	// Key is the backend's own.
	Key []byte
}

// Entry is a loaded record.
type Entry struct {
	Ticket
	Record     *sdk.Record
	Unreadable error
	// Missing is set beside Unreadable if the record was acknowledged a moment ago.
	Missing bool
}

// Queue is the state of one named store, shared by all who have it open.
type Queue struct {
	backend Backend

	// lending is held from choosing free records to leasing them, so that loading needs no other lock.
	lending sync.Mutex

	mu       sync.Mutex // guards these, and the handles and consumers
	contents Contents
	free     Runs          // held and not leased
	freed    chan struct{} // closed when free grows; nil while nobody waits
}

// New returns a queue in which nothing is leased.
func New(backend Backend, c Contents) *Queue {
	return &Queue{backend: backend, contents: c, free: slices.Clone(c.Held)}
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

// Size returns the number of records and their bytes.
func (q *Queue) Size() (messages, bytes int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.contents.Messages, q.contents.Bytes
}

// Held returns the lowest numbers held that are not below from, at most limit of them.
func (q *Queue) Held(from uint64, limit int) Runs {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.contents.Held.First(from, limit)
}

func (q *Queue) makeFree(r Run) {
	q.free.Add(r)
	if q.freed != nil && r.From != r.To {
		close(q.freed)
		q.freed = nil
	}
}
