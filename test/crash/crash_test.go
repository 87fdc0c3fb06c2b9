package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func crash(t *testing.T, args ...string) (report string, err error) {
	t.Helper()
	s, err := parse(append(args, "-timeout=10m"))
	check(t, err)
	var out strings.Builder
	err = run(t.Context(), s, &out, io.Discard)
	if errors.Is(err, launch.ErrUnavailable) {
		need.Missing(t, err.Error())
	}
	return out.String(), err
}

func TestEveryStoreLosesNothingToEachFault(t *testing.T) {
	need.Slow(t, "is a long crash run")
	for store := range stores {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			deck, err := (&rig{settings: settings{store: store}}).deck()
			check(t, err)
			args := []string{"-store", store, "-clients=8", "-seed=9"}
			// These meet the other faults with one plain broker.
			var only []fault
			switch {
			case stores[store].cluster:
				only = clusterFaults
			case stores[store].onImage:
				only = brokerCuts
			}
			if only != nil {
				deck = only
			}
			for _, f := range only {
				args = append(args, "-only", f.name)
			}
			report, err := crash(t, append(args, "-faults", fmt.Sprint(len(deck)))...)
			if err != nil || strings.Count(report, "\n| ") != len(deck) || !strings.HasSuffix(report, " 0 lost\n") {
				t.Errorf("%v\n%s", err, report)
			}
		})
	}
}

// mutants are ways to break a promise, each with the fault that must then lose messages.
var mutants = map[string]struct {
	fault string
	edits []build.Edit
}{
	// The pause makes sure that a kill finds messages between the two, however fast the machine.
	"acknowledging before delivery": {"kill esb", []build.Edit{
		{
			File: "core/internal/delivery/fetch.go", Old: "s.consumer.Receive(ctx, limit)",
			New: "s.consumer.Receive(ctx, limit); early := []sdk.Receipt{}; for _, l := range leases { early = append(early, l.Receipt) }; _ = s.consumer.Ack(ctx, early); time.Sleep(100 * time.Millisecond)",
		},
		{File: "core/internal/delivery/ack.go", Old: "s.consumer.Ack(ctx, batch)", New: "error(nil)"},
	}},
	"answering before the write": {"freeze the store, and kill esb", []build.Edit{{
		File: "core/internal/store/write.go", Old: "func (s *Set) Store(",
		New: `func (s *Set) Store(ctx context.Context, name string, w flow.Write) (string, error) {
			go s.storeLater(context.WithoutCancel(ctx), name, w)
			return "", nil
		}
		func (s *Set) storeLater(`,
	}}},
}

// mutant builds an esb with a planted fault, in the slow tier.
func mutant(t *testing.T, edits ...build.Edit) string {
	t.Helper()
	// The quick tier gets this far, so it notices an edit that no longer fits the source.
	edited, err := build.Overlay(t.TempDir(), edits...)
	check(t, err)
	need.Slow(t, "is a long crash run")
	program, err := build.Plain(t.TempDir(), "cmd/esb", "-overlay", edited)
	check(t, err)
	t.Setenv("TMPDIR", t.TempDir()) // for the logs that a failure leaves
	return program
}

func TestABrokenPromiseIsCaught(t *testing.T) {
	for name, c := range mutants {
		t.Run(name, func(t *testing.T) {
			program := mutant(t, c.edits...)
			report, err := crash(t, "-esb", program, "-seed=9", "-faults=4", "-clients=8", "-only="+c.fault, "-patience=5s")
			if text := fmt.Sprint(err); !strings.Contains(text, " lost, first ") || !strings.Contains(text, "-seed 9") {
				t.Errorf("no loss is reported with its seed: %v\n%s", err, report)
			}
		})
	}
}

func TestTheAuditFindsEachKindOfBreach(t *testing.T) {
	const seed = 1
	poison := number{}
	for !poison.poison(seed) {
		poison.n++
	}
	good := func(l *ledger, n int) { l.arrive(number{0, n}.body(seed), number{0, n}.String(), fmt.Sprint("id", n)) }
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
		"changed, first 0-1":             {first: func(l *ledger) { l.arrive([]byte("0-1\nx"), "0-1", "id1") }, leftOut: 1, parked: []number{poison}},
		"changed, first the":             {first: func(l *ledger) { l.arrive(number{0, 1}.body(seed), "", "id1") }, leftOut: 1, parked: []number{poison}},
	} {
		l := newLedger(seed, 1)
		for range poison.n + 1 {
			_, answered := l.open(0)
			answered(true)
		}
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
