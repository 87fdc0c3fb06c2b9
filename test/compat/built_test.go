package compat

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// Each of the release's scaffolds has the name stamp.
const scaffoldsConfig = `<definitions>
  <messageStore name="orders" class="stamp"/>
  <proxy name="Orders"><target><inSequence>
    <class name="stamp"><property name="text" value="seen"/></class>
    <store messageStore="orders"/>
  </inSequence></target></proxy>
  <endpoint name="shop"><address uri="BACKEND/shop"/></endpoint>
  <messageProcessor name="deliver" class="stamp" messageStore="orders" targetEndpoint="shop">
    <parameter name="attempts">20</parameter>
    <parameter name="wait">1ms</parameter>
  </messageProcessor>
</definitions>`

// Users have these files installed, with the release's sdk inside them, and will not build them again.
func TestPluginsBuiltFromTheReleasesScaffoldsRunUnchanged(t *testing.T) {
	need.Tool(t, "to get the release's sdk", "git", "cat-file", "-e", build.Release)
	t.Parallel()
	source := t.TempDir()
	check(t, build.ReleasedSource(source))
	scaffolds := filepath.Join(source, "scaffolds")
	check(t, os.CopyFS(scaffolds, os.DirFS("testdata/release/scaffolds")))
	today, err := build.Plain(t.TempDir(), "cmd/esb")
	check(t, err)

	// They lie in the directory as the release's install left them.
	s := newSite(t, today)
	plugins := filepath.Join(s.Dir, ".esb", "plugins")
	for _, kind := range []string{"store", "processor"} {
		program, err := build.Plain(plugins, filepath.Join(scaffolds, kind), "-buildvcs=false")
		check(t, err)
		check(t, os.Rename(program, filepath.Join(plugins, "esb-"+kind+"-stamp")))
	}
	check(t, build.Wasm(filepath.Join(plugins, "esb-mediator-stamp.wasm"), filepath.Join(scaffolds, "mediator"), "-buildvcs=false"))
	module := filepath.Join(t.TempDir(), "processor.wasm")
	check(t, build.Wasm(module, filepath.Join(scaffolds, "processor"), "-buildvcs=false"))

	// The backend refuses every first attempt, so that the processor has to decide.
	var attempts atomic.Int64
	everySecond := func(w http.ResponseWriter, _ harness.Request) {
		if attempts.Add(1)%2 == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
	check(t, s.backend.Up(everySecond))
	s.write(configFile, scaffoldsConfig)
	s.start()
	s.send("Orders", orders[0])
	s.awaitBodies(orders[:1])

	s.backend.Down()
	s.send("Orders", orders[1])
	s.esb.Kill()
	check(t, s.backend.Up(everySecond))
	s.start()
	s.awaitBodies(orders[:2])

	result, err := s.Run("plugin", "install", module)
	if err != nil || result.Exit != 0 {
		t.Fatalf("install the processor as Wasm: %v, %v", err, result)
	}
	check(t, syscall.Kill(s.esb.PID(), syscall.SIGHUP))
	if !harness.Until(func() bool { return strings.Contains(s.esb.Log(), "msg=reloaded") }) {
		t.Fatal(s.esb.Log())
	}
	for _, o := range orders[2:] {
		s.send("Orders", o)
	}
	s.awaitBodies(orders)
	check(t, s.esb.Stop())
}

// awaitBodies waits until each order has been tried at least twice, in order.
func (s *site) awaitBodies(want []order) {
	s.t.Helper()
	arrived := func() bool {
		all := s.backend.Bodies()
		same := func(body string, o order) bool { return body == o.body }
		return len(all) >= 2*len(want) && slices.EqualFunc(slices.Compact(all), want, same)
	}
	if !harness.Until(arrived) {
		s.t.Fatalf("the backend got %.40q:\n%s", s.backend.Bodies(), s.esb.Log())
	}
	for _, r := range s.backend.Requests() {
		if r.Header.Get("X-Stamp") != "seen" {
			s.t.Fatalf("the mediator's header is missing: %v", r.Header)
		}
	}
}
