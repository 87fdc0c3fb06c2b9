// Package flow runs a message through sequences, and judges how that ended.
//
// Every flow starts in [Env.Run]. It keeps a ledger: each fault and each refusal by a backend is
// written there as a debt, and only storing, sending, answering or dropping on purpose can settle
// one. At the end, judge turns the ledger into the caller's status or the attempt's result. So
// success never rests on a mediator: one that swallows an error leaves its debt open.
//
// Start with run.go, then read ledger.go and judge.go.
package flow

import (
	"slices"

	"github.com/google/uuid"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
)

// Context is a message and its place in a flow, like Synapse's message context. Each branch of a
// split has its own. One goroutine uses it at a time.
type Context struct {
	expr.Input
	Env *Env
	// Out receives the replies to send. If it is nil, they go to the caller.
	Out Mediator

	run *run
	position
	// owes is the debts that this message can settle: its own, and those of the message that it
	// was split from. Copies share the array, so it is never changed in place.
	owes []*debt
	// heldRefusals are the debts, among those, for the backends' answers that the message holds now.
	heldRefusals []*debt
	// began is the body that the flow began with, and then the one of each split or loop that the message is in.
	began []*message.Fingerprint

	// handling is the fault whose handler is running, or nil.
	handling *debt
	// faults counts the faults that have reached a handler.
	faults int
	// dropped is set once the message has met a drop.
	dropped bool

	// replyStatus is the status of the last reply that became the message, or 0.
	replyStatus int
	// callbacks counts the non-blocking calls, after each of which Synapse would have resumed this
	// branch from a callback. awaitedReply says that there has been one since the last fault.
	callbacks    int
	awaitedReply bool
	// fetched is set once any backend's reply has been read.
	fetched bool
	// keptCallersID is set if the message had its caller's ESB-Message-Id until a reply replaced its headers.
	keptCallersID bool
	// converted is set once an endpoint's format has changed the kind of the request.
	converted bool
}

// position is where a message is in its flow.
type position struct {
	// step is the one that is running, and calls are those that led to its sequence.
	step  *Step
	calls *caller
	// part tells the branches of splits and the elements of loops apart. It is zero outside any.
	part uuid.UUID
	// whole is the message at the outermost of those.
	whole *message.Message
	// afterReply is set in the sequence that the reply to a send goes to, and onWayOut if that is the out sequence.
	afterReply, onWayOut bool
	// inFaultSequence is set inside the sequence named "fault", whose drop excuses nothing.
	inFaultSequence bool

	depth    int
	rest     remainders
	handlers *handlers
	member   *membership
	// splits are those that the message has started, and waits for at its end.
	splits []*split
}

// With returns a context at the same place for another message, which is not the flow's own: a
// part of it, or a copy to change before it is sent.
func (mc *Context) With(m *message.Message) *Context {
	c := *mc
	c.Message = m
	m.ChargeTo(mc.Memory())
	c.rest = mc.rest.forCopy()
	c.splits = nil
	return &c
}

// Copy is With for a copy of the message.
func (mc *Context) Copy() *Context { return mc.With(mc.Message.Copy()) }

// Attempt counts a processor's attempts from 1. It is 0 for a message that comes from no store or broker.
func (mc *Context) Attempt() int { return mc.run.Attempt }

// CallerWaits reports whether anybody waits for the flow's answer.
func (mc *Context) CallerWaits() bool { return mc.run.Origin == FromCaller }

// appended returns a longer slice, and leaves the array of the old one to those who share it.
func appended[T any](shared []T, more ...T) []T { return append(slices.Clip(shared), more...) }
