package scheduler

import "slices"

// This file keeps the messages of one ordering key in order.
//
// In memory, they stand in a line, of which only the first is offered to the workers. Once that is
// deferred the rest follow it, and the store keeps their order: it lends a key's deferred messages one
// run at a time, and those have a line of their own. A new message is tried only after the store has
// said that none with its key is deferred. That question takes turns with the deferrals, so its answer
// covers every message that has left its line.

// line is the held messages of one key, in the store's order.
type line struct {
	messages []*Message
	// deferring is set once they are all to be deferred, and with them any that join.
	deferring bool
}

// followers counts the messages that are behind another in their lines.
func (o *origin) followers() int { return o.inLines - len(o.lines) }

// admit finds the place of a message that has been received.
func (s *Scheduler) admit(m *Message) {
	if m.origin == Queued && s.config.Keyed && s.config.CanDefer {
		s.unchecked.insert(m)
	} else {
		s.joinLine(m, false)
	}
}

// offer lets the workers have a message that is behind no other.
func (s *Scheduler) offer(m *Message) {
	if m.tried {
		s.retries.push(m)
	} else {
		s.origins[m.origin].ready.insert(m)
	}
}

// keysToCheck returns each key of the unchecked messages once.
func (s *Scheduler) keysToCheck() (keys []string) {
	seen := map[string]bool{"": true}
	for _, m := range s.unchecked.messages {
		if !seen[m.Key] {
			seen[m.Key] = true
			keys = append(keys, m.Key)
		}
	}
	return keys
}

// checked takes the store's answers about the first of the unchecked messages.
func (s *Scheduler) checked(count int, keys []string, answers []bool) {
	deferred := map[string]bool{}
	for i, key := range keys {
		if answers[i] {
			deferred[key] = true
		}
	}
	for range count {
		m := s.unchecked.pop()
		s.joinLine(m, deferred[m.Key])
	}
}

func (s *Scheduler) joinLine(m *Message, keyIsDeferred bool) {
	if m.Key == "" {
		s.offer(m)
		return
	}
	o := &s.origins[m.origin]
	l := o.lines[m.Key]
	if l == nil {
		l = &line{deferring: keyIsDeferred}
		o.lines[m.Key] = l
	}
	l.messages = append(l.messages, m)
	m.line = l
	o.inLines++
	switch {
	case l.deferring:
		o.deferrals.push(m)
	case len(l.messages) == 1:
		s.offer(m)
	}
}

// leaveLine takes out the first message of a line, and lets the next one go.
func (s *Scheduler) leaveLine(m *Message) {
	l := m.line
	if l == nil {
		return
	}
	o := &s.origins[m.origin]
	m.line = nil
	l.messages[0] = nil
	l.messages = l.messages[1:]
	o.inLines--
	if len(l.messages) == 0 {
		delete(o.lines, m.Key)
	} else if next := l.messages[0]; !l.deferring && !next.inWorker {
		s.offer(next)
	}
}

// isFirst reports whether a message is behind no other.
func (m *Message) isFirst() bool { return m.line == nil || m.line.messages[0] == m }

// follower returns the message behind m in its line, or nil.
func (m *Message) follower() *Message {
	if m.line == nil {
		return nil
	}
	next := slices.Index(m.line.messages, m) + 1
	if next == len(m.line.messages) {
		return nil
	}
	return m.line.messages[next]
}

// deferLine has a message deferred, and all that are behind it.
func (s *Scheduler) deferLine(first *Message) {
	o := &s.origins[first.origin]
	o.deferrals.push(first)
	if first.line == nil {
		return
	}
	behind := first.line.messages[1:]
	if first.origin == Queued {
		first.line.deferring = true
		for _, m := range behind {
			o.deferrals.push(m)
		}
		return
	}
	// These are deferred already, and the store lends none of them before the first.
	s.dissolveLine(first)
	for _, m := range behind {
		s.dissolveLine(m)
		s.save(m)
		o.releases.push(m)
	}
}

// dissolveLine forgets that a message was in line. It must be done for all of the line.
func (s *Scheduler) dissolveLine(m *Message) {
	if m.line != nil {
		o := &s.origins[m.origin]
		m.line = nil
		o.inLines--
		delete(o.lines, m.Key)
	}
}

// cutLines takes the untried messages out of all lines, and returns them.
func (o *origin) cutLines() (untried []*Message) {
	for key, l := range o.lines {
		first := slices.IndexFunc(l.messages, isUntried)
		if first < 0 {
			continue
		}
		untried = append(untried, l.messages[first:]...)
		o.inLines -= len(l.messages) - first
		l.messages = slices.Delete(l.messages, first, len(l.messages))
		if first == 0 {
			delete(o.lines, key)
		}
	}
	return untried
}

// keysAreStuck reports whether keys that fail in memory have used up the room there, so that all others wait too.
func (s *Scheduler) keysAreStuck() bool {
	if !s.config.Keyed || s.config.DefersRetries || len(s.failing) == 0 {
		return false
	}
	queued := &s.origins[Queued]
	hasOthers := queued.ready.len()+queued.deferrals.len()+s.unchecked.len() > 0 || s.share.retrying < len(s.workers)-len(s.idle)
	return !hasOthers && (s.roomToLookAhead() <= 0 || s.lacksMemory())
}

// stuckKeysAdvice is for the log and the status.
const stuckKeysAdvice = "set retry.mode to deferred, or raise look.ahead or --max-memory"

func (s *Scheduler) noteStuckKeys() {
	switch {
	case !s.keysWereStuck && s.keysAreStuck():
		s.keysWereStuck = true
		s.warn("every key waits, because too many messages are behind keys that fail; "+stuckKeysAdvice, "messages", s.held(), "failing", len(s.failing))
	case len(s.failing) == 0:
		s.keysWereStuck = false
	}
}
