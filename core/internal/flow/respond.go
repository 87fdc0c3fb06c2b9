package flow

import (
	"context"
	"fmt"
	"net/http"

	"github.com/esb/esb/core/internal/message"
)

const maxStatus = 599

// Answer is what a caller gets.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// Respond makes the message the caller's answer, unless nobody waits or another came first.
func (mc *Context) Respond() error {
	if status := mc.Text(message.Axis2, message.HTTPStatus); status != "" && (mc.Status() < http.StatusOK || mc.Status() > maxStatus) {
		return fmt.Errorf("HTTP_SC is %q, which is no status from 200 to 599", status)
	}
	if !mc.CallerWaits() {
		return nil
	}
	if mc.awaitedReply && mc.Flag(message.Axis2, message.ForceAccepted) {
		// Synapse has answered 202 by the time that the backend replies.
		return nil
	}
	answer, err := mc.toAnswer()
	if err == nil {
		err = mc.Memory().Refusal()
	}
	if err != nil {
		return err
	}
	mc.reviewRefusals()
	r := &response{Answer: answer, statusChosen: mc.StatusChosen && mc.Status() != 0, echoes: mc.echoes()}
	if mc.run.ledger.respond(r, mc.owes) {
		mc.keepToEnd(int64(cap(answer.Body)))
		mc.answerEarly()
	}
	return nil
}

// echoes reports whether a fault handler's message is still the request: the caller's, or the one
// that could not be sent.
func (mc *Context) echoes() bool {
	d := mc.handling
	if d == nil {
		return false
	}
	body := mc.Fingerprint()
	wasRequest := d.cause != mediatorFailed || mc.replyStatus == 0
	// The body that failed comes first, since it is most often this one, which costs nothing to see.
	return wasRequest && d.failed != nil && body.MayBeSame(d.failed) || body.MayBeSame(mc.began[0])
}

// answerEarly offers the caller the answer that the flow would give if its branches all ended now.
func (mc *Context) answerEarly() {
	if mc.run.Early == nil || mc.run.branchCount.Load() == 0 {
		return
	}
	sofar := mc.run.ledger.snapshot()
	sofar.unfinished = 0
	answer := judge(sofar).Answer
	if answer == nil {
		return
	}
	// A caller who has the answer may hang up at once, so that must not slip in between.
	mc.run.mu.Lock()
	defer mc.run.mu.Unlock()
	if mc.run.Early(answer) {
		mc.run.mustFinish = true
		mc.run.answeredEarly.Store(true)
	}
}

func (mc *Context) toAnswer() (Answer, error) {
	// The caller gets back its own SOAP version, and its own kind of XML if an endpoint changed that.
	var contentType string
	kind := mc.Payload.Kind()
	otherXML := kind != mc.ArrivedAs && kind.IsXML() && mc.ArrivedAs.IsXML()
	if otherXML && mc.Text(message.Axis2, message.MessageType) == "" && (mc.converted || kind.IsSOAP() && mc.ArrivedAs.IsSOAP()) {
		contentType = mc.ArrivedAs.MediaType()
	}
	out, body, err := mc.Outgoing(contentType)
	if err != nil {
		return Answer{}, err
	}
	a := Answer{Status: mc.Status(), Header: make(http.Header, len(out.Header)), Body: body}
	out.WriteAnswerHeaders(a.Header)
	switch {
	case mc.IsFault && mc.Flag(message.Axis2, message.FaultsAs200), a.Status == 0 && !mc.IsFault:
		a.Status = http.StatusOK
	case a.Status == 0:
		a.Status = http.StatusInternalServerError
	}
	if mc.Flag(message.Axis2, message.NoEntityBody) || a.Status == http.StatusNoContent || a.Status == http.StatusNotModified {
		a.Body = nil
	}
	if mc.Method == http.MethodHead && len(a.Body) == 0 {
		a.Header["Content-Length"] = mc.Header["Content-Length"]
	}
	return a, nil
}

// GoesBack reports whether a send with no endpoint is an answer. A reply that was stored is not,
// once the configuration has given it somewhere to go.
func (mc *Context) GoesBack() bool {
	if mc.Text(message.Addressing, "To") == "" {
		return mc.Response || mc.IsFault
	}
	return mc.Response && (mc.CallerWaits() || mc.replyStatus != 0)
}

// Receive takes the reply to a send through a sequence. With nil that is the out sequence, or else
// the reply goes to the caller.
func (mc *Context) Receive(ctx context.Context, sequence Mediator) error {
	if sequence == nil && mc.Out == nil {
		return mc.Respond()
	}
	if sequence == nil {
		sequence = mc.Out
		mc.onWayOut = true
	}
	mc.afterReply = true
	_, err := mc.Aside(ctx, sequence)
	return err
}

// OnWayOut reports whether the out sequence has been entered.
func (mc *Context) OnWayOut() bool { return mc.onWayOut }
