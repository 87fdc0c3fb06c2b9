package badger

import (
	"sync"

	"github.com/esb/esb/stores/internal/queue"
)

const tailBytes = 4 << 20

// tail keeps the latest queued records of all stores, so that a consumer that keeps up reads no disk.
type tail struct {
	mu      sync.Mutex
	entries map[place]queue.Entry
	order   []charge // oldest first
	bytes   int64
}

type place struct {
	partition uint32
	seq       uint64
}

type charge struct {
	place
	bytes int64
}

// update takes in what a commit has added, and forgets what it has removed or changed.
func (t *tail) update(partition uint32, change *change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		t.entries = map[place]queue.Entry{}
	}
	for _, ticket := range change.removed {
		t.forget(partition, ticket)
	}
	for _, saved := range change.saved {
		t.forget(partition, saved.Ticket)
	}
	for _, e := range change.added {
		c := charge{place{partition, e.Seq}, e.Size + 384 + 64*int64(len(e.Record.Headers)+len(e.Record.Properties))}
		if c.bytes > tailBytes/4 {
			continue
		}
		t.entries[c.place], t.order = e, append(t.order, c)
		for t.bytes += c.bytes; t.bytes > tailBytes; t.order = t.order[1:] {
			delete(t.entries, t.order[0].place)
			t.bytes -= t.order[0].bytes
		}
	}
}

func (t *tail) forget(partition uint32, ticket queue.Ticket) {
	if ticket.Section == queue.Queued {
		delete(t.entries, place{partition, ticket.Seq})
	}
}

func (t *tail) get(partition uint32, seq uint64) (queue.Entry, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, ok := t.entries[place{partition, seq}]
	return e, ok
}
