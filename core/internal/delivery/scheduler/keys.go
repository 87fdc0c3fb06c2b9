package scheduler

import "slices"

// This file keeps the messages of one ordering key in order.
//
// In memory, they stand in a line, of which only the first is offered to the workers. Once that is
// deferred the rest follow it, and the store keeps their order: it lends one of a key at a time, so
// a message that is due needs no line. A new message is tried only after the store has said that
// none with its key is deferred. That question takes turns with the deferrals, so its answer covers
// every message that has left its line.

// line is the held messages of one key, in the store's order.
type line struct {
	messages []*Message
	// deferring is set once they are all to be deferred, and with them any that join.
	deferring bool
}

// followers counts the messages that are behind another in their lines.
func (s *Scheduler) followers() int { return s.inLines - len(s.lines) }

// admit finds the place of a message that has been received.
func (s *Scheduler) admit(m *Message) {
	switch {
	case m.origin == Due || !s.config.Keyed:
		s.origins[m.origin].ready.insert(m)
	case s.config.CanDefer:
		s.unchecked.insert(m)
	default:
		s.joinLine(m, false)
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
	queued := &s.origins[Queued]
	if m.Key == "" {
		queued.ready.insert(m)
		return
	}
	l := s.lines[m.Key]
	if l == nil {
		l = &line{deferring: keyIsDeferred}
		s.lines[m.Key] = l
	}
	l.messages = append(l.messages, m)
	m.line = l
	s.inLines++
	switch {
	case l.deferring:
		queued.deferrals.push(m)
	case len(l.messages) == 1:
		queued.ready.insert(m)
	}
}

// leaveLine takes out the first message of a line, and lets the next one go.
func (s *Scheduler) leaveLine(m *Message) {
	l := m.line
	if l == nil {
		return
	}
	m.line = nil
	l.messages[0] = nil
	l.messages = l.messages[1:]
	s.inLines--
	if len(l.messages) == 0 {
		delete(s.lines, m.Key)
		return
	}
	switch next := l.messages[0]; {
	case l.deferring || next.inWorker:
	case next.tried:
		s.retries.push(next)
	default:
		s.origins[Queued].ready.insert(next)
	}
}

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
	deferrals := &s.origins[first.origin].deferrals
	if first.line == nil {
		deferrals.push(first)
		return
	}
	first.line.deferring = true
	for _, m := range first.line.messages {
		deferrals.push(m)
	}
}

// dissolveLine forgets that a message was in line. It must be done for all of the line.
func (s *Scheduler) dissolveLine(m *Message) {
	if m.line != nil {
		m.line = nil
		s.inLines--
		delete(s.lines, m.Key)
	}
}

// cutLines takes the untried messages out of all lines, and returns them.
func (s *Scheduler) cutLines() (untried []*Message) {
	for key, l := range s.lines {
		first := slices.IndexFunc(l.messages, func(m *Message) bool { return !m.tried })
		if first < 0 {
			continue
		}
		untried = append(untried, l.messages[first:]...)
		s.inLines -= len(l.messages) - first
		l.messages = slices.Delete(l.messages, first, len(l.messages))
		if first == 0 {
			delete(s.lines, key)
		}
	}
	return untried
}

// keysAreStuck reports whether keys that fail have used up the look-ahead, so that all others wait too.
func (s *Scheduler) keysAreStuck() bool {
	queued := &s.origins[Queued]
	return s.config.Keyed && s.roomToLookAhead() <= 0 && len(s.failing) > 0 &&
		queued.ready.len()+queued.deferrals.len()+s.unchecked.len() == 0 && s.share.retrying == len(s.workers)-len(s.idle)
}

func (s *Scheduler) noteStuckKeys() {
	switch {
	case !s.keysWereStuck && s.keysAreStuck():
		s.keysWereStuck = true
		s.warn("every key waits, because too many messages are behind keys that fail; raise look.ahead, or set retry.mode to deferred",
			"messages", s.held, "failing", len(s.failing))
	case len(s.failing) == 0:
		s.keysWereStuck = false
	}
}
