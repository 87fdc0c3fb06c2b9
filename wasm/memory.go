package wasm

import (
	"syscall"

	"github.com/tetratelabs/wazero/experimental"
)

// memory is an instance's linear memory. It is mapped whole and outside the Go heap, so it costs
// only the pages that are touched, grows without a copy, and is returned the moment it is discarded.
type memory struct {
	mapped []byte
	// refused says that the guest asked for more than the limit during this call.
	refused bool
}

func (m *memory) reserve(limit int64) (err error) {
	m.mapped, err = syscall.Mmap(-1, 0, int(limit), syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_ANON|syscall.MAP_PRIVATE|syscall.MAP_NORESERVE)
	return err
}

func (m *memory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

func (m *memory) Reallocate(size uint64) []byte {
	if size > uint64(len(m.mapped)) {
		m.refused = true
		return nil
	}
	return m.mapped[:size:size]
}

// Free leaves the work to release, since wazero may call it while the guest is still on the stack.
func (m *memory) Free() {}

func (m *memory) release() {
	if m.mapped != nil {
		_ = syscall.Munmap(m.mapped)
		m.mapped = nil
	}
}
