package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/sdk"
)

// write makes the calls on the store that the scheduler has gathered. If one fails, the connection is lost.
func (c *connection) write(w *scheduler.Write) event {
	var result scheduler.WriteResult
	err := c.acknowledge(w)
	acknowledged := err == nil && len(w.To[scheduler.Queued].Acks) > 0
	if err == nil && !w.OnlyAcks() {
		c.confirmEarly()
		result, err = c.writeRest(w)
	}
	if err != nil {
		result.Failed = true
		c.lose(err)
	}
	return func(now time.Time) {
		c.acknowledged = c.acknowledged || acknowledged
		c.writeFailed = c.writeFailed || result.Failed
		c.scheduler.Written(now, result)
	}
}

// acknowledge is the only place where a message leaves its store.
func (c *connection) acknowledge(w *scheduler.Write) error {
	if err := c.writes.Err(); err != nil {
		return fmt.Errorf("writing after the consumer closed: %w", err)
	}
	for origin, consumer := range c.consumers {
		receipts := w.To[origin].Acks
		if len(receipts) == 0 {
			continue
		}
		if err := consumer.Ack(c.writes, receipts); err != nil {
			return fmt.Errorf("acknowledging: %w", err)
		}
	}
	return nil
}

func (c *connection) confirmEarly() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scheduler.Acked(time.Now())
	c.proceed()
}

func (c *connection) writeRest(w *scheduler.Write) (result scheduler.WriteResult, err error) {
	for origin, consumer := range c.consumers {
		changes := w.To[origin]
		result.SavesRefused[origin], err = c.refusal("saving attempts", c.saveAttempts(consumer, changes.Saves))
		if err != nil {
			return result, err
		}
		result.DeferralsRefused[origin], err = c.refusal("deferring", c.deferAll(consumer, changes.Deferrals))
		if err != nil {
			return result, err
		}
		if err := c.release(consumer, changes.Releases); err != nil {
			return result, fmt.Errorf("releasing: %w", err)
		}
	}
	result.HasDeferred, err = c.hasDeferred(w.Keys)
	return result, err
}

// refusal tells a lack of room, after which the leases still hold, from any other error.
func (c *connection) refusal(doing string, err error) (refused bool, other error) {
	if err == nil {
		return false, nil
	}
	err = fmt.Errorf("%s: %w", doing, err)
	if !errors.Is(err, sdk.ErrFull) {
		return false, err
	}
	c.log.Warn("the store has no room for retries, so they wait in memory", "store", c.config.Store, "error", clip(err.Error()))
	return true, nil
}

// saveAttempts leaves them in memory if the source cannot keep them.
func (c *connection) saveAttempts(consumer sdk.Consumer, saves []sdk.LeaseAttempts) error {
	keeper, canKeep := consumer.(sdk.DeferringConsumer)
	if len(saves) == 0 || !canKeep {
		return nil
	}
	return keeper.SaveAttempts(c.writes, saves)
}

func (c *connection) deferAll(consumer sdk.Consumer, deferrals []sdk.Deferral) error {
	if len(deferrals) == 0 {
		return nil
	}
	deferring, canDefer := consumer.(sdk.DeferringConsumer)
	if !canDefer {
		return errors.New("the store's consumer cannot defer")
	}
	return deferring.Defer(c.writes, deferrals)
}

func (c *connection) release(consumer sdk.Consumer, receipts []sdk.Receipt) error {
	if len(receipts) == 0 {
		return nil
	}
	return consumer.Release(c.writes, receipts)
}

func (c *connection) hasDeferred(keys []string) ([]bool, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	// The plugin host notices a consumer's calls that hang, but not a store's.
	ctx, cancel := context.WithTimeout(c.writes, checkTimeout)
	defer cancel()
	answers, err := c.config.Deferred.HasDeferred(ctx, keys)
	switch {
	case err != nil:
		return nil, fmt.Errorf("asking for deferred keys: %w", err)
	case len(answers) != len(keys):
		return nil, fmt.Errorf("the store gave %s about %s", count(len(answers), "answer"), count(len(keys), "key"))
	}
	return answers, nil
}
