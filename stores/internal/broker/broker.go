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

	// Peek shows messages, oldest first, until visit returns false. It returns [ErrHidden] if it
	// has not reached the end and cannot. Subscribed says that another link of this store is.
	Peek(ctx context.Context, subscribed bool, visit func(*Message) bool) error
	Depth(ctx context.Context, subscribed bool) (sdk.Depth, error)

	// Done is closed once the link is of no use, and Err then says why.
	Done() <-chan struct{}
	Err() error
	// Close gives back all that is unacknowledged, in bounded time.
	Close()
}

var (
	// ErrTaken says that another node has the exclusive subscription.
	ErrTaken = errors.New("another node consumes")
	// ErrHidden says that a broker shows no more of a queue.
	ErrHidden = errors.New("the broker shows only the start of a queue; deliver or move messages to see those behind them")

	errClosed = fmt.Errorf("the store is closed: %w", sdk.ErrUnavailable)
)

// Config is a destination, and how records look there.
type Config struct {
	// Dial makes a link. Consuming says that it will subscribe.
	Dial   func(ctx context.Context, consuming bool) (Link, error)
	Encode func(*sdk.Record) *Message
	// Decode always returns a record, which holds the raw bytes if there is an error too.
	Decode func(*Message) (*sdk.Record, error)
	// Exclusive says whether a consumer must be the only one, on any node.
	Exclusive func(sdk.ConsumerConfig) bool
	// HidesDelivered says that Peek and Depth leave out the messages that a consumer holds.
	HidesDelivered bool
	// MaxWindow, if set, is the most messages that may be unacknowledged.
	MaxWindow int
	Logger    *slog.Logger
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
	// still is held alone while a look takes messages out of the queue for a moment. An
	// acknowledgement or a wider window would then bring the consumer those behind them.
	still sync.RWMutex

	// joining orders subscriptions: one has given all back before the next begins.
	joining sync.Mutex
	mu      sync.Mutex
	feed    *feed

	toldOfReplies sync.Once
}

// Open returns a store, which connects on first need.
func Open(c Config) *Store {
	s := &Store{Config: c, writes: make(chan *write, maxBatchMessages), looking: make(chan struct{}, 1)}
	s.writing.dial, s.inspecting.dial = c.Dial, c.Dial
	s.life, s.end = context.WithCancel(context.Background())
	s.running.Go(s.write)
	return s
}

// Close ends all consumers, and closes the connections.
func (s *Store) Close() error {
	s.end()
	s.joining.Lock()
	defer s.joining.Unlock()
	s.running.Wait()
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
