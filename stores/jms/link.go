package jms

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/broker"
	"github.com/esb/esb/stores/jms/internal/openwire"
)

const (
	dialLimit = 5 * time.Second

	// OpenWire tells no depth, and a count reads whole messages, so it stops here.
	maxCount      = 1000
	maxCountBytes = 16 << 20

	groupProperty = "JMSXGroupID"
)

// openWire is the part of a [broker.Link] that is the same for [activeMQ] and [artemis].
type openWire struct {
	*settings
	address address
	conn    *openwire.Conn
	claim   [2]string
}

// clientIDs holds this process's links, by broker and client id. One that waited for another of them
// would stand by for ever.
var clientIDs sync.Map

func (s *settings) dialOpenWire(ctx context.Context, consuming bool) (broker.Link, error) {
	clientID := ""
	if consuming {
		clientID = s.clientID
	}
	var failures []error
	for _, a := range s.addresses {
		claim := [2]string{a.hostPort, clientID}
		conn, err := s.dial(ctx, a, clientID)
		switch {
		case err == nil:
			link := &openWire{settings: s, address: a, conn: conn, claim: claim}
			clientIDs.Store(claim, link)
			if conn.IsArtemis() {
				return &artemis{openWire: link}, nil
			}
			return &activeMQ{openWire: link, subscribed: make(chan struct{})}, nil
		case isException(err, "InvalidClientIDException"):
			if holder, ok := clientIDs.Load(claim); ok && holder.(*openWire).owner != s.owner {
				return nil, fmt.Errorf("%s has the client id %q already, so this cannot subscribe; give each its own %s", holder.(*openWire).owner, s.clientID, paramClientID)
			}
			return nil, broker.ErrTaken
		case isException(err, "SecurityException"):
			err = fmt.Errorf("the broker refused the login; check %s", s.login)
		}
		failures = append(failures, fmt.Errorf("connect to %s: %w", a.hostPort, err))
	}
	return nil, fmt.Errorf("%w: %w", sdk.ErrUnavailable, errors.Join(failures...))
}

func (s *settings) dial(ctx context.Context, a address, clientID string) (*openwire.Conn, error) {
	config := openwire.Config{
		Address: a.hostPort, User: s.user, Password: s.password, ClientID: clientID, Inactivity: s.inactivity, OneQueue: s.ownQueue,
	}
	if a.secure {
		config.TLS = s.tls
	}
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	return openwire.Dial(ctx, config)
}

func (o *openWire) target() openwire.Destination {
	return openwire.Destination{Name: o.name, Topic: o.topic}
}

func (o *openWire) subscriptionTo(prefetch int) openwire.Subscription {
	return openwire.Subscription{
		Destination: o.target(), Selector: o.selector, Durable: o.durable, BareName: o.bareName, NoLocal: o.noLocal, Prefetch: prefetch,
	}
}

func (o *openWire) Send(ctx context.Context, messages []*broker.Message) []error {
	wire := make([]*openwire.Message, len(messages))
	for i, m := range messages {
		wire[i] = &openwire.Message{
			Kind: map[broker.Kind]openwire.Kind{broker.Bytes: openwire.Bytes, broker.Text: openwire.Text, broker.Map: openwire.Map}[m.Kind],
			Body: m.Body, Map: m.Map, Properties: m.Properties, CorrelationID: m.CorrelationID, Type: m.Type,
			ReplyTo: openwire.Destination{Name: m.ReplyTo}, Priority: byte(m.Priority), Timestamp: m.Timestamp, Expiration: m.Expiration,
		}
		wire[i].GroupID, _ = m.Properties[groupProperty].(string)
	}
	results := o.conn.Send(ctx, o.target(), wire)
	for i, err := range results {
		results[i] = o.classify(err)
	}
	return results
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
	dropContent(m)
	return out
}

// dropContent leaves what an acknowledgement needs.
func dropContent(m *openwire.Message) {
	m.Body = nil
	m.Map = nil
	m.Properties = nil
	m.RawProperties = nil
}

func messagesOf(tokens []any) []*openwire.Message {
	messages := make([]*openwire.Message, len(tokens))
	for i, token := range tokens {
		messages[i] = token.(*openwire.Message)
	}
	return messages
}

// tally counts what a browse shows.
type tally struct {
	messages int64
	bytes    int
}

// add returns whether to go on.
func (t *tally) add(m *openwire.Message) bool {
	t.messages++
	t.bytes += len(m.Body)
	return !t.isFull()
}

func (t *tally) isFull() bool { return t.messages >= maxCount || t.bytes >= maxCountBytes }

// awaitArrival reports whether a message came before the broker had been silent for a time.
func (o *openWire) awaitArrival(ctx context.Context, arrived <-chan struct{}, quiet time.Duration) (bool, error) {
	select {
	case <-arrived:
		return true, nil
	case <-time.After(quiet):
	case <-o.conn.Done():
		return false, o.conn.Err()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	// A large message may be on its way all this time. An answer comes behind it.
	if err := o.conn.Ping(ctx); err != nil {
		return false, err
	}
	select {
	case <-arrived:
		return true, nil
	default:
		return false, nil
	}
}

func (o *openWire) Ping(ctx context.Context) error { return o.classify(o.conn.Ping(ctx)) }

func (o *openWire) Done() <-chan struct{} { return o.conn.Done() }

func (o *openWire) Err() error {
	return o.classify(fmt.Errorf("the connection to the broker ended: %w", o.conn.Err()))
}

func (o *openWire) Close() {
	clientIDs.CompareAndDelete(o.claim, o)
	_ = o.conn.Close() // the socket's end gives back as much
}
