package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

func TestUpgradesThatHangLoseNothing(t *testing.T) {
	need.Slow(t, "is a long crash run")
	t.Parallel()
	// They mostly wait, so they run at once whatever -parallel says.
	var runs sync.WaitGroup
	for _, f := range hangs {
		runs.Go(func() {
			t.Run(f.name, func(t *testing.T) {
				report, err := crash(t, plainLanes, "-seed=9", "-faults=1", "-clients=2", "-only", f.name)
				if err != nil || !strings.Contains(report, "| "+f.name+" | 1 |") || !strings.HasSuffix(report, " 0 exits, 0 lost\n") {
					t.Errorf("%v\n%s", err, report)
				}
			})
		})
	}
	runs.Wait()
}

func TestAnExitAfterARefusedUpgradeIsCaught(t *testing.T) {
	program := mutant(t, "cmd/esb", build.Edit{File: "core/reload.go", Old: "r.reloadFailed.Store(err != nil)", New: "if err != nil { r.fail(err) }"})
	report, err := crash(t, "-esb", program, "-dir", t.TempDir(), plainLanes, "-seed=9", "-faults=1", "-clients=2", "-only=upgrade to a store that crashes as it opens")
	if !strings.Contains(fmt.Sprint(err), "1 exits of esb, first at fault 1") || !strings.Contains(report, " 1 exits, ") {
		t.Errorf("no exit is reported: %v\n%s", err, report)
	}
}

func TestALongRunHasEachHangTwiceAndTheDefaultRunNone(t *testing.T) {
	for count, want := range map[int]int{50: 0, 300: 2} {
		r := newRig(settings{store: "badger", faults: count}, "")
		plan, err := r.plan()
		check(t, err)
		for _, hang := range hangs {
			met := slices.DeleteFunc(slices.Clone(plan), func(f fault) bool { return f.name != hang.name })
			if len(met) != want {
				t.Errorf("%d faults have %q %d times, want %d", count, hang.name, len(met), want)
			}
		}
	}
}
