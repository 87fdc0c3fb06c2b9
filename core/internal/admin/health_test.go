package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// wantHealth takes the level and the condition, as in "bad full", and some of the detail.
func wantHealth(t *testing.T, name string, got adminapi.Health, want, says string) {
	t.Helper()
	if got.Level+" "+got.Condition != want || !strings.Contains(got.Detail, says) {
		t.Errorf("%s: got %+v, want %s with %q", name, got, want, says)
	}
}

// countedBy is a store whose depth a function gives.
type countedBy func() sdk.Depth

func (f countedBy) Count(context.Context) (sdk.Depth, error) { return f(), nil }

func ordersWith(depth sdk.Depth, has ...sdk.Capability) Store {
	s := Store{Name: "orders", Description: sdk.Description{Capabilities: has}}
	s.Counter = fixedDepth(depth)
	return s
}

func readerOfOrders(status delivery.Status) Processor {
	if status.State == "" {
		status.State = delivery.Active
	}
	return Processor{Name: "p", Class: "mine", Store: "orders", Loop: &lever{status: status}}
}

func TestAStoreIsJudgedByItsRoomAndItsReaders(t *testing.T) {
	two := sdk.Depth{Messages: 2}
	active := []Processor{readerOfOrders(delivery.Status{})}
	paused := []Processor{readerOfOrders(delivery.Status{State: delivery.Paused})}
	with := func(s Store, change func(*Store)) Store {
		change(&s)
		return s
	}
	for name, c := range map[string]struct {
		store      Store
		readers    []Processor
		want, says string
	}{
		"read":                    {ordersWith(two), active, "ok up", ""},
		"empty and unread":        {ordersWith(sdk.Depth{}), nil, "ok up", ""},
		"unread":                  {ordersWith(two, sdk.Durable, sdk.KeepsData), nil, "warn unread", "2 messages"},
		"unread on a broker":      {ordersWith(sdk.Depth{Messages: 400, AtLeast: true}, sdk.Durable), nil, "idle read-elsewhere", "at least 400"},
		"its processor is paused": {ordersWith(two), paused, "idle waiting", ""},
		"full with no write":      {ordersWith(sdk.Depth{Messages: 2, TellsFull: true, Full: "the limit is 2"}), active, "bad full", "limit is 2"},
		"room after a refusal":    {with(ordersWith(sdk.Depth{Messages: 1, TellsFull: true}), func(s *Store) { s.Refusal = sdk.ErrFull }), active, "ok up", ""},
		"refusing":                {with(ordersWith(two), func(s *Store) { s.Refusal = errors.New("no permission") }), active, "bad refusing", "no permission"},
		"parked":                  {with(ordersWith(two), func(s *Store) { s.Parking = true }), nil, "warn parked", "2 messages"},
		"deferred for another":    {with(ordersWith(two), func(s *Store) { s.Name, s.DeferredOf = "orders.deferred", "orders" }), active, "ok up", ""},
		"unconfigured":            {with(ordersWith(two), func(s *Store) { s.Unconfigured = true }), nil, "warn unconfigured", "Nothing delivers"},
		"away":                    {browsable("orders", shelf{err: fmt.Errorf("the broker is %w", sdk.ErrUnavailable)}), active, "bad away", "broker is unavailable"},
		"damaged":                 {browsable("orders", shelf{err: errors.New("a file is damaged")}), active, "bad faulty", "damaged"},
		"its plugin is frozen": {
			with(browsable("orders", shelf{hangs: true}), func(s *Store) { s.PluginTrouble = errors.New("it is frozen") }), active, "bad plugin-away", "frozen",
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			list := decode[[]adminapi.Store](t, ask(serve([]Store{c.store}, c.readers...), "GET /stores"))
			wantHealth(t, name, list[0].Health, c.want, c.says)
		})
	}
}

func TestABrokerIsFullUntilMessagesHaveLeftIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		depth := sdk.Depth{Messages: 10}
		orders := Store{Name: "orders", Refusal: sdk.ErrFull, LastRefused: &store.RefusedWrite{At: time.Now()}}
		orders.Counter = countedBy(func() sdk.Depth { return depth })
		h := serve([]Store{orders}, readerOfOrders(delivery.Status{}))
		time.Sleep(time.Hour)
		wantHealth(t, "as deep", decode[adminapi.Store](t, ask(h, "GET /stores/orders")).Health, "bad full", "60 min ago")
		depth.Messages--
		wantHealth(t, "less deep", decode[adminapi.Store](t, ask(h, "GET /stores/orders")).Health, "ok up", "")
	})
}

func TestAProcessorIsJudgedByTheRealCause(t *testing.T) {
	ago := func(d time.Duration) time.Time { return hour(0).Add(-d) }
	failing := scheduler.Failing{ID: "a", Failures: 2, Error: "503 now"}
	sending := func(d time.Duration) scheduler.Sending {
		return scheduler.Sending{ID: "b", Action: sdk.ActionSend, Since: ago(d)}
	}
	dropped := func(d time.Duration, ongoing bool) delivery.Drops {
		return delivery.Drops{Count: 3, Ongoing: ongoing, At: ago(d), Reason: "attempts ran out", Error: "refused"}
	}
	type status = delivery.Status
	for name, c := range map[string]struct {
		status     status
		trouble    error
		want, says string
	}{
		"an old error and a slow success": {status{InFlight: 1, LastError: "503 once", Sending: sending(5 * time.Second)}, nil, "ok active", ""},
		"a real retry":                    {status{InFlight: 1, Retrying: 1, Failing: failing}, nil, "warn retrying", `"a" has failed 2 times: 503 now`},
		"a backend that hangs":            {status{InFlight: 1, Sending: sending(40 * time.Second)}, nil, "warn slow", `"b" has been under way for 40 s`},
		"paused":                          {status{State: delivery.Paused}, nil, "held paused", ""},
		"paused in a retry":               {status{State: delivery.Paused, InFlight: 1, Retrying: 1, Failing: failing}, nil, "held pausing", "503 now"},
		"paused in an attempt":            {status{State: delivery.Paused, InFlight: 1, Sending: sending(time.Second)}, nil, "held pausing", "under way"},
		"blocked":                         {status{State: delivery.Deactivated, Blocker: "a", Reason: "why"}, nil, "bad blocked", "why"},
		"drops all":                       {status{Delivered: 9, Drops: dropped(time.Hour, true)}, nil, "bad dropping", "last error: refused"},
		"drops some":                      {status{Delivered: 9, Drops: dropped(time.Minute, false)}, nil, "warn dropped", "60 s ago"},
		"dropped some long ago":           {status{Delivered: 9, Drops: dropped(time.Hour, false)}, nil, "ok active", ""},
		"filters":                         {status{Delivered: 9, Drops: delivery.Drops{Count: 1, Ongoing: true, At: ago(0)}}, nil, "ok active", ""},
		"a frozen plugin that is needed":  {status{Retrying: 1, Failing: failing, DecidingSince: ago(time.Second)}, errors.New("it is frozen"), "bad plugin-away", "frozen"},
		"a frozen plugin that is not":     {status{}, errors.New("it is frozen"), "warn plugin-away", "frozen"},
		"a plugin that keeps crashing":    {status{Retrying: 1, DecidingSince: ago(0), DecidingError: "it died"}, nil, "bad plugin-failing", "it died"},
		"a decision that hangs":           {status{Retrying: 1, DecidingSince: ago(9 * time.Second)}, nil, "bad plugin-failing", "waited 9 s"},
		"a store that cannot be used":     {status{StoreAway: true, Waiting: scheduler.Waiting{For: scheduler.ForStore, Detail: "no route"}}, nil, "bad store-away", "No route"},
		"an open breaker":                 {status{Waiting: scheduler.Waiting{For: scheduler.ForEndpoint, Detail: "down"}}, nil, "bad endpoint-down", "down"},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := readerOfOrders(c.status)
			p.PluginTrouble = c.trouble
			got := decode[adminapi.Processor](t, ask(serve([]Store{ordersWith(sdk.Depth{Messages: 1})}, p), "GET /processors/p"))
			wantHealth(t, name, got.Health, c.want, c.says)
			if (got.Sending != nil) != (c.status.Sending.ID != "") {
				t.Errorf("%s: sending %+v", name, got.Sending)
			}
		})
	}
}

func TestAnIdleProcessorWhoseStoreHangsSaysSoInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := readerOfOrders(delivery.Status{})
		p.Deferred = shelf{hangs: true}.Count
		start := time.Now()
		list := decode[[]adminapi.Processor](t, ask(serve([]Store{browsable("orders", shelf{hangs: true})}, p, p), "GET /processors"))
		wantHealth(t, "a store that hangs", list[0].Health, "bad store-away", "did not answer in time")
		if took := time.Since(start); took != countTimeout {
			t.Errorf("the list took %v", took)
		}
	})
}

func TestProcessorsShareTheCountOfTheirStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counts atomic.Int64
		orders := Store{Name: "orders"}
		orders.Counter = countedBy(func() sdk.Depth { return sdk.Depth{Messages: counts.Add(1)} })
		p := readerOfOrders(delivery.Status{})
		h := serve([]Store{orders}, p, p)
		ask(h, "GET /stores")
		ask(h, "GET /processors")
		time.Sleep(countLife)
		ask(h, "GET /processors")
		if counts.Load() != 2 {
			t.Errorf("the store was counted %d times", counts.Load())
		}
	})
}

func TestAProcessorSaysWhichPartitionsOtherNodesRead(t *testing.T) {
	for elsewhere, want := range map[int][2]string{0: {"ok active", ""}, 1: {"ok active", "reads 3 of the store's 4"}, 4: {"idle standby", "Other nodes"}} {
		orders := ordersWith(sdk.Depth{Messages: 7, Partitions: 4, PartitionsElsewhere: elsewhere})
		got := decode[adminapi.Processor](t, ask(serve([]Store{orders}, readerOfOrders(delivery.Status{})), "GET /processors/p"))
		wantHealth(t, fmt.Sprint(elsewhere, " elsewhere"), got.Health, want[0], want[1])
	}
}

func TestAnEmptyStoreHoldsNoBlocker(t *testing.T) {
	p := readerOfOrders(delivery.Status{State: delivery.Deactivated, Since: hour(0), Blocker: "4711", Reason: `message "4711" failed`})
	if got := ask(serve([]Store{ordersWith(sdk.Depth{})}, p), "GET /processors/p").Body.String(); strings.Contains(got, "4711") {
		t.Errorf("got %s", got)
	}
}
