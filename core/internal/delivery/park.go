package delivery

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// parkUnreadable sets an unreadable record aside, with the cause in its Failure. It returns as deliver does.
func (s *session) parkUnreadable(taking context.Context, lease sdk.Lease) bool {
	cause := clip(lease.Unreadable.Error())
	m := &taken{record: message.WithFailure(lease.Record, sdk.UnreadableRecord, s.story("unreadable record: "+cause))}
	parked := s.park(taking, m, "an unreadable record", cause, s.config.Actions.Park)
	if parked {
		s.log.Error("unreadable record parked", "id", m.record.ID, "store", s.config.Store, "bytes", len(m.record.Body), "error", cause)
	}
	return parked
}

// parkDamaged sets aside a record that was parked as damaged before, and has since reached a store
// with a processor. It keeps its failure, so that a corrected replay finds where it belongs.
func (s *session) parkDamaged(taking context.Context, m *taken) bool {
	cause := clip(m.record.Failure.Error)
	parked := s.park(taking, m, "a damaged message", cause, s.config.Actions.Park)
	if parked {
		s.log.Error("damaged message parked, not delivered", "id", m.record.ID, "store", s.config.Store, "error", cause)
	}
	return parked
}

func (s *session) expired(m *taken) bool { return m.outlivedOwnTTL() || s.outlivedStoreTTL(m) }

func (m *taken) outlivedOwnTTL() bool { return !m.expires.IsZero() && time.Now().After(m.expires) }

func (s *session) outlivedStoreTTL(m *taken) bool {
	return s.config.TTL > 0 && !m.record.StoredAt.IsZero() && time.Since(m.record.StoredAt) > s.config.TTL
}

func (s *session) parkExpired(taking context.Context, m *taken) bool {
	cause := fmt.Sprintf("older than message.ttl, %v", s.config.TTL)
	limit := slog.Duration("ttl", s.config.TTL)
	if m.outlivedOwnTTL() {
		cause = "its own time to live ended at " + m.expires.UTC().Format(time.RFC3339)
		limit = slog.Time("expired", m.expires)
	}
	story := s.story("expired: " + cause)
	if last := m.story; last != nil {
		story.Attempts, story.Status, story.Reply = last.Attempts, last.Status, last.Reply
		story.Error += "; last error: " + last.Error
	}
	m.record = message.WithFailure(m.record, sdk.Expired, story)
	parked := s.park(taking, m, "an expired message", cause, s.config.Expire)
	if parked {
		s.log.Warn("expired message parked", "id", m.record.ID, "store", s.config.Store, limit)
	}
	return parked
}

func (s *session) park(taking context.Context, m *taken, what, cause string, write func(context.Context, *sdk.Record) error) bool {
	if !s.holdsLeases() || !s.proceed(s.waits, 0) || !s.begin(taking, m) {
		return false
	}
	for tries := 1; ; tries++ {
		err := s.retryWhileBusy(s.waits, m.record, func(int64) error {
			return flow.Guard(s.log, func() error { return write(s.attempts, m.record) })
		})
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
		s.log.Warn("parking failed", "id", m.record.ID, "attempt", tries, "error", text)
		if !s.proceed(s.waits, firstBackoff<<tries) {
			return false
		}
	}
}
