package flow

import (
	"context"
	"slices"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/logging"
)

// handlers is a stack of fault handlers, which a branch inherits.
type handlers struct {
	Mediator
	outer *handlers
}

// fail records an error, and returns it as a fault.
func (mc *Context) fail(err error, why cause) *Fault {
	f := AsFault(err)
	mc.recordFault(f, why)
	return f
}

// recordFault writes a fault into the ledger, unless it is there already.
func (mc *Context) recordFault(f *Fault, why cause) {
	if mc.step != nil && f.At.IsZero() {
		f.At = mc.step.At
	}
	if f.debt == nil {
		f.SkipsHandlers = f.SkipsHandlers || f.isShortage()
		f.afterReply = mc.fetched
		f.debt = &debt{cause: why, fault: f, began: mc.began}
		mc.addDebt(f.debt, f.Reply)
	}
	if !slices.Contains(mc.owes, f.debt) {
		mc.owes = appended(mc.owes, f.debt)
	}
}

// handle runs a fault handler, and returns the handler's own fault, for the next one. Whether it
// has made up for the first is the ledger's to say. Either way the flow does not resume.
func (mc *Context) handle(ctx context.Context, handler Mediator, err error) error {
	f := mc.fail(err, mediatorFailed)
	if f.SkipsHandlers || isCutShort(context.Cause(ctx)) {
		return f
	}
	mc.reviewRefusals()
	body := mc.Fingerprint()
	if len(mc.heldRefusals) > 0 {
		// The body is a backend's complaint, and to keep that would save nothing.
		body = nil
	}
	mc.run.ledger.update(func(*account) { f.debt.failed = body })
	mc.keepToEnd(mc.Payload.Size())
	SetError(mc.Message, f)
	mc.StatusChosen = false
	// The credentials were set for the way that has failed, and are not for the handler's answer or alert.
	mc.MarkFault()

	outer, earlier := mc.handling, mc.splits
	mc.handling, mc.splits = f.debt, nil
	mc.faults++
	mc.awaitedReply = false
	_, err = mc.Aside(ctx, handler)
	if err == nil {
		mc.conclude()
	}
	mc.awaitSplits()
	mc.handling, mc.splits = outer, earlier
	return err
}

// conclude notes what a flow, a branch or a handler that has come to its end has said through properties.
func (mc *Context) conclude() {
	if len(mc.owes) == 0 {
		return
	}
	mc.reviewRefusals()
	if mc.handling != nil && mc.StatusChosen {
		status := mc.Status()
		mc.run.ledger.update(func(*account) {
			for _, d := range mc.owes {
				d.chosenStatus = status
			}
		})
	}
	if mc.Flag(message.Default, message.Handled) {
		mc.giveUp(func(*debt) bool { return true })
	}
}

// Drop notes that the configuration asked to end the flow. With a caller waiting, that gives up a
// message that has faulted. Elsewhere, and in the sequence "fault", it only means "stop here".
func (mc *Context) Drop() {
	mc.dropped = true
	mc.Stop()
	if mc.CallerWaits() && !mc.inFaultSequence {
		mc.giveUp(func(d *debt) bool { return d.cause != refused })
	}
}

// Stop notes that a plugin has ended the flow. Unlike a drop, that makes up for no fault.
func (mc *Context) Stop() {
	mc.run.ledger.update(func(a *account) { a.dropped = true })
}

// giveUp settles some of the message's debts as dropped on purpose. Nothing excuses a failed store
// while a caller waits, who would take the 202 to mean that the message is safe.
func (mc *Context) giveUp(which func(*debt) bool) {
	excusable := those(mc.owes, func(d *debt) bool {
		return which(d) && (d.cause != storeFailed || !mc.CallerWaits())
	})
	if dropped := mc.run.ledger.settle(excusable, givenUp); len(dropped) > 0 {
		mc.noteDrop("message dropped by a fault sequence", dropped[0].fault)
	}
}

func (mc *Context) noteDrop(what string, f *Fault) {
	mc.Env.Counters.Dropped.Add(1)
	mc.Env.Logger.WarnContext(logging.Unlimited, what, "id", mc.ID, "at", f.At, "code", f.Code, "error", f.Err)
}

// Handling reports whether the message is in a fault handler.
func (mc *Context) Handling() bool { return mc.handling != nil }

// ForgetSuccess removes a 2xx status that came from a backend.
func (mc *Context) ForgetSuccess() {
	if IsSuccess(mc.replyStatus) && mc.Status() == mc.replyStatus && !mc.StatusChosen {
		mc.ForgetStatus()
	}
}
