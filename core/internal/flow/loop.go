package flow

import (
	"context"
	"fmt"
	"slices"

	"github.com/esb/esb/core/internal/message"
)

// Loop is a foreach: a sequence that runs on each element of a message in turn.
type Loop struct {
	Total    int
	Sequence Mediator
	// Tolerant is continueLoopOnFailure.
	Tolerant bool
	// Prepare makes an element the message's body, and Collect takes what the sequence has made of it.
	Prepare, Collect func(index int) error
}

// ForEach runs a loop, and returns whether the flow goes on. It leaves the body as it found it, so
// that a fault sequence which stores the message gets all of it.
func (mc *Context) ForEach(ctx context.Context, loop Loop) (bool, error) {
	mc.reviewRefusals()
	name, before := mc.here(), mc.Message.Copy()
	part, whole, began := mc.part, mc.whole, mc.began
	if whole == nil {
		mc.whole = before.Copy()
	}
	// Each element answers for its own debts, which no later element's success may settle.
	inherited := slices.Clip(mc.owes)
	owes := inherited
	// earlier is the refusals from before the loop, until an element's reply replaces them.
	earlier := mc.heldRefusals
	var refusals []*debt
	allHandled := mc.Flag(message.Default, message.Handled)
	// The whole body and each element's result last until the loop's end, outside the message.
	pinned := mc.Memory().Pin(mc.Size())
	defer func() {
		mc.Memory().Unpin(pinned)
		mc.RestoreBody(before)
		mc.part, mc.whole, mc.began = part, whole, began
		mc.owes = owes
		mc.holdRefusals(appended(earlier, refusals...))
	}()
	for i := range loop.Total {
		mc.RestoreBody(before)
		mc.part, mc.began = numbered(name, i), began
		mc.owes, mc.heldRefusals = inherited, earlier
		goOn, err := mc.runElement(ctx, loop, i)
		pinned += mc.Memory().Pin(mc.Payload.Size())
		mc.reviewRefusals()
		own := mc.owes[min(len(inherited), len(mc.owes)):]
		if !allHandled && mc.Flag(message.Default, message.Handled) {
			// An element's ESB_HANDLED speaks for no other, nor for the whole.
			mc.giveUp(func(d *debt) bool { return slices.Contains(own, d) })
			mc.RemoveProperty(message.Default, message.Handled)
		}
		owes = append(owes, mc.run.ledger.stillOpen(own)...)
		// A reply replaces all that are held, so the earlier ones are still first or are gone.
		if len(earlier) > 0 && !slices.Contains(mc.heldRefusals, earlier[0]) {
			earlier = nil
		}
		refusals = append(refusals, mc.heldRefusals[min(len(earlier), len(mc.heldRefusals)):]...)
		if !goOn {
			return false, err
		}
	}
	return true, nil
}

// runElement returns whether the loop goes on.
func (mc *Context) runElement(ctx context.Context, loop Loop, index int) (bool, error) {
	faults, inherited := mc.faults, len(mc.owes)
	goOn, err := mc.Aside(ctx, MediatorFunc(func(ctx context.Context, mc *Context) (bool, error) {
		if err := loop.Prepare(index); err != nil {
			return false, err
		}
		mc.began = appended(mc.began, mc.Fingerprint())
		goOn, err := loop.Sequence.Mediate(ctx, mc)
		if !goOn || err != nil {
			return false, err
		}
		return true, loop.Collect(index)
	}))
	if goOn {
		return true, nil
	}
	own := mc.run.ledger.stillOpen(mc.owes[min(inherited, len(mc.owes)):])
	unpaid := those(own, func(d *debt) bool { return d.cause != refused })
	if err != nil {
		return mc.skipElement(ctx, loop, AsFault(err), unpaid)
	}
	handled, status := mc.faults != faults, mc.run.ledger.status()
	switch {
	case len(unpaid) > 0:
		// A handler has not made up for its fault, and no other handler runs for it.
		return false, nil
	case handled && loop.Tolerant:
		return true, nil
	case handled && status != 0 && !IsSuccess(status), !handled && (status != 0 || mc.dropped):
		return false, nil
	}
	// What was sent, stored or dropped by a handler is one element, and answers for no other.
	return false, fmt.Errorf("the flow ended inside foreach, at element %d of %d", index+1, loop.Total)
}

// skipElement goes on after an element's fault if the loop asks for that. A failed store ends it even so.
func (mc *Context) skipElement(ctx context.Context, loop Loop, f *Fault, unpaid []*debt) (bool, error) {
	unstored := slices.ContainsFunc(unpaid, func(d *debt) bool { return d.cause == storeFailed })
	if !loop.Tolerant || unstored || f.SkipsHandlers || ctx.Err() != nil {
		return false, f
	}
	mc.run.ledger.settle(unpaid, waived)
	mc.noteDrop("foreach leaves an element as it was, and goes on", f)
	return true, nil
}
