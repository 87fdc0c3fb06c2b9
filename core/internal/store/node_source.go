package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// This file gives a store without [sdk.CanDefer], or an inbound endpoint, the attempts that the node
// keeps for its messages.

// nodeSource lends a source's records with their attempts, and its consumers are [sdk.DeferringConsumer]s.
type nodeSource struct {
	sdk.Source
	set   *Set
	queue identity
	// deliveryCount names the property in which the broker counts a message's deliveries, or is empty.
	deliveryCount string
	// isInbound says that the messages come from other programs, and were not stored by a flow.
	isInbound bool
}

// Inbound returns an inbound endpoint's source, with consumers that can save attempts. They cannot defer.
func (s *Set) Inbound(name string, plugin sdk.Description, source sdk.Source) sdk.Source {
	return nodeSource{
		Source: source, set: s, queue: identity{name + InboundSuffix, plugin.Name}, deliveryCount: plugin.Inbound.DeliveryCount,
		isInbound: true,
	}
}

func (n nodeSource) Consume(ctx context.Context, config sdk.ConsumerConfig) (sdk.Consumer, error) {
	if config.Takes != sdk.TakesQueued {
		return n.set.consumeDeferred(ctx, n.queue.name, config)
	}
	inner, err := n.Source.Consume(ctx, config)
	if err != nil || inner == nil {
		return nil, err
	}
	c := &nodeConsumer{Consumer: inner, source: n, files: n.set.attempts, held: map[sdk.Receipt]*heldLease{}}
	if checker, checks := inner.(sdk.LeaseChecker); checks {
		return checkingConsumer{c, checker}, nil
	}
	return c, nil
}

func (n nodeSource) fileOf(r *sdk.Record) string { return attemptsFileName(n.queue, r.ShownID()) }

// heldLease is a lease that has not ended.
type heldLease struct {
	sdk.Lease
	// deliveries is the broker's count at the message's first attempt, or 0.
	deliveries int
	// copied is set once the message is among the deferred ones, and only its acknowledgement is missing.
	copied bool
}

type nodeConsumer struct {
	sdk.Consumer
	source nodeSource
	files  *attemptFiles

	mu sync.Mutex
	// held is nil once the consumer is closed.
	held map[sdk.Receipt]*heldLease
}

type checkingConsumer struct {
	*nodeConsumer
	sdk.LeaseChecker
}

var errNotLeased = errors.New("the message is not leased to this consumer")

func (c *nodeConsumer) Revoked() <-chan struct{} { return revokedOf(c.Consumer) }

// revokedOf returns nil, which never fires, for a consumer that keeps its leases.
func revokedOf(c sdk.Consumer) <-chan struct{} {
	if revocable, ok := c.(sdk.Revocable); ok {
		return revocable.Revoked()
	}
	return nil
}

func (c *nodeConsumer) Receive(ctx context.Context, limit int) ([]sdk.Lease, error) {
	leases, err := c.Consumer.Receive(ctx, limit)
	if err != nil {
		return nil, err
	}
	anySaved := !c.files.isEmpty()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		return leases, nil
	}
	for i, lease := range leases {
		if c.source.isInbound && lease.Record != nil {
			lease.Record = message.WithoutCaller(lease.Record)
		}
		held := &heldLease{Lease: lease}
		// Others can write to a broker, so only the node's own files say what is to be done with a message.
		if lease.Record != nil && lease.Record.Attempts() != "" {
			held.Record = lease.Record.WithAttempts(message.AttemptsOf(lease.Record).EncodeHistory())
		}
		if at := c.source.countAt(lease.Record); at >= 0 {
			held.deliveries, _ = strconv.Atoi(lease.Record.Properties[at].Value)
		}
		if anySaved {
			c.restore(held)
		}
		c.held[lease.Receipt] = held
		leases[i] = held.Lease
	}
	return leases, nil
}

// countAt returns the index of the broker's count among a record's properties, or -1.
func (n nodeSource) countAt(r *sdk.Record) int {
	if n.deliveryCount == "" {
		return -1
	}
	return slices.IndexFunc(r.Properties, func(p sdk.Property) bool { return p.Scope == "" && p.Name == n.deliveryCount })
}

// restore gives a new lease what was saved for its message.
func (c *nodeConsumer) restore(held *heldLease) {
	name := c.source.fileOf(held.Record)
	if !c.files.claim(name, held) {
		return
	}
	saved, readable := c.files.read(name)
	if !readable {
		c.files.forget(name, held)
		return
	}
	held.Record = held.Record.WithAttempts(saved.Attempts)
	// A flow is shown this count plus the failed attempts. The broker has since counted the lease's
	// return, which those cover already.
	if at := c.source.countAt(held.Record); at >= 0 {
		held.deliveries = max(saved.Deliveries, held.deliveries-message.AttemptsOf(held.Record).Tries(), 1)
		held.Record.Properties[at].Value = strconv.Itoa(held.deliveries)
	}
}

func (c *nodeConsumer) lease(receipt sdk.Receipt) (*heldLease, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.held[receipt]
	if held == nil {
		return nil, errNotLeased
	}
	return held, nil
}

func (c *nodeConsumer) SaveAttempts(_ context.Context, all []sdk.LeaseAttempts) error {
	for _, a := range all {
		if err := c.save(a); err != nil {
			return err
		}
	}
	return nil
}

// save holds mu, so that no file is left claimed by a lease that Close has ended.
func (c *nodeConsumer) save(a sdk.LeaseAttempts) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.held[a.Receipt]
	if held == nil {
		return errNotLeased
	}
	name := c.source.fileOf(held.Record)
	if a.Attempts == "" {
		c.files.forget(name, held)
		return nil
	}
	return c.files.save(name, held, savedAttempts{Attempts: a.Attempts, Deliveries: held.deliveries})
}

// Defer copies the messages to the node's store, and only then takes them off the broker.
func (c *nodeConsumer) Defer(ctx context.Context, deferrals []sdk.Deferral) error {
	err := c.copyToNode(ctx, deferrals)
	if err != nil {
		// The messages come back, and must not be tried for ever as if for the first time.
		for _, d := range deferrals {
			_ = c.save(d.LeaseAttempts) // err says what is wrong
		}
		return err
	}
	receipts := make([]sdk.Receipt, len(deferrals))
	for i, d := range deferrals {
		receipts[i] = d.Receipt
	}
	return c.Ack(ctx, receipts)
}

// copyToNode may need several writes. If one fails, a second call does not repeat those before it.
func (c *nodeConsumer) copyToNode(ctx context.Context, deferrals []sdk.Deferral) error {
	var leases []*heldLease
	var records []sdk.DeferredRecord
	for _, d := range deferrals {
		held, err := c.lease(d.Receipt)
		if err != nil {
			return err
		}
		if !held.copied {
			leases = append(leases, held)
			records = append(records, sdk.DeferredRecord{Record: toDefer(c.source.queue.name, held.Lease, d.Attempts), Wait: d.Wait})
		}
	}
	for len(records) > 0 {
		n := 0
		for size := 0; n < len(records) && size < sdk.MaxBatchBytes; n++ {
			size += records[n].Record.Size()
		}
		if err := c.source.set.appendDeferred(ctx, c.source.queue.name, records[:n]); err != nil {
			return err
		}
		for _, held := range leases[:n] {
			held.copied = true
		}
		leases = leases[n:]
		records = records[n:]
	}
	return nil
}

// Ack forgets first. A file that a kill left behind would give a replayed message its old count.
func (c *nodeConsumer) Ack(ctx context.Context, receipts []sdk.Receipt) error {
	c.end(receipts, c.files.forget)
	return c.Consumer.Ack(ctx, receipts)
}

func (c *nodeConsumer) Release(ctx context.Context, receipts []sdk.Receipt) error {
	c.end(receipts, c.files.unclaim)
	return c.Consumer.Release(ctx, receipts)
}

// end drops leases, and calls settle for the files that they may have.
func (c *nodeConsumer) end(receipts []sdk.Receipt, settle func(file string, lease *heldLease)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	anySaved := !c.files.isEmpty()
	for _, receipt := range receipts {
		if held := c.held[receipt]; held != nil && anySaved {
			settle(c.source.fileOf(held.Record), held)
		}
		delete(c.held, receipt)
	}
}

func (c *nodeConsumer) Close() error {
	c.mu.Lock()
	for _, held := range c.held {
		c.files.unclaim(c.source.fileOf(held.Record), held)
	}
	c.held = nil
	c.mu.Unlock()
	return c.Consumer.Close()
}

// nodeBrowser shows a store's records with their attempts.
type nodeBrowser struct {
	sdk.Browser
	source nodeSource
}

func (b nodeBrowser) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	page, err := b.Browser.Browse(ctx, after, limit)
	page.Records = slices.Clone(page.Records)
	for i, r := range page.Records {
		page.Records[i] = b.withAttempts(r)
	}
	return page, err
}

func (b nodeBrowser) Find(ctx context.Context, id string) (*sdk.Record, error) {
	r, err := b.Browser.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	return b.withAttempts(r), nil
}

func (b nodeBrowser) withAttempts(r *sdk.Record) *sdk.Record {
	saved, found := b.source.set.attempts.read(b.source.fileOf(r))
	if !found {
		return r
	}
	return r.WithAttempts(saved.Attempts)
}
