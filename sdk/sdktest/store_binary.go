package sdktest

import (
	"testing"

	"github.com/esb/esb/plugins"
)

// TestStoreBinary runs the suite of [TestStore] on a built plugin, which it starts and calls as
// esb does. It cannot see goroutines that leak inside that process, so run both.
func TestStoreBinary(t *testing.T, path string, opts StoreOptions) {
	t.Helper()
	p, err := plugins.Open(path, testLogger(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if n := p.Restarts(); n > 0 {
			t.Errorf("the plugin died %d times", n)
		}
		if err := p.Close(); err != nil {
			t.Errorf("close the plugin: %v", err)
		}
	})
	TestStore(t, p.Plugin, opts)
}
