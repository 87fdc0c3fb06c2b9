package jms

import (
	"context"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/broker"
	"github.com/esb/esb/stores/jms/internal/openwire"
)

// handoverPause lets Artemis put a dead node's messages back, which it does only after it has freed
// that node's client id. Younger ones would otherwise overtake them.
const handoverPause = 250 * time.Millisecond

// refusalLasts is longer than a node that stands by waits between its tries for the lock.
const refusalLasts = 3 * time.Second

// artemis is a [broker.Link] to ActiveMQ Artemis.
type artemis struct {
	*openWire
	// reader is set by Subscribe.
	reader *reader
}

func (a *artemis) Subscribe(ctx context.Context, exclusive bool, window int, deliver func(*broker.Message)) error {
	if exclusive && a.clientID == "" {
		if err := a.lock(ctx); err != nil {
			return err
		}
	}
	if exclusive {
		select {
		case <-time.After(handoverPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if a.bareName {
		a.logger.Warn("an earlier release made this durable subscription without its client id, and a node with a new data directory would not find it; "+
			"let it drain, and choose a new "+paramSubscriber, "subscription", a.durable)
	}
	a.reader = newReader(a.openWire, window, deliver)
	a.reading.Store(a.reader)
	return a.subscribeResult(a.reader.start(ctx))
}

// lock stands in for an exclusive consumer, which Artemis does not give over OpenWire. It connects
// again, with a client id that is the same on every node.
func (a *artemis) lock(ctx context.Context) error {
	conn, err := a.dial(ctx, a.address, "esb queue "+a.name)
	if isException(err, "InvalidClientIDException") {
		a.refusedAt.Store(time.Now().UnixNano())
		return broker.ErrTaken
	}
	if err != nil {
		return a.classify(err)
	}
	_ = a.conn.Close() // It has nothing to give back.
	a.conn = conn
	return nil
}

func (a *artemis) SetWindow(ctx context.Context, window int) error {
	return a.classify(a.reader.setWindow(ctx, window))
}

func (a *artemis) Ack(ctx context.Context, tokens []any) error {
	return a.classify(a.reader.ack(ctx, messagesOf(tokens)))
}

// HidesDelivered makes this a [broker.Hider].
func (a *artemis) HidesDelivered() {}

// browse leaves out all that this node has been delivered, though the broker shows what was given back.
func (a *artemis) browse(ctx context.Context, visit func(*openwire.Message) bool) error {
	r := a.reading.Load()
	return a.conn.Browse(ctx, a.name, "", func(m *openwire.Message) bool {
		return r != nil && r.isAside(m.ID) || visit(m)
	})
}

func (a *artemis) Peek(ctx context.Context, _ bool, visit func(*broker.Message) bool) error {
	wanted := true
	err := a.browse(ctx, func(m *openwire.Message) bool {
		wanted = visit(received(m))
		return wanted
	})
	if err == nil && wanted && a.standsBy() {
		return broker.ErrHeldElsewhere
	}
	return a.classify(err)
}

// standsBy reports whether another node consumes. What that one has read ahead is hidden.
func (a *artemis) standsBy() bool {
	return time.Since(time.Unix(0, a.refusedAt.Load())) < refusalLasts && a.reading.Load() == nil
}

func (a *artemis) Depth(ctx context.Context, _ bool) (sdk.Depth, error) {
	var seen tally
	err := a.browse(ctx, seen.add)
	return a.depthResult(sdk.Depth{Messages: seen.messages, AtLeast: seen.isFull() || a.standsBy()}, err)
}

func (a *artemis) Close() {
	a.openWire.Close()
	if a.reader != nil {
		a.reader.running.Wait()
		a.reading.CompareAndSwap(a.reader, nil)
	}
}
