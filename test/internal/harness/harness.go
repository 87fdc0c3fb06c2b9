// Package harness runs esb as its users do, as real processes on loopback, for the end-to-end
// tests and the benchmark. It knows esb only by its command line, its log and its admin routes.
//
// Start with [Install.Start] and [NewBackend]. Functions return errors and take no testing.T,
// so that programs can use them too. Looking at other processes needs Linux's /proc.
package harness

import (
	"time"
)

// Patience bounds every wait. It is long because it is only ever used up by a failure.
const Patience = 60 * time.Second

// Until polls done, and reports whether it held within [Patience].
func Until(done func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
