package flow_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

func TestTheRandomFlowsCatchAPlantedFault(t *testing.T) {
	for name, c := range map[string]struct{ file, old, new, complaint string }{
		"an alert takes care of a message": {"handoff.go", "return d.isCarriedBy(body)", "return body != nil", "passed for a success"},
		"a 4xx is no failure":              {"handoff.go", "!IsSuccess(reply.Status) && !call.Attempt", "reply.Status >= 500", "passed for a success"},
		"a drop excuses a failed store":    {"handle.go", "d.cause != storeFailed || !mc.CallerWaits()", "true", "passed for a success"},
		"IDs count the steps before":       {"id.go", "return DeriveID(base, mc.here().String())", "return DeriveID(base, numbered(mc.here(), mc.callbacks).String())", "had the ID"},
		"branches share their IDs":         {"id.go", "uuid.NewSHA1(mc.part, paths)", "uuid.NewSHA1(uuid.Nil, paths)", "two messages have the ID"},
	} {
		t.Run(name, func(t *testing.T) {
			// The quick tier gets this far, so it notices an edit that no longer fits the source.
			overlay, err := build.Overlay(t.TempDir(), build.Edit{File: "core/internal/flow/" + c.file, Old: c.old, New: c.new})
			if err != nil {
				t.Fatal(err)
			}
			need.Slow(t, "compiles the engine again")
			out, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-run", "^TestRandomFlowsKeepThePromises$", ".").CombinedOutput()
			if err == nil || !strings.Contains(string(out), c.complaint) {
				t.Errorf("the test did not say %q: %v\n%.2000s", c.complaint, err, out)
			}
		})
	}
}
