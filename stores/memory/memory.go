// Package memory is the message store that keeps its messages in the plugin's memory. They last
// as long as the process: a store that is closed and opened again still has them.
package memory

import (
	"context"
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
			Capabilities: []sdk.Capability{sdk.CanCount, sdk.CanBrowse, sdk.AcksAnyOrder, sdk.CanDefer},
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
		s = newShelf()
		r.shelves[at] = s
	}
	s.users++
	release := func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		messages, _ := s.queue.Size()
		if s.users--; s.users == 0 && messages == 0 {
			delete(r.shelves, at)
		}
		return nil
	}
	return &store{Handle: s.queue.Open(c, release), shelf: s}, nil
}

type store struct {
	*queue.Handle
	shelf *shelf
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
		r, limits := s.Limits().For(r)
		t := queue.Ticket{Size: int64(r.Size())}
		if t.Seq, results[i] = contents.Add(t.Size, limits); results[i] == nil {
			s.shelf.put(queue.Entry{Ticket: t, Record: r})
		}
	}
	s.shelf.queue.Publish(contents)
	return results
}
