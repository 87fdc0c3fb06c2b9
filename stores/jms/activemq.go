package jms

import (
	"context"
	"errors"
	"sync"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/broker"
	"github.com/esb/esb/stores/jms/internal/openwire"
)

// ActiveMQ ends a browse without a word when it has paged in what it will. It pages in at least this
// much, so a browse that ends sooner has seen all.
const (
	surelyShown      = 200
	surelyShownBytes = 8 << 20
)

// activeMQ is a [broker.Link] to ActiveMQ Classic.
type activeMQ struct {
	*openWire
	consumer *openwire.Consumer
	// subscribed is closed once consumer is set, which may be after its first delivery.
	subscribed   chan struct{}
	straightener *straightener

	// tuning guards the window that the store wants, and how much more the straightener does.
	tuning        sync.Mutex
	window, extra int
}

func (a *activeMQ) Subscribe(ctx context.Context, exclusive bool, window int, deliver func(*broker.Message)) (err error) {
	defer close(a.subscribed)
	a.window = window
	s := a.subscriptionTo(window)
	arrive := func(m *openwire.Message) { deliver(received(m)) }
	if exclusive && !a.topic {
		s.Exclusive = a.selector == ""
		a.straightener = &straightener{link: a, deliver: arrive, arrived: make(chan struct{}, 1), bodies: bodyFile{dir: a.dir}}
		arrive = a.straightener.arrive
	}
	a.consumer, err = a.conn.Consume(ctx, s, arrive)
	return a.subscribeResult(err)
}

func (a *activeMQ) SetWindow(ctx context.Context, window int) error {
	return a.tune(ctx, func() { a.window = window })
}

func (a *activeMQ) tune(ctx context.Context, change func()) error {
	a.tuning.Lock()
	defer a.tuning.Unlock()
	change()
	return a.classify(a.consumer.SetPrefetch(ctx, a.window+a.extra))
}

func (a *activeMQ) Ack(ctx context.Context, tokens []any) error {
	<-a.subscribed
	if a.consumer == nil {
		return a.classify(errors.New("the subscription failed"))
	}
	return a.classify(a.consumer.Ack(ctx, messagesOf(tokens)))
}

func (a *activeMQ) Peek(ctx context.Context, _ bool, visit func(*broker.Message) bool) error {
	n, wanted := 0, true
	err := a.conn.Browse(ctx, a.name, "", func(m *openwire.Message) bool {
		n++
		wanted = visit(received(m))
		return wanted
	})
	// A browse that is cut short ends on a full page.
	if err == nil && wanted && n >= surelyShown && n%surelyShown == 0 {
		return broker.ErrHidden
	}
	return a.classify(err)
}

func (a *activeMQ) Depth(ctx context.Context, _ bool) (sdk.Depth, error) {
	var seen tally
	err := a.conn.Browse(ctx, a.name, "", seen.add)
	return a.depthResult(sdk.Depth{Messages: seen.messages, AtLeast: seen.messages >= surelyShown || seen.bytes >= surelyShownBytes}, err)
}

func (a *activeMQ) Close() {
	a.openWire.Close()
	if a.straightener != nil {
		a.straightener.running.Wait()
	}
}
