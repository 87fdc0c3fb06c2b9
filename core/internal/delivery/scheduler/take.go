package scheduler

import (
	"time"

	"github.com/esb/esb/sdk"
)

// This file gives messages to idle workers.

// retryShare divides the workers between new messages and retries. A retry may take as long as its
// time-out, so what is divided is time, and not turns.
type retryShare struct {
	// retrying counts the workers that have retries.
	retrying int
	// lead is how much more of the workers' time the retries have had. New messages go first until it is used up.
	lead time.Duration
}

// owesTurn reports whether a new message goes before the next retry.
func (r retryShare) owesTurn() bool { return r.retrying > 0 || r.lead > 0 }

// mostRetrying keeps a quarter of the workers for new messages, which then wait for no time-out.
func (s *Scheduler) mostRetrying() int { return max(1, len(s.workers)*3/4) }

func (s *Scheduler) takeMessages() {
	for len(s.idle) > 0 && !s.breakerHoldsAll() {
		fresh := s.readyFresh()
		retries := s.readyRetries()
		switch {
		case fresh == nil && retries == nil:
			return
		case retries == nil || fresh != nil && s.share.lead > 0:
			s.take(fresh)
		default:
			s.share.lead = 0
			s.take(retries)
		}
	}
}

// readyFresh returns the queue of new messages if a worker may take from it now, or else nil.
func (s *Scheduler) readyFresh() *queue {
	o := &s.origins[Queued]
	q := &o.ready
	if q.len() == 0 || !s.taking() || !s.hasTick() {
		return nil
	}
	available := q.len()
	if len(s.failing) == 0 {
		available += o.followers() // Behind a key that fails, they would not fill the batch.
	}
	if available >= s.batch || q.bytes >= sdk.MaxBatchBytes {
		return q
	}
	if enough := q.messages[0].arrived.Add(s.config.Plan.BatchWait); enough.After(s.now) {
		s.wakeBy(enough)
		return nil
	}
	return q
}

// readyRetries is readyFresh for messages that have waited. Those that waited in memory were started
// at an earlier tick, and need no other.
func (s *Scheduler) readyRetries() *queue {
	due := &s.origins[Due].ready
	switch {
	case s.share.retrying >= s.mostRetrying():
		return nil
	case s.retries.len() > 0:
		return &s.retries
	case due.len() > 0 && s.taking() && s.hasTick():
		return due
	}
	return nil
}

func (s *Scheduler) take(from *queue) {
	last := len(s.idle) - 1
	w := s.idle[last]
	s.idle = s.idle[:last]
	w.inUse = true
	w.began = s.now
	w.hasRetries = from != &s.origins[Queued].ready
	if w.hasRetries {
		s.share.retrying++
	}

	if b := s.openOnlyBreaker(); b != nil {
		w.messages = append(w.messages, b.chooseProbe(from))
	} else {
		w.messages = s.takeBatch(from, w.messages)
	}
	// A message that failed before a restart goes on as if there had been none.
	resumed := true
	for _, m := range w.messages {
		m.inWorker = true
		resumed = resumed && (m.tried || m.Attempts.Failures() > 0)
		if resumed {
			s.setTried(m, true)
		}
	}

	if from != &s.retries {
		w.pace = s.takeTick()
	}
	s.advance(w)
}

// takeBatch appends the oldest messages of a queue to batch, with those that are behind them in their lines.
func (s *Scheduler) takeBatch(from *queue, batch []*Message) []*Message {
	var followers queue
	for bytes := 0; from.len()+followers.len() > 0; {
		var m *Message
		if followers.len() == 0 || from.len() > 0 && from.messages[0].number < followers.messages[0].number {
			m = from.pop()
		} else {
			m = followers.pop()
		}
		batch = append(batch, m)
		bytes += m.size
		if len(batch) == s.batch || bytes >= sdk.MaxBatchBytes {
			break
		}
		// A message that has not been tried waits for a tick, which a retry does not have.
		if next := m.follower(); next != nil && (next.tried || from != &s.retries) {
			followers.insert(next)
		}
	}
	return batch
}

// dismiss makes a worker idle, once it has no message.
func (s *Scheduler) dismiss(w *worker) {
	// Turns count for something even where they take no time that shows.
	spent := max(s.now.Sub(w.began), time.Microsecond)
	if w.usesTick && w.pace != nil {
		spent = max(spent, s.config.Plan.Interval)
		s.spendTick(w)
		s.tickFinished(w.pace)
	}
	if w.pace != nil {
		s.awaitTick(w.pace)
	}
	if w.hasRetries {
		s.share.retrying--
		s.share.lead += spent
	} else {
		s.share.lead = max(0, s.share.lead-spent)
	}
	w.inUse = false
	w.pace = nil
	w.usesTick = false
	w.hasFailed = false
	s.idle = append(s.idle, w)
}
