// Package action carries out a processor's decisions: it sends, injects and moves stored messages,
// and runs the reply, fault and deactivate sequences.
package action

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const (
	paramDeactivateSequence = "message.processor.deactivate.sequence"
	// replyStart is how much of a failed reply is kept with a parked message.
	replyStart = 1024
)

// Actions is delivery.Actions for one processor.
type Actions struct {
	Processor, Store string
	// Params are the core's own parameters of the processor.
	Params sdk.Params
	// Inbound is zero unless the processor is an inbound endpoint.
	Inbound Inbound
	Enter   store.Enter
	Stores  *store.Set
}

// Perform carries out one decision.
func (a *Actions) Perform(ctx context.Context, attempt delivery.Attempt) delivery.Result {
	d := attempt.Decision
	env, leave := a.Enter()
	defer leave()
	exchange := newExchange(env, attempt.Number)
	exchange.Failure = attempt.Failure
	defer exchange.Close()
	var fault *flow.Fault
	var missing error
	switch d.Action {
	case sdk.ActionSend:
		m := exchange.FromRecord(attempt.Record)
		name := cmp.Or(d.Target, m.Text(message.Default, message.TargetEndpoint))
		if name == "" {
			missing = fmt.Errorf("no endpoint: the processor has no targetEndpoint, and the message no %s property", message.TargetEndpoint)
		} else if env.Endpoints[name] == nil {
			missing = fmt.Errorf("no endpoint %q", name)
		} else {
			fault = a.send(ctx, m, endpoint.Named(name), d)
		}
	case sdk.ActionInject:
		if sequence := env.Sequences[d.Target]; sequence == nil {
			missing = fmt.Errorf("no sequence %q", d.Target)
		} else if a.isInbound() {
			fault = a.Inbound.mediate(ctx, stored(exchange, attempt.Record), sequence)
		} else {
			fault = stored(exchange, attempt.Record).Run(ctx, sequence, nil)
		}
	case sdk.ActionMove:
		var err error
		switch {
		case a.isInbound():
			err = a.Stores.Park(ctx, d.Target, a.Store, attempt.Record)
		case a.Stores.Get(d.Target) == nil:
			missing = fmt.Errorf("no message store %q", d.Target)
		default:
			err = a.Stores.Move(ctx, d.Target, attempt.Record)
		}
		if err != nil {
			fault = flow.AsFault(err)
		}
	default:
		missing = fmt.Errorf("no action %q", d.Action)
	}
	switch {
	case missing != nil:
		return delivery.Result{Failure: &delivery.Failure{Outcome: sdk.Outcome{Action: d.Action, Error: missing.Error()}, Stuck: true}}
	case fault == nil:
		return delivery.Result{}
	case d.FaultSequence != "" && ctx.Err() == nil:
		a.runFaultSequence(ctx, stored(exchange, attempt.Record), d.FaultSequence, fault)
	}
	return delivery.Result{Failure: failureOf(d.Action, fault)}
}

func (a *Actions) isInbound() bool { return a.Inbound.Name != "" }

// newExchange starts a flow that nobody waits for. As in Synapse, replies to its sends go to main.
func newExchange(env *flow.Env, attempt int) *flow.Exchange {
	e := &flow.Exchange{Env: env, Attempt: attempt}
	if main := env.Sequences[flow.MainSequence]; main != nil {
		e.Out = main
	}
	return e
}

// stored is a stored message as a sequence sees it.
func stored(e *flow.Exchange, r *sdk.Record) *flow.Context {
	m := e.FromRecord(r)
	setAttempt(m)
	return m
}

func setAttempt(m *flow.Context) {
	m.SetProperty(message.Default, message.AttemptProperty, message.Value{Type: "INTEGER", Text: strconv.Itoa(m.Attempt)})
}

func (a *Actions) send(ctx context.Context, m *flow.Context, to flow.Endpoint, d sdk.Decision) *flow.Fault {
	call := flow.Call{
		Accept:   func(status int) bool { return flow.IsSuccess(status) || slices.Contains(d.Accepted, status) },
		Blocking: true, Attempt: true, Discard: m.OneWay() || d.ReplySequence == "",
	}
	reply, err := to.Send(ctx, m, call)
	if err != nil {
		return flow.AsFault(err)
	}
	if !call.Discard {
		a.runReplySequence(ctx, m, d.ReplySequence, reply, call)
	}
	return nil
}

// runFaultSequence tells the configuration of a failed attempt, which has failed whatever it does.
func (a *Actions) runFaultSequence(ctx context.Context, m *flow.Context, sequence string, fault *flow.Fault) {
	// These are the replies that Synapse shows to the sequence. After any other it sees the request.
	if r := fault.Reply; r != nil && !m.OneWay() && flow.IsBlockingReply(r.Status) {
		m.TakeReply(r, flow.Call{Attempt: true})
	}
	m.RemoveProperty(message.Axis2, message.HTTPStatus)
	m.SetError(fault)
	m.SetText(message.Default, "blocking.sender.error", "true")
	if f := m.Run(ctx, flow.Named(sequence), nil); f != nil {
		a.logFault("fault sequence failed", m, f)
	}
}

// Park keeps a record that could not be read.
func (a *Actions) Park(ctx context.Context, r *sdk.Record) error {
	if a.isInbound() {
		return a.parkUnreadable(ctx, r)
	}
	return a.Stores.Park(ctx, a.Store+store.FailedSuffix, a.Store, r)
}

// Deactivated runs the deactivate sequence, if there is one.
func (a *Actions) Deactivated(ctx context.Context, r *sdk.Record, reason string) {
	sequence := a.Params[paramDeactivateSequence]
	if sequence == "" {
		return
	}
	env, leave := a.Enter()
	defer leave()
	exchange := newExchange(env, 0)
	defer exchange.Close()
	m := exchange.NewMessage()
	if r != nil {
		m = exchange.FromRecord(r)
	}
	m.SetText(message.Default, message.ErrorMessage, reason)
	if f := m.Run(ctx, flow.Named(sequence), nil); f != nil {
		a.logFault("deactivate sequence failed", m, f)
	}
}

func (a *Actions) logFault(what string, m *flow.Context, f *flow.Fault) {
	m.Logger.Error(what, "processor", a.Processor, "id", m.ID, "at", f.At, "code", f.Code, "error", f.Err)
}

func failureOf(action sdk.Action, f *flow.Fault) *delivery.Failure {
	out := &delivery.Failure{Outcome: sdk.Outcome{Action: action, Error: f.Error()}}
	if r := f.Reply; r != nil {
		out.Status, out.RetryAfter = r.Status, retryAfter(r.Header.Get("Retry-After"))
		out.Reply = slices.Clone(r.Body[:min(len(r.Body), replyStart)])
	}
	return out
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
