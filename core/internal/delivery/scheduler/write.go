package scheduler

import (
	"maps"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// This file gathers what the store must be told into one [Write] at a time.

const (
	// AckLinger is the longest that an acknowledgement waits for others, since each call costs the store a sync.
	AckLinger = 2 * time.Millisecond
	// deferAgainAfter is the wait after the store had no room for a deferral.
	deferAgainAfter = time.Second
)

type writes struct {
	writing     *Write
	writeFailed bool
	// finished counts the messages that were handed off, written those whose acknowledgements have
	// gone to the store, and confirmed those that it has confirmed.
	finished, written, confirmed int64
	lingerUntil                  time.Time
	saves                        []*Message
	// deferAgainAt is the end of the wait after the latest refused deferral.
	deferAgainAt time.Time
}

func (s *Scheduler) hasAcks() bool { return s.finished > s.written }

func (s *Scheduler) isReleasing(from Origin) bool {
	return s.writing != nil && len(s.writing.To[from].Releases) > 0
}

// storeIsFull reports whether the store keeps refusing deferrals.
func (s *Scheduler) storeIsFull(now time.Time) bool {
	return s.deferAgainAt.Add(deferAgainAfter).After(now)
}

// passWindow reports whether a worker may go on, and otherwise has it wait for an acknowledgement.
func (s *Scheduler) passWindow(w *worker) bool {
	window := int64(s.config.Window)
	if s.ackInDoubt {
		window = 0 // While acknowledgements fail, every new consumer would repeat a whole window.
	}
	if w.lastAck <= s.confirmed+window {
		return true
	}
	if !w.awaitsAck {
		w.awaitsAck = true
		s.awaitingAck = append(s.awaitingAck, w)
	}
	return false
}

// save lists a message, if the store lacks its attempts.
func (s *Scheduler) save(m *Message) {
	if m.unsaved && !m.toSave {
		m.toSave = true
		s.saves = append(s.saves, m)
	}
}

func (s *Scheduler) saveAll() {
	for _, m := range slices.SortedFunc(maps.Keys(s.failing), byArrival) {
		s.save(m)
	}
}

func (s *Scheduler) startWrite() {
	if s.writing != nil || s.writeFailed {
		return
	}
	givesBack := s.hasSurplus()
	defers := s.hasDeferrals()
	checks := s.running && s.unchecked.len() > 0
	if !givesBack && !defers && !checks && len(s.saves)+s.origins[Due].releases.len() == 0 && !s.acksAreDue() {
		return
	}

	w := &Write{}
	s.addAcks(w)
	s.addSaves(w)
	s.addReleases(w, s.origins[Due].releases.remove(func(*Message) bool { return true }))
	switch {
	case givesBack:
		s.addReleases(w, s.removeSurplus())
	case defers:
		s.addDeferrals(w, Queued)
		s.addDeferrals(w, Due)
	}
	if checks {
		w.Keys = s.keysToCheck()
		w.checked = s.unchecked.len()
	}
	s.writing = w
	s.emit(w)
}

func (s *Scheduler) acksAreDue() bool {
	if !s.hasAcks() {
		return false
	}
	nearWindow := s.finished-s.written >= int64(s.config.Window/2)
	if nearWindow || s.held() == 0 || s.ackInDoubt || !s.taking() {
		return true
	}
	if s.lingerUntil.IsZero() {
		s.lingerUntil = s.now.Add(AckLinger)
	}
	if !s.lingerUntil.After(s.now) {
		return true
	}
	s.wakeBy(s.lingerUntil)
	return false
}

// addAcks takes them all. So no message is deferred before those ahead of it in its line have left the
// store, and after a crash none of them comes back behind it.
func (s *Scheduler) addAcks(w *Write) {
	for from := range s.origins {
		w.To[from].Acks = s.origins[from].acks
		s.origins[from].acks = nil
	}
	s.written = s.finished
	s.lingerUntil = time.Time{}
}

func (s *Scheduler) addSaves(w *Write) {
	for count, bytes := 0, 0; len(s.saves) > 0 && count < sdk.MaxDeferrals && bytes < sdk.MaxBatchBytes; {
		m := s.saves[0]
		s.saves[0] = nil
		s.saves = s.saves[1:]
		m.toSave = false
		if m.gone || !m.unsaved {
			continue
		}
		m.unsaved = false
		text := m.attemptsToSave().Encode()
		w.To[m.origin].Saves = append(w.To[m.origin].Saves, sdk.LeaseAttempts{Receipt: m.Lease.Receipt, Attempts: text})
		w.saved[m.origin] = append(w.saved[m.origin], m)
		count++
		bytes += m.size
	}
}

func (s *Scheduler) hasDeferrals() bool {
	if !s.running || s.origins[Queued].deferrals.len()+s.origins[Due].deferrals.len() == 0 {
		return false
	}
	if s.deferAgainAt.After(s.now) {
		s.wakeBy(s.deferAgainAt)
		return false
	}
	return true
}

func (s *Scheduler) addDeferrals(w *Write, from Origin) {
	// On a broker a deferral is a copy and an acknowledgement, so a crash can repeat those of one call.
	most := min(sdk.MaxDeferrals, s.MaxRepeats())
	deferrals := &s.origins[from].deferrals
	for bytes := 0; deferrals.len() > 0 && len(w.deferred[from]) < most && bytes < sdk.MaxBatchBytes; {
		m := deferrals.pop()
		w.To[from].Deferrals = append(w.To[from].Deferrals, s.deferralOf(m))
		w.deferred[from] = append(w.deferred[from], m)
		bytes += m.size
	}
}

func (s *Scheduler) deferralOf(m *Message) sdk.Deferral {
	attempts := m.attemptsToSave()
	var wait sdk.Wait
	if m.origin == Queued {
		wait.Key = m.Key // Any other keeps the one that it has.
	}
	// One that has no decision yet only follows its line.
	if m.decided {
		wait.For = max(0, m.notBefore.Sub(s.now))
		attempts = attempts.Decided(m.decision, s.config.Settings, message.ReplyStart)
		attempts.Wait = message.Wait{Until: s.now.Add(wait.For).UTC(), For: wait.For, Deferred: true}
	}
	return sdk.Deferral{LeaseAttempts: sdk.LeaseAttempts{Receipt: m.Lease.Receipt, Attempts: attempts.Encode()}, Wait: wait}
}

// hasSurplus reports whether messages are held that no worker is about to take. They cannot go back
// beside a Receive, which might bring later ones ahead of them.
func (s *Scheduler) hasSurplus() bool {
	queued := &s.origins[Queued]
	switch {
	case !s.running:
		return false
	case s.paused:
		return s.held() > s.tried && !s.isReceiving()
	}
	// One that has lost a tick to a retry is kept for the next, or it could lose every race to arrive first.
	isSpare := s.paced() && !s.config.Keyed && s.wanting() == 0 && !s.share.owesTurn()
	return isSpare && queued.ready.len() > 0 && !queued.receiving
}

// removeSurplus returns those messages, some of them twice.
func (s *Scheduler) removeSurplus() []*Message {
	if !s.paused {
		return s.origins[Queued].ready.remove(isUntried)
	}
	untried := slices.Concat(s.unchecked.remove(isUntried), s.takeBackUntried())
	for i := range s.origins {
		o := &s.origins[i]
		untried = slices.Concat(untried, o.ready.remove(isUntried), o.deferrals.remove(isUntried), o.cutLines())
	}
	return untried
}

func (s *Scheduler) addReleases(w *Write, messages []*Message) {
	for _, m := range messages {
		if !m.gone {
			w.To[m.origin].Releases = append(w.To[m.origin].Releases, m.Lease.Receipt)
			s.forget(m)
		}
	}
}

// takeBackUntried takes the untried messages from all workers.
func (s *Scheduler) takeBackUntried() (untried []*Message) {
	for i := range s.workers {
		w := &s.workers[i]
		if removed := w.removeUntried(); removed != nil {
			untried = append(untried, removed...)
			s.advance(w)
		}
	}
	return untried
}

// Acked tells that the acknowledgements of the current [Write] are confirmed, so that workers need
// not wait for the rest of it. It need not be called.
func (s *Scheduler) Acked(now time.Time) {
	s.now = now
	if s.confirmed == s.written {
		return
	}
	s.confirmed = s.written
	s.ackInDoubt = false
	waiting := s.awaitingAck
	s.awaitingAck = nil
	for _, w := range waiting {
		w.awaitsAck = false
		s.advance(w)
	}
}

// Written answers a [Write].
func (s *Scheduler) Written(now time.Time, r WriteResult) {
	s.now = now
	w := s.writing
	s.writing = nil
	if r.Failed {
		s.writeFailed = true
		s.End()
		return
	}
	s.Acked(now)
	for from := range OriginCount {
		for _, m := range w.saved[from] {
			// It is tried again with the next failure, and until then the count is only in memory.
			m.unsaved = m.unsaved || r.SavesRefused[from]
		}
		if r.DeferralsRefused[from] {
			s.takeBackDeferrals(from, w.deferred[from])
		} else {
			s.deferred(w.deferred[from])
		}
	}
	// Messages that were taken back are ahead of those that were checked, so all are checked again.
	if !r.DeferralsRefused[Queued] {
		s.checked(w.checked, w.Keys, r.HasDeferred)
	}
}

func (s *Scheduler) deferred(messages []*Message) {
	for _, m := range messages {
		s.leaveLine(m)
		s.forget(m)
	}
}

// takeBackDeferrals is for a store that has no room. The messages wait in memory to be deferred again. One
// whose wait has ended is tried instead, since on a full disk only delivery makes room.
func (s *Scheduler) takeBackDeferrals(from Origin, refused []*Message) {
	s.deferAgainAt = s.now.Add(deferAgainAfter)
	deferrals := &s.origins[from].deferrals
	all := slices.Concat(refused, deferrals.messages)
	*deferrals = queue{}
	// A line stays or starts over as a whole.
	var due []*Message
	for _, m := range all {
		first := m
		if m.line != nil {
			first = m.line.messages[0]
		}
		if first.notBefore.After(s.now) {
			deferrals.push(m)
		} else {
			due = append(due, m)
		}
	}
	for _, m := range due {
		s.dissolveLine(m)
		s.admit(m)
	}
}
