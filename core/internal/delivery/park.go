package delivery

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/sdk"
)

// park sets aside a message that no processor may deliver.
func (c *connection) park(m *scheduler.Message, why scheduler.Unfit) scheduler.Result {
	var parked bool
	switch why {
	case scheduler.Unreadable:
		parked = c.parkUnreadable(m.Lease)
	case scheduler.Damaged:
		parked = c.parkDamaged(withHistory(m))
	default:
		parked = c.parkExpired(m, why)
	}
	if !parked {
		return cutShort
	}
	c.parked.Add(1)
	return handedOff
}

// parkUnreadable gives the record the cause as its Failure.
func (c *connection) parkUnreadable(lease sdk.Lease) bool {
	cause := clip(lease.Unreadable.Error())
	r := message.WithFailure(lease.Record, sdk.UnreadableRecord, c.story("unreadable record: "+cause))
	parked := c.tryToPark(r, "an unreadable record", cause, c.damageStore(), c.config.Actions.Park)
	if parked {
		c.log.Error("unreadable record parked", "id", r.ID, "store", c.config.Store, "bytes", len(r.Body), "error", cause)
	}
	return parked
}

// parkDamaged keeps the record's failure, so that a corrected replay finds where it belongs.
func (c *connection) parkDamaged(r *sdk.Record) bool {
	cause := clip(r.Failure.Error)
	parked := c.tryToPark(r, "a damaged message", cause, c.damageStore(), c.config.Actions.Park)
	if parked {
		c.log.Error("damaged message parked, not delivered", "id", r.ID, "store", c.config.Store, "error", cause)
	}
	return parked
}

func (c *connection) parkExpired(m *scheduler.Message, why scheduler.Unfit) bool {
	cause := fmt.Sprintf("older than message.ttl, %v", c.config.TTL)
	limit := slog.Duration("ttl", c.config.TTL)
	if why == scheduler.ExpiredItself {
		cause = "its own time to live ended at " + m.Lease.Expires.UTC().Format(time.RFC3339)
		limit = slog.Time("expired", m.Lease.Expires)
	}
	story := c.story("expired: " + cause)
	if m.Attempts.Tries() > 0 {
		last := c.storyOf(m.Attempts, m.Attempts.LastTry())
		story.Attempts, story.Status, story.Reply = last.Attempts, last.Status, last.Reply
		story.Error += "; last error: " + last.Error
	}
	r := message.WithFailure(withHistory(m), sdk.Expired, story)
	parked := c.tryToPark(r, "an expired message", cause, c.config.FailStore, c.config.Expire)
	if parked {
		c.log.Warn("expired message parked", "id", r.ID, "store", c.config.Store, limit)
	}
	return parked
}

func (c *connection) story(text string) *sdk.Failure {
	return &sdk.Failure{Store: c.config.Store, Processor: c.config.Name, At: time.Now(), Error: text}
}

// damageStore is the one that [Actions.Park] writes to.
func (c *connection) damageStore() string {
	return cmp.Or(c.config.Store, c.config.Name) + store.FailedSuffix
}

// tryToPark returns false, and the message stays, if the connection is ending or the processor has given up.
func (c *connection) tryToPark(r *sdk.Record, what, cause, to string, write func(context.Context, *sdk.Record) error) bool {
	for tries := 1; ; tries++ {
		began := time.Now()
		err := c.retryWhileBusy(c.waits, r, func(int64) error {
			return flow.Guard(c.log, func() error { return write(c.attempts, r) })
		})
		if err == nil {
			c.trackMove(r, track.Parked, to, began)
			return true
		}
		if c.waits.Err() != nil {
			return false
		}
		text := clip(err.Error())
		c.setLastError(fmt.Sprintf("parking %s: %s", what, text))
		if tries == maxTries {
			c.giveUp(c, r, r.Failure, fmt.Sprintf("%s (%s) could not be parked in %s; last error: %s", what, cause, count(tries, "attempt"), text))
			return false
		}
		c.log.Warn("parking failed", "id", r.ID, "attempt", tries, "error", text)
		if !sleep(c.waits, firstBackoff<<tries) || !c.mayAct() {
			return false
		}
	}
}
