package flow

import (
	"net/http"
	"slices"

	"github.com/esb/esb/core/internal/message"
)

// ReplyStart is how much of a refusal's body is kept with a parked message.
const ReplyStart = message.ReplyStart

// noteRefusal opens a debt for a reply other than 2xx. No handler runs for it, since a handler
// would store the reply and take it for the request.
func (mc *Context) noteRefusal(h handOff, request *message.Message, reply *Reply) {
	f := Faultf(reply.Status, "a backend answered %d %s, and the flow did not deal with that", reply.Status, http.StatusText(reply.Status))
	f.Reply = reply.start()
	f.Reply.Header = reply.Header.Clone() // the message is about to own the reply's
	f.debt = &debt{cause: refused, fault: f, began: mc.began}
	// Any request but a look-up may stand for the message, and so may a look-up if the message has no body.
	if !reply.LookUp || mc.began[0].Empty() {
		f.debt.failed = request.Fingerprint()
		mc.keepToEnd(request.Payload.Size())
		f.debt.handOffID, f.debt.part = h.id, mc.part
	}
	mc.addDebt(f.debt, reply)
	mc.recordFault(f, refused)
	mc.heldRefusals = appended(mc.heldRefusals, f.debt)
}

// start returns no more of a reply than a parked message needs. A flow may keep thousands.
func (r *Reply) start() *Reply {
	return &Reply{
		Status: r.Status, Header: r.Header,
		Body:      slices.Clone(r.Body[:min(len(r.Body), ReplyStart)]),
		Shortened: r.Shortened || len(r.Body) > ReplyStart,
	}
}

// reviewRefusals settles the refusals that the message holds if the configuration has dealt with
// them, which it says by changing or removing HTTP_SC.
func (mc *Context) reviewRefusals() {
	if len(mc.heldRefusals) == 0 || !mc.StatusChosen || mc.Status() == gravest(mc.heldRefusals) {
		return
	}
	mc.run.ledger.settle(mc.heldRefusals, waived)
	mc.heldRefusals = nil
}

// replaceRefusals is called when another reply takes the place of the refusals that the message
// holds. A flow that looks something up, and then goes on, has dealt with the answer. But a
// message that was refused is still nowhere, and the later call may be only an alert.
func (mc *Context) replaceRefusals() {
	lookUps := those(mc.heldRefusals, func(d *debt) bool { return d.failed == nil })
	if len(lookUps) > 0 {
		mc.run.ledger.settle(lookUps, waived)
	}
	mc.heldRefusals = nil
}

// holdRefusals makes a message that is joined of parts hold their refusals: the whole is no
// success if a part was none.
func (mc *Context) holdRefusals(refusals []*debt) {
	mc.heldRefusals = refusals
	if len(refusals) > 0 {
		mc.replyStatus = gravest(refusals)
		mc.SetStatus(mc.replyStatus)
	}
}

// gravest returns the first status that is worth trying again, or else the first.
func gravest(refusals []*debt) int {
	for _, d := range refusals {
		if status := d.fault.Code; status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests {
			return status
		}
	}
	return refusals[0].fault.Code
}
