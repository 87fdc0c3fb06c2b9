// Package need lets a test say what it needs beyond Go, and decides whether the test runs.
//
// There are two tiers. The quick one is plain `go test ./...`, which needs only Go and runs the same
// tests on every machine. The slow one adds those that call [Slow] or [Tool]:
//
//	ESB_TEST_SLOW=1 go test -timeout 30m ./...
//
// What a test lacks skips it, with the reason. With CI=true it fails instead.
package need

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/test/build"
)

// Slow puts the test in the slow tier. The reason follows "it", as in "runs a broker".
func Slow(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("ESB_TEST_SLOW") != "1" {
		t.Skipf("in the slow tier, since it %s; set ESB_TEST_SLOW=1 to run it", reason)
	}
}

// Tool puts the test in the slow tier, and there runs probe, a command that succeeds only if the
// tool works on this machine. The purpose follows the tool's name, as in "to run the console".
func Tool(t testing.TB, purpose string, probe ...string) {
	t.Helper()
	Slow(t, "needs "+probe[0]+" "+purpose)
	out, err := exec.CommandContext(t.Context(), probe[0], probe[1:]...).CombinedOutput()
	if err != nil {
		Missing(t, fmt.Sprintf("%s is needed %s: %v %s", probe[0], purpose, err, out))
	}
}

// Rust is [Tool] for cargo with the target that [build.RustExample] needs.
func Rust(t testing.TB) {
	t.Helper()
	Tool(t, "to build the Rust example", build.Cargo(), "--version")
	rustc := cmp.Or(os.Getenv("RUSTC"), "rustc")
	libraries, err := exec.CommandContext(t.Context(), rustc, "--print", "target-libdir", "--target", build.RustTarget).Output()
	if err == nil {
		_, err = os.Stat(strings.TrimSpace(string(libraries)))
	}
	if err != nil {
		Missing(t, fmt.Sprintf("Rust's target %s is needed: %v", build.RustTarget, err))
	}
}

// Shared returns the files that match a pattern in ../shared, of which there is at least one. That
// folder holds others' work, so it lies beside the checkout and is no part of it.
func Shared(t testing.TB, pattern string) []string {
	t.Helper()
	root, err := build.Root()
	if err != nil {
		t.Fatal(err)
	}
	pattern = filepath.Join(root, "..", "shared", pattern)
	files, err := filepath.Glob(pattern)
	if err != nil {
		t.Fatal(err)
	}
	if len(files) == 0 {
		Missing(t, "no file matches "+pattern)
	}
	return files
}

// Missing ends a test that lacks something. In CI that is a failure, since nobody reads skips there.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
