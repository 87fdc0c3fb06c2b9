package jms

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/broker"
	"github.com/esb/esb/stores/jms/internal/openwire"
)

const (
	dialLimit = 5 * time.Second

	// ActiveMQ tells no depth, and ends a browse without a word when it has paged in what it will.
	// It pages in at least this much, so a browse that ends sooner has seen all.
	surelyShown      = 200
	surelyShownBytes = 8 << 20
	// A count reads whole messages, so it stops here.
	maxCount      = 1000
	maxCountBytes = 16 << 20

	groupProperty = "JMSXGroupID"
)

// activeMQ is a [broker.Link] over OpenWire.
type activeMQ struct {
	*settings
	conn     *openwire.Conn
	consumer *openwire.Consumer
	// subscribed is closed once consumer is set, which may be after its first delivery.
	subscribed   chan struct{}
	straightener *straightener
	claim        [2]string

	// tuning guards the window that the store wants, and how much more the straightener does.
	tuning        sync.Mutex
	window, extra int
}

// clientIDs holds this process's links, by broker and client id. One that waited for another of them
// would stand by for ever.
var clientIDs sync.Map

func (s *settings) dialOpenWire(ctx context.Context, consuming bool) (broker.Link, error) {
	var failures []error
	for _, a := range s.addresses {
		config := openwire.Config{Address: a.hostPort, User: s.user, Password: s.password, Inactivity: s.inactivity, OneQueue: s.ownQueue}
		if a.secure {
			config.TLS = s.tls
		}
		if consuming {
			config.ClientID = s.clientID
		}
		dialling, cancel := context.WithTimeout(ctx, dialLimit)
		conn, err := openwire.Dial(dialling, config)
		cancel()
		switch {
		case err == nil:
			link := &activeMQ{settings: s, conn: conn, subscribed: make(chan struct{}), claim: [2]string{a.hostPort, config.ClientID}}
			clientIDs.Store(link.claim, link)
			return link, nil
		case isException(err, "InvalidClientIDException"):
			if holder, ok := clientIDs.Load([2]string{a.hostPort, config.ClientID}); ok && holder.(*activeMQ).owner != s.owner {
				return nil, fmt.Errorf("%s has the client id %q already, so this cannot subscribe; give each its own %s", holder.(*activeMQ).owner, s.clientID, paramClientID)
			}
			return nil, broker.ErrTaken
		case isException(err, "SecurityException"):
			err = fmt.Errorf("the broker refused the login; check %s", s.login)
		}
		failures = append(failures, fmt.Errorf("connect to %s: %w", a.hostPort, err))
	}
	return nil, fmt.Errorf("%w: %w", sdk.ErrUnavailable, errors.Join(failures...))
}

func isException(err error, class string) bool {
	e, ok := errors.AsType[*openwire.Exception](err)
	return ok && strings.HasSuffix(e.Class, class)
}

// classify tells a broker that is away or full from one that refuses this message.
func classify(err error) error {
	switch {
	case err == nil, errors.Is(err, openwire.ErrTooLarge), isException(err, "SecurityException"):
		return err
	case isException(err, "ResourceAllocationException"):
		return fmt.Errorf("%w: %w", sdk.ErrFull, err)
	case isException(err, "InvalidSelectorException"):
		return fmt.Errorf("the broker refused %s: %w", paramSelector, err)
	}
	return fmt.Errorf("%w: %w", sdk.ErrUnavailable, err)
}

func (a *activeMQ) target() openwire.Destination {
	return openwire.Destination{Name: a.name, Topic: a.topic}
}

func (a *activeMQ) Send(ctx context.Context, messages []*broker.Message) []error {
	wire := make([]*openwire.Message, len(messages))
	for i, m := range messages {
		wire[i] = &openwire.Message{
			Kind: map[broker.Kind]openwire.Kind{broker.Bytes: openwire.Bytes, broker.Text: openwire.Text, broker.Map: openwire.Map}[m.Kind],
			Body: m.Body, Map: m.Map, Properties: m.Properties, CorrelationID: m.CorrelationID, Type: m.Type,
			ReplyTo: openwire.Destination{Name: m.ReplyTo}, Priority: byte(m.Priority), Timestamp: m.Timestamp, Expiration: m.Expiration,
		}
		wire[i].GroupID, _ = m.Properties[groupProperty].(string)
	}
	results := a.conn.Send(ctx, a.target(), wire)
	for i, err := range results {
		results[i] = classify(err)
	}
	return results
}

func (a *activeMQ) Subscribe(ctx context.Context, exclusive bool, window int, deliver func(*broker.Message)) (err error) {
	defer close(a.subscribed)
	a.window = window
	arrive := func(m *openwire.Message) { deliver(received(m)) }
	if exclusive = exclusive && !a.topic; exclusive {
		a.straightener = &straightener{link: a, deliver: arrive, arrived: make(chan struct{}, 1)}
		arrive = a.straightener.arrive
	}
	a.consumer, err = a.conn.Consume(ctx, openwire.Subscription{
		Destination: a.target(), Selector: a.selector, Durable: a.durable, NoLocal: a.noLocal, Exclusive: exclusive && a.selector == "", Prefetch: window,
	}, arrive)
	return classify(err)
}

func received(m *openwire.Message) *broker.Message {
	out := &broker.Message{
		ID: m.ID, Body: m.Body, Map: m.Map, Properties: map[string]any{}, CorrelationID: m.CorrelationID, Type: m.Type,
		Destination: m.Destination.Name, ReplyTo: m.ReplyTo.Name, Priority: int(m.Priority), Timestamp: m.Timestamp, Expiration: m.Expiration,
		Persistent: m.Persistent, Redeliveries: m.Redeliveries, Damage: m.Damage, Token: m,
	}
	maps.Copy(out.Properties, m.Properties)
	for _, values := range []map[string]any{out.Properties, out.Map} {
		for name, value := range values {
			if c, ok := value.(openwire.Char); ok {
				values[name] = string(rune(c))
			}
		}
	}
	if m.GroupID != "" {
		out.Properties[groupProperty] = m.GroupID
	}
	if m.RawProperties != nil {
		out.Properties["OpenWire-Properties"] = m.RawProperties
	}
	switch m.Kind {
	case openwire.Text, openwire.Empty:
		out.Kind = broker.Text
	case openwire.Map:
		out.Kind = broker.Map
	case openwire.Object:
		out.Damage = cmp.Or(m.Damage, broker.ErrJavaObject)
	case openwire.Stream, openwire.Blob:
		out.Damage = cmp.Or(m.Damage, errors.New("esb reads no stream or blob message"))
	}
	if out.Damage != nil {
		out.Kind = broker.Bytes
	}
	m.Body, m.Map, m.Properties = nil, nil, nil
	return out
}

func (a *activeMQ) SetWindow(ctx context.Context, window int) error {
	return a.tune(ctx, func() { a.window = window })
}

func (a *activeMQ) tune(ctx context.Context, change func()) error {
	a.tuning.Lock()
	defer a.tuning.Unlock()
	change()
	return classify(a.consumer.SetPrefetch(ctx, a.window+a.extra))
}

func (a *activeMQ) Ack(ctx context.Context, tokens []any) error {
	if <-a.subscribed; a.consumer == nil {
		return classify(errors.New("the subscription failed"))
	}
	messages := make([]*openwire.Message, len(tokens))
	for i, token := range tokens {
		messages[i] = token.(*openwire.Message)
	}
	return classify(a.consumer.Ack(ctx, messages))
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
	return classify(err)
}

func (a *activeMQ) Depth(ctx context.Context, _ bool) (sdk.Depth, error) {
	var n int64
	var size int
	err := a.conn.Browse(ctx, a.name, "", func(m *openwire.Message) bool {
		n, size = n+1, size+len(m.Body)
		return n < maxCount && size < maxCountBytes
	})
	return sdk.Depth{Messages: n, AtLeast: n >= surelyShown || size >= surelyShownBytes}, classify(err)
}

func (a *activeMQ) Done() <-chan struct{} { return a.conn.Done() }

func (a *activeMQ) Err() error {
	return classify(fmt.Errorf("the connection to the broker ended: %w", a.conn.Err()))
}

func (a *activeMQ) Close() {
	clientIDs.CompareAndDelete(a.claim, a)
	_ = a.conn.Close() // the socket's end gives back as much
	if a.straightener != nil {
		a.straightener.running.Wait()
	}
}
