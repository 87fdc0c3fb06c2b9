package sdktest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
)

// forEver is a wait that no test sees the end of, and that a careless store overflows.
const forEver = 100 * 365 * 24 * time.Hour

// deferring drives a [sdk.Deferrer] through a consumer for each kind of record. Records are known by their IDs.
type deferring struct {
	*model
	consumers map[sdk.Takes]sdk.Consumer
	records   map[string]*sdk.Record // as the store should show them
	leases    map[string]heldLease
}

type heldLease struct {
	takes   sdk.Takes
	receipt sdk.Receipt
	lane    string
}

func (r *rig) newDeferring() *deferring { return r.deferringOf(r.config(newName())) }

func (r *rig) deferringOf(c sdk.StoreConfig) *deferring {
	r.need(sdk.CanDefer)
	return &deferring{
		model:     r.modelOf(c),
		consumers: map[sdk.Takes]sdk.Consumer{},
		records:   map[string]*sdk.Record{},
		leases:    map[string]heldLease{},
	}
}

func (d *deferring) deferrer() sdk.Deferrer {
	d.Helper()
	deferrer, ok := d.store.(sdk.Deferrer)
	if !ok {
		d.Fatalf("the store has the capability %q but is no sdk.Deferrer", sdk.CanDefer)
	}
	return deferrer
}

func (d *deferring) consumerOf(takes sdk.Takes) sdk.Consumer {
	d.Helper()
	if d.consumers[takes] == nil {
		var c sdk.Consumer
		d.must("Consume", func(ctx context.Context) (err error) {
			c, err = d.store.Consume(ctx, sdk.ConsumerConfig{Name: "sdktest", Takes: takes})
			return err
		})
		d.consumers[takes] = c
	}
	return d.consumers[takes]
}

// holder returns the consumer that has leased a record.
func (d *deferring) holder(id string) sdk.DeferringConsumer {
	d.Helper()
	c, ok := d.consumerOf(d.leases[id].takes).(sdk.DeferringConsumer)
	if !ok {
		d.Fatalf("the store has the capability %q but its consumer is no sdk.DeferringConsumer", sdk.CanDefer)
	}
	return c
}

// restart ends all leases, and opens a durable store again.
func (d *deferring) restart() {
	d.Helper()
	for _, c := range d.consumers {
		d.must("Consumer.Close", func(context.Context) error { return c.Close() })
	}
	clear(d.consumers)
	clear(d.leases)
	d.reopen()
}

func (d *deferring) enqueue(ids ...string) {
	d.Helper()
	var records []*sdk.Record
	for _, id := range ids {
		records = append(records, plainRecord(id))
	}
	d.enqueueRecords(records...)
}

func (d *deferring) enqueueRecords(records ...*sdk.Record) {
	d.Helper()
	for _, r := range records {
		d.records[r.ID] = clone(r)
	}
	d.must("Append", func(ctx context.Context) error { return appendAll(ctx, d.store, records) })
}

func (d *deferring) tryAppendDeferred(wait sdk.Wait, ids ...string) error {
	d.Helper()
	var records []sdk.DeferredRecord
	for _, id := range ids {
		record := plainRecord(id).WithAttempts("the first of " + id)
		d.records[id] = clone(record)
		records = append(records, sdk.DeferredRecord{Record: record, Wait: wait})
	}
	deferrer := d.deferrer()
	return d.try(func(ctx context.Context) error { return deferrer.AppendDeferred(ctx, records) })
}

func (d *deferring) appendDeferred(wait sdk.Wait, ids ...string) {
	d.Helper()
	for some := range slices.Chunk(ids, sdk.MaxDeferrals) {
		if err := d.tryAppendDeferred(wait, some...); err != nil {
			d.Fatalf("AppendDeferred: %v", err)
		}
	}
}

// take expects the next leases of a consumer to be of some records, in order.
func (d *deferring) take(takes sdk.Takes, ids ...string) {
	d.Helper()
	for len(ids) > 0 {
		got := d.takeSome(takes, len(ids))
		if !slices.Equal(got, ids[:len(got)]) {
			d.Fatalf("a consumer that takes %q was lent %.9q; want %.9q", takes, got, ids[:len(got)])
		}
		ids = ids[len(got):]
	}
}

// wantOneLane takes the records of one key that were lent together.
func (d *deferring) wantOneLane(ids []string) {
	d.Helper()
	for _, id := range ids[1:] {
		if lane := d.leases[id].lane; lane == "" || lane != d.leases[ids[0]].lane {
			d.Fatalf("%q was lent behind %q with the lane %q; want the same one, which is not empty", id, ids[0], lane)
		}
	}
}

func (d *deferring) takeSome(takes sdk.Takes, limit int) (ids []string) {
	d.Helper()
	c := d.consumerOf(takes)
	var leases []sdk.Lease
	d.must("Receive, with a record to lend", func(ctx context.Context) (err error) {
		leases, err = receive(ctx, c, limit)
		return err
	})
	for _, l := range leases {
		d.checkRecord("Receive", l.Record)
		d.leases[l.Record.ID] = heldLease{takes, l.Receipt, l.Lane}
		ids = append(ids, l.Record.ID)
	}
	return ids
}

func (d *deferring) checkRecord(call string, got *sdk.Record) {
	d.Helper()
	want := d.records[got.ID]
	if want == nil {
		d.Fatalf("%s returned record %q, which the store should not hold", call, got.ID)
	}
	if err := compare(got, want); err != nil {
		d.Fatalf("%s: %v", call, err)
	}
}

// takeNone watches that a consumer is lent nothing.
func (d *deferring) takeNone(takes sdk.Takes) {
	d.Helper()
	c := d.consumerOf(takes)
	d.must("Receive, with no record to lend", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, d.opts.Quiet)
		defer cancel()
		leases, err := receive(ctx, c, 1)
		if err == nil {
			return brokenf("a consumer that takes %q was lent record %q", takes, leases[0].Record.ID)
		}
		if ctx.Err() != nil && !errors.Is(err, errBroken) {
			return nil
		}
		return err
	})
}

// attemptsOf notes that some records of one consumer are to have attempts.
func (d *deferring) attemptsOf(attempts string, ids []string) (all []sdk.LeaseAttempts) {
	for _, id := range ids {
		d.records[id] = d.records[id].WithAttempts(attempts)
		all = append(all, sdk.LeaseAttempts{Receipt: d.leases[id].receipt, Attempts: attempts})
	}
	return all
}

func (d *deferring) saveAttempts(attempts string, ids ...string) {
	d.Helper()
	c, all := d.holder(ids[0]), d.attemptsOf(attempts, ids)
	d.must("SaveAttempts", func(ctx context.Context) error { return c.SaveAttempts(ctx, all) })
}

func (d *deferring) deferLeased(wait sdk.Wait, attempts string, ids ...string) {
	d.Helper()
	c := d.holder(ids[0])
	var deferrals []sdk.Deferral
	for _, a := range d.attemptsOf(attempts, ids) {
		deferrals = append(deferrals, sdk.Deferral{LeaseAttempts: a, Wait: wait})
	}
	d.must("Defer", func(ctx context.Context) error { return c.Defer(ctx, deferrals) })
}

func (d *deferring) receipts(ids []string) (receipts []sdk.Receipt) {
	for _, id := range ids {
		receipts = append(receipts, d.leases[id].receipt)
	}
	return receipts
}

func (d *deferring) remove(ids ...string) {
	d.Helper()
	c, receipts := d.consumerOf(d.leases[ids[0]].takes), d.receipts(ids)
	d.must("Ack", func(ctx context.Context) error { return c.Ack(ctx, receipts) })
	for _, id := range ids {
		delete(d.records, id)
	}
}

func (d *deferring) putBack(ids ...string) {
	d.Helper()
	c, receipts := d.consumerOf(d.leases[ids[0]].takes), d.receipts(ids)
	d.must("Release", func(ctx context.Context) error { return c.Release(ctx, receipts) })
}

// wantKeys expects which keys the deferred records have.
func (d *deferring) wantKeys(want map[string]bool) {
	d.Helper()
	deferrer := d.deferrer()
	var keys []string
	var answers []bool
	for key, has := range want {
		keys = append(keys, key)
		answers = append(answers, has)
	}
	d.must("HasDeferred", func(ctx context.Context) error {
		got, err := deferrer.HasDeferred(ctx, keys)
		if err == nil && !slices.Equal(got, answers) {
			return brokenf("it says %v of %q; want %v", got, keys, answers)
		}
		return err
	})
}

// wantNextDue expects the next record to be due between two times, or none to be if they are zero.
func (d *deferring) wantNextDue(earliest, latest time.Time) {
	d.Helper()
	// A store may keep its times less exactly, and read its clock apart from ours.
	const slack = time.Second
	if !d.has(sdk.CanCount) {
		return
	}
	if got := d.depth().NextDue; got.Before(earliest.Add(-slack)) || got.After(latest.Add(slack)) {
		d.Fatalf("Count says that NextDue is %v; want from %v to %v", got, earliest, latest)
	}
}

func (d *deferring) depth() (depth sdk.Depth) {
	d.Helper()
	counter, ok := d.store.(sdk.Counter)
	if !ok {
		d.Fatalf("the store has the capability %q but is no sdk.Counter", sdk.CanCount)
	}
	d.must("Count", func(ctx context.Context) (err error) {
		depth, err = counter.Count(ctx)
		return err
	})
	return depth
}

// wantHeld expects all that the store holds, leased or not, in a browser's order.
func (d *deferring) wantHeld(deferred []string, queued ...string) {
	d.Helper()
	want := slices.Concat(deferred, queued)
	if d.has(sdk.CanCount) {
		if got := d.depth(); got.Messages != int64(len(want)) || got.Deferred != int64(len(deferred)) {
			d.Fatalf("Count is %d, with %d deferred; want %d, with %d", got.Messages, got.Deferred, len(want), len(deferred))
		}
	}
	if !d.has(sdk.CanBrowse) {
		return
	}
	for _, limit := range []int{1 + len(want)/4, 1 + len(want)} {
		var shown []string
		for next, pages := "", 0; (pages == 0 || next != "") && pages <= len(want); pages++ {
			page := d.browse(next, limit)
			for _, r := range page.Records {
				d.checkRecord("Browse", r)
				shown = append(shown, r.ID)
			}
			next = page.Next
		}
		if !slices.Equal(shown, want) {
			d.Fatalf("Browse shows %.20q; want %.20q", shown, want)
		}
	}
}

func (d *deferring) wantFound(id string) {
	d.Helper()
	if !d.has(sdk.CanBrowse) {
		return
	}
	b := d.browser()
	var found *sdk.Record
	d.must("Find", func(ctx context.Context) (err error) {
		found, err = b.Find(ctx, id)
		return err
	})
	if err := compare(found, d.records[id]); err != nil {
		d.Fatalf("Find: %v", err)
	}
}
