package sdk

import (
	"slices"
	"time"
)

// Action is the kind of a [Decision].
type Action string

// The actions, each made by the function of its name.
const (
	ActionSend       Action = "send"
	ActionInject     Action = "inject"
	ActionMove       Action = "move"
	ActionDrop       Action = "drop"
	ActionDeactivate Action = "deactivate"
)

// Decision is what to do with a message. Make one with [Send], [Inject], [MoveTo], [Drop] or
// [Deactivate], and refine it with its methods.
type Decision struct {
	Action Action
	// Target is the endpoint, sequence or store.
	Target string
	Reason string

	Delay time.Duration
	// Deferred says that the message spends Delay in its store.
	Deferred      bool
	Accepted      []int
	ReplySequence string
	FaultSequence string

	// Exhausted marks the decision of a processor that has run out of attempts, so that one that
	// wraps it can choose another end. esb itself does not read it.
	Exhausted bool
}

// Send delivers the message to an endpoint, and succeeds on a 2xx status. An empty name means the
// endpoint that the message's own target.endpoint property names.
func Send(endpoint string) Decision { return Decision{Action: ActionSend, Target: endpoint} }

// Inject runs a sequence on the message, and succeeds if it ends without an unhandled fault.
func Inject(sequence string) Decision { return Decision{Action: ActionInject, Target: sequence} }

// MoveTo writes the message to another store, with its last failure, and succeeds once that is durable.
func MoveTo(store string) Decision { return Decision{Action: ActionMove, Target: store} }

// Drop discards the message and logs the reason.
func Drop(reason string) Decision { return Decision{Action: ActionDrop, Reason: reason} }

// Deactivate keeps the message and switches the processor off until it is activated.
func Deactivate(reason string) Decision { return Decision{Action: ActionDeactivate, Reason: reason} }

// After waits before the action. The message keeps its place meanwhile, unless it has failed and
// the processor's retry.mode is deferred.
func (d Decision) After(delay time.Duration) Decision {
	d.Delay = delay
	return d
}

// Defer is After in any retry.mode: the message waits in its store, holding no worker and no
// memory, and those behind it go on. With an ordering.key, those with its key wait too.
func (d Decision) Defer(delay time.Duration) Decision {
	d.Delay = delay
	d.Deferred = true
	return d
}

// Accept makes more statuses count as delivered.
func (d Decision) Accept(statuses ...int) Decision {
	d.Accepted = slices.Concat(d.Accepted, statuses)
	return d
}

// OnReply runs a sequence on the reply to a delivered two-way message. If that faults, the reply
// is parked in "<processor name>.replies", and the message is not sent again.
func (d Decision) OnReply(sequence string) Decision {
	d.ReplySequence = sequence
	return d
}

// OnFault runs a sequence, on a copy of the message, if the action fails. The action has failed
// whatever the sequence does.
func (d Decision) OnFault(sequence string) Decision {
	d.FaultSequence = sequence
	return d
}
