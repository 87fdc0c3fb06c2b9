package core

import (
	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/esb/esb/internal/units"
)

const (
	// Unless --max-memory is set, it is usualMemory, or usualBodies times --max-body if that is more.
	// One message may have half, which is enough to parse and change the largest body.
	usualMemory = 1 << 30
	usualBodies = 32
	// With less than leastBodies times --max-body, the largest body could not even be passed on.
	leastMemory = 16 << 20
	leastBodies = 5
)

// MemoryLimit is MaxMemory, or its default if that is 0.
func (s Settings) MemoryLimit() int64 {
	if s.MaxMemory != 0 {
		return s.MaxMemory
	}
	return defaultMemory(s.MaxBody, machineMemory())
}

// defaultMemory leaves half of the machine to garbage, the plugins' processes and the page cache.
func defaultMemory(maxBody, machine int64) int64 {
	limit := max(usualMemory, usualBodies*maxBody)
	if machine > 0 {
		limit = min(limit, machine/2)
	}
	return max(limit, leastMemory, leastBodies*maxBody)
}

// machineMemory is the memory of the machine or the container, whichever is less, or 0 if neither is known.
func machineMemory() int64 {
	var least int64
	for _, read := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		bytes, err := read()
		known := int64(bytes) //nolint:gosec // one that overflows is no limit, and is passed over
		if err == nil && known > 0 && (least == 0 || known < least) {
			least = known
		}
	}
	return least
}

func (s Settings) checkMemory() error {
	least := max(leastMemory, leastBodies*s.MaxBody)
	if s.MaxMemory != 0 && s.MaxMemory < least {
		return badSetting("--max-memory must be at least %s, and %d times --max-body; raise it to %s, or lower --max-body",
			units.Size(leastMemory), leastBodies, units.Size(least))
	}
	return nil
}
