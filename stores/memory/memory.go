// Package memory is the message store that keeps its messages in the plugin's memory. They last
// as long as the process: a store that is closed and opened again still has them.
package memory

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

// Plugin returns the store class "memory".
func Plugin() sdk.Plugin {
	r := &registry{shelves: map[place]*shelf{}}
	return sdk.Plugin{
		Description: sdk.Description{
			Name:    "memory",
			Kind:    sdk.KindStore,
			Version: "1.0.0",
			Summary: "Keeps messages in memory. They are lost when esb or the plugin stops.",
			Classes: []string{
				"org.apache.synapse.message.store.impl.memory.InMemoryStore",
				"org.apache.synapse.message.store.InMemoryMessageStore",
			},
			Params:       queue.LimitParams("256MiB"),
			Capabilities: []sdk.Capability{sdk.CanCount, sdk.CanBrowse, sdk.AcksAnyOrder},
		},
		Check:     queue.CheckLimits,
		OpenStore: r.open,
	}
}

type place struct{ dir, name string }

// registry has a shelf for each store that is open or holds messages.
type registry struct {
	mu      sync.Mutex
	shelves map[place]*shelf
}

func (r *registry) open(_ context.Context, c sdk.StoreConfig) (sdk.Store, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := place{c.Dir, c.Name}
	s := r.shelves[at]
	if s == nil {
		s = &shelf{records: map[uint64]*sdk.Record{}}
		s.queue = queue.New(s, queue.Contents{})
		r.shelves[at] = s
	}
	s.users++
	release := func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		s.mu.RLock()
		defer s.mu.RUnlock()
		if s.users--; s.users == 0 && len(s.records) == 0 {
			delete(r.shelves, at)
		}
		return nil
	}
	return &store{Handle: s.queue.Open(c.Name, release), shelf: s, limits: queue.LimitsOf(c)}, nil
}

// shelf is the [queue.Backend] of one store.
type shelf struct {
	queue *queue.Queue
	users int // guarded by the registry

	mu      sync.RWMutex
	records map[uint64]*sdk.Record
}

var errGone = errors.New("the message has been acknowledged")

func (s *shelf) Load(seqs queue.Runs) ([]queue.Entry, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var entries []queue.Entry
	var bytes int64
	for seq := range seqs.All() {
		e := queue.Entry{Ticket: queue.Ticket{Seq: seq}, Record: s.records[seq]}
		if e.Record != nil {
			e.Size = int64(e.Record.Size())
		} else {
			e.Record, e.Unreadable, e.Missing = &sdk.Record{}, errGone, true
		}
		entries = append(entries, e)
		if bytes += e.Size; bytes >= sdk.MaxBatchBytes {
			break
		}
	}
	return entries, nil
}

func (s *shelf) Remove(tickets []queue.Ticket) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	contents := s.queue.Contents()
	for _, t := range tickets {
		contents.Remove(t)
		delete(s.records, t.Seq)
	}
	if len(s.records) == 0 {
		s.records = map[uint64]*sdk.Record{} // a map never shrinks
	}
	s.queue.Publish(contents)
	return nil
}

type store struct {
	*queue.Handle
	shelf  *shelf
	limits queue.Limits
}

func (s *store) Append(ctx context.Context, records []*sdk.Record) []error {
	s.shelf.mu.Lock()
	defer s.shelf.mu.Unlock()
	results := slices.Repeat([]error{s.Err(ctx)}, len(records))
	contents := s.shelf.queue.Contents()
	for i, r := range records {
		if results[i] != nil {
			continue
		}
		var seq uint64
		if seq, results[i] = contents.Add(int64(r.Size()), s.limits); results[i] == nil {
			s.shelf.records[seq] = r
		}
	}
	s.shelf.queue.Publish(contents)
	return results
}

func (s *store) Find(ctx context.Context, id string) (*sdk.Record, error) {
	for after := ""; ; {
		page, err := s.Browse(ctx, after, 1024)
		if err != nil {
			return nil, err
		}
		for _, r := range page.Records {
			if r.ID == id {
				return r, nil
			}
		}
		if after = page.Next; after == "" {
			return nil, s.NotFound(id)
		}
	}
}
