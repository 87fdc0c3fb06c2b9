package sdk

import (
	"context"
	"errors"
	"log/slog"
)

// Errors that keep their identity across the process boundary, wrapped or not.
var (
	// ErrFull refuses a write for lack of room. The caller gets 503.
	ErrFull = errors.New("store is full")
	// ErrUnavailable says that a plugin or its broker is away and may return. The caller gets 503.
	ErrUnavailable = errors.New("unavailable")
	// ErrNotFound says that a store holds no message with an ID.
	ErrNotFound = errors.New("no such message")
)

// StoreConfig is what a store is opened with.
type StoreConfig struct {
	// Name is any text. Do not use it as a file name as it is.
	Name   string
	Params Params
	// Derived marks a store that esb makes on first need beside a configured one, such as
	// "orders.failed". Params are the configured store's: connect with them, but name the queue
	// after Name and leave its limits out.
	Derived bool
	// Inbound says that Params are those of an inbound endpoint. With Derived, this is the
	// ordinary store in which that endpoint parks messages.
	Inbound bool
	// Outbound says that Params are those of an address. Its readers are other programs.
	Outbound bool
	// Dir exists, is private, and is shared by all the stores of the class.
	Dir    string
	Logger *slog.Logger
}

// Store is a queue of records. Its methods are called concurrently.
type Store interface {
	Source
	// Append adds records in order and returns a result for each. Nil means that the record is
	// durable; after any other result but a [RepeatError] it may still be delivered. The store may
	// keep the records, and nobody changes them afterwards.
	Append(context.Context, []*Record) []error
	// Close releases all leases and ends all consumers.
	Close() error
}

// Source lends out records.
type Source interface {
	// Consume starts a consumer. The context bounds only this call. Consumers of one source
	// compete: a record is leased to one of them at a time.
	Consume(context.Context, ConsumerConfig) (Consumer, error)
}

// ConsumerConfig says who consumes.
type ConsumerConfig struct {
	// Name is the processor's.
	Name string
	// Ordered is set when the processor has one message in flight at a time.
	Ordered bool
	// MaxRepeats is how many delivered records a crash may repeat, or 0 for no bound. It concerns a
	// store that remembers only how far all is acknowledged: that leases no record while so many
	// are leased, or acknowledged and not yet remembered.
	MaxRepeats int
}

// Consumer holds leases. One Receive may run beside one Ack and one Release, and Close beside all.
// After any error but its context's, esb closes the consumer and starts another.
type Consumer interface {
	// Receive blocks until it has at least one lease, and returns at most limit, oldest first. It
	// stops adding leases once they hold [MaxBatchBytes]. If it fails, it has leased nothing.
	Receive(ctx context.Context, limit int) ([]Lease, error)
	// Ack removes leased records, in any order. Nil means that they will not come back, or
	// for a store that remembers only a prefix, not once those before them are acknowledged. It
	// never waits for another Ack.
	Ack(context.Context, []Receipt) error
	// Release puts leased records back in their places.
	Release(context.Context, []Receipt) error
	// Close releases all that is unacknowledged, and ends a Receive that is waiting.
	Close() error
}

// MaxBatchBytes is the size at which a batch of leases or a browsed page ends. The record that
// crosses the line is part of the batch, so a record of any size gets through.
const MaxBatchBytes = 4 << 20

// Revocable is a [Consumer] whose store can take its leases back, as on a lost connection.
type Revocable interface {
	// Revoked is closed once all the consumer's leases are void. esb then cancels its work on them.
	Revoked() <-chan struct{}
}

// Receipt identifies a lease to the consumer that gave it.
type Receipt uint64

// Lease is a record on loan. It has no time-out.
type Lease struct {
	Receipt Receipt
	// Record is read and never changed.
	Record *Record
	// Unreadable is why the stored bytes are damaged or could not be decoded, and esb then parks
	// Record. That holds what can still be made out, or else the raw bytes as its Body.
	Unreadable error
	// Lane is for a store that remembers only how far each of several sequences is acknowledged, such
	// as partitions. It names the record's.
	Lane string
}

// Counter is a [Store] with the capability [CanCount].
type Counter interface {
	Count(context.Context) (Depth, error)
}

// Depth is how much a store holds.
type Depth struct {
	// Messages counts all that is unacknowledged, leased or not.
	Messages int64
	// AtLeast says that Messages is only a floor, since the store cannot tell more.
	AtLeast bool
}

// Browser is a [Store] with the capability [CanBrowse]. It shows leased records too, consumes
// nothing, and shows an unreadable record as its raw bytes, with the cause in Failure.
type Browser interface {
	// Browse returns at most limit records, oldest first, up to [MaxBatchBytes]. After is empty or
	// an earlier page's Next; any other text is an error that wraps [ErrNotFound].
	Browse(ctx context.Context, after string, limit int) (Page, error)
	// Find returns the oldest record with an ID, or [ErrNotFound].
	Find(ctx context.Context, id string) (*Record, error)
}

// Page is a part of a store's records.
type Page struct {
	Records []*Record
	// Next continues after this page. It is empty on the last.
	Next string
}

// StateKeeper is a [Store] with the capability [KeepsState]. It shares its processors' states
// between all the nodes that use it. A state is small, and the store does not look into it.
type StateKeeper interface {
	// SaveState returns nil once the state is durable. The last one saved, on any node, wins.
	SaveState(ctx context.Context, processor string, state []byte) error
	// LoadState returns the latest state, or nil if none was ever saved. It is asked about once a
	// second, and sees all that was saved before it was called.
	LoadState(ctx context.Context, processor string) ([]byte, error)
}
