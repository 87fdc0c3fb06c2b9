package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

const (
	// saveEvery is how often positions that have moved are saved.
	saveEvery    = 10 * time.Second
	longestDrain = 3 * time.Second
)

// session is one generation of the group, and the partitions that it gave this node.
type session struct {
	*link
	m          *member
	broker     *sarama.Broker
	id         string
	generation int32
	joinedWith layout
	places     []place
	ctx        context.Context
	end        context.CancelCauseFunc
	tasks      sync.WaitGroup

	committing sync.Mutex // an older commit must not overtake a newer
	saving     sync.Mutex

	// The member's mutex guards the rest.
	heard      time.Time // when the last heartbeat that was answered was sent
	partitions []*partition
	aheadBytes int      // of all partitions
	released   []*entry // in the order of their first leases
	held       int      // entries that are leased, or acknowledged and not committed
	draining   bool     // no new record is leased
	turn       int
	leases     uint64
}

// run returns why the session ended. By then all its leases are void.
func (s *session) run(ctx context.Context) error {
	s.ctx, s.end = context.WithCancelCause(ctx)
	s.tasks.Go(func() { s.end(s.beat()) })
	s.tasks.Go(func() { s.end(s.read()) })
	silence := time.NewTicker(s.beatEvery())
	defer silence.Stop()
	for s.ctx.Err() == nil {
		select {
		case <-s.ctx.Done():
		case <-silence.C:
			s.m.mu.Lock()
			if !s.alive() {
				// The heartbeat hangs, and only closing its connection frees it.
				s.m.quit(context.Cause(s.ctx))
			} else if len(s.m.consumers) == 0 && time.Since(s.m.idleSince) > s.sessionTimeout {
				s.m.quit(errIdle)
			}
			s.m.mu.Unlock()
		}
	}
	s.m.mu.Lock()
	s.m.session = nil
	for c := range s.m.consumers {
		if c.session == s {
			c.end(s.explain(context.Cause(s.ctx)))
		}
	}
	s.m.mu.Unlock()
	s.savePositions()
	s.tasks.Wait()
	return context.Cause(s.ctx)
}

func (s *session) beatEvery() time.Duration { return min(s.sessionTimeout/5, time.Second) }

// alive reports whether the group must still count this node in. One that was frozen finds out
// here, before it leases what now belongs to another.
func (s *session) alive() bool {
	if time.Since(s.heard) > s.sessionTimeout {
		s.end(fmt.Errorf("the group has not heard from this node for %v", s.sessionTimeout))
		return false
	}
	return true
}

// heartbeat fails unless the node still has its partitions. It does while a rebalance is only being prepared.
func (s *session) heartbeat() (rebalancing bool, err error) {
	sent := time.Now()
	response, err := s.broker.Heartbeat(&sarama.HeartbeatRequest{Version: 2, GroupId: s.group, GenerationId: s.generation, MemberId: s.id})
	if err != nil {
		return false, err
	}
	rebalancing = response.Err == sarama.ErrRebalanceInProgress
	if response.Err != sarama.ErrNoError && !rebalancing {
		return false, response.Err
	}
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	if sent.After(s.heard) {
		s.heard = sent
	}
	return rebalancing, nil
}

func (s *session) beat() error {
	for sleep(s.ctx, s.beatEvery()) {
		rebalancing, err := s.heartbeat()
		if err != nil {
			return err
		}
		if rebalancing || !maps.Equal(s.joinedWith, *s.layout.Load()) {
			s.drain()
			return errRebalance
		}
		// This moves past offsets that hold no message, for which no Ack comes.
		if err := s.commit(); err != nil {
			return err
		}
	}
	return nil
}

// drain lets the leases that are out be acknowledged before a rebalance, which still takes commits,
// so that a healthy node repeats nothing. It is short of the time that the group will wait.
func (s *session) drain() {
	ctx, cancel := context.WithTimeout(s.ctx, min(longestDrain, s.sessionTimeout/2))
	defer cancel()
	for ctx.Err() == nil {
		s.m.mu.Lock()
		s.draining = true
		held, changed := s.held, s.m.changed.next()
		s.m.mu.Unlock()
		if held == 0 {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// read finds the starting offsets, and keeps a pump running for each broker that leads a partition.
func (s *session) read() error {
	starts, err := within(s.ctx, func() (map[place]position, error) { return s.starts(s.ctx, s.places) })
	if err != nil {
		return err
	}
	s.m.mu.Lock()
	for _, p := range s.places {
		s.partitions = append(s.partitions, &partition{cursor: cursorAt(p, starts[p]), committed: bareOffset(-1), saved: bareOffset(-1)})
	}
	s.m.mu.Unlock()
	// A restart must begin here too, and truncation must know of this group.
	if err := s.commit(); err != nil {
		return err
	}
	s.warnings.set(ofConsuming)
	s.log.Info("joined the Kafka group", "group", s.group, "partitions", fmt.Sprint(s.places))
	s.m.mu.Lock()
	if s.ctx.Err() == nil {
		s.m.session = s
	}
	s.m.mu.Unlock()
	s.tasks.Go(func() {
		for s.savePositions(); sleep(s.ctx, saveEvery); {
			s.savePositions()
		}
	})
	pumps := map[string]bool{}
	for {
		for _, p := range s.partitions {
			leader, err := within(s.ctx, func() (*sarama.Broker, error) { return s.client.Leader(p.topic, p.partition) })
			if err != nil {
				continue // an election; the link finds out if it is worse
			}
			addr := leader.Addr()
			s.m.mu.Lock()
			if p.leader != addr {
				p.leader = addr
				s.m.changed.fire()
			}
			s.m.mu.Unlock()
			if !pumps[addr] {
				pumps[addr] = true
				s.tasks.Go(func() { s.end(s.pump(addr)) })
			}
		}
		if !sleep(s.ctx, time.Second/2) {
			return nil
		}
	}
}

// commit tells the group of each finished prefix. Any failure ends the session.
func (s *session) commit() error {
	s.committing.Lock()
	defer s.committing.Unlock()
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	request := &sarama.OffsetCommitRequest{Version: 6, ConsumerGroup: s.group, ConsumerGroupGeneration: s.generation, ConsumerID: s.id}
	type prefix struct {
		end     position
		entries int
	}
	prefixes := map[*partition]prefix{}
	s.m.mu.Lock()
	for _, p := range s.partitions {
		end, entries := p.finished()
		if end != p.committed || entries > 0 {
			prefixes[p] = prefix{end, entries}
			request.AddBlockWithLeaderEpoch(p.topic, p.partition, end.offset, end.epoch, 0, end.String())
		}
	}
	s.m.mu.Unlock()
	if len(prefixes) == 0 {
		return nil
	}
	response, err := s.broker.CommitOffset(request)
	for p := range prefixes {
		if err != nil {
			break
		}
		code, answered := response.Errors[p.topic][p.partition]
		if err = failed(code); !answered {
			err = sarama.ErrIncompleteResponse
		}
	}
	if err != nil {
		s.end(err)
		return err
	}
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	for p, finished := range prefixes {
		p.committed = finished.end
		for range finished.entries {
			p.taken[0].holder.held--
			s.held--
			p.taken[0], p.taken = nil, p.taken[1:]
		}
	}
	s.m.changed.fire()
	return nil
}

// savePositions copies the committed offsets to the state topic, where they do not expire.
func (s *session) savePositions() {
	if s.inbound || s.link.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.link.ctx, farewell)
	defer cancel()
	s.saving.Lock()
	defer s.saving.Unlock()
	positions, values := map[*partition]position{}, map[string][]byte{}
	s.m.mu.Lock()
	for _, p := range s.partitions {
		if p.committed != p.saved {
			positions[p] = p.committed
			values[s.positionKey(s.group, p.partition)] = []byte(p.committed.String())
		}
	}
	s.m.mu.Unlock()
	if len(values) == 0 {
		return
	}
	if err := s.note(ctx, values); err != nil {
		if !errors.Is(ctx.Err(), context.Canceled) {
			s.warn(ofPositions, "the position is not saved, so messages will repeat if the group's offsets expire: "+s.reason(err))
		}
		return
	}
	s.warn(ofPositions)
	for p, at := range positions {
		p.saved = at
	}
}
