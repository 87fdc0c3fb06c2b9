package delivery

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

// checkedSource gives consumers whose leases are checked by a function.
type checkedSource struct {
	Source
	check func() error
}

type checkedConsumer struct {
	sdk.Consumer
	check func() error
}

func (s checkedSource) Consume(ctx context.Context, config sdk.ConsumerConfig) (sdk.Consumer, error) {
	c, err := s.Source.Consume(ctx, config)
	return checkedConsumer{c, s.check}, err
}

func (c checkedConsumer) CheckLeases(context.Context) error { return c.check() }

func TestANodeThatStoodStillStartsNothingOnLeasesThatItHasLost(t *testing.T) {
	bubble(t, func(r *rig) {
		var lost atomic.Bool
		r.source = checkedSource{r.store, func() error {
			if lost.Load() {
				return errBroken
			}
			return nil
		}}
		r.perform = func(context.Context, Attempt) *Failure {
			time.Sleep(10 * time.Second)
			lost.Store(true)
			return nil
		}
		r.store.add("A B C")
		r.start()
		r.pass(time.Minute)
		r.wantSent("A1")

		r.perform = nil
		lost.Store(false)
		r.pass(time.Minute)
		r.wantSent("A1 B1 C1")
		r.wantStore("", 0)
	})
}

func TestANodeParksNothingOnLeasesThatItHasLost(t *testing.T) {
	bubble(t, func(r *rig) {
		r.source = checkedSource{r.store, func() error { return errBroken }}
		r.store.addLease(sdk.Lease{Record: &sdk.Record{ID: "X"}, Unreadable: errBroken})
		r.start()
		r.pass(time.Minute)
		r.equal("parked", r.Status().Parked, 0)
	})
}

func TestOneCheckServesAllAttemptsForAWhile(t *testing.T) {
	bubble(t, func(r *rig) {
		var checks atomic.Int64
		r.source = checkedSource{r.store, func() error {
			checks.Add(1)
			time.Sleep(time.Millisecond)
			return nil
		}}
		r.params["member.count"] = "4"
		r.store.fill(100)
		r.start()
		r.pass(time.Minute)
		r.wantStore("", 0)
		r.equal("checks", checks.Load(), 1)
	})
}

func TestALateAnswerIsAskedForAgainButASlowBrokerStillDelivers(t *testing.T) {
	bubble(t, func(r *rig) {
		r.source = checkedSource{r.store, func() error {
			time.Sleep(3 * time.Second)
			return nil
		}}
		r.store.add("A")
		r.start()
		r.pass(time.Minute)
		r.wantTimes("6s")
	})
}
