package openwire

import (
	"context"
	"errors"
	"sync"
)

const browseAhead = 32

// A browse shows each message as it is read, so that only one is in memory however large they are.
type browse struct {
	visit func(*Message) bool
	// shown has the messages to acknowledge, and is closed at the end.
	shown chan *receipt

	mu    sync.Mutex
	ended bool
	err   error
}

// Browse shows the messages that a selector picks from a queue to visit, until their end or until
// visit returns false. It removes none. visit runs on the connection's reader, and must not block.
//
// Classic ends early if it is short of memory, so a count is only a floor. Artemis leaves out the
// messages that consumers hold.
func (c *Conn) Browse(ctx context.Context, queue, selector string, visit func(*Message) bool) error {
	b := &browse{visit: visit, shown: make(chan *receipt, 2*browseAhead)}
	defer b.abandon()
	s := Subscription{Destination: Destination{Name: queue}, Selector: selector, Prefetch: browseAhead}
	browser, err := c.subscribe(ctx, s, true, b.arrive)
	if err != nil {
		return err
	}
	defer browser.remove()
	for {
		select {
		case r, more := <-b.shown:
			if !more {
				return b.err
			}
			err := c.call(ctx, browser.ack(r, r, ackIndividual, 1, false, 0))
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		case <-c.done:
			return c.Err()
		}
	}
}

// arrive takes nil for the end of the queue.
func (b *browse) arrive(m *Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.ended:
	case m == nil || !b.visit(m):
		b.end(nil)
	case len(b.shown) == cap(b.shown):
		b.end(errors.New("the broker sent a browser more than its prefetch"))
	default:
		b.shown <- m.receipt
	}
}

// end is called with mu held. It drops the receipts, since acknowledging them would only bring more.
func (b *browse) end(err error) {
	b.ended = true
	b.err = err
	close(b.shown)
	for range b.shown { //nolint:revive // It only empties the channel.
	}
}

// abandon returns once visit is not running, and will not run again.
func (b *browse) abandon() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = true
}
