package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const seed = 1

func firstPoison() (m number) {
	for !m.poison(seed) {
		m.n++
	}
	return m
}

// ledgerOf has one client, of which so many messages have been accepted.
func ledgerOf(t *testing.T, names string, onBroker bool, accepted int) *ledger {
	lanes, err := parseLanes(names)
	check(t, err)
	l := newLedger(seed, 1, lanes, onBroker)
	for range accepted {
		_, answered := l.open(0)
		answered(true)
	}
	return l
}

func arrivalOf(n int) arrival {
	m := number{0, n}
	return arrival{body: m.body(seed), header: m.String(), id: fmt.Sprint("id", n)}
}

// deliver tries a message until the backend no longer refuses it.
func deliver(l *ledger, n int) {
	for l.arrive(arrivalOf(n)) == http.StatusInternalServerError {
		time.Sleep(longestRefusal)
	}
}

func TestTheAuditFindsEachKindOfBreach(t *testing.T) {
	poison := firstPoison()
	good := func(l *ledger, n int) { l.arrive(arrivalOf(n)) }
	for want, c := range map[string]struct {
		// first happens before all messages arrive in order, but for the one that is left out.
		first   func(*ledger)
		leftOut int
		parked  []number
	}{
		"":                               {parked: []number{poison}},
		"lost":                           {leftOut: 3, parked: []number{poison}},
		"lost, first " + poison.String(): {},
		"parked without cause":           {parked: []number{poison, {0, 1}}},
		"out of order":                   {first: func(l *ledger) { good(l, 2) }, leftOut: 2, parked: []number{poison}},
		"repeated too often":             {first: func(l *ledger) { good(l, 0) }, parked: []number{poison}},
		"never sent":                     {first: func(l *ledger) { good(l, 1e6) }, parked: []number{poison}},
		"changed, first 0-1":             {first: func(l *ledger) { l.arrive(arrival{body: []byte("0-1\nx"), header: "0-1", id: "id1"}) }, leftOut: 1, parked: []number{poison}},
		"changed, first the":             {first: func(l *ledger) { l.arrive(arrival{body: number{0, 1}.body(seed), id: "id1"}) }, leftOut: 1, parked: []number{poison}},
	} {
		l := ledgerOf(t, "ordered,parallel", false, poison.n+1)
		if c.first != nil {
			c.first(l)
		}
		for n := range poison.n + 1 {
			if n == 0 || n != c.leftOut {
				good(l, n)
			}
		}
		var parked [][]byte
		for _, m := range c.parked {
			parked = append(parked, m.body(seed))
		}
		if r := l.audit(nil, parked); want == "" && r.err() != nil || want != "" && (len(r.findings) != 1 || !strings.HasPrefix(r.err().Error(), "1 "+want)) {
			t.Errorf("found %v, want %q", r.err(), want)
		}
	}
}

func TestOnlyTheMessagesOfOneKeyMustKeepTheirOrder(t *testing.T) {
	for first, want := range map[int]int{1: 0, keysPerClient: 1} {
		synctest.Test(t, func(t *testing.T) {
			l := ledgerOf(t, "keyed", false, keysPerClient+1)
			deliver(l, first)
			for n := range keysPerClient + 1 {
				if n != first {
					deliver(l, n)
				}
			}
			if r := l.audit(nil, nil); len(r.findings) != want || len(r.findings["out of order"]) != want {
				t.Errorf("with message %d first: %v", first, r.err())
			}
		})
	}
}

func TestABatchIsTakenWholeOrNotAtAll(t *testing.T) {
	poison := firstPoison().n
	l := ledgerOf(t, "batched", false, poison+1)
	post := func(numbers ...int) (status, arrived int) {
		var ids, bodies []string
		for _, n := range numbers {
			ids, bodies = append(ids, arrivalOf(n).id), append(bodies, string(wrap(arrivalOf(n).body)))
		}
		header := http.Header{}
		header.Set("ESB-Message-Ids", strings.Join(ids, ", "))
		return l.arrive(arrivalsIn(header, []byte("["+strings.Join(bodies, ",")+"]"))...), l.arrived[0]
	}
	for _, c := range []struct {
		numbers         []int
		status, arrived int
	}{
		{[]int{0, 1}, http.StatusOK, 2},
		{[]int{2, poison}, http.StatusUnprocessableEntity, 2},
		{[]int{poison}, http.StatusUnprocessableEntity, 3},
	} {
		if status, arrived := post(c.numbers...); status != c.status || arrived != c.arrived || len(l.findings) > 0 {
			t.Errorf("%v gets %d, and %d have arrived: %v", c.numbers, status, arrived, l.findings)
		}
	}
	if post(make([]int, l.lanes[0].batch+1)...); l.findings["too large a batch"] == nil {
		t.Errorf("found %v", l.findings)
	}
}

func TestOnABrokerADeferredMessageMayBeRepeatedLongAfterItsCrash(t *testing.T) {
	const bound = 2 * (16 + ackWindow)
	for _, c := range []struct {
		onBroker bool
		repeats  int
		allowed  bool
	}{{true, bound, true}, {true, bound + 1, false}, {false, 1, false}} {
		synctest.Test(t, func(t *testing.T) {
			l := ledgerOf(t, "deferred", c.onBroker, 1)
			l.nextFault()
			for range 1 + c.repeats {
				deliver(l, 0)
			}
			if err := l.audit([]fault{{name: "kill", crashes: 1}}, nil).err(); (err == nil) != c.allowed {
				t.Errorf("%+v: %v", c, err)
			}
		})
	}
}
