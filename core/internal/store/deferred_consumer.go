package store

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// This file reads the store on this node in which another's deferred messages wait.

// expiresProperty keeps [sdk.Lease].Expires while a message waits there. It is part of the stored format.
const expiresProperty = "expires"

func isExpires(p sdk.Property) bool { return p.Scope == message.OwnScope && p.Name == expiresProperty }

// WithDamage returns a lease's record, marked so that it is never delivered if it could not be read.
func WithDamage(store string, lease sdk.Lease) *sdk.Record {
	if lease.Unreadable == nil {
		return lease.Record
	}
	cause := &sdk.Failure{Store: store, At: time.Now().UTC(), Error: "unreadable record: " + lease.Unreadable.Error()}
	return message.WithFailure(lease.Record, sdk.UnreadableRecord, cause)
}

// toDefer returns a record that holds all that its lease says.
func toDefer(store string, lease sdk.Lease, attempts string) *sdk.Record {
	r := WithDamage(store, lease).WithAttempts(attempts)
	r.Properties = slices.DeleteFunc(r.Properties, isExpires)
	if !lease.Expires.IsZero() {
		at := lease.Expires.UTC().Format(time.RFC3339Nano)
		r.Properties = append(r.Properties, sdk.Property{Scope: message.OwnScope, Name: expiresProperty, Value: at})
	}
	return r
}

// consumeWithExpiry starts a consumer of that store, whose leases expire when the broker's would have.
func (o *Open) consumeWithExpiry(ctx context.Context, config sdk.ConsumerConfig) (*expiryConsumer, error) {
	inner, err := o.Store.Consume(ctx, config)
	if err != nil {
		return nil, err
	}
	deferring, defers := inner.(sdk.DeferringConsumer)
	if !defers {
		return nil, errors.Join(errors.New("the plugin "+DeferredClass+" says that it can defer, and its consumer cannot"), inner.Close())
	}
	return &expiryConsumer{inner, deferring}, nil
}

type expiryConsumer struct {
	sdk.Consumer
	sdk.DeferringConsumer
}

func (c *expiryConsumer) Revoked() <-chan struct{} { return revokedOf(c.Consumer) }

func (c *expiryConsumer) Receive(ctx context.Context, limit int) ([]sdk.Lease, error) {
	leases, err := c.Consumer.Receive(ctx, limit)
	for i, lease := range leases {
		at := slices.IndexFunc(lease.Record.Properties, isExpires)
		if at < 0 {
			continue
		}
		r := *lease.Record
		leases[i].Expires, _ = time.Parse(time.RFC3339Nano, r.Properties[at].Value) // it has passed the store's checksum
		r.Properties = slices.Delete(slices.Clone(r.Properties), at, at+1)
		leases[i].Record = &r
	}
	return leases, err
}

// consumeDeferred starts a consumer of a store's deferred messages, and does not make a store for them.
func (s *Set) consumeDeferred(ctx context.Context, parent string, config sdk.ConsumerConfig) (sdk.Consumer, error) {
	o, err := s.openDeferred(ctx, parent)
	if err != nil {
		return nil, err
	}
	if o != nil {
		return o.Consume(ctx, config)
	}
	return &lazyConsumer{set: s, parent: parent, config: config, closed: make(chan struct{}), revoked: make(chan struct{})}, nil
}

// lazyConsumer waits for the first message to be deferred, and only then becomes a consumer.
type lazyConsumer struct {
	set             *Set
	parent          string
	config          sdk.ConsumerConfig
	closed, revoked chan struct{}

	mu       sync.Mutex
	isClosed bool
	// inner is nil until then.
	inner *expiryConsumer
}

var errConsumerClosed = errors.New("the consumer is closed")

func (c *lazyConsumer) Receive(ctx context.Context, limit int) ([]sdk.Lease, error) {
	for {
		if inner, err := c.started(); err == nil {
			return inner.Receive(ctx, limit)
		}
		opened := c.set.nextOpening()
		o, err := c.set.openDeferred(ctx, c.parent)
		if err != nil {
			return nil, err
		}
		if o != nil {
			if err := c.start(ctx, o); err != nil {
				return nil, err
			}
			continue
		}
		select {
		case <-opened:
		case <-c.closed:
			return nil, errConsumerClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *lazyConsumer) start(ctx context.Context, o *Open) error {
	inner, err := o.consumeWithExpiry(ctx, c.config)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return errors.Join(errConsumerClosed, inner.Close())
	}
	c.inner = inner
	go func() {
		select {
		case <-inner.Revoked():
			close(c.revoked)
		case <-c.closed:
		}
	}()
	return nil
}

// started returns an error while there can be no lease.
func (c *lazyConsumer) started() (*expiryConsumer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inner == nil {
		return nil, errNotLeased
	}
	return c.inner, nil
}

func (c *lazyConsumer) Ack(ctx context.Context, receipts []sdk.Receipt) error {
	inner, err := c.started()
	if err != nil {
		return err
	}
	return inner.Ack(ctx, receipts)
}

func (c *lazyConsumer) Release(ctx context.Context, receipts []sdk.Receipt) error {
	inner, err := c.started()
	if err != nil {
		return err
	}
	return inner.Release(ctx, receipts)
}

func (c *lazyConsumer) SaveAttempts(ctx context.Context, all []sdk.LeaseAttempts) error {
	inner, err := c.started()
	if err != nil {
		return err
	}
	return inner.SaveAttempts(ctx, all)
}

func (c *lazyConsumer) Defer(ctx context.Context, deferrals []sdk.Deferral) error {
	inner, err := c.started()
	if err != nil {
		return err
	}
	return inner.Defer(ctx, deferrals)
}

func (c *lazyConsumer) Revoked() <-chan struct{} { return c.revoked }

func (c *lazyConsumer) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return nil
	}
	c.isClosed = true
	close(c.closed)
	if c.inner == nil {
		return nil
	}
	return c.inner.Close()
}
