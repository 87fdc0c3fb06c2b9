package delivery

import (
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/failure"
	"github.com/esb/esb/sdk"
)

// parkUnreadable sets an unreadable record aside, with the cause in its Failure. It returns as deliver does.
func (s *session) parkUnreadable(taking context.Context, lease sdk.Lease) bool {
	cause := clip(lease.Unreadable.Error())
	m := &message{record: failure.With(lease.Record, sdk.UnreadableRecord, s.story("unreadable record: "+cause))}
	parked := s.park(taking, m, "an unreadable record", cause, s.config.Actions.Park)
	if parked {
		s.log.Error("unreadable record parked", "id", m.record.ID, "store", s.config.Store, "bytes", len(m.record.Body), "error", cause)
	}
	return parked
}

// parkDamaged sets aside a record that was parked as damaged before, and has since reached a store
// with a processor. It keeps its failure, so that a corrected replay finds where it belongs.
func (s *session) parkDamaged(taking context.Context, m *message) bool {
	cause := clip(m.record.Failure.Error)
	parked := s.park(taking, m, "a damaged message", cause, s.config.Actions.Park)
	if parked {
		s.log.Error("damaged message parked, not delivered", "id", m.record.ID, "store", s.config.Store, "error", cause)
	}
	return parked
}

func (s *session) expired(m *message) bool {
	return s.config.TTL > 0 && !m.record.StoredAt.IsZero() && time.Since(m.record.StoredAt) > s.config.TTL
}

func (s *session) parkExpired(taking context.Context, m *message) bool {
	cause := fmt.Sprintf("older than message.ttl, %v", s.config.TTL)
	story := s.story("expired: " + cause)
	if last := m.story; last != nil {
		story.Attempts, story.Status, story.Reply = last.Attempts, last.Status, last.Reply
		story.Error += "; last error: " + last.Error
	}
	m.record = failure.With(m.record, sdk.Expired, story)
	parked := s.park(taking, m, "an expired message", cause, s.config.Expire)
	if parked {
		s.attemptLog.Warn(s.log, "expired message parked", "id", m.record.ID, "store", s.config.Store, "ttl", s.config.TTL)
	}
	return parked
}

func (s *session) park(taking context.Context, m *message, what, cause string, write func(context.Context, *sdk.Record) error) bool {
	if !s.proceed(s.waits, 0) || !s.begin(taking, m) {
		return false
	}
	for tries := 1; ; tries++ {
		err := s.guard.Run(s.log, func() error { return write(s.attempts, m.record) })
		if err == nil {
			s.parked.Add(1)
			return true
		}
		if s.waits.Err() != nil {
			return false
		}
		text := clip(err.Error())
		s.setLastError(fmt.Sprintf("parking %s: %s", what, text))
		if tries == maxTries {
			s.giveUp(s, m.record, m.record.Failure, fmt.Sprintf("%s (%s) could not be parked in %s; last error: %s", what, cause, count(tries, "attempt"), text))
			return false
		}
		s.attemptLog.Warn(s.log, "parking failed", "id", m.record.ID, "attempt", tries, "error", text)
		if !s.proceed(s.waits, firstBackoff<<tries) {
			return false
		}
	}
}
