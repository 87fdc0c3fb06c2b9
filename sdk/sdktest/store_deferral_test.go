package sdktest

import (
	"context"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
)

func (s *flawedStore) AppendDeferred(ctx context.Context, records []sdk.DeferredRecord) error {
	for i := range records {
		if s.flaw.wait != nil {
			s.flaw.wait(&records[i].Wait)
		}
	}
	return s.Store.(sdk.Deferrer).AppendDeferred(ctx, records)
}

func (s *flawedStore) HasDeferred(ctx context.Context, keys []string) ([]bool, error) {
	return s.Store.(sdk.Deferrer).HasDeferred(ctx, keys)
}

func (c *flawedConsumer) SaveAttempts(ctx context.Context, attempts []sdk.LeaseAttempts) error {
	for i := range attempts {
		if c.flaw.attempts != nil {
			c.flaw.attempts(&attempts[i].Attempts)
		}
	}
	return c.Consumer.(sdk.DeferringConsumer).SaveAttempts(ctx, attempts)
}

func (c *flawedConsumer) Defer(ctx context.Context, deferrals []sdk.Deferral) error {
	if c.flaw.deferLeased != nil {
		return c.flaw.deferLeased(ctx, c, deferrals)
	}
	for i := range deferrals {
		if c.flaw.wait != nil {
			c.flaw.wait(&deferrals[i].Wait)
		}
		if c.flaw.attempts != nil {
			c.flaw.attempts(&deferrals[i].Attempts)
		}
	}
	return c.Consumer.(sdk.DeferringConsumer).Defer(ctx, deferrals)
}

// deferAsNew takes a record that is deferred again for a new one.
func deferAsNew(ctx context.Context, c *flawedConsumer, deferrals []sdk.Deferral) error {
	d := deferrals[0]
	if err := c.Consumer.Ack(ctx, []sdk.Receipt{d.Receipt}); err != nil {
		return err
	}
	return c.store.AppendDeferred(ctx, []sdk.DeferredRecord{{Record: plainRecord("a").WithAttempts(d.Attempts), Wait: d.Wait}})
}

func dropKey(w *sdk.Wait) { w.Key = "" }

var brokenDeferrers = []brokenStore{
	{"cuts long attempts", "SavedAttemptsStayWithTheRecord", "Properties", flaw{attempts: func(a *string) { *a = (*a)[:min(len(*a), 1<<16)] }}},
	{"overflows a long wait", "ADeferredRecordWaitsAndTheQueueGoesOn", "was lent record", flaw{wait: func(w *sdk.Wait) { w.For *= 3 }}},
	{"rounds a wait down", "ADeferredRecordWaitsAndTheQueueGoesOn", "of its wait", flaw{wait: func(w *sdk.Wait) { w.For = w.For.Truncate(time.Second) }}},
	{"defers without the attempts", "EveryFieldSurvivesADeferral", "Properties", flaw{attempts: func(a *string) { *a = "" }}},
	{"lends the newest due first", "TheLongestDueComesFirst", "was lent", flaw{receive: func(ctx context.Context, c *flawedConsumer, limit int) ([]sdk.Lease, error) {
		leases, err := c.Consumer.Receive(ctx, limit)
		slices.Reverse(leases)
		return leases, err
	}}},
	{"sleeps until the first due time", "AWaitingReceiveGetsWhatBecomesDue", "waited during", flaw{receive: func(ctx context.Context, c *flawedConsumer, limit int) ([]sdk.Lease, error) {
		depth, _ := c.store.Count(ctx)
		select {
		case <-time.After(time.Until(depth.NextDue)):
		case <-ctx.Done():
		}
		return c.Consumer.Receive(ctx, limit)
	}}},
	{"ignores keys", "AKeyHoldsUpOnlyItself", "was lent", flaw{wait: dropKey}},
	{"lends a run with no lane", "ARunKeepsItsKeysOrder", "the lane", flaw{receive: func(ctx context.Context, c *flawedConsumer, limit int) ([]sdk.Lease, error) {
		leases, err := c.Consumer.Receive(ctx, limit)
		for i := range leases {
			leases[i].Lane = ""
		}
		return leases, err
	}}},
	{"lends a run beyond a wait", "ARunKeepsItsKeysOrder", "lent", flaw{wait: func(w *sdk.Wait) { w.For = 0 }}},
	{"defers again at the back", "ARecordThatIsDeferredAgainKeepsItsKeyAndPlace", "HasDeferred", flaw{deferLeased: deferAsNew}},
	{"counts only the queue", "DeferredRecordsAreCountedShownAndFound", "Count", flaw{count: func(d *sdk.Depth) { d.Messages -= d.Deferred }}},
	{"does not say when", "DeferredRecordsAreCountedShownAndFound", "NextDue", flaw{count: func(d *sdk.Depth) { d.NextDue = time.Time{} }}},
	{"lends an operator only the due", "AnOperatorTakesDeferredRecordsDueOrNot", "with a record to lend", flaw{takes: func(t *sdk.Takes) {
		if *t == sdk.TakesDeferred {
			*t = sdk.TakesDue
		}
	}}},
	{"defers beyond the limit", "DeferredRecordsCountAgainstTheLimit", "ErrFull", flaw{config: func(c *sdk.StoreConfig) { c.Params = nil }}},
	{"refuses a Defer when full", "DeferredRecordsCountAgainstTheLimit", "Defer:", flaw{deferLeased: func(context.Context, *flawedConsumer, []sdk.Deferral) error {
		return sdk.ErrFull
	}}},
	{"exports no deferred record", "AnExportKeepsWaitsKeysAndAttempts", "Count", flaw{data: hollowData{}}},
	{"forgets keys", "RandomDeferralsMatchAModel", "", flaw{wait: dropKey}},
}
