package sdk

import (
	"context"
	"slices"
	"time"
)

// Deferrer is a [Store] with the capability [CanDefer], and its consumers are [DeferringConsumer]s.
//
// Beside its queue, such a store has deferred records, which wait until they are due. They count
// against its limits and in its [Depth], and a [Browser] shows them before the queue, in the order in
// which they were deferred. Only a consumer that asks for them by [ConsumerConfig].Takes gets them.
//
// A wait is measured so that setting the clock back never makes it longer.
type Deferrer interface {
	// AppendDeferred adds records that wait from the start, in order. Nil means that all are durable,
	// and [ErrFull] that none was added. They were accepted earlier, so they are not checked for repeats.
	AppendDeferred(context.Context, []DeferredRecord) error
	// HasDeferred says for each key whether a deferred record has it, leased or not. It sees every
	// call that returned before it was made.
	HasDeferred(ctx context.Context, keys []string) ([]bool, error)
}

// DeferringConsumer is a [Consumer] of a [Deferrer]. Its methods take turns with Ack. Each does all
// that it is asked, durably, or nothing. After [ErrFull] the leases hold, and the consumer goes on.
type DeferringConsumer interface {
	// SaveAttempts changes leased records as [Record.WithAttempts] does. They keep their leases and places.
	SaveAttempts(context.Context, []LeaseAttempts) error
	// Defer saves the attempts of leased records, and ends their leases, so that they wait.
	Defer(context.Context, []Deferral) error
}

// MaxDeferrals is the most records in one call of a [Deferrer] or a [DeferringConsumer] that writes.
// A call also ends at [MaxBatchBytes], as a batch of leases does.
const MaxDeferrals = 256

// Wait says when a deferred record is due.
type Wait struct {
	// For is counted from the call, and may be 0.
	For time.Duration
	// Key, unless it is empty, puts the record behind the other deferred ones that have it: it is not
	// due until they have been acknowledged. A record that is deferred again keeps its first key, and
	// its place. A key is at most 64 letters and digits.
	Key string
}

// DeferredRecord is a record to add, and its wait.
type DeferredRecord struct {
	Record *Record
	Wait   Wait
}

// LeaseAttempts is what to keep with a leased record.
type LeaseAttempts struct {
	Receipt  Receipt
	Attempts string
}

// Deferral is a leased record that is to wait.
type Deferral struct {
	LeaseAttempts
	Wait Wait
}

// Takes says which of a store's records a consumer is lent.
type Takes string

// Only a [Deferrer] is asked for any but the first.
const (
	// TakesQueued is the records that are not deferred.
	TakesQueued Takes = ""
	// TakesDue is the deferred records that are due, first those that have been due for longest.
	TakesDue Takes = "due"
	// TakesDeferred is all the deferred records, in a [Browser]'s order, for an operator who moves or
	// removes them. Such a consumer acknowledges and releases, and no more.
	TakesDeferred Takes = "deferred"
)

// The property that holds a record's attempts. Both names are part of the stored format.
const (
	attemptsScope = "esb"
	attemptsName  = "attempts"
)

func isAttempts(p Property) bool { return p.Scope == attemptsScope && p.Name == attemptsName }

// Attempts returns esb's account of the record's failed attempts, or "" if it has had none. A store
// does not look into it. It is one of the Properties, so every store keeps it when a record is appended.
func (r *Record) Attempts() string {
	i := slices.IndexFunc(r.Properties, isAttempts)
	if i < 0 {
		return ""
	}
	return r.Properties[i].Value
}

// WithAttempts returns a copy of the record with other attempts, or with none for "". It shares the body.
func (r *Record) WithAttempts(attempts string) *Record {
	changed := *r
	changed.Properties = slices.DeleteFunc(slices.Clone(r.Properties), isAttempts)
	if attempts != "" {
		changed.Properties = append(changed.Properties, Property{Scope: attemptsScope, Name: attemptsName, Value: attempts})
	}
	return &changed
}
