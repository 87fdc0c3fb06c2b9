// Package broker makes a store of a queue in a message broker, whatever protocol leads there.
//
// A protocol supplies a [Link]. The store keeps three, since a broker that blocks a producer
// blocks its whole connection: one to write, one to consume and one to look. Start at [Open].
package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/esb/esb/sdk"
)

// Link is one connection to one destination. Errors that another link might not have wrap
// [sdk.ErrUnavailable], or [sdk.ErrFull] while the broker blocks producers.
type Link interface {
	// Send returns nil for each message that the broker has confirmed as persistent.
	Send(context.Context, []*Message) []error

	// Subscribe has messages delivered in order, until window of them are unacknowledged. With
	// exclusive, one link gets them all; any other gets nothing, or [ErrTaken].
	Subscribe(ctx context.Context, exclusive bool, window int, deliver func(*Message)) error
	SetWindow(ctx context.Context, window int) error
	// Ack takes the Token of delivered messages.
	Ack(ctx context.Context, tokens []any) error

	// Ping returns once the broker has answered on the subscription's connection.
	Ping(context.Context) error

	// Depth is told whether another link of this store is subscribed.
	Depth(ctx context.Context, subscribed bool) (sdk.Depth, error)

	// Done is closed once the link is of no use, and Err then says why.
	Done() <-chan struct{}
	Err() error
	// Close gives back all that is unacknowledged, in bounded time.
	Close()
}

// Peeker is a [Link] to a broker that can show a queue.
type Peeker interface {
	// Peek shows messages, oldest first, until visit returns false. It returns [ErrHidden] if it
	// has not reached the end and cannot. Subscribed says that another link of this store is.
	Peek(ctx context.Context, subscribed bool, visit func(*Message) bool) error
}

// Hider is a [Peeker] whose Peek and Depth leave out the messages that consumers have been delivered.
type Hider interface {
	HidesDelivered()
}

// Taker is a [Link] to a broker that shows a message only by delivering it. It may deliver those that
// it has taken back before all others, in the order in which it took them back, and then sets
// [Message.Returns].
type Taker interface {
	// AwaitReturns follows Subscribe, and reports whether the queue is one that sets Returns. If so, it
	// has waited a bounded time for the queue to take back what earlier consumers held.
	AwaitReturns(context.Context) (counted bool, err error)
	// TakeMore lets up to n messages come beyond the window, and waits until one has, or none will.
	// It returns [ErrHidden] if the link may hold no more.
	TakeMore(ctx context.Context, n int) (came bool, err error)
	// WhyNotLook returns nil unless a delivery would harm a message.
	WhyNotLook() error
	// CountsDelivered says that Depth includes what consumers hold.
	CountsDelivered() bool
}

var (
	// ErrTaken says that another node has the exclusive subscription.
	ErrTaken = errors.New("another node consumes")
	// ErrHidden says that a broker shows no more of a queue.
	ErrHidden error = &hiddenError{errors.New("a look at this broker may reach only the start of a queue; deliver or move messages to see any behind them")}

	// ErrHeldElsewhere is an [ErrHidden] for the messages that another node or program has been delivered.
	ErrHeldElsewhere error = &hiddenError{errors.New("the broker does not show the messages that another consumer of the queue may hold")}

	errClosed = fmt.Errorf("the store is closed: %w", sdk.ErrUnavailable)
)

// Config is a destination, and how records look there.
type Config struct {
	// Dial makes a link. Consuming says that it will subscribe.
	Dial func(ctx context.Context, consuming bool) (Link, error)
	// Encode is nil for a source. Decode and Exclusive are nil for a sink.
	Encode func(*sdk.Record) *Message
	// Decode always returns a record, which holds the raw bytes if there is an error too. It may set
	// the message's Expiration.
	Decode func(*Message) (*sdk.Record, error)
	// Exclusive says whether a consumer must be the only one, on any node.
	Exclusive func(sdk.ConsumerConfig) bool
	// OnOpen, if set, runs in the background until it returns or the store closes.
	OnOpen func(context.Context)
	// Dir takes what was read ahead and does not fit in memory.
	Dir    string
	Logger *slog.Logger
}

// Store is a queue in a broker.
type Store struct {
	Config
	// life ends with Close.
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	writes  chan *write
	writing redialler

	// looking is a lock, which guards inspecting.
	looking    chan struct{}
	inspecting redialler

	// joining orders subscriptions: one has given all back before the next begins.
	joining sync.Mutex
	mu      sync.Mutex
	feed    *feed
	// givenBack is what the last feed gave back, if it is known to lie in the queue as it was.
	givenBack givenBack

	toldOfReplies, toldOfSpilling sync.Once
}

// Open returns a store, which connects on first need.
func Open(c Config) *Store {
	s := &Store{Config: c, writes: make(chan *write, maxBatchMessages), looking: make(chan struct{}, 1)}
	s.writing.dial, s.inspecting.dial = c.Dial, c.Dial
	s.life, s.end = context.WithCancel(context.Background())
	s.running.Go(s.write)
	if c.OnOpen != nil {
		s.running.Go(func() { c.OnOpen(s.life) })
	}
	return s
}

// Close ends all consumers, and closes the connections.
func (s *Store) Close() error {
	s.end()
	s.joining.Lock()
	s.running.Wait()
	s.joining.Unlock()
	s.writing.drop()
	s.looking <- struct{}{}
	s.inspecting.drop()
	<-s.looking
	return nil
}

// bound makes the store's end cancel a call too.
func (s *Store) bound(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.life, cancel)
	return ctx, func() { stop(); cancel() }
}

// redialler keeps a link for one user at a time.
type redialler struct {
	dial func(context.Context, bool) (Link, error)
	link Link
}

// get returns a link, and whether it is new. An old one may be dead without knowing it yet.
func (r *redialler) get(ctx context.Context) (link Link, fresh bool, err error) {
	if r.link != nil && !isClosed(r.link.Done()) {
		return r.link, false, nil
	}
	r.drop()
	if link, err = r.dial(ctx, false); err == nil {
		r.link = link
	}
	return link, true, err
}

func (r *redialler) drop() {
	if r.link != nil {
		r.link.Close()
		r.link = nil
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Findings collects what is wrong with parameters.
type Findings []sdk.Finding

// Report adds a finding.
func (f *Findings) Report(param string, code sdk.Code, format string, args ...any) {
	*f = append(*f, sdk.Finding{Param: param, Code: code, Message: fmt.Sprintf(format, args...)})
}

// Err is the first finding that is no mere warning.
func (f Findings) Err() error {
	for _, finding := range f {
		if finding.Code != sdk.Ignored && finding.Code != sdk.Risk {
			return errors.New(finding.Message)
		}
	}
	return nil
}
