package delivery

import (
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/sdk"
)

const (
	// checkLasts is shorter than any silence after which a broker gives a node's leases to another.
	checkLasts   = 2 * time.Second
	checkTimeout = 30 * time.Second
)

// leaseCheck knows when the store last said that a consumer's leases hold.
type leaseCheck struct {
	// checker is nil for a store that never takes a lease back unheard.
	checker sdk.LeaseChecker
	// turn is a lock, which guards began. Workers so share one check.
	turn  chan struct{}
	began time.Time
}

func newLeaseCheck(consumer sdk.Consumer) leaseCheck {
	checker, _ := consumer.(sdk.LeaseChecker)
	return leaseCheck{checker: checker, turn: make(chan struct{}, 1)}
}

// isRecent reads both clocks, since the monotonic one stands still while a machine is suspended.
func (c *leaseCheck) isRecent() bool {
	return time.Since(c.began) < checkLasts && time.Since(c.began.Round(0)).Abs() < checkLasts
}

func (c *leaseCheck) renew(ctx context.Context) error {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	// An answer may have waited for a frozen process, so a late one is asked for again. Only once,
	// or a slow broker would stop all delivery.
	for range 2 {
		if c.isRecent() {
			return nil
		}
		began := time.Now()
		call, cancel := context.WithTimeout(ctx, checkTimeout)
		err := c.checker.CheckLeases(call)
		cancel()
		if err != nil {
			return err
		}
		c.began = began
	}
	return nil
}

// mayAct reports whether an action may start: the leases are known to be this node's, and the
// connection is not ending. If they are not, it ends it.
func (c *connection) mayAct() bool {
	if c.leases.checker != nil {
		// A pause must not cut the call: a store can only take that for a lost connection.
		err := c.leases.renew(c.attempts)
		if err != nil && c.attempts.Err() == nil {
			c.lose(fmt.Errorf("checking that the messages are still this node's: %w", err))
		}
	}
	return c.waits.Err() == nil && !c.isRevoked()
}

// isRevoked looks for itself, since a process that was frozen may not have noticed yet.
func (c *connection) isRevoked() bool {
	for _, revoked := range c.revoked {
		select {
		case <-revoked:
			c.lose(errRevoked)
			return true
		default:
		}
	}
	return false
}
