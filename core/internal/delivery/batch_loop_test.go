package delivery

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// recordBatches gives the rig a backend that fails any request with the bad message, and returns the requests.
func (r *rig) recordBatches(size int, bad string, failure Failure) func() []string {
	var requests []string
	r.plan.Batch = size
	r.sendBatch = func(attempts []Attempt) *Failure {
		r.mu.Lock()
		defer r.mu.Unlock()
		var ids []string
		for _, a := range attempts {
			ids = append(ids, a.Record.ID)
		}
		requests = append(requests, strings.Join(ids, "+"))
		if slices.Contains(ids, bad) {
			return &failure
		}
		return nil
	}
	return func() []string {
		r.mu.Lock()
		defer r.mu.Unlock()
		return slices.Clone(requests)
	}
}

func TestOnlyTheBadMessageOfABatchIsParked(t *testing.T) {
	for name, c := range map[string]struct {
		failure Failure
		want    string
	}{
		"refused": {Failure{Outcome: sdk.Outcome{Status: 422}, Singly: true}, "[A+B+C A B B C D+E]"},
		"failing": {Failure{Outcome: sdk.Outcome{Status: 500}}, "[A+B+C A+B+C A B C D+E]"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				requests := r.recordBatches(3, "B", c.failure)
				r.decide = schedule(time.Second)
				r.store.add("A B C D E")
				r.start()
				r.pass(time.Minute)
				r.equal("requests", requests(), c.want)
				r.wantSent("B1")
				r.equal("its attempts", r.sent()[0].Record.Failure.Attempts, 2)
				r.equal("delivered", r.Status().Delivered, 4)
			})
		})
	}
}

func TestABatchWaitsToFillForNoLongerThanItMay(t *testing.T) {
	bubble(t, func(r *rig) {
		requests := r.recordBatches(3, "", Failure{})
		r.plan.BatchWait = time.Second
		r.start()
		for _, id := range strings.Fields("A B C D E") {
			r.store.add(id)
			r.pass(300 * time.Millisecond)
		}
		r.equal("after 1.5 s", requests(), "[A+B+C]")
		r.pass(400 * time.Millisecond)
		r.equal("a second after D came", requests(), "[A+B+C D+E]")
	})
}

func TestABatchTakesSeveralMessagesOfOneKeyAndOneTick(t *testing.T) {
	bubble(t, func(r *rig) {
		requests := r.recordBatches(4, "", Failure{})
		r.key, r.plan.Interval = byFirstLetter, time.Minute
		r.store.add("a1 b1 a2 a3 b2 a4")
		r.start()
		r.equal("at the first tick", requests(), "[a1+b1+a2+a3]")
		r.pass(time.Minute)
		r.equal("at the second", requests(), "[a1+b1+a2+a3 b2+a4]")
	})
}

func TestMessagesThatCannotShareARequestNeedATickEach(t *testing.T) {
	bubble(t, func(r *rig) {
		requests := r.recordBatches(100, "", Failure{})
		r.noNeighbours, r.plan.Interval = true, time.Second
		r.store.fill(300)
		r.start()
		r.pass(500 * time.Millisecond)
		r.equal("requests in the first interval", len(requests()), 1)
	})
}

func TestAPauseGivesBackWhatCouldNotJoinTheRequest(t *testing.T) {
	bubble(t, func(r *rig) {
		var n atomic.Int64
		r.plan.Batch, r.noNeighbours = 100, true
		r.sendBatch = func([]Attempt) *Failure { n.Add(1); time.Sleep(time.Second); return nil }
		r.store.fill(300)
		r.start()
		r.must(r.Pause(""))
		r.pass(time.Hour)
		r.equal("requests", n.Load(), 1)
	})
}

func TestABusyBackendGetsNoMoreRequestsForABatch(t *testing.T) {
	bubble(t, func(r *rig) {
		r.deferIn(numbered("m", 100)...)
		var n atomic.Int64
		r.plan.Batch, r.decide = 100, schedule(time.Minute)
		r.sendBatch = func(a []Attempt) *Failure {
			n.Add(1)
			return &Failure{Outcome: sdk.Outcome{Status: 429, RetryAfter: time.Minute}, Singly: len(a) > 1 && mayBeAboutOne(a[0].Decision, 429)}
		}
		r.start()
		r.pass(time.Second)
		r.equal("requests in a second of Retry-After: 60", n.Load(), 1)
	})
}

func TestAMessageThatAlwaysCausesA500LetsItsBatchGo(t *testing.T) {
	bubble(t, func(r *rig) {
		r.deferIn(numbered("m", 100)...)
		r.recordBatches(100, "m50", Failure{Outcome: sdk.Outcome{Status: 500}})
		r.decide = retry(0, sdk.Send("shop").After(time.Minute))
		r.start()
		r.pass(3 * time.Minute)
		r.equal("delivered", r.Status().Delivered, 99)
	})
}

func TestABatchThatFindsItsEndpointDownOpensTheBreakerAndKeepsNoReply(t *testing.T) {
	bubble(t, func(r *rig) {
		store := r.deferIn(numbered("m", 100)...)
		r.plan.Batch, r.decide = 100, schedule(time.Second, time.Second)
		r.sendBatch = func([]Attempt) *Failure {
			return &Failure{Outcome: sdk.Outcome{Status: 503, Reply: []byte("all their bodies")}, Down: true}
		}
		r.start()
		r.pass(time.Minute)
		r.equal("parked", r.Status().Parked, 0)
		stored, err := store.Store.(sdk.Browser).Find(r.t.Context(), "m7")
		r.must(err)
		last := message.AttemptsOf(stored).Last()
		r.equal("its last failure", []any{last.Count, last.Error, len(last.Reply)}, "[1 in a batch of 100: the backend answered 503 0]")
	})
}
