package flow

import (
	"cmp"
	"context"
	"errors"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// handOff is a store or a send that is about to be tried.
type handOff struct {
	id string
	// settles is the open debts whose message it carries.
	settles []*debt
	// message is what is stored or sent.
	message *message.Message
}

func (mc *Context) beginHandOff(m *message.Message, to destination) handOff {
	mc.reviewRefusals()
	mc.MarkHeadersSent()
	var h handOff
	if unpaid := mc.run.ledger.stillOpen(mc.owes); len(unpaid) > 0 {
		body := m.Fingerprint()
		h.settles = those(unpaid, func(d *debt) bool { return d.isCarriedBy(body) })
	}
	h.id = mc.handOffID(m, to, h.settles)
	h.message = m
	if mc.isAlert(m) {
		h.message = m.ForAlert()
	}
	return h
}

// isAlert reports whether a fault handler, or a sequence that is told of a failure, is handing off
// something other than the message.
func (mc *Context) isAlert(m *message.Message) bool {
	if mc.handling != nil {
		return !mc.handling.isCarriedBy(m.Fingerprint())
	}
	return mc.run.Reports && !m.Fingerprint().Holds(mc.began[0])
}

func (mc *Context) handOffWorked(h handOff) {
	mc.run.ledger.update(func(a *account) { a.handOffs++ })
	if len(h.settles) > 0 {
		mc.run.ledger.settle(h.settles, handedOff)
	}
}

func (mc *Context) handOffFailed(h handOff, err error, why cause) *Fault {
	f := mc.fail(err, why)
	mc.run.ledger.update(func(*account) {
		f.debt.cause = why
		f.debt.handOffID = h.id
		f.debt.part = mc.part
	})
	return f
}

// Store writes the message to the store that name gives, after running before, which may be nil.
// It returns whether the flow goes on, which it does only once the write is durable.
func (mc *Context) Store(ctx context.Context, name *expr.Expr, before Mediator) (bool, error) {
	store, err := name.Name(mc.Input)
	if err == nil && before != nil {
		// As in Synapse, a drop in this sequence does not prevent storing. A fault ends the flow, handled or not.
		faults := mc.faults
		_, err = mc.Aside(ctx, before)
		if err == nil && mc.faults != faults {
			return false, nil
		}
	}
	h := mc.beginHandOff(mc.Message, destination{store: store})
	if err == nil {
		err = mc.write(ctx, store, h)
	}
	if err != nil {
		return false, mc.handOffFailed(h, err, storeFailed)
	}
	mc.handOffWorked(h)
	return true, nil
}

func (mc *Context) write(ctx context.Context, store string, h handOff) error {
	record, err := mc.recordToWrite(h.message, h.id, "")
	if err != nil {
		return err
	}
	w := Write{Memory: mc.Memory(), Record: record, Request: mc.run.request, Whole: mc.whole, Fetched: mc.fetched}
	w.Origin = mc.run.origin
	w.Memo = &mc.run.memo
	if w.Request != nil {
		w.IDIn = func(first string) string { return mc.idIn(first, h.id) }
	}
	// A sequence that is only told of a failure leaves the message where it is.
	isItself := h.id == mc.run.origin && !mc.run.Reports
	if isItself {
		w.Leaves = mc.run.Store
	}
	if mc.whole != nil {
		w.Part = mc.part.String()
	}
	if mc.handling != nil {
		// A handler may store a notice. The caller's next try must not be taken for a repeat of that.
		w.Part += "/fault"
	}
	first, err := mc.Env.Stores.Store(ctx, store, w)
	if !errors.Is(err, budget.ErrBusy) {
		// A write that has timed out may have been made all the same.
		mc.run.noteEffect()
	}
	if err == nil {
		mc.noteStored(h.id, first)
	}
	if err == nil && isItself && first == "" {
		mc.run.storedAgain.Store(true)
	}
	return err
}

// RecordForBroker returns the message for an endpoint to send to a broker, in a Content-Type that may be empty.
func (mc *Context) RecordForBroker(call Call, contentType string) (*sdk.Record, error) {
	record, err := mc.recordToWrite(mc.Message, call.ID, contentType)
	if err == nil {
		message.RemoveBusinessKey(record)
		message.RemoveTrace(record)
	}
	return record, err
}

func (mc *Context) recordToWrite(m *message.Message, id, contentType string) (*sdk.Record, error) {
	record, err := m.Record(id, contentType)
	if err == nil {
		// The record is copied on its way to the store's plugin.
		err = cmp.Or(mc.Memory().Refusal(), mc.Memory().Take(int64(record.Size())))
	}
	if err != nil {
		return nil, err
	}
	if mc.run.Failure != nil {
		record = message.WithFailure(record, sdk.FailedAttempt, mc.run.Failure)
	}
	if f := mc.run.writes.take(record.Size()); f != nil {
		mc.recordFault(f, storeFailed)
		mc.run.cancel(errAbandoned)
		return nil, f
	}
	// To stop after a write would leave the message half handled.
	mc.run.finishRegardless()
	return record, nil
}

// Send sends a request to an endpoint. That is the message itself, or one that a mediator has made of it.
//
// After a fault, the endpoint's own onError sequence has the first say. If that ends without a
// fault of its own, the reply and the error are both nil, and the flow must not go on.
func (mc *Context) Send(ctx context.Context, to Endpoint, request *message.Message, call Call) (*Reply, error) {
	h := mc.beginHandOff(request, destination{mayAnswer: call.MayAnswer})
	call.ID = h.id
	if mc.handling != nil && len(h.settles) > 0 && !mc.began[0].Empty() {
		call.IDWithoutBody = mc.run.ids.derive(mc.here())
	}
	reply, err := mc.sendAs(ctx, to, h.message, call)
	if err != nil {
		return nil, mc.sendFailed(ctx, h, call, err)
	}
	mc.run.writes.received(len(reply.Body))
	// A look-up may be repeated freely, unless the message has no body and so may be that very request.
	if reply.LookUp && !mc.began[0].Empty() {
		mc.Memory().Favour()
	} else {
		mc.run.noteEffect()
	}
	if !call.Discard {
		mc.fetched = true
		mc.replaceRefusals()
	}
	if !IsSuccess(reply.Status) && !call.Attempt {
		mc.noteRefusal(h, request, reply)
		return reply, nil
	}
	if reply.WithoutBody || request.Payload.Empty() {
		// A request with no body carries only a message that began with none.
		h.settles = those(h.settles, func(d *debt) bool { return request.Payload.Empty() && d.began[0].Empty() })
	}
	mc.handOffWorked(h)
	return reply, nil
}

func (mc *Context) sendAs(ctx context.Context, to Endpoint, request *message.Message, call Call) (*Reply, error) {
	own := mc.Message
	defer func() { mc.Message = own }()
	mc.Message = request
	return to.Send(ctx, mc, call)
}

func (mc *Context) sendFailed(ctx context.Context, h handOff, call Call, err error) error {
	if cause := context.Cause(ctx); isCutShort(cause) && !AsFault(err).SkipsHandlers {
		err = cause
	}
	why := sendFailed
	if call.Discard {
		why = oneWayFailed
	}
	f := mc.handOffFailed(h, err, why)
	if !f.isShortage() {
		mc.run.noteEffect()
	}
	if f.Reply != nil {
		mc.Memory().Pin(int64(cap(f.Reply.Body)))
	}
	// A processor has a fault sequence of its own, and tries again whatever an endpoint's would do.
	if f.Handler == "" || call.Attempt {
		return f
	}
	return mc.handle(ctx, Named(f.Handler), f)
}

// TakeReply makes a backend's reply the message.
func (mc *Context) TakeReply(r *Reply, call Call) {
	mc.keptCallersID = mc.hasCallersID(mc.Message)
	mc.BecomeReply(r.Status, r.Header, r.Body)
	mc.replyStatus = r.Status
	mc.converted = mc.converted || r.Converted
	if !call.Blocking {
		mc.awaitedReply = true
		mc.callbacks++
	}
}
