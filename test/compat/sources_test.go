package compat

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

// testdata/release holds what `esb new` wrote at 9e36574, and that commit's examples. Users' plugins
// began as copies of them.
func TestTheReleasesScaffoldsAndExamplesWorkWithTodaysSDK(t *testing.T) {
	need.Slow(t, "builds and tests many programs")
	t.Parallel()
	check(t, build.WatchSources())
	module := t.TempDir()
	check(t, build.CopyOutside(module, "testdata/release"))
	guests := []string{"scaffolds/mediator", "scaffolds/processor", "examples/failed-queue", "examples/mask", "examples/sign"}

	tests := exec.CommandContext(t.Context(), "go", "test", "./...")
	tests.Dir = module
	tests.Env = append(tests.Environ(), "GOWORK=off")
	out, err := tests.CombinedOutput()
	passed := strings.Count("\n"+string(out), "\nok ")
	if err != nil || passed != len(guests)+1 {
		t.Errorf("want the tests of the guests and of the store to pass: %v\n%s", err, out)
	}
	for _, guest := range guests {
		check(t, build.Wasm(filepath.Join(t.TempDir(), "guest.wasm"), filepath.Join(module, guest)))
	}
}
