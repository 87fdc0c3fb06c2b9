package wasm

import (
	"fmt"
	"syscall"

	"github.com/tetratelabs/wazero/experimental"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/sdk"
)

// memory is an instance's linear memory, and the count of its stack. The former is mapped whole and
// outside the Go heap, so it costs only the pages that are touched, grows without a copy, and is
// returned the moment it is discarded.
type memory struct {
	// claim holds size, and twice stack, since wazero doubles a stack to grow it.
	claim       *budget.Claim
	mapped      []byte
	size, stack int64
	// refused is why the guest did not get the memory that it asked for during this call.
	refused error
}

func outOfMemory(limit int64) error {
	return fmt.Errorf("the module ran out of memory: --wasm-memory is %s", units.Size(limit))
}

// reserve takes the initial bytes at once, since wazero cannot cope with a refusal of those.
func (m *memory) reserve(initial, limit int64) (err error) {
	m.mapped, err = syscall.Mmap(-1, 0, int(limit), syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_ANON|syscall.MAP_PRIVATE|syscall.MAP_NORESERVE)
	if err != nil {
		return fmt.Errorf("reserve the memory that --wasm-memory allows: %w", err)
	}
	m.Reallocate(uint64(initial))
	return m.refused
}

func (m *memory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

func (m *memory) Reallocate(size uint64) []byte {
	if size > uint64(len(m.mapped)) {
		m.refused = outOfMemory(int64(len(m.mapped)))
		return nil
	}
	err := m.claim.Take(int64(size) - m.size)
	if err != nil {
		m.refused = err
		return nil
	}
	m.size = int64(size)
	return m.mapped[:size:size]
}

// growStack grants another stackStep, or else ends the call by a panic, as a host function must.
func (m *memory) growStack() {
	if m.stack >= maxStack {
		abort("ran out of stack: the limit is %s", units.Size(maxStack))
	}
	err := m.claim.Take(2 * stackStep)
	if err != nil {
		m.refused = err
		panic(err)
	}
	m.stack += stackStep
}

// holder is a message that knows what it holds of the account.
type holder interface{ MemoryHeld() int64 }

// shortage is the error of a call whose instance was refused memory as busy. A message that does not fit
// together with a new instance would be tried for ever at no cost, so it is too large instead.
func (m *Module) shortage(refusal budget.LimitError, message sdk.View, isNew bool) error {
	most := m.options.Account.MaxClaim()
	if h, knows := message.(holder); knows && isNew && h.MemoryHeld()+refusal.Needed > most {
		return budget.TooLargef("the message and its Wasm instance need more than %s of memory, which is half of --max-memory", units.Size(most))
	}
	// The message's next try would set these bytes aside for itself, where no instance could get them.
	refusal.Needed = 0
	return &refusal
}

// Free leaves the work to release, since wazero may call it while the guest is still on the stack.
func (m *memory) Free() {}

func (m *memory) release() {
	if m.mapped != nil {
		_ = syscall.Munmap(m.mapped)
		m.mapped = nil
	}
	m.claim.Release()
}
