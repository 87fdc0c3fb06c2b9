package sdk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// Errors that keep their identity across the process boundary, wrapped or not.
var (
	// ErrFull refuses a write for lack of room. The caller gets 503.
	ErrFull = errors.New("store is full")
	// ErrUnavailable says that a plugin or its broker is away and may return. The caller gets 503.
	ErrUnavailable = errors.New("unavailable")
	// ErrNotFound says that a store holds no message with an ID.
	ErrNotFound = errors.New("no such message")
	// ErrHidden says that a [Browser] shows no more of a store that may hold more. An operator is told the
	// error's text as the reason why a list or a search is partial.
	ErrHidden = errors.New("the store shows only some of its messages")
)

// TooLargeError refuses a record that the store will never take, for its size. The caller gets 413 and
// the limit. Wrap it to name the setting in the log. It too keeps its identity across the process boundary.
type TooLargeError struct {
	// Limit is in bytes, and 0 if it is not known.
	Limit int64
}

func (e *TooLargeError) Error() string {
	if e.Limit == 0 {
		return "the message is larger than the store's limit"
	}
	return fmt.Sprintf("the message is larger than the store's limit of %d bytes", e.Limit)
}

// StoreConfig is what a store is opened with.
type StoreConfig struct {
	// Name is any text. Do not use it as a file name as it is.
	Name   string
	Params Params
	// Derived marks a store that esb makes on first need beside a configured one, such as
	// "orders.failed". Params are the configured store's: connect with them, but name the queue
	// after Name and leave its limits out.
	Derived bool
	// Inbound marks the Derived store in which an inbound endpoint parks messages. Params are then
	// that endpoint's.
	Inbound bool
	// Dir exists, is private, and is shared by all the stores of the class.
	Dir    string
	Logger *slog.Logger
}

// TransportConfig is what a [Source] or a [Sink] is opened with. As a store does, it opens although
// its broker is away.
type TransportConfig struct {
	// Name is the inbound endpoint's, or an address without its query.
	Name   string
	Params Params
	// Dir is the one in [StoreConfig].
	Dir    string
	Logger *slog.Logger
}

// Store is a queue of records: what is appended to it is lent out in that order. Its methods are
// called concurrently.
type Store interface {
	Source
	Sink
}

// Source lends out records. By itself it is an inbound endpoint, which other programs feed.
type Source interface {
	// Consume starts a consumer. The context bounds only this call. Consumers of one source
	// compete: a record is leased to one of them at a time.
	Consume(context.Context, ConsumerConfig) (Consumer, error)
	// Close releases all leases and ends all consumers.
	Close() error
}

// Sink takes records. By itself it is an address, which other programs read.
type Sink interface {
	// Append adds records in order and returns a result for each. Nil means that the record is
	// durable; after any other result but a [RepeatError] it may still be delivered. The sink may
	// keep the records, and nobody changes them afterwards.
	Append(context.Context, []*Record) []error
	Close() error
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
	Takes      Takes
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

// LeaseChecker is a [Consumer] whose broker gives its leases to another node after a silence. A node that
// was frozen has not heard of that yet, so esb starts no attempt unless a check began in the last two seconds.
type LeaseChecker interface {
	// CheckLeases asks the broker, and returns nil if the leases held when it answered. One call at a time
	// may run beside all the consumer's others.
	CheckLeases(context.Context) error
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
	// Expires is when the message's own time to live ends, or zero if it has none. From then on esb
	// starts no attempt with Record, and parks it.
	Expires time.Time
}

// Counter is a [Store] with the capability [CanCount].
type Counter interface {
	Count(context.Context) (Depth, error)
}

// Depth is how much a store holds.
type Depth struct {
	// Messages counts all that is unacknowledged, leased or not.
	Messages int64
	// Deferred counts those of them that a [Deferrer] has deferred. NextDue is when the first that is
	// not leased, nor behind another with its key, is or was due. It is zero if there is none.
	Deferred int64
	NextDue  time.Time
	// AtLeast says that Messages is only a floor, since the store cannot tell more.
	AtLeast bool
	// Warning is what an operator should know of the store, and what to change. `esb store ls` shows it.
	Warning string
	// BrowsingDisturbs says that a look costs the queue something, such as a delivery. esb then browses only
	// when an operator asks, and takes the oldest record's age from OldestStoredAt, which is zero if it is not known.
	BrowsingDisturbs bool
	OldestStoredAt   time.Time
	// TellsFull says that the store knows whether it has room. Full is then why it would refuse a
	// message now, or empty. Of any other store, esb knows only how its last write ended.
	TellsFull bool
	Full      string
	// Partitions is set by a store whose broker shares out its parts among nodes, while this node
	// consumes. PartitionsElsewhere is how many of them other nodes read. Both are 1 while this node
	// stands by for a queue that one node at a time reads.
	Partitions, PartitionsElsewhere int
}

// Browser is a [Store] with the capability [CanBrowse]. It shows leased records too, consumes
// nothing, and shows an unreadable record as its raw bytes, with the cause in Failure.
type Browser interface {
	// Browse returns at most limit records, oldest first, up to [MaxBatchBytes]. After is empty or
	// an earlier page's Next; any other text is an error that wraps [ErrNotFound]. A store that cannot
	// show all it holds gives its last records a Next, and answers that with [ErrHidden].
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
