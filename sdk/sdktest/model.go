package sdktest

import (
	"context"
	"fmt"
	"slices"

	"github.com/esb/esb/sdk"
)

// model drives a store through one consumer, and holds every answer to a list of what it should
// contain. Records are known by their index in that list.
type model struct {
	*rig
	config   sdk.StoreConfig
	store    sdk.Store
	consumer sdk.Consumer
	items    []item
}

type item struct {
	record  *sdk.Record
	state   state
	receipt sdk.Receipt
}

type state int

const (
	queued state = iota
	leased
	acked
	mayRepeat // acknowledged, but not committed when its consumer closed
)

func (r *rig) newModel() *model { return r.modelOf(r.config(newName())) }

func (r *rig) modelOf(c sdk.StoreConfig) *model {
	m := &model{rig: r, config: c}
	m.open()
	r.Cleanup(func() {
		if store := m.store; store != nil {
			if err := r.try(func(context.Context) error { return store.Close() }); err != nil {
				r.Errorf("Close: %v", err)
			}
		}
	})
	return m
}

func (m *model) open() {
	m.Helper()
	var store sdk.Store
	m.must("OpenStore", func(ctx context.Context) (err error) {
		store, err = m.plugin.OpenStore(ctx, m.config)
		return err
	})
	m.store = store
}

func (m *model) close() {
	m.Helper()
	store := m.store
	m.store = nil
	m.must("Close", func(context.Context) error { return store.Close() })
	m.forgetConsumer()
}

// reopen closes and opens a durable store. Of any other it only closes the consumer.
func (m *model) reopen() {
	m.Helper()
	if !m.has(sdk.Durable) {
		m.closeConsumer()
		return
	}
	m.close()
	m.open()
}

func (m *model) newConsumer(ordered bool) (c sdk.Consumer) {
	m.Helper()
	m.must("Consume", func(ctx context.Context) (err error) {
		c, err = m.store.Consume(ctx, sdk.ConsumerConfig{Name: "sdktest", Ordered: ordered})
		return err
	})
	return c
}

func (m *model) consume() sdk.Consumer {
	m.Helper()
	if m.consumer == nil {
		m.consumer = m.newConsumer(true)
	}
	return m.consumer
}

func (m *model) closeConsumer() {
	m.Helper()
	if c := m.consumer; c != nil {
		m.must("Consumer.Close", func(context.Context) error { return c.Close() })
		m.forgetConsumer()
	}
}

func (m *model) forgetConsumer() {
	m.consumer = nil
	for i := m.committed(); i < len(m.items); i++ {
		if it := &m.items[i]; it.state == leased {
			it.state = queued
		} else if it.state == acked && m.opts.CommitsPrefix {
			it.state = mayRepeat
		}
	}
}

// committed is the number of records before the oldest that is not surely acknowledged.
func (m *model) committed() int {
	if i := slices.IndexFunc(m.items, func(it item) bool { return it.state != acked }); i >= 0 {
		return i
	}
	return len(m.items)
}

func (m *model) in(states ...state) (indexes []int) {
	for i, it := range m.items {
		if slices.Contains(states, it.state) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (m *model) append(records ...*sdk.Record) {
	m.Helper()
	for _, r := range records {
		m.items = append(m.items, item{record: clone(r)})
	}
	m.must("Append", func(ctx context.Context) error { return appendAll(ctx, m.store, records) })
}

func (m *model) appendPlain(n int) {
	m.Helper()
	records := make([]*sdk.Record, n)
	for i := range records {
		records[i] = plainRecord(fmt.Sprintf("%d of %s", len(m.items)+i, m.config.Name))
	}
	m.append(records...)
}

// receive makes one call, for which a record must be queued.
func (m *model) receive(limit int) {
	m.Helper()
	c := m.consume()
	var leases []sdk.Lease
	m.must(fmt.Sprintf("Receive, with %d records queued", len(m.in(queued))), func(ctx context.Context) (err error) {
		leases, err = receive(ctx, c, limit)
		return err
	})
	m.expect(leases)
}

// expect checks that the leases are of the oldest queued records.
func (m *model) expect(leases []sdk.Lease) {
	m.Helper()
	for _, l := range leases {
		i := slices.IndexFunc(m.items, func(it item) bool {
			return it.state == queued || it.state == mayRepeat && it.record.ID == l.Record.ID
		})
		if i < 0 {
			m.Fatalf("Receive returned record %q, though all are leased or acknowledged", l.Record.ID)
		}
		if want := m.items[i].record.ID; l.Record.ID != want {
			m.Fatalf("Receive returned record %q; the oldest that is neither leased nor acknowledged is %q", l.Record.ID, want)
		}
		if err := compare(l.Record, m.items[i].record); err != nil {
			m.Fatalf("Receive: %v", err)
		}
		if slices.ContainsFunc(m.items, func(it item) bool { return it.state == leased && it.receipt == l.Receipt }) {
			m.Fatalf("Receive gave two leases the receipt %d", l.Receipt)
		}
		m.items[i].state, m.items[i].receipt = leased, l.Receipt
	}
}

// lease receives until the first n records are leased or acknowledged.
func (m *model) lease(n int) {
	m.Helper()
	for {
		missing := slices.DeleteFunc(m.in(queued), func(i int) bool { return i >= n })
		if len(missing) == 0 {
			return
		}
		m.receive(len(missing))
	}
}

func (m *model) settle(to state, indexes []int) []sdk.Receipt {
	receipts := make([]sdk.Receipt, len(indexes))
	for n, i := range indexes {
		receipts[n], m.items[i].state = m.items[i].receipt, to
	}
	return receipts
}

func (m *model) ack(indexes ...int) {
	m.Helper()
	c, receipts := m.consume(), m.settle(acked, indexes)
	m.must("Ack", func(ctx context.Context) error { return c.Ack(ctx, receipts) })
}

func (m *model) release(indexes ...int) {
	m.Helper()
	c, receipts := m.consume(), m.settle(queued, indexes)
	m.must("Release", func(ctx context.Context) error { return c.Release(ctx, receipts) })
}

// drain acknowledges all. A last record proves, without a wait, that nothing else was left.
func (m *model) drain() {
	m.Helper()
	m.appendPlain(1)
	for len(m.in(queued, leased)) > 0 {
		if len(m.in(leased)) == 0 {
			m.receive(64)
		}
		m.ack(m.in(leased)...)
	}
}

// optional reports whether an acknowledged record may still be counted and shown.
func (m *model) optional(i int) bool {
	state := m.items[i].state
	return m.opts.CommitsPrefix && i >= m.committed() && (state == acked || state == mayRepeat)
}

func (m *model) checkCount() {
	m.Helper()
	if !m.has(sdk.CanCount) {
		return
	}
	counter, ok := m.store.(sdk.Counter)
	if !ok {
		m.Fatalf("the store has the capability %q but is no sdk.Counter", sdk.CanCount)
	}
	least := int64(len(m.in(queued, leased)))
	most := least
	if m.opts.CommitsPrefix {
		most = int64(len(m.items) - m.committed())
	}
	m.eventually(func() error {
		return m.try(func(ctx context.Context) error {
			depth, err := counter.Count(ctx)
			if err == nil && (depth.Messages < least && !depth.AtLeast || depth.Messages == 0 && least > 0 || depth.Messages > most) {
				return fmt.Errorf("Count is %d; want %d", depth.Messages, least)
			}
			return err
		})
	})
}

func (m *model) browser() sdk.Browser {
	m.Helper()
	b, ok := m.store.(sdk.Browser)
	if !ok {
		m.Fatalf("the store has the capability %q but is no sdk.Browser", sdk.CanBrowse)
	}
	return b
}

func (m *model) browse(after string, limit int) (page sdk.Page) {
	m.Helper()
	b := m.browser()
	m.must("Browse", func(ctx context.Context) (err error) {
		if page, err = b.Browse(ctx, after, limit); err != nil {
			return err
		}
		return checkBatch(page.Records, limit)
	})
	return page
}

// checkBrowse pages to the end, and expects all that is unacknowledged from an index on.
func (m *model) checkBrowse(after string, from, limit int) {
	m.Helper()
	if !m.has(sdk.CanBrowse) {
		return
	}
	m.eventually(func() error {
		var shown []*sdk.Record
		for next, pages := after, 0; pages == 0 || next != ""; pages++ {
			if pages > len(m.items) {
				m.Fatalf("Browse has not ended after %d pages", pages)
			}
			page := m.browse(next, limit)
			shown, next = append(shown, page.Records...), page.Next
		}
		for i := from; i < len(m.items); i++ {
			it := m.items[i]
			due := it.state == queued || it.state == leased
			if len(shown) > 0 && shown[0].ID == it.record.ID && (due || m.optional(i)) {
				if err := compare(shown[0], it.record); err != nil {
					return fmt.Errorf("Browse: %w", err)
				}
				shown = shown[1:]
			} else if due {
				return fmt.Errorf("Browse does not show record %q in its place", it.record.ID)
			}
		}
		if len(shown) > 0 {
			return fmt.Errorf("Browse shows record %q, which is acknowledged or was shown before", shown[0].ID)
		}
		return nil
	})
}
