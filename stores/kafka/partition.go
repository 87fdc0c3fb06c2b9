package kafka

import (
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

const (
	// readAheadBytes is how much a session holds unleased, over all partitions, before it stops fetching.
	readAheadBytes = 16 << 20
	// checkLasts is the pause between fetches after which a position is checked again. A topic that is
	// made again within one gives no error, and starts with the same leader epoch.
	checkLasts = time.Second
	// secondLook is how long a former leader gets to learn that it is one, before its log is believed.
	secondLook = 2 * time.Second
)

// partition is what a session has fetched of one and not yet committed.
type partition struct {
	cursor
	leader string
	// checked is when the cursor was last known to fit the log, or zero after a failure.
	checked time.Time
	// crowdedOut says that the last response had no room for the partition's next batch.
	crowdedOut bool
	ahead      []fetched // never leased
	aheadBytes int
	taken      []*entry // leased at least once, in order
	committed  position
	saved      position // guarded by the session's saving
}

// entry is a record that has been leased.
type entry struct {
	before position
	order  uint64
	lease  sdk.Lease
	holder *consumer // nil once released
	acked  bool
}

// finished returns the position before which nothing is left to deliver, and how many of the taken
// entries lie before it. Their offsets do not tell, since those go back when a log is cut.
func (p *partition) finished() (position, int) {
	for i, e := range p.taken {
		if !e.acked {
			return e.before, i
		}
	}
	if len(p.ahead) > 0 {
		return p.ahead[0].before, len(p.taken)
	}
	return p.next, len(p.taken)
}

func (s *session) hasRoom(p *partition) bool {
	return p.aheadBytes < fetchBytes && s.aheadBytes < readAheadBytes
}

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
		s.m.mu.Lock()
		partitions, wait := s.toFetch(addr)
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
		troubled := false
		for _, err := range s.fetchFor(b, partitions, wait) {
			_, garbled := errors.AsType[sarama.PacketDecodingError](err)
			if garbled || forbidden(err) || isAny(err, errOldFormat, sarama.ErrInvalidMessage) {
				return err
			}
			troubled = true
		}
		if troubled {
			sleep(s.ctx, retryPause)
		}
	}
	return nil
}

// toFetch picks among a broker's partitions, and says how long the fetch may wait for records.
func (s *session) toFetch(addr string) (partitions []*partition, wait time.Duration) {
	wait = time.Second / 2
	for _, p := range s.partitions {
		switch {
		case p.leader != addr:
		case !s.hasRoom(p):
			wait = 20 * time.Millisecond // it may soon have room
		case p.crowdedOut:
			// Alone, its batch is the first of the response.
			p.crowdedOut = false
			return []*partition{p}, 0
		default:
			partitions = append(partitions, p)
		}
	}
	return partitions, wait
}

// fetchFor fetches once for those of the partitions whose cursors can be checked, and returns what failed.
func (s *session) fetchFor(b *sarama.Broker, all []*partition, wait time.Duration) (errs []error) {
	var partitions []*partition
	var cursors []cursor
	// Checks take time, which must not make further ones due.
	began := time.Now()
	for _, p := range all {
		c, err := s.checkedCursor(p, began)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		partitions = append(partitions, p)
		cursors = append(cursors, c)
	}
	if len(partitions) == 0 {
		return errs
	}
	response, fetchErr := fetch(b, wait, fetchBytes, cursors...)
	for i, p := range partitions {
		err := fetchErr
		if err == nil {
			err = s.accept(p, cursors[i], response, len(partitions) > 1)
		}
		if err != nil {
			s.m.mu.Lock()
			p.checked = time.Time{}
			s.m.mu.Unlock()
			errs = append(errs, needs(fmt.Errorf("read partition %v: %w", p.place, err), "Read on the Kafka topic %q", p.topic))
		}
	}
	return errs
}

// checkedCursor returns a partition's cursor, after moving it if the log has changed under it. What
// has been read ahead stays, since it may be the last copy.
func (s *session) checkedCursor(p *partition, now time.Time) (cursor, error) {
	s.m.mu.Lock()
	c, checked := p.cursor, p.checked
	s.m.mu.Unlock()
	if now.Sub(checked) < checkLasts {
		return c, nil
	}
	type result struct {
		cursor
		change logChange
	}
	look := func() (r result, err error) {
		// The epoch comes first, so that a leader elected during the check refuses the fetch.
		r.cursor = cursor{place: c.place, leaderEpoch: s.leaderEpoch(c.place)}
		r.next, r.change, err = s.locate(s.ctx, c.place, c.next)
		return r, err
	}
	r, err := within(s.ctx, look)
	if err == nil && (r.change == tailLost || r.change == logReplaced) {
		sleep(s.ctx, secondLook)
		r, err = within(s.ctx, look)
	}
	if err != nil {
		return c, err
	}
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	if p.next == c.next { // or else the pump of another leader was first
		s.reportChange(c.place, r.change, c.next.offset, r.next.offset)
		p.next = r.next
		p.leaderEpoch = r.leaderEpoch
		p.checked = time.Now()
	}
	return p.cursor, nil
}

// accept adds to a partition what was fetched from a cursor. Shared says that the fetch was for others too.
func (s *session) accept(p *partition, c cursor, response *sarama.FetchResponse, shared bool) error {
	from := c.next
	records, atEnd, err := c.advance(response)
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	if err != nil || p.next != from { // the pump of a former leader was first
		return err
	}
	p.next = c.next
	p.checked = time.Now()
	p.crowdedOut = shared && c.next == from && !atEnd
	for _, f := range records {
		if !s.skips(f) {
			weight := f.weight()
			p.ahead = append(p.ahead, f)
			p.aheadBytes += weight
			s.aheadBytes += weight
		}
	}
	if len(records) > 0 {
		s.m.changed.fire()
	}
	return nil
}
