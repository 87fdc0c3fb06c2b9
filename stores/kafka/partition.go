package kafka

import (
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

// partition is what a session has fetched of one and not yet committed.
type partition struct {
	cursor
	leader     string
	ahead      []fetched // never leased
	aheadBytes int
	taken      []*entry // leased at least once, in order
	committed  int64
	saved      int64 // guarded by the session's saving
}

// entry is a record that has been leased.
type entry struct {
	offset int64
	order  uint64
	lease  sdk.Lease
	holder *consumer // nil once released
	acked  bool
}

// finished is the offset below which nothing is left to deliver.
func (p *partition) finished() int64 {
	for _, e := range p.taken {
		if !e.acked {
			return e.offset
		}
	}
	if len(p.ahead) > 0 {
		return p.ahead[0].offset
	}
	return p.next
}

func (p *partition) hasRoom() bool { return p.aheadBytes < fetchBytes }

// weight is about the memory that a record takes.
func (f fetched) weight() int {
	n := 128 + len(f.Key) + len(f.Value)
	for _, h := range f.Headers {
		n += 64 + len(h.Key) + len(h.Value)
	}
	return n
}

// pump reads ahead in the partitions that one broker leads. It has its own connection, since a
// fetch that waits for records holds up all behind it.
func (s *session) pump(addr string) error {
	b, config := sarama.NewBroker(addr), s.config(s.ctx)
	defer func() { _ = b.Close() }()
	for s.ctx.Err() == nil {
		var partitions []*partition
		var cursors []cursor
		wait := time.Second / 2
		s.m.mu.Lock()
		for _, p := range s.partitions {
			if p.leader == addr && p.hasRoom() {
				partitions, cursors = append(partitions, p), append(cursors, p.cursor)
			} else if p.leader == addr {
				wait = 20 * time.Millisecond // it may soon have room
			}
		}
		changed := s.m.changed.next()
		s.m.mu.Unlock()
		if len(partitions) == 0 {
			select {
			case <-changed:
			case <-s.ctx.Done():
			}
			continue
		}
		_ = b.Open(config) // unless it is open
		response, err := fetch(b, wait, cursors...)
		if _, garbled := errors.AsType[sarama.PacketDecodingError](err); garbled {
			return err
		}
		troubled := err != nil
		for i := 0; err == nil && i < len(partitions); i++ {
			switch err := s.accept(partitions[i], cursors[i], response); {
			case forbidden(err), isAny(err, errOldFormat, sarama.ErrInvalidMessage):
				return fmt.Errorf("read partition %v: %w", cursors[i].place, err)
			case err != nil:
				troubled = true
			}
		}
		if troubled {
			sleep(s.ctx, retryPause)
		}
	}
	return nil
}

// accept adds to a partition what was fetched from a cursor.
func (s *session) accept(p *partition, c cursor, response *sarama.FetchResponse) error {
	from := c.next
	records, _, err := c.advance(response)
	if errors.Is(err, sarama.ErrOffsetOutOfRange) {
		return s.crossGap(p, c)
	}
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	if err != nil || p.next != from { // the pump of a former leader was first
		return err
	}
	p.next, p.wide = c.next, c.wide
	for _, f := range records {
		if !s.skips(f) {
			p.ahead, p.aheadBytes = append(p.ahead, f), p.aheadBytes+f.weight()
		}
	}
	if len(records) > 0 {
		s.m.changed.fire()
	}
	return nil
}

// crossGap goes on from the oldest record when the next one is not there.
func (s *session) crossGap(p *partition, c cursor) error {
	oldest, end, err := s.bounds(s.ctx, c.place)
	if err != nil {
		return err
	}
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	switch {
	case p.next != c.next:
		return nil
	case c.next < oldest:
		s.log.Error("messages are lost: Kafka deleted records before they were delivered; going on from the oldest. Check the topic's retention",
			"topic", p.topic, "partition", p.partition, "first", c.next, "last", oldest-1, "lost", oldest-c.next)
	case c.next > end && len(p.taken)+len(p.ahead) == 0:
		s.log.Error("the Kafka partition ends before the group's offset, so it was made anew or lost records; going on from the oldest",
			"topic", p.topic, "partition", p.partition, "offset", c.next, "end", end)
	default:
		return sarama.ErrOffsetOutOfRange
	}
	p.next = oldest
	return nil
}
