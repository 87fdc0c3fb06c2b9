package flow

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// Origin is where a flow's message comes from.
type Origin int

const (
	// FromStore is a message that esb has accepted already.
	FromStore Origin = iota
	// FromSource is a new message for which nobody waits: an inbound endpoint's, or a task's.
	FromSource
	// FromCaller is a request whose caller waits for the answer.
	FromCaller
)

// Start is all that a flow begins with.
type Start struct {
	Origin  Origin
	Message *message.Message
	// Size is the bytes that the message came as.
	Size int
	// Memory is the claim that the message was read under, if any. It is the flow's from now on.
	Memory *budget.Claim
	// Reserve is how much memory to set aside before the first step.
	Reserve int64
	// Favoured says that a backend has acted on the message already, so memory is refused to it last.
	Favoured bool
	// Sequence gets the message, OnFault the faults that no sequence handles, and Out the replies
	// to send. The last two may be nil.
	Sequence, OnFault, Out Mediator

	// Store is the one that the message comes from, if any.
	Store string
	// Attempt counts a processor's attempts from 1.
	Attempt int
	// Failure, if set, is stored with the message: a processor has given up on sending it.
	Failure *sdk.Failure
	// HandOffID, if set, stands for the message's ID in those of its hand-offs.
	HandOffID string
	// Reports says that the sequence is told of a failure, as a fault handler is. What it hands
	// off has the message's own ID only if it is that message.
	Reports bool

	// WholeReplies says that the flow may read a reply, so backends are not asked for the caller's Range.
	WholeReplies bool
	// Caller, if set, ends when the caller hangs up.
	Caller context.Context
	// Early, if set, is offered an answer while other branches may still run. It reports whether
	// the caller has been given it.
	Early func(*Answer) bool
}

// Causes for which a flow is cut short. No fault handler runs after them.
var (
	errAbandoned  = errors.New("the flow has given up its branches")
	errCallerLeft = errors.New("the caller left before anything was stored")
)

// run is what all the branches of a flow share.
type run struct {
	Start
	ledger ledger
	cancel context.CancelCauseFunc
	// request is nil for a message from a store.
	request *Request
	ids     ids
	writes  allowance
	// origin is the ID that the message began with.
	origin string
	memo   sync.Map

	// branchCount is how many branches have been started, and parallel how many have a goroutine now.
	branchCount, parallel atomic.Int64
	// logged counts the lines about single branches and elements.
	logged        atomic.Int64
	answeredEarly atomic.Bool
	// hadEffect is set once a store or a backend may have acted on the message.
	hadEffect atomic.Bool
	// storedAgain is set once the message has been stored under its own ID.
	storedAgain atomic.Bool

	mu sync.Mutex
	// mustFinish is set once the caller's leaving no longer stops the flow.
	mustFinish bool
}

// Run takes a message through a flow, and says how that ended once all its branches have. The
// outcome must be released.
func (e *Env) Run(ctx context.Context, start Start) Outcome {
	m := start.Message
	r := &run{Start: start, origin: m.ID}
	if r.Memory == nil {
		r.Memory = e.Memory.NewClaim()
	}
	if start.Favoured {
		r.Memory.Favour()
	}
	m.ChargeTo(r.Memory)
	// The body that the flow began with stays in memory, whatever replaces it.
	r.Memory.Pin(budget.All)
	_ = r.Memory.Reserve(start.Reserve) // the claim remembers a refusal, which fails the first step
	ctx, r.cancel = context.WithCancelCause(ctx)
	defer r.cancel(nil)
	if start.Caller != nil {
		stopWatching := context.AfterFunc(start.Caller, r.callerLeft)
		defer stopWatching()
	}
	r.ledger.callerWaits = start.Origin == FromCaller
	r.ids.base = cmp.Or(start.HandOffID, m.ID)
	r.ids.callers = m.Header.Get(IDHeader)
	r.writes.received(start.Size)
	if start.Origin != FromStore {
		body, _ := m.Payload.Raw()
		r.request = &Request{ID: m.ID, Body: body}
	}

	mc := &Context{Input: e.Input(m), Env: e, Out: start.Out, run: r}
	mc.began = []*message.Fingerprint{m.Fingerprint()}
	if start.OnFault != nil {
		mc.handlers = &handlers{Mediator: start.OnFault}
	}
	mc.runToEnd(ctx, start.Sequence)

	final := r.ledger.snapshot()
	final.rolledBack = m.RolledBack()
	outcome := judge(final)
	outcome.ID = r.ids.forCaller()
	outcome.StoredAgain = r.storedAgain.Load()
	// A slow caller keeps only what is pinned, such as its answer.
	r.Memory.Give(budget.All)
	outcome.memory = r.Memory
	if outcome.Shortage != nil {
		outcome.Shortage.HadEffect = r.hadEffect.Load()
	}
	if r.answeredEarly.Load() && outcome.Answer == nil {
		e.Counters.FailedAfterAnswer.Add(1)
	}
	mc.logOtherFaults(final, outcome.Fault)
	return outcome
}

// runToEnd runs a flow or a branch with the fault handlers that it has inherited, and waits for
// the branches that it starts.
func (mc *Context) runToEnd(ctx context.Context, start Mediator) {
	defer mc.awaitSplits()
	_, err := mc.perform(ctx, start)
	for h := mc.handlers; err != nil && h != nil; h = h.outer {
		mc.handlers = h.outer
		err = mc.handle(ctx, h.Mediator, err)
	}
	if err == nil {
		mc.conclude()
	}
}

func (r *run) callerLeft() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.mustFinish {
		r.cancel(errCallerLeft)
	}
}

// finishRegardless lets the flow run to its end from now on, whether or not its caller stays.
func (r *run) finishRegardless() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mustFinish = true
}

// maxLogged keeps a flow whose many branches all fail from flooding the log.
const maxLogged = 20

func (r *run) mayLog() bool { return r.logged.Add(1) <= maxLogged }

// logOtherFaults logs the faults that an outcome has no room for. Its own is for the flow's starter to log.
func (mc *Context) logOtherFaults(a account, reported *Fault) {
	for _, d := range a.debts {
		if d.isOpen() && !d.answered && d.fault != reported && !isCutShort(d.fault) && !d.fault.isShortage() && mc.run.mayLog() {
			mc.Env.Logger.Error("the flow had another fault", "id", mc.ID, "at", d.fault.At, "code", d.fault.Code, "error", d.fault.Err)
		}
	}
}

func isCutShort(cause error) bool {
	return errors.Is(cause, errAbandoned) || errors.Is(cause, errCallerLeft)
}
