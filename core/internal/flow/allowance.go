package flow

import "sync/atomic"

// The limit of one flow's writes to stores and brokers. Each branch of a split stores its own copy
// of the properties, so without one a small request could fill a disk.
const (
	// freeWrite is the part of each write that is not counted: about what its headers take.
	freeWrite = 4 << 10
	// A flow may write baseAllowance, and writeFactor times the bytes of its request and its replies.
	baseAllowance = 64 << 20
	writeFactor   = 32
)

// allowance is how much a flow may still write.
type allowance struct {
	// balance is the bytes that have been earned, less those that have been written.
	balance atomic.Int64
}

func (a *allowance) received(bytes int) { a.balance.Add(writeFactor * int64(bytes)) }

// take counts a write, and returns a fault if that is one too many.
func (a *allowance) take(bytes int) *Fault {
	if a.balance.Add(-int64(max(bytes-freeWrite, 0))) >= -baseAllowance {
		return nil
	}
	f := Faultf(CodeGeneral, "the flow would write more than 64 MiB and %d times what it received; remove large properties before storing each part", writeFactor)
	// A handler would only write more, and once for each branch.
	f.SkipsHandlers = true
	return f
}
