package flow

import (
	"cmp"
	"net/http"

	"github.com/esb/esb/internal/budget"
)

// Outcome is how a flow ended.
type Outcome struct {
	// Fault is why the flow failed, or nil if it did not.
	Fault *Fault
	// Status is what a caller gets, and Answer the response that goes with it, if there is one. A
	// flow that failed may have one too: its fault handler's.
	Status int
	Answer *Answer
	// Dropped is why the message may leave its store though it was not handed off, or "".
	Dropped string
	// StoredAgain says that the flow has put its message in a store, under the same ID.
	StoredAgain bool
	// RolledBack says that the flow has asked a broker for its message again.
	RolledBack bool
	// ID is the one by which a caller finds the message.
	ID string
	// Shortage is set if the fault is a lack of esb's own resources.
	Shortage *Shortage

	memory   *budget.Claim
	excerpts []*excerpt
}

// Release gives back the flow's memory, some of which the answer and the fault may hold.
func (o Outcome) Release() { o.memory.Release() }

// judge is the one place that says whether a flow has succeeded.
func judge(a account) Outcome {
	var outcome Outcome
	switch unpaid := a.worst(a.isUnanswered); {
	case unpaid != nil:
		outcome = Outcome{Fault: unpaid.fault, Status: cmp.Or(unpaid.chosenError(), unpaid.fault.Status())}
	case a.unfinished != 0:
		fault := Faultf(CodeGeneral, "the flow ended before %d of its branches had", a.unfinished)
		outcome = Outcome{Fault: fault, Status: fault.Status()}
	case !a.callerWaits:
		outcome = Outcome{Dropped: a.dropReason()}
	case a.response != nil:
		outcome = a.judgeResponse()
	default:
		outcome = a.judgeSilence()
	}
	outcome.RolledBack = a.rolledBack
	outcome.excerpts = a.excerpts
	if outcome.Fault != nil {
		outcome.Shortage = ShortageOf(outcome.Fault)
	}
	return outcome
}

// worst returns the open debt to report, of those that pass a test, or nil. That is the first, unless
// another is worth trying again: a shortage, or a failed store if a caller waits.
func (a account) worst(counts func(*debt) bool) *debt {
	var first, failedStore *debt
	for _, d := range a.debts {
		if !d.isOpen() || !counts(d) {
			continue
		}
		if d.fault.isShortage() {
			return d
		}
		if a.callerWaits && d.cause == storeFailed {
			failedStore = cmp.Or(failedStore, d)
		}
		first = cmp.Or(first, d)
	}
	return cmp.Or(failedStore, first)
}

// isUnanswered reports whether no answer to a caller speaks for a debt.
func (a account) isUnanswered(d *debt) bool {
	if !d.answered {
		return true
	}
	// A 202 promises that the message is safe, and after a failed store it is nowhere.
	return d.cause == storeFailed && a.response.statusChosen && a.response.Status == http.StatusAccepted
}

// judgeResponse corrects the status of a fault handler that answers without having taken care of
// the message, and without saying which status it means.
func (a account) judgeResponse() Outcome {
	answer := a.response.Answer
	passesForSuccess := answer.Status == http.StatusAccepted || a.response.echoes && IsSuccess(answer.Status)
	hidden := a.worst(func(d *debt) bool {
		return d.cause == storeFailed || d.cause == oneWayFailed || d.cause != refused && passesForSuccess
	})
	if hidden == nil || a.response.statusChosen {
		return Outcome{Status: answer.Status, Answer: &answer}
	}
	answer.Status = hidden.fault.Status()
	return Outcome{Fault: hidden.fault, Status: answer.Status, Answer: &answer}
}

// judgeSilence is for a caller whom nothing has answered.
func (a account) judgeSilence() Outcome {
	for _, d := range a.debts {
		if d.settled == givenUp && d.chosenError() != 0 {
			return Outcome{Fault: d.fault, Status: d.chosenError()}
		}
	}
	return Outcome{Status: http.StatusAccepted}
}

// dropReason says why a message for which nobody waits counts as dropped, or is "" if it was handed off.
func (a account) dropReason() string {
	for _, d := range a.debts {
		if d.settled == givenUp {
			return "the flow set ESB_HANDLED after: " + d.fault.Error()
		}
	}
	// After a hand-off, a drop only means "stop here".
	if a.dropped && a.handOffs == 0 {
		return "the flow met a drop"
	}
	return ""
}

// chosenError is the status that the fault's handler set, if that tells of a failure, or else 0.
func (d *debt) chosenError() int {
	if d.chosenStatus >= http.StatusBadRequest && d.chosenStatus <= maxStatus {
		return d.chosenStatus
	}
	return 0
}
