// Package e2e tests esb from the outside: a built binary, its plugin processes, real signals and
// real sockets. Under -race the binary has the race detector too, and a report fails the test.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// binDir holds what is built once for all tests.
var binDir string

func TestMain(m *testing.M) {
	// A host in this process starts the test binary again to run a bundled plugin.
	host.ServeBundled(bundledPlugins...)
	// The tests mostly wait, so more of them than there are CPUs run at once, unless -parallel is given.
	err := flag.Set("test.parallel", fmt.Sprint(max(8, runtime.GOMAXPROCS(0))))
	if err == nil {
		binDir, err = os.MkdirTemp("", "esb-e2e-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binDir)
	defer brokertest.StopShared()
	m.Run()
}

var buildESB = sync.OnceValues(func() (string, error) {
	// A folder of its own, since esb looks for plugins beside itself.
	return build.Program(filepath.Join(binDir, "esb"), "cmd/esb")
})

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func checkout(t *testing.T, path string) string {
	t.Helper()
	root, err := build.Root()
	check(t, err)
	return filepath.Join(root, path)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

// sharedFile reads others' work, which lies beside the checkout and is no part of it.
func sharedFile(t *testing.T, path string) string {
	t.Helper()
	return readFile(t, need.Shared(t, path)[0])
}

func needLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("finding processes needs Linux's /proc")
	}
}

// needTool is [need.Tool] for a test that also needs Linux.
func needTool(t *testing.T, purpose string, probe ...string) {
	t.Helper()
	needLinux(t)
	need.Tool(t, purpose, probe...)
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	if !harness.Until(done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func same(t *testing.T, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s has\n%.400q, want\n%.400q", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// replace fails if there is nothing to replace.
func replace(t *testing.T, text, old, with string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("%q is missing from:\n%s", old, text)
	}
	return strings.ReplaceAll(text, old, with)
}

func numbered(n int) []string {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = fmt.Sprintf("message %04d", i)
	}
	return bodies
}
