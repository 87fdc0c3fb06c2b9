package queue

import (
	"fmt"

	"github.com/esb/esb/sdk"
)

const (
	maxMessages = "max.messages"
	maxBytes    = "max.bytes"
)

// Limits bound what a queue holds. Zero is no limit.
type Limits struct{ Messages, Bytes int64 }

// LimitParams declares the parameters behind [Limits].
func LimitParams(defaultBytes string) []sdk.Param {
	return []sdk.Param{
		{Name: maxMessages, Type: sdk.Int, Help: "Refuse writes beyond this many unacknowledged messages. 0 is no limit."},
		{Name: maxBytes, Type: sdk.Size, Default: defaultBytes, Help: "Refuse writes beyond this size of unacknowledged messages. 0 is no limit."},
	}
}

// CheckLimits is the [sdk.Plugin.Check] of [LimitParams].
func CheckLimits(p sdk.Params) []sdk.Finding {
	if n := p.Int(maxMessages); n < 0 {
		return []sdk.Finding{{
			Param: maxMessages, Code: sdk.Invalid,
			Message: fmt.Sprintf("parameter %q is %d: write a number of messages, or 0 for no limit", maxMessages, n),
		}}
	}
	return nil
}

// LimitsOf returns a store's limits. A derived store has none, since a message that cannot be
// parked blocks the queue that it failed in.
func LimitsOf(c sdk.StoreConfig) Limits {
	if c.Derived {
		return Limits{}
	}
	return Limits{Messages: int64(c.Params.Int(maxMessages)), Bytes: c.Params.Size(maxBytes)}
}

// Contents is which records a queue holds, leased or not.
type Contents struct {
	// Next is the sequence number of the next record. A number is never used twice.
	Next     uint64
	Held     Runs
	Messages int64
	Bytes    int64
}

// Add counts in a record and returns its sequence number, or an error that wraps [sdk.ErrFull].
func (c *Contents) Add(size int64, l Limits) (uint64, error) {
	if l.Messages > 0 && c.Messages >= l.Messages {
		return 0, fmt.Errorf("%w: it holds %d messages and %s is %d", sdk.ErrFull, c.Messages, maxMessages, l.Messages)
	}
	if l.Bytes > 0 && c.Bytes+size > l.Bytes {
		return 0, fmt.Errorf("%w: it holds %d bytes, the message has %d and %s is %d", sdk.ErrFull, c.Bytes, size, maxBytes, l.Bytes)
	}
	c.Held.Add(Run{c.Next, c.Next + 1})
	c.Next++
	c.Messages++
	c.Bytes += size
	return c.Next - 1, nil
}

// Remove counts out a record.
func (c *Contents) Remove(t Ticket) {
	if c.Held.Remove(t.Seq) {
		c.Messages--
		c.Bytes -= t.Size
	}
	if c.Messages == 0 {
		// The size of a missing record is not known, and must not count for ever.
		c.Bytes = 0
	}
}
