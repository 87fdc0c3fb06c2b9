package command

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/esb/esb/internal/units"
)

// ballastSize is the least garbage between two collections. A busy server keeps only a few
// megabytes alive, and would collect many times a second. A higher GOGC would cure that too, but
// would multiply the memory that large bodies take. The ballast's own pages are never touched.
const ballastSize = 32 << 20

// memoryLimit returns --max-memory, or 0 if that is not set.
func (s settings) memoryLimit() (int64, error) {
	if s.text(maxMemory) == "" {
		return 0, nil
	}
	size, err := units.ParseSize(s.text(maxMemory))
	if err != nil || size < 1 {
		return 0, s.bad(maxMemory, "write a size above zero, with a unit such as 2GiB")
	}
	return size, nil
}

// tuneCollector fits Go's garbage collector to --max-memory until stop is called, unless the
// environment tunes it. Left alone, it lets garbage double the memory that messages hold.
func tuneCollector(limit int64) (stop func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	ballast := make([]byte, ballastSize)
	stopping := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
		for ticks := time.Tick(time.Second); ; {
			metrics.Read(live)
			inUse := int64(live[0].Value.Uint64() + live[1].Value.Uint64()) //nolint:gosec // bytes of memory
			debug.SetMemoryLimit(softLimit(limit, inUse))
			select {
			case <-ticks:
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
		debug.SetMemoryLimit(math.MaxInt64)
		runtime.KeepAlive(ballast)
	}
}

// softLimit stays above what is in use, which a large configuration can take beyond any fixed limit.
// The collector would then never rest.
func softLimit(limit, inUse int64) int64 {
	return max(limit/4*3+ballastSize, inUse+inUse/4+ballastSize)
}
