package openwire

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
)

const (
	ackDelivered  = 0
	ackRange      = 2
	ackIndividual = 4
)

func (s *Consumer) ack(first, last *receipt, kind byte, count int, awaited bool, transaction int64) *command {
	e := s.conn.command(typeAck, awaited)
	e.raw(last.destination)
	s.conn.transactionID(&e.encoder, transaction)
	s.conn.consumerID(&e.encoder, s.number)
	e.byte(kind)
	e.raw(first.id) // never null, which means "from the oldest"
	e.raw(last.id)
	e.int32(int32(count))
	e.zeros(1) // poisonCause
	return e
}

// Ack removes messages from the broker, in any order. Nil means that the broker
// has confirmed it. It reads none of the messages' exported fields.
func (s *Consumer) Ack(ctx context.Context, messages []*Message) error {
	if len(messages) == 0 {
		return nil
	}
	chosen := make(map[*receipt]bool, len(messages))
	for _, m := range messages {
		// The broker would confirm such an acknowledgement and do nothing.
		if m.receipt == nil || m.receipt.consumer != s {
			return errors.New("the message was not delivered to this consumer")
		}
		chosen[m.receipt] = true
	}
	if err := s.conn.acquire(ctx, s.acking); err != nil {
		return err
	}
	replies, err := s.conn.start(ctx, s.acks(chosen)...)
	if err == nil {
		s.mu.Lock()
		s.held = slices.DeleteFunc(s.held, func(r *receipt) bool { return chosen[r] })
		s.mu.Unlock()
	}
	<-s.acking
	if err != nil {
		return err
	}
	// A transaction has two replies, and only the last says that the acknowledgements are on disk.
	for _, r := range replies {
		err = cmp.Or(err, s.conn.await(ctx, r))
	}
	if err != nil {
		return err
	}
	return s.grantIfWithheld(ctx)
}

// acks returns the commands that acknowledge some of what is held.
func (s *Consumer) acks(chosen map[*receipt]bool) (commands []*command) {
	// A transaction has the broker sync once for them all. Awaiting only the last would not do:
	// KahaDB syncs nothing for a message that is acknowledged before it was written.
	var transaction int64
	if len(chosen) >= fewestTogether {
		transaction = s.conn.serial.Add(1)
		commands = append(commands, s.conn.transaction(transaction, begin))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := s.held
	if n := s.rangeLength(chosen); n > 1 {
		commands = append(commands, s.ack(rest[0], rest[n-1], ackRange, n, false, transaction))
		rest = rest[n:]
	}
	for _, r := range rest {
		if chosen[r] {
			commands = append(commands, s.ack(r, r, ackIndividual, 1, transaction == 0, transaction))
		}
	}
	if transaction != 0 {
		commands = append(commands, s.conn.transaction(transaction, commit))
	}
	return commands
}

// rangeLength is how many of the oldest messages one command may acknowledge, which costs Classic
// less. A range starts only at the oldest, so it can cover none that was not chosen. It is for a
// single queue, and for messages that the broker cannot have expired from it. The caller holds mu.
func (s *Consumer) rangeLength(chosen map[*receipt]bool) int {
	if s.destination.Topic || strings.ContainsAny(s.destination.Name, ",*>") || s.conn.IsArtemis() {
		return 0
	}
	n := 0
	for n < len(s.held) && chosen[s.held[n]] && !s.held[n].expires {
		n++
	}
	return n
}
