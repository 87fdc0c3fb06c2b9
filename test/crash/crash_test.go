package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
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

// programs holds what is built once for all tests.
var programs string

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "esb-crash-programs-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(programs)
	m.Run()
}

var builds sync.Map

func built(t *testing.T, pkg string) string {
	t.Helper()
	// A folder for each, since esb looks for plugins beside itself.
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build.Plain(filepath.Join(programs, pkg), pkg) }))
	program, err := once.(func() (string, error))()
	check(t, err)
	return program
}

// plainLanes are enough for a test that is about neither deferring nor batches.
const plainLanes = "-lanes=ordered,parallel"

func crash(t *testing.T, args ...string) (report string, err error) {
	t.Helper()
	s, err := parse(append(args, "-timeout=10m"))
	check(t, err)
	if s.program == "" {
		s.program = built(t, "cmd/esb")
	}
	if kind := stores[s.store]; s.plugin == "" && !kind.bundled() {
		s.plugin = built(t, "cmd/esb-store-"+kind.class)
	}
	var out strings.Builder
	err = run(t.Context(), s, &out, io.Discard)
	if errors.Is(err, launch.ErrUnavailable) {
		need.Missing(t, err.Error())
	}
	return out.String(), err
}

func TestEveryStoreLosesNothingToEachFault(t *testing.T) {
	need.Slow(t, "is a long crash run")
	t.Parallel()
	for store := range stores {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			deck, err := (&rig{settings: settings{store: store}}).deck()
			check(t, err)
			args := []string{"-store", store, "-clients=8", "-seed=9"}
			if !stores[store].bundled() {
				args = append(args, "-lanes=ordered,parallel,combined")
			}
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
			if strings.Contains(report, "\n0 batches") || strings.Contains(report, " 0 messages were deferred") {
				t.Errorf("the faults met no batches, or nothing deferred:\n%s", report)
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
			File: "core/internal/delivery/receive.go", Old: "c.consumers[r.From].Receive(ctx, r.Limit)",
			New: "c.consumers[r.From].Receive(ctx, r.Limit); early := []sdk.Receipt{}; for _, l := range leases { early = append(early, l.Receipt) }; _ = c.consumers[r.From].Ack(ctx, early); time.Sleep(100 * time.Millisecond)",
		},
		{File: "core/internal/delivery/write.go", Old: "consumer.Ack(c.writes, receipts)", New: "func(sdk.Consumer) error { return nil }(consumer)"},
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

// mutant builds a program with a planted fault, in the slow tier, and lets its test run in parallel.
func mutant(t *testing.T, pkg string, edits ...build.Edit) string {
	t.Helper()
	// The quick tier gets this far, so it notices an edit that no longer fits the source.
	edited, err := build.Overlay(t.TempDir(), edits...)
	check(t, err)
	need.Slow(t, "is a long crash run")
	t.Parallel()
	program, err := build.Plain(t.TempDir(), pkg, "-overlay", edited)
	check(t, err)
	return program
}

func TestABrokenPromiseIsCaught(t *testing.T) {
	t.Parallel()
	for name, c := range mutants {
		t.Run(name, func(t *testing.T) {
			program := mutant(t, "cmd/esb", c.edits...)
			report, err := crash(t, "-esb", program, "-dir", t.TempDir(), plainLanes, "-seed=9", "-faults=4", "-clients=8", "-only="+c.fault, "-patience=5s")
			if text := fmt.Sprint(err); !strings.Contains(text, " lost, first ") || !strings.Contains(text, "-seed 9") {
				t.Errorf("no loss is reported with its seed: %v\n%s", err, report)
			}
		})
	}
}
