package queue

import (
	"fmt"
	"sync/atomic"

	"github.com/esb/esb/sdk"
)

const (
	maxMessages = "max.messages"
	maxBytes    = "max.bytes"
)

// Limits bound what a queue holds. Zero is no limit.
type Limits struct {
	Messages, Bytes int64
	// wanted is the size of the latest write if Bytes kept it out, and else 0. It may be nil.
	wanted *atomic.Int64
}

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

// limitsOf returns a store's limits. A derived store has none, since a message that cannot be
// parked blocks the queue that it failed in.
func limitsOf(c sdk.StoreConfig) Limits {
	if c.Derived {
		return Limits{}
	}
	return Limits{Messages: int64(c.Params.Int(maxMessages)), Bytes: c.Params.Size(maxBytes), wanted: new(atomic.Int64)}
}

// For returns a record as it is to be stored, and the limits that it must fit. A replacement has none,
// since the record that it replaces leaves next.
func (l Limits) For(r *sdk.Record) (*sdk.Record, Limits) {
	if plain, replaces := r.CutReplacement(); replaces {
		return plain, Limits{}
	}
	return r, l
}

// admit returns an error that wraps [sdk.ErrFull] unless so many more records, of so many bytes, fit.
func (l Limits) admit(c Contents, messages, bytes int64) error {
	if l.Messages > 0 && c.Total()+messages > l.Messages {
		return fmt.Errorf("%w: it holds %d messages and %s is %d", sdk.ErrFull, c.Total(), maxMessages, l.Messages)
	}
	if l.Bytes > 0 && c.Bytes+bytes > l.Bytes {
		l.noteWanted(bytes)
		return fmt.Errorf("%w: it holds %d bytes, the message has %d and %s is %d", sdk.ErrFull, c.Bytes, bytes, maxBytes, l.Bytes)
	}
	l.noteWanted(0)
	return nil
}

// noteWanted passes over a write that no amount of delivering would make room for.
func (l Limits) noteWanted(bytes int64) {
	if l.wanted != nil && bytes <= l.Bytes && l.wanted.Load() != bytes {
		l.wanted.Store(bytes)
	}
}

// whyFull returns "" if there is room for a record of the usual size, and for the one that was just refused.
func (l Limits) whyFull(c Contents) string {
	if l.Messages > 0 && c.Total() >= l.Messages {
		return fmt.Sprintf("it holds %d messages, and %s is %d", c.Total(), maxMessages, l.Messages)
	}
	if l.Bytes == 0 || c.Total() == 0 {
		return ""
	}
	needed := c.Bytes / c.Total()
	if l.wanted != nil {
		needed = max(needed, l.wanted.Load())
	}
	if c.Bytes+needed > l.Bytes {
		return fmt.Sprintf("it holds %d bytes and %s is %d, which leaves no room for a message of %d", c.Bytes, maxBytes, l.Bytes, needed)
	}
	return ""
}
