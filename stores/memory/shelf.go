package memory

import (
	"errors"
	"sync"

	"github.com/tidwall/btree"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

// shelf is the [queue.Backend] of one store. It uses trees, since a map never shrinks.
type shelf struct {
	queue *queue.Queue
	users int // guarded by the registry

	mu       sync.RWMutex
	sections [2]btree.Map[uint64, held]
	index    index
}

// held is a record, and the sizes of its ticket.
type held struct {
	record             *sdk.Record
	size, attemptsSize int64
}

func newShelf() *shelf {
	s := &shelf{}
	s.index.timers = btree.NewBTreeG(func(a, b queue.Timer) bool { return a.Compare(b) < 0 })
	s.queue = queue.New(s, queue.Contents{}, queue.NewClock(queue.Reading{}, queue.SystemTime()))
	return s
}

func (s *shelf) put(e queue.Entry) {
	s.sections[e.Section].Set(e.Seq, held{record: e.Record, size: e.Size, attemptsSize: e.AttemptsSize})
}

var errGone = errors.New("the message has been acknowledged")

func (s *shelf) Load(section queue.Section, seqs queue.Runs) ([]queue.Entry, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var entries []queue.Entry
	var bytes int64
	for seq := range seqs.All() {
		h, found := s.sections[section].Get(seq)
		e := queue.Entry{Ticket: queue.Ticket{Section: section, Seq: seq, Size: h.size, AttemptsSize: h.attemptsSize}, Record: h.record}
		if !found {
			e.Record, e.Unreadable, e.Missing = &sdk.Record{}, errGone, true
		}
		entries = append(entries, e)
		if bytes += e.Size; bytes >= sdk.MaxBatchBytes {
			break
		}
	}
	return entries, nil
}

func (s *shelf) Match(section queue.Section, seqs queue.Runs, id string) (found []uint64, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for seq := range seqs.All() {
		if h, ok := s.sections[section].Get(seq); ok && h.record.ID == id {
			found = append(found, seq)
		}
	}
	return found, nil
}

func (s *shelf) ReadIndex(read func(queue.Index) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return read(&s.index)
}

func (s *shelf) Commit(change *queue.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	contents := s.queue.Contents()
	if err := contents.Apply(change); err != nil {
		return err
	}
	for _, t := range change.Removed {
		s.sections[t.Section].Delete(t.Seq)
	}
	for _, e := range change.Added {
		s.put(e)
	}
	for _, saved := range change.Saved {
		h, _ := s.sections[saved.Section].Get(saved.Seq)
		s.put(queue.Entry{Ticket: saved.After(), Record: h.record.WithAttempts(saved.Attempts)})
	}
	s.index.apply(change.IndexEdits)
	s.queue.Publish(contents)
	return nil
}

// index is a [queue.Index].
type index struct {
	places btree.Map[uint64, queue.Place]
	last   btree.Map[string, uint64] // by group
	timers *btree.BTreeG[queue.Timer]
}

func (x *index) Place(seq uint64) (queue.Place, error) {
	place, _ := x.places.Get(seq)
	return place, nil
}

func (x *index) Last(group queue.Group) (uint64, error) {
	seq, _ := x.last.Get(string(group[:]))
	return seq, nil
}

func (x *index) Seqs(from uint64, limit int) (seqs queue.Runs) {
	x.places.Ascend(from, func(seq uint64, _ queue.Place) bool {
		seqs.Add(queue.Run{From: seq, To: seq + 1})
		limit--
		return limit > 0
	})
	return seqs
}

func (x *index) Timers(from queue.Timer, limit int) (timers []queue.Timer) {
	x.timers.Ascend(from, func(timer queue.Timer) bool {
		timers = append(timers, timer)
		return len(timers) < limit
	})
	return timers
}

func (x *index) apply(edits queue.IndexEdits) {
	for seq, place := range edits.Places {
		if place.New == (queue.Place{}) {
			x.places.Delete(seq)
		} else {
			x.places.Set(seq, place.New)
		}
	}
	for group, last := range edits.Last {
		if last.New == 0 {
			x.last.Delete(string(group[:]))
		} else {
			x.last.Set(string(group[:]), last.New)
		}
	}
	for timer := range edits.Timers() {
		x.timers.Delete(timer.Old)
		if timer.New != (queue.Timer{}) {
			x.timers.Set(timer.New)
		}
	}
}
