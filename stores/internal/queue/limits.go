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

// limitsOf returns a store's limits. A derived store has none, since a message that cannot be
// parked blocks the queue that it failed in.
func limitsOf(c sdk.StoreConfig) Limits {
	if c.Derived {
		return Limits{}
	}
	return Limits{Messages: int64(c.Params.Int(maxMessages)), Bytes: c.Params.Size(maxBytes)}
}

// admit returns an error that wraps [sdk.ErrFull] unless so many more records, of so many bytes, fit.
func (l Limits) admit(c Contents, messages, bytes int64) error {
	if l.Messages > 0 && c.Total()+messages > l.Messages {
		return fmt.Errorf("%w: it holds %d messages and %s is %d", sdk.ErrFull, c.Total(), maxMessages, l.Messages)
	}
	if l.Bytes > 0 && c.Bytes+bytes > l.Bytes {
		return fmt.Errorf("%w: it holds %d bytes, the message has %d and %s is %d", sdk.ErrFull, c.Bytes, bytes, maxBytes, l.Bytes)
	}
	return nil
}
