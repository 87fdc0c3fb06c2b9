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
	token any
	size  int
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
	link      Link
	consumers int
	receipts  sdk.Receipt
	// ready is sorted by receipt, which is the broker's order.
	ready  []*delivery
	leased map[sdk.Receipt]*delivery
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
		window: min(firstWindow, cmp.Or(s.MaxWindow, firstWindow)), typical: readAheadBytes / firstWindow, retune: make(chan struct{}, 1),
	}
	f.alive, f.stop = context.WithCancelCause(s.life)
	return f
}

func (f *feed) subscribe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	link, err := f.Dial(ctx, true)
	if err != nil {
		return err
	}
	f.still.RLock()
	defer f.still.RUnlock()
	f.mu.Lock()
	window := f.window
	// A delivery may be leased and acknowledged before Subscribe returns.
	f.link = link
	f.mu.Unlock()
	if err = link.Subscribe(ctx, f.exclusive, window, f.deliver); err != nil {
		link.Close()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.link = nil
	}
	return err
}

// run stands by until it has the subscription, and then keeps its window right.
func (f *feed) run() {
	defer close(f.ended)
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
	for {
		select {
		case <-f.alive.Done():
			return
		case <-f.link.Done():
			f.stop(f.link.Err())
		case <-f.retune:
			if err := f.setWindow(); err != nil {
				f.stop(err)
			}
		}
	}
}

func (f *feed) setWindow() error {
	f.still.RLock()
	defer f.still.RUnlock()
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
	d := &delivery{token: m.Token}
	d.Record, d.Unreadable = f.Decode(m)
	d.size = len(d.Record.Body)
	for _, p := range d.Record.Properties {
		d.size += len(p.Value)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.receipts++
	d.Receipt = f.receipts
	f.ready = append(f.ready, d)
	f.typical = max(d.size, f.typical-f.typical/4)
	f.tune(0)
	f.announce()
}

func (f *feed) announce() {
	close(f.arrived)
	f.arrived = make(chan struct{})
}

// tune fits the window to the leases, and to a wish for more of them.
func (f *feed) tune(wanted int) {
	ahead, window := min(max(readAheadBytes/max(f.typical, 1), 1), readAhead), f.window
	if need := len(f.leased) + min(wanted, ahead); need > window {
		window = need + min(need/2, ahead)
	} else if ahead < readAhead && window > len(f.leased)+4*ahead {
		window = len(f.leased) + 2*ahead
	}
	if window = min(window, cmp.Or(f.MaxWindow, window)); window != f.window {
		f.window = window
		select {
		case f.retune <- struct{}{}:
		default:
		}
	}
}

// held returns all that this node has of the queue, oldest first, and whether it is subscribed.
func (s *Store) held() (all []*delivery, subscribed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.feed
	if f == nil || f.link == nil || f.alive.Err() != nil {
		return nil, false
	}
	all = slices.AppendSeq(slices.Clone(f.ready), maps.Values(f.leased))
	slices.SortFunc(all, byReceipt)
	return all, true
}

func byReceipt(a, b *delivery) int { return cmp.Compare(a.Receipt, b.Receipt) }
