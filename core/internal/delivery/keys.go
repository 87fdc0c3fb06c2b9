package delivery

import (
	"context"
	"errors"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// lookAheadBytes bounds the messages that wait behind keys that fail, whatever look.ahead says.
const lookAheadBytes = 256 << 20

// keys lets one lease of each ordering key out at a time. The zero value lets all out. The loop's
// mu guards it.
type keys struct {
	of    map[sdk.Receipt]string
	lines map[string]*line
	// waiting counts the leases in lines that are not their first, and bytes those of all leases.
	waiting, bytes int
}

// line is the leases of one key that have been reached.
type line struct {
	first sdk.Receipt
	rest  []sdk.Lease
}

func newKeys() keys { return keys{of: map[sdk.Receipt]string{}, lines: map[string]*line{}} }

func (k *keys) add(leases []sdk.Lease, keys []string) {
	for i, key := range keys {
		k.of[leases[i].Receipt] = key
		k.bytes += size(leases[i].Record)
	}
}

func (k *keys) room(lookAhead int) int {
	if k.bytes >= lookAheadBytes {
		return 0
	}
	return max(0, lookAhead-len(k.of))
}

// admit reports whether a lease is the first of its key, and else puts it in line.
func (k *keys) admit(lease sdk.Lease) bool {
	key, keyed := k.of[lease.Receipt]
	switch l := k.lines[key]; {
	case !keyed:
	case l == nil:
		k.lines[key] = &line{first: lease.Receipt}
	case l.first != lease.Receipt:
		l.rest = append(l.rest, lease)
		k.waiting++
		return false
	}
	return true
}

// finish forgets a lease, and returns the next of its key if one waits.
func (k *keys) finish(lease sdk.Lease) (next sdk.Lease, waited bool) {
	key, keyed := k.of[lease.Receipt]
	if !keyed {
		return next, false
	}
	delete(k.of, lease.Receipt)
	k.bytes -= size(lease.Record)
	switch l := k.lines[key]; {
	case l == nil || l.first != lease.Receipt:
	case len(l.rest) == 0:
		delete(k.lines, key)
	default:
		next, l.rest[0], l.rest = l.rest[0], sdk.Lease{}, l.rest[1:]
		l.first = next.Receipt
		k.waiting--
		return next, true
	}
	return next, false
}

// withdraw forgets some untried leases and all that wait in line, and returns them.
func (k *keys) withdraw(untried []sdk.Lease) []sdk.Lease {
	for _, l := range k.lines {
		untried, l.rest = append(untried, l.rest...), nil
	}
	k.waiting = 0
	for _, lease := range untried {
		k.finish(lease)
	}
	return untried
}

// orderingKey returns a message's key. Messages whose key cannot be evaluated share the empty one,
// which keeps them in order among themselves.
func (s *session) orderingKey(lease sdk.Lease) string {
	if lease.Unreadable != nil {
		return ""
	}
	var key string
	err := s.retryWhileBusy(s.waits, lease.Record, func(reserve int64) (err error) {
		key, err = s.evaluateKey(lease.Record, reserve)
		return err
	})
	// A shortage is left only if the session is ending, and then no message is tried.
	if err != nil && !errors.Is(err, budget.ErrBusy) {
		s.log.Warn("ordering.key cannot be evaluated, so the message is ordered with those that have no key",
			"id", lease.Record.ID, "error", clip(err.Error()))
	}
	return key
}

// stepAside starts another worker in place of one whose message must be tried again, so that its
// key holds up no other.
func (s *session) stepAside(m *taken) {
	s.leaveSlot(m)
	if p := m.pace; p != nil && s.config.Key != nil {
		m.pace = nil
		p.finished()
		s.workers.Go(func() { s.work(p) })
	}
}

func (s *session) enterSlot(ctx context.Context, m *taken) bool {
	if s.slots == nil || m.inSlot {
		return true
	}
	select {
	case s.slots <- struct{}{}:
		m.inSlot = true
	case <-ctx.Done():
	}
	return m.inSlot
}

func (s *session) leaveSlot(m *taken) {
	if m.inSlot {
		<-s.slots
		m.inSlot = false
	}
}
