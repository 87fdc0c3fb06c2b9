package broker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
)

const (
	// A broker's window counts messages, so it is sized from those seen lately to hold about
	// readAheadBytes beyond the leases, and at most readAhead messages.
	readAhead      = 256
	readAheadBytes = 8 << 20
	firstWindow    = 8

	// standbyInterval is how often a node asks whether the one that consumes has gone.
	standbyInterval = time.Second
	// callLimit bounds a call to the broker that no caller bounds.
	callLimit = 30 * time.Second
)

// delivery is a message that the broker has handed over.
type delivery struct {
	sdk.Lease
	token    any
	size     int
	storedAt time.Time
	// arrival is its place among the feed's deliveries, from 1.
	arrival sdk.Receipt
	returns int
	mark    uint64
	// spilled has the record while Lease does not.
	spilled *spilledRecord
	// holder is nil until it is leased.
	holder *consumer
}

// feed is the store's one subscription, which its consumers share. The store's mu guards it.
type feed struct {
	*Store
	exclusive bool
	// alive ends when the last consumer leaves or the link is lost, and ended is closed after the link.
	alive context.Context
	stop  context.CancelCauseFunc
	ended chan struct{}

	// link is nil while another node consumes.
	link Link
	// subscribed is set once the broker has accepted link's subscription.
	subscribed bool
	// standsBy says that the broker refused the latest subscription, since another node has it.
	standsBy bool
	// inOrder is closed once ready is in the queue's order. Nothing is leased or shown before.
	inOrder   chan struct{}
	acked     bool
	consumers int
	receipts  sdk.Receipt
	// ready is sorted by receipt.
	ready []*delivery
	// readyBytes is the size of those among them that are in memory.
	readyBytes int
	spillFile  *spillFile
	leased     map[sdk.Receipt]*delivery
	// arrived is closed and replaced when ready grows.
	arrived chan struct{}

	window int
	// typical is about the size of the largest recent message.
	typical int
	retune  chan struct{}
}

// Consume joins the store's subscription, and starts it if there is none.
func (s *Store) Consume(ctx context.Context, config sdk.ConsumerConfig) (sdk.Consumer, error) {
	ctx, done := s.bound(ctx)
	defer done()
	s.joining.Lock()
	defer s.joining.Unlock()
	if s.life.Err() != nil {
		return nil, errClosed
	}
	f := s.feed
	if f == nil || f.alive.Err() != nil {
		if f != nil {
			<-f.ended
		}
		f = s.newFeed(s.Exclusive(config))
		err := f.subscribe(ctx)
		if errors.Is(err, ErrTaken) {
			s.Logger.Info("standing by, since another node consumes")
		} else if err != nil {
			f.stop(err)
			return nil, err
		} else {
			s.Logger.Info("subscribed")
		}
		s.running.Go(f.run)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.feed = f
	f.consumers++
	return &consumer{feed: f, closed: make(chan struct{})}, nil
}

func (s *Store) newFeed(exclusive bool) *feed {
	f := &feed{
		Store: s, exclusive: exclusive, ended: make(chan struct{}), leased: map[sdk.Receipt]*delivery{}, arrived: make(chan struct{}),
		window: firstWindow, typical: readAheadBytes / firstWindow, retune: make(chan struct{}, 1),
		inOrder: make(chan struct{}),
	}
	f.alive, f.stop = context.WithCancelCause(s.life)
	return f
}

func (f *feed) subscribe(ctx context.Context) error {
	err := f.connect(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.standsBy = errors.Is(err, ErrTaken)
	return err
}

// isStandingBy reports whether this node waits for another to give up the subscription.
func (s *Store) isStandingBy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.feed != nil && s.feed.alive.Err() == nil && s.feed.standsBy
}

func (f *feed) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	link, err := f.Dial(ctx, true)
	if err != nil {
		return err
	}
	f.mu.Lock()
	window := f.window
	f.link = link
	f.mu.Unlock()
	err = link.Subscribe(ctx, f.exclusive, window, f.deliver)
	if err != nil {
		link.Close()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscribed = err == nil
	if err != nil {
		f.link = nil
	}
	return err
}

// run stands by until it has the subscription, and then keeps its window right.
func (f *feed) run() {
	defer close(f.ended)
	defer f.dropReady()
	for f.link == nil {
		select {
		case <-f.alive.Done():
			return
		case <-time.After(standbyInterval):
		}
		if err := f.subscribe(f.alive); err == nil {
			f.Logger.Info("subscribed, in place of another node")
		} else if !errors.Is(err, ErrTaken) {
			f.stop(err)
		}
	}
	defer f.link.Close()
	if err := f.putInOrder(f.alive); err != nil {
		f.stop(err)
	}
	for {
		select {
		case <-f.alive.Done():
			return
		case <-f.link.Done():
			f.Logger.Warn("the broker has taken back the messages that this node held", "error", f.link.Err())
			f.stop(f.link.Err())
			return
		case <-f.retune:
			if err := f.setWindow(); err != nil {
				f.stop(err)
			}
		}
	}
}

func (f *feed) setWindow() error {
	// The feed's end must not cut the call, or the link could not close in good order.
	ctx, cancel := context.WithTimeout(context.Background(), callLimit)
	defer cancel()
	f.mu.Lock()
	window := f.window
	f.mu.Unlock()
	return f.link.SetWindow(ctx, window)
}

func (f *feed) deliver(m *Message) {
	if m.ReplyTo != "" {
		f.toldOfReplies.Do(func() {
			f.Logger.Warn("a message asks for a reply, and esb sends none over a broker; this is said only once", "replyTo", m.ReplyTo)
		})
	}
	d := &delivery{token: m.Token, returns: m.Returns}
	d.Record, d.Unreadable = f.Decode(m)
	d.Expires = m.Expiration
	d.size = d.Record.Size()
	d.storedAt = d.Record.StoredAt
	d.mark = markOf(d.Record)
	f.spillIfCrowded(d)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.receipts++
	d.Receipt = f.receipts
	d.arrival = d.Receipt
	f.pushReady(d)
	f.typical = max(d.size, f.typical-f.typical/4)
	f.tune(0)
	f.announce()
}

// pushReady is called with mu held, as popReady is.
func (f *feed) pushReady(d *delivery) {
	f.ready = append(f.ready, d)
	if d.spilled == nil {
		f.readyBytes += d.size
	}
}

func (f *feed) popReady() (*delivery, error) {
	d := f.ready[0]
	if d.spilled == nil {
		f.readyBytes -= d.size
	} else if err := d.unspill(); err != nil {
		return nil, err
	}
	f.ready[0] = nil
	f.ready = f.ready[1:]
	return d, nil
}

// dropReady runs once the link is closed, and so delivers no more.
func (f *feed) dropReady() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.noteGivenBack()
	for _, d := range f.ready {
		if d.spilled != nil {
			d.spilled.discard()
		}
	}
	f.ready = nil
	f.readyBytes = 0
}

func (f *feed) announce() {
	close(f.arrived)
	f.arrived = make(chan struct{})
}

// ahead is how many messages of the typical size to read ahead. The caller holds mu.
func (f *feed) ahead() int { return min(max(readAheadBytes/max(f.typical, 1), 1), readAhead) }

// tune fits the window to the leases, and to a wish for more of them.
func (f *feed) tune(wanted int) {
	ahead := f.ahead()
	window := f.window
	if need := len(f.leased) + min(wanted, ahead); need > window {
		window = need + min(need/2, ahead)
	} else if ahead < readAhead && window > len(f.leased)+4*ahead {
		window = len(f.leased) + 2*ahead
	}
	if window != f.window {
		f.window = window
		select {
		case f.retune <- struct{}{}:
		default:
		}
	}
}

// subscription returns the store's feed, or nil unless it is subscribed.
func (s *Store) subscription() *feed {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.feed
	if f == nil || !f.subscribed || f.alive.Err() != nil {
		return nil
	}
	return f
}

// held returns all that the feed has of the queue, oldest first. The caller holds mu.
func (f *feed) held() []*delivery {
	all := slices.AppendSeq(slices.Clone(f.ready), maps.Values(f.leased))
	slices.SortFunc(all, byReceipt)
	return all
}

func byReceipt(a, b *delivery) int { return cmp.Compare(a.Receipt, b.Receipt) }
