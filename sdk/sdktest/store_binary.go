package sdktest

import "testing"

// TestStoreBinary runs the suite of [TestStore] on a built plugin, which it starts and calls as
// esb does. It cannot see goroutines that leak inside that process, so run both.
func TestStoreBinary(t *testing.T, path string, opts StoreOptions) {
	t.Helper()
	TestStore(t, Open(t, path), opts)
}
