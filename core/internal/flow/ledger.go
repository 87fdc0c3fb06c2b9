package flow

import (
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/esb/esb/core/internal/message"
)

// cause is what went wrong with a message.
type cause int

const (
	mediatorFailed cause = iota
	storeFailed
	// sendFailed is a send or call that was to bring a reply, and oneWayFailed one that was not.
	sendFailed
	oneWayFailed
	// refused is a reply other than 2xx. It is no fault, so the flow goes on with it.
	refused
)

// settlement is what made up for a debt.
type settlement int

const (
	open settlement = iota
	// handedOff means that a store or a backend has taken the message after all.
	handedOff
	// givenUp means that the configuration has asked to drop it.
	givenUp
	// waived means that the configuration has chosen to go on without: it has overruled a
	// refusal's status, skipped an element of a loop, or let an aggregate time out.
	waived
)

// debt is a message that has failed to get where it was going. A flow that ends with one open has
// failed. Its fields are written under the ledger's mutex, and those up to part no longer change once
// another branch can settle it.
type debt struct {
	cause cause
	fault *Fault
	// began is the body as it arrived, and as each split left it. failed is the one that was refused,
	// or that the fault's handler was given, or nil. Storing or sending any other settles nothing.
	began  []*message.Fingerprint
	failed *message.Fingerprint
	// handOffID is that of the store or send that failed, if one did, and part the branch that tried it.
	handOffID string
	part      uuid.UUID

	settled settlement
	// answered is set if the caller's answer was given with this debt in view.
	answered bool
	// chosenStatus is the HTTP_SC that the fault's handler set, or 0.
	chosenStatus int
}

func (d *debt) isOpen() bool { return d.settled == open }

// isCarriedBy reports whether a body is the debt's message, or holds all of it.
func (d *debt) isCarriedBy(body *message.Fingerprint) bool {
	return d.failed != nil && body.Holds(d.failed) || slices.ContainsFunc(d.began, body.Holds)
}

// response is an answer for the caller, and what the judge must know of how it came about.
type response struct {
	Answer
	// statusChosen says that the configuration has set HTTP_SC since the last fault.
	statusChosen bool
	// echoes says that a fault handler answers with nothing but the request.
	echoes bool
}

// account is what a flow owes, and what has settled it. It is all that [judge] looks at.
type account struct {
	callerWaits bool
	// response is the first one, or nil.
	response *response
	debts    []*debt
	excerpts []*excerpt
	// unfinished counts the branches that a split was to start, and that have not ended.
	unfinished int
	// handOffs counts what stores and backends have taken.
	handOffs int
	// dropped is set if any branch has met a drop.
	dropped bool
	// rolledBack is set if the flow has asked for its message again.
	rolledBack bool
}

// ledger is an account that the branches of a flow write to.
type ledger struct {
	mu sync.Mutex
	account
}

func (l *ledger) update(change func(*account)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.account)
}

// settle settles those of some debts that are open, and returns them.
func (l *ledger) settle(debts []*debt, how settlement) (settled []*debt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range debts {
		if d.isOpen() {
			d.settled = how
			settled = append(settled, d)
		}
	}
	return settled
}

// stillOpen returns those of some debts that are open.
func (l *ledger) stillOpen(debts []*debt) []*debt {
	if len(debts) == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return those(debts, (*debt).isOpen)
}

// respond records a response, unless there is one already. It speaks for the given debts.
func (l *ledger) respond(r *response, debts []*debt) (first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.response != nil {
		return false
	}
	l.response = r
	for _, d := range debts {
		d.answered = true
	}
	return true
}

// status is that of the response, or 0 if there is none.
func (l *ledger) status() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.response == nil {
		return 0
	}
	return l.response.Status
}

// snapshot returns a copy of the account that later entries do not change.
func (l *ledger) snapshot() account {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account
	a.debts = slices.Clone(a.debts)
	for i, d := range a.debts {
		a.debts[i] = new(*d)
	}
	return a
}

// those returns the debts that pass a test, in a slice of their own.
func those(debts []*debt, passes func(*debt) bool) []*debt {
	var chosen []*debt
	for _, d := range debts {
		if passes(d) {
			chosen = append(chosen, d)
		}
	}
	return chosen
}

// unanswered returns those of some debts that are open, and that no answer speaks for.
func (l *ledger) unanswered(debts []*debt) []*debt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return those(debts, func(d *debt) bool { return d.isOpen() && !d.answered })
}

// shrink cuts down the replies of debts whose branch has ended. They are no longer charged to
// its claim, and a flow may have thousands.
func (l *ledger) shrink(debts []*debt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range debts {
		if d.fault.Reply != nil {
			d.fault.Reply = d.fault.Reply.start()
		}
	}
}
