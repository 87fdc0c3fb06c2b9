package store_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
)

const (
	itemA    = `{"id":"a"}`
	itemB    = `{"id":"b"}`
	itemC    = `{"id":"c"}`
	changedA = `{"id":"a","n":2}`
)

func TestARepeatGetsTheFirstIDAndIsCountedAsARepeat(t *testing.T) {
	r := newRig(t, byHeader)
	got := []string{r.post("k", itemA), r.post("k", itemA), r.post("k", itemA)}
	if !slices.Equal(got, []string{"", "request-1", "request-1"}) {
		t.Errorf("the first IDs are %q", got)
	}
	if r.Accepted("orders") != 1 || r.Repeats("orders") != 2 {
		t.Errorf("%d accepted and %d repeats", r.Accepted("orders"), r.Repeats("orders"))
	}
	stored := r.holds("orders", itemA)[0]
	if len(stored.Properties) > 0 {
		t.Errorf("the message gained %v", stored.Properties)
	}
	r.holds("orders.failed")
}

func TestEveryPartOfARequestIsStoredOnce(t *testing.T) {
	for name, c := range map[string]struct {
		key   string
		items []string
	}{
		"the request's key":                 {byHeader, []string{itemA, itemB, itemC, itemA, itemA}},
		"keys of their own":                 {byID, []string{itemA, itemB, itemC}},
		"keys of their own, and some alike": {byID, []string{itemA, itemA, changedA, itemB, itemA}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.key)
			for range 5 {
				r.postBatch("k", c.items...)
				r.holds("orders", c.items...)
			}
			r.holds("orders.failed")
		})
	}
}

func TestARetryStoresJustThePartsThatTheFirstTryMissed(t *testing.T) {
	items := []string{itemA, changedA, itemA}
	orders := [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}}
	for _, key := range []string{byHeader, byID} {
		t.Run(key, func(t *testing.T) {
			r := newRig(t, key)
			var want []string
			for _, tried := range [][]int{{0}, {1}, {2}, {0, 1}, {1, 2}, {2, 0}} {
				for _, retried := range orders {
					// Each round has a key of its own, in the header and in the items.
					round := fmt.Sprint(tried, retried)
					var bodies []string
					for _, item := range items {
						bodies = append(bodies, strings.Replace(item, `"a"`, `"`+round+`"`, 1))
					}
					for _, parts := range [][]int{tried, retried} {
						q := r.request(round, batchOf(bodies))
						for _, i := range parts {
							q.store(fmt.Sprint(i), bodies[i])
						}
					}
					want = append(want, bodies...)
				}
			}
			r.holds("orders", want...)
			r.holds("orders.failed")
		})
	}
}

func TestAnItemIsFoundAtAnotherPositionOfAnotherBatch(t *testing.T) {
	// The second expression also gives a key for the whole batch: that of its first item.
	for _, key := range []string{byID, "idempotency.key=(//id)[1]"} {
		t.Run(key, func(t *testing.T) {
			r := newRig(t, key)
			r.postBatch("", itemA)
			r.postBatch("", itemB, itemA, itemC)
			r.postBatch("", itemC)
			r.post("", itemB)
			r.holds("orders", itemA, itemB, itemC)
			r.holds("orders.failed")
			r.postBatch("", itemB, changedA)
			r.holds("orders.failed", changedA)
		})
	}
}

func TestAPollFindsTheItemsOfAnEarlierOneThoughItsRequestIsTheSame(t *testing.T) {
	r := newRig(t, byID)
	for _, items := range [][]string{{itemA, itemB}, {itemB, itemC, itemC}, {itemB, itemC, itemC}} {
		q := r.request("", "poll")
		q.fetched = true
		q.splitAt(batchOf(items))
		q.storeEach(items...)
	}
	r.holds("orders", itemA, itemB, itemC, itemC)
	r.holds("orders.failed")
}

func TestOnlyTheChangedPartOfARepeatIsParked(t *testing.T) {
	for _, key := range []string{byHeader, "idempotency.key=json-eval($.batch)"} {
		t.Run(key, func(t *testing.T) {
			r := newRig(t, key)
			part := func(n int) string { return fmt.Sprintf(`{"batch":"k","n":%d}`, n) }
			r.request("k", part(123)).storeEach(part(1), part(2), part(3))
			r.request("k", part(1991)).storeEach(part(1), part(9), part(9), part(1))
			r.holds("orders", part(1), part(2), part(3), part(1))
			parked := r.holds("orders.failed", part(9), part(9))
			if parked[0].ID == parked[1].ID {
				t.Errorf("a backend would take one part for a repeat of the other: both are %s", parked[0].ID)
			}
		})
	}
}

func TestAFlowThatStoresTwiceStoresBothOnce(t *testing.T) {
	r := newRig(t, byID)
	for range 2 {
		q := r.request("", itemA)
		q.store("", itemA)
		q.store("", changedA)
		q.store("", itemA)
	}
	r.holds("orders", itemA, changedA, itemA)
	r.holds("orders.failed")
}

func TestAWriteAfterAFailedOneDoesNotTakeItsKey(t *testing.T) {
	r := newRig(t, byHeader)
	q := r.request("k", itemA)
	r.intercept = func(string, *sdk.Record, func() error) error { return sdk.ErrFull }
	_, err := q.try("", itemA)
	if !errors.Is(err, sdk.ErrFull) {
		t.Fatalf("got %v", err)
	}
	r.intercept = nil
	q.store("", "notice")
	r.post("k", itemA)
	r.holds("orders", "notice", itemA)
}

func TestAMessageThatWasAcceptedBeforeIsNeverARepeat(t *testing.T) {
	r := newRig(t, byHeader)
	r.post("k", itemA)
	again := r.request("k", itemA).record(itemA)
	_, err := r.Store(t.Context(), "orders", flow.Write{Record: again})
	check(t, err)
	check(t, r.Move(t.Context(), "orders", again))
	// Nor does a key count that came with the record, from a store that kept it.
	for range 2 {
		check(t, r.Move(t.Context(), "orders", again.WithIdempotency("k", nil)))
	}
	r.holds("orders", slices.Repeat([]string{itemA}, 5)...)
}

func TestARepeatWithAnotherBodyIsParked(t *testing.T) {
	r := newRig(t, byHeader)
	r.post("k", itemA)
	for _, body := range []string{changedA, changedA, itemB} {
		first := r.post("k", body)
		if first != "request-1" {
			t.Errorf("the first ID is %q", first)
		}
	}
	r.holds("orders", itemA)
	parked := r.holds("orders.failed", changedA, changedA, itemB)
	if parked[0].ID == "request-1" || parked[0].ID != parked[1].ID || parked[0].ID == parked[2].ID {
		t.Errorf("the IDs are %s, %s and %s; want a new one for each body", parked[0].ID, parked[1].ID, parked[2].ID)
	}
	why := parked[0].Failure
	if message.FailureCode(parked[0]) != sdk.ChangedRepeat || why.Store != "orders" || !strings.Contains(why.Error, "request-1") {
		t.Errorf("parked as %q with %+v", message.FailureCode(parked[0]), why)
	}
	r.wantLines("a repeat with another body is parked", 3)
}

func TestBodiesAreNotComparedIfTheStoreSaysSo(t *testing.T) {
	r := newRig(t, byHeader, "idempotency.compare=false")
	r.post("k", itemA)
	first := r.post("k", changedA)
	if first != "request-1" {
		t.Errorf("the first ID is %q", first)
	}
	r.holds("orders", itemA)
	r.holds("orders.failed")
}

func TestABodyIsTheSameIfTheRequestOrWhatIsStoredIs(t *testing.T) {
	for name, c := range map[string]struct {
		request, stored string
		fetched, parked bool
	}{
		"the flow stamps the time":      {request: "order", stored: "order at 2"},
		"the flow leaves a change out":  {request: "order, resent", stored: "order at 1"},
		"a backend's reply is the same": {request: "order", stored: "order at 1", fetched: true},
		"a backend's reply differs":     {request: "order", stored: "order at 2", fetched: true, parked: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, byHeader)
			r.request("k", "order").store("", "order at 1")
			q := r.request("k", c.request)
			q.fetched = c.fetched
			q.store("", c.stored)
			r.holds("orders", "order at 1")
			if r.Has("orders.failed") != c.parked {
				t.Errorf("parked is %v", !c.parked)
			}
		})
	}
}

func TestRequestsWithNoBodyAreComparedByTheirAddress(t *testing.T) {
	r := newRig(t, byHeader)
	for i, to := range []string{"/order?n=1", "/order?n=1", "/order?n=2"} {
		q := r.request("k", "")
		record := q.record(fmt.Sprint(to, " at ", i))
		record.To = to
		_, err := r.Store(t.Context(), "orders", flow.Write{Record: record, Request: q.flow})
		check(t, err)
	}
	r.holds("orders", "/order?n=1 at 0")
	r.holds("orders.failed", "/order?n=2 at 2")
}

func TestARepeatNeverGoesToTheFailoverStore(t *testing.T) {
	r := newRig(t, byHeader, "max.messages=1", "store.producer.guaranteed.delivery.enable=true", "store.failover.message.store.name=spare")
	r.post("k", itemA)
	r.post("k", itemA)
	r.post("other", itemB)
	r.intercept = func(store string, _ *sdk.Record, write func() error) error {
		if store == "orders.failed" {
			return sdk.ErrFull
		}
		return write()
	}
	_, err := r.request("k", changedA).try("", changedA)
	if !errors.Is(err, sdk.ErrFull) || r.Repeats("orders") != 1 {
		t.Errorf("a changed repeat that cannot be parked got %v, and %d repeats are counted", err, r.Repeats("orders"))
	}
	r.holds("spare", itemB)
}

func TestAKeyWithoutANoteCountsAsSeen(t *testing.T) {
	r := newRig(t, byHeader)
	old := r.request("k", itemA).record(itemA).WithIdempotency("k", nil)
	check(t, r.Get("orders").Append(t.Context(), []*sdk.Record{old})[0])
	first := r.post("k", itemA)
	if first != "" || r.Repeats("orders") != 1 {
		t.Errorf("the first ID is %q, and %d repeats are counted", first, r.Repeats("orders"))
	}
	r.holds("orders", itemA)
	r.holds("orders.failed")
}

func TestARepeatWhoseNoteCannotBeReadIsParked(t *testing.T) {
	r := newRig(t, byHeader)
	r.intercept = func(store string, _ *sdk.Record, write func() error) error {
		if store == "orders" {
			return &sdk.RepeatError{Note: []byte("of a later release")}
		}
		return write()
	}
	r.post("k", itemA)
	r.holds("orders.failed", itemA)
}

func TestAStoreThatAnswersNilToARepeatKeepsEveryPartOnce(t *testing.T) {
	for _, key := range []string{byHeader, byID} {
		t.Run(key, func(t *testing.T) {
			r := newRig(t, key)
			r.intercept = func(_ string, _ *sdk.Record, write func() error) error {
				err := write()
				_, isRepeat := errors.AsType[*sdk.RepeatError](err)
				if isRepeat {
					return nil
				}
				return err
			}
			for range 2 {
				q := r.request("k", batchOf([]string{itemA, changedA}))
				q.store("0", itemA)
				q.store("1", changedA)
			}
			r.holds("orders", itemA, changedA)
		})
	}
}

func TestABrokersLongIDDoesNotOverfillTheNote(t *testing.T) {
	r := newRig(t, byHeader)
	r.intercept = func(_ string, record *sdk.Record, write func() error) error {
		_, _, note := record.CutIdempotency()
		if len(note) > sdk.MaxIdempotencyNote {
			t.Errorf("the note has %d bytes", len(note))
		}
		return write()
	}
	for length := range 2 * sdk.MaxIdempotencyNote {
		q := r.request("k", itemA)
		q.flow.ID = strings.Repeat("x", length)
		q.store("", itemA)
	}
	r.holds("orders", itemA)
}

func TestValidateWarnsOfIdempotencyThatHasNoEffect(t *testing.T) {
	keyed := storeXML("orders", byHeader)
	const keep = `<sequence name="keep"><store messageStore="orders"/></sequence>`
	for name, c := range map[string]struct{ xml, warning string }{
		"a proxy stores":           {keyed + keep + bustest.Proxy(`<sequence key="keep"/>`), ""},
		"an API stores":            {keyed + `<api name="a" context="/a"><resource><inSequence><store messageStore="orders"/></inSequence></resource></api>`, ""},
		"main stores":              {keyed + `<sequence name="main"><store messageStore="orders"/></sequence>`, ""},
		"a message names a store":  {keyed + bustest.Proxy(`<store messageStore="{$trp:Store}"/>`), ""},
		"no request reaches it":    {keyed + keep + storeXML("other") + bustest.Proxy(`<store messageStore="other"/>`), "idempotency.key has no effect"},
		"compare, but with no key": {storeXML("orders", "idempotency.compare=true"), "has no effect without idempotency.key"},
	} {
		set, findings := bustest.Load(c.xml, badger.Plugin())
		if c.warning == "" && (len(findings) > 0 || !set.Parking()["orders.failed"]) {
			t.Errorf("%s: got %v, and the parking stores %v", name, findings, set.Parking())
		}
		if c.warning != "" && (len(findings) != 1 || !strings.Contains(findings[0].Message, c.warning)) {
			t.Errorf("%s: got %v, want %q", name, findings, c.warning)
		}
	}
}

func TestRequestsThatAreStoredWithNoBodyAreComparedByTheirAddress(t *testing.T) {
	r := newRig(t, byHeader)
	for _, to := range []string{"/cancel/1", "/cancel/1", "/cancel/2", "/cancel/3"} {
		q := r.request("k", "")
		record := q.record("")
		record.To = to
		_, err := r.Store(t.Context(), "orders", flow.Write{Record: record, Request: q.flow})
		check(t, err)
	}
	r.holds("orders", "")
	parked := r.holds("orders.failed", "", "")
	if len(parked) != 2 || parked[0].To != "/cancel/2" || parked[1].To != "/cancel/3" || parked[0].ID == parked[1].ID {
		t.Errorf("want /cancel/2 and /cancel/3 parked, each under its own ID: %+v", parked)
	}
}
