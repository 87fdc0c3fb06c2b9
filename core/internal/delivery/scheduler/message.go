package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// Message is a lease, and what has become of it. The scheduler does not change its exported fields
// while an action is about it. A held message is in one of these places:
//
//	unchecked    until the store has said whether its key is deferred
//	its line     behind another with its key
//	ready        until a worker takes it
//	a worker     while it is decided on, waits in order, or is tried
//	a timer      while it waits without a worker, and then retries
//	deferrals    until the store has deferred it
//	releases     until it is given back
type Message struct {
	Lease sdk.Lease
	// Key is its ordering key, as [sdk.Wait] takes it or a deferred one's lane gives it, or "" if it is ordered with no other.
	Key      string
	Attempts message.Attempts
	// Shortages is for the caller, which tries again by itself when esb lacks resources.
	Shortages flow.Retry

	origin Origin
	// number is its place among all that were received, and arrived is when that was.
	number  int64
	arrived time.Time
	size    int
	line    *line

	// decision holds if decided is set, and is not carried out before notBefore.
	decided   bool
	decision  sdk.Decision
	notBefore time.Time
	// beforeBatch is set from the failure of a request that it shared until the decision on that.
	beforeBatch *earlierState

	// tried is set once it has had an attempt, so that a pause does not give it back, and gone once it is no longer held.
	tried, inWorker, gone bool
	// failedHere is set once it has failed on this lease.
	failedHere bool
	// alone keeps it out of requests with others.
	alone bool
	// unsaved is set while the store lacks its Attempts, and toSave while it is listed for that.
	unsaved, toSave bool
}

// overhead is about what a held message takes beside its record's text.
const overhead = 700

// IsHeld reports whether the scheduler still has the message. A pause may give one back while it is decided on.
func (m *Message) IsHeld() bool { return !m.gone }

// earlierState is what it takes to undo a failure.
type earlierState struct {
	attempts message.Attempts
	decision sdk.Decision
}

// Unfit is why a message must be parked, whatever its processor would say.
type Unfit int

// Fit is no reason, and the rest are.
const (
	Fit Unfit = iota
	Unreadable
	// Damaged is a message that was parked as damaged before, and has since reached a store with a processor.
	Damaged
	// Expired is one that has outlived its store's time to live, and ExpiredItself its own.
	Expired
	ExpiredItself
)

func (s *Scheduler) unfit(m *Message) Unfit {
	switch {
	case m.Lease.Unreadable != nil:
		return Unreadable
	case message.IsDamaged(m.Lease.Record):
		return Damaged
	case m.Attempts.Failures() > 0 && (!m.decided || !m.isAttempt()):
		// Its time only keeps it from being tried again, and not from any other end.
		return Fit
	}
	switch expires := s.expiry(m); {
	case expires.IsZero() || !s.now.After(expires):
		return Fit
	case expires.Equal(m.Lease.Expires):
		return ExpiredItself
	}
	return Expired
}

// expiry returns zero for a message that lives for ever.
func (s *Scheduler) expiry(m *Message) time.Time {
	if stored := m.Lease.Record.StoredAt; s.config.TTL > 0 && !stored.IsZero() {
		return earlier(m.Lease.Expires, stored.Add(s.config.TTL))
	}
	return m.Lease.Expires
}

// isAttempt reports whether the decision is a try to deliver. A move after a failed one is parking.
func (m *Message) isAttempt() bool {
	action := m.decision.Action
	return action == sdk.ActionSend || action == sdk.ActionInject || action == sdk.ActionMove && m.Attempts.Tries() == 0
}

// attemptsToSave leaves out the failure of a shared request, which may yet be undone.
func (m *Message) attemptsToSave() message.Attempts {
	if m.beforeBatch != nil {
		return m.beforeBatch.attempts
	}
	return m.Attempts
}

// register counts a message that has been received.
func (s *Scheduler) register(m *Message, from Origin) {
	s.arrivals++
	m.origin = from
	m.number = s.arrivals
	m.arrived = s.now
	s.origins[from].held++
	s.setAttempts(m, m.Attempts)
}

func (s *Scheduler) setAttempts(m *Message, attempts message.Attempts) {
	m.Attempts = attempts
	size := overhead + m.Lease.Record.Size() + attempts.Size()
	s.origins[m.origin].heldBytes += size - m.size
	m.size = size
	if attempts.Failures() > 0 {
		s.failing[m] = struct{}{}
	} else {
		delete(s.failing, m)
	}
}

func (s *Scheduler) setTried(m *Message, tried bool) {
	switch {
	case tried && !m.tried:
		s.tried++
	case !tried && m.tried:
		s.tried--
	}
	m.tried = tried
}

// forget uncounts a message that is no longer in any queue or worker.
func (s *Scheduler) forget(m *Message) {
	s.setTried(m, false)
	s.origins[m.origin].held--
	s.origins[m.origin].heldBytes -= m.size
	delete(s.failing, m)
	m.gone = true
}

// queue is some messages, and their size.
type queue struct {
	messages []*Message
	bytes    int
}

func (q *queue) len() int { return len(q.messages) }

func (q *queue) push(m *Message) {
	q.messages = append(q.messages, m)
	q.bytes += m.size
}

// insert keeps a queue in the order of arrival.
func (q *queue) insert(m *Message) {
	if n := len(q.messages); n == 0 || q.messages[n-1].number < m.number {
		q.push(m)
		return
	}
	i, _ := slices.BinarySearchFunc(q.messages, m, byArrival)
	q.messages = slices.Insert(q.messages, i, m)
	q.bytes += m.size
}

func byArrival(a, b *Message) int { return cmp.Compare(a.number, b.number) }

func (q *queue) pop() *Message {
	m := q.messages[0]
	q.messages[0] = nil
	q.messages = q.messages[1:]
	q.bytes -= m.size
	return m
}

func (q *queue) popLast() *Message {
	last := len(q.messages) - 1
	m := q.messages[last]
	q.messages = slices.Delete(q.messages, last, last+1)
	q.bytes -= m.size
	return m
}

// remove returns the messages that match, and leaves the rest.
func (q *queue) remove(matches func(*Message) bool) (removed []*Message) {
	all := q.messages
	*q = queue{}
	for _, m := range all {
		if matches(m) {
			removed = append(removed, m)
		} else {
			q.push(m)
		}
	}
	return removed
}

func isUntried(m *Message) bool { return !m.tried }
