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
// A record is in one place at any moment, also after a crash. [Browser].Find looks in the same order as
// Browse. Pages may leave out a record that is deferred while they are read.
//
// A durable store keeps the time at which a record is due, so the time that it is closed counts as waited.
// Setting the clock back never makes a wait longer than it was asked to be. Setting it ahead may end one early.
type Deferrer interface {
	// AppendDeferred adds records that wait from the start, in order. Nil means that all are durable,
	// and [ErrFull] that none was added. After any other error, either all or none may have been. They were
	// accepted earlier, so they are not checked for repeats. A record's attempts are among its Properties.
	AppendDeferred(context.Context, []DeferredRecord) error
	// HasDeferred says for each key whether a deferred record has it, leased or not. It sees every
	// call that returned before it was made. No record has the empty key.
	HasDeferred(ctx context.Context, keys []string) ([]bool, error)
}

// DeferringConsumer is a [Consumer] of a [Deferrer]. Its methods take turns with Ack. Each does all
// that it is asked, durably, or nothing. After [ErrFull] the leases hold, and the consumer goes on.
//
// Neither fails for the store's limits, since the records are already in it, but either may for a full
// disk. Each receipt is of this consumer, and comes once in a call. The attempts replace a record's earlier
// ones, and all that shows or exports the record has them from then on. A [Lease] that is Unreadable stays so.
type DeferringConsumer interface {
	// SaveAttempts changes leased records as [Record.WithAttempts] does. They keep their leases and places.
	SaveAttempts(context.Context, []LeaseAttempts) error
	// Defer saves the attempts of leased records, and ends their leases, so that they wait. Those
	// that were queued join the deferred records in the order of the call.
	Defer(context.Context, []Deferral) error
}

// MaxDeferrals is the most records in one call of a [Deferrer] or a [DeferringConsumer] that writes.
// A call also ends at [MaxBatchBytes], as a batch of leases does.
const MaxDeferrals = 256

// MaxAttemptsBytes is the longest that [LeaseAttempts].Attempts may be. A store may refuse a call with longer ones.
const MaxAttemptsBytes = 1 << 20

// Wait says when a deferred record is due.
type Wait struct {
	// For is counted from the call, and may be from 0 to 100 years.
	For time.Duration
	// Key, unless it is empty, puts the record behind the other deferred ones that have it: it is due
	// once they have all been acknowledged and its own wait is over. Queued records are not held up. A record
	// that is deferred again keeps its first key, even an empty one, and its place. A key is at most 64
	// letters and digits, and their case matters.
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

// Takes says which of a store's records a consumer is lent. Whatever its consumers take, a record is leased
// to one at a time, and Receive blocks until there is one to lend. A deferred record that is released, or whose
// consumer closes, is due when it was before.
type Takes string

// Only a [Deferrer] is asked for any but the first.
const (
	// TakesQueued is the records that are not deferred.
	TakesQueued Takes = ""
	// TakesDue is the deferred records that are due, first those that have been due for longest. Of
	// two that became due together, the one that was deferred earlier is first.
	TakesDue Takes = "due"
	// TakesDueRuns is TakesDue for a processor that sends batches. With a record that has a key, one
	// Receive may also lend some that are right behind it and have no wait left, in order. All of them then
	// have a [Lease].Lane that stands for the key. esb acknowledges them in order, and if it defers
	// one, it releases those behind that. A store that treats this as TakesDue is only slower.
	TakesDueRuns Takes = "due-runs"
	// TakesDeferred is all the deferred records, in a [Browser]'s order, for an operator who moves or
	// removes them. Such a consumer may also defer one again, to end its wait. It may do either to a record that
	// is behind another, and the rest of that key keep their order.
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
