package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/esb/esb/sdk"
)

var errConsumerClosed = errors.New("the consumer is closed")

// consumer leases what the feed has been delivered. The broker knows nothing of a release: a
// message goes back to it only with the feed.
type consumer struct {
	*feed
	closed chan struct{}
}

func (c *consumer) Revoked() <-chan struct{} { return c.alive.Done() }

func (c *consumer) unusable() error {
	switch cause := context.Cause(c.alive); {
	case isClosed(c.closed):
		return errConsumerClosed
	case c.life.Err() != nil:
		return errClosed
	default:
		return cause
	}
}

func (c *consumer) Receive(ctx context.Context, limit int) ([]sdk.Lease, error) {
	for {
		c.mu.Lock()
		err := c.unusable()
		var leases []sdk.Lease
		if err == nil && isClosed(c.inOrder) {
			leases, err = c.lease(limit)
		}
		c.tune(limit) // the next Receive is likely to want as many
		arrived := c.arrived
		c.mu.Unlock()
		if err != nil || leases != nil {
			return leases, err
		}
		select {
		case <-arrived:
		case <-c.closed:
		case <-c.alive.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// lease takes what is ready. The caller holds mu.
func (c *consumer) lease(limit int) (leases []sdk.Lease, err error) {
	for size := 0; len(c.ready) > 0 && len(leases) < limit && size < sdk.MaxBatchBytes; {
		d, err := c.popReady()
		if err != nil {
			// The broker still has them all, and takes them back with the link.
			c.stop(err)
			return nil, err
		}
		d.holder = c
		c.leased[d.Receipt] = d
		leases = append(leases, d.Lease)
		size += d.size
	}
	return leases, nil
}

// CheckLeases relies on this: a broker takes a node's messages back only with its connection.
func (c *consumer) CheckLeases(ctx context.Context) error {
	c.mu.Lock()
	err := c.unusable()
	link := c.link
	c.mu.Unlock()
	// A node that stands by has no leases.
	if err != nil || link == nil {
		return err
	}
	err = link.Ping(ctx)
	if err != nil {
		c.stop(err)
	}
	return err
}

// own returns the deliveries behind receipts. The caller holds mu.
func (c *consumer) own(receipts []sdk.Receipt) ([]*delivery, error) {
	if err := c.unusable(); err != nil {
		return nil, err
	}
	all := make([]*delivery, len(receipts))
	for i, receipt := range receipts {
		if all[i] = c.leased[receipt]; all[i] == nil || all[i].holder != c {
			return nil, fmt.Errorf("the consumer holds no lease %d", receipt)
		}
	}
	return all, nil
}

func (c *consumer) Ack(ctx context.Context, receipts []sdk.Receipt) error {
	c.mu.Lock()
	all, err := c.own(receipts)
	tokens, link := make([]any, len(all)), c.link
	for i, d := range all {
		tokens[i] = d.token
		delete(c.leased, d.Receipt)
		c.acked = true
	}
	c.mu.Unlock()
	if len(all) == 0 {
		return err
	}
	if err = link.Ack(ctx, tokens); err != nil {
		// Only the broker knows what became of them.
		c.stop(err)
	}
	return err
}

func (c *consumer) Release(_ context.Context, receipts []sdk.Receipt) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	all, err := c.own(receipts)
	c.putBack(all)
	return err
}

func (c *consumer) putBack(all []*delivery) {
	for _, d := range all {
		if d.holder != nil {
			delete(c.leased, d.Receipt)
			d.holder = nil
			c.pushReady(d)
		}
	}
	slices.SortFunc(c.ready, byReceipt)
	c.announce()
}

func (c *consumer) Close() error {
	c.joining.Lock()
	defer c.joining.Unlock()
	c.mu.Lock()
	if isClosed(c.closed) {
		c.mu.Unlock()
		return nil
	}
	close(c.closed)
	var own []*delivery
	for _, d := range c.leased {
		if d.holder == c {
			own = append(own, d)
		}
	}
	c.putBack(own)
	c.consumers--
	last := c.consumers == 0
	if last {
		c.stop(errConsumerClosed)
	}
	c.mu.Unlock()
	if last {
		<-c.ended
	}
	return nil
}
