package message

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// This file is the stored form of a message's failed attempts, which [sdk.Record.Attempts] holds.

const (
	attemptsVersion = 1
	// maxHistory is the first attempt and the latest twenty.
	maxHistory = 21
	// maxHistoryError keeps a whole history small enough for a broker's header.
	maxHistoryError = 300

	// ReplyStart is how much of a refusal's body is kept with a parked message.
	ReplyStart = 1024
)

// Attempts is what has become of a message in one store. The zero value is a message that has not
// failed. A copy is independent of the original.
type Attempts struct {
	// History is what an operator is shown, oldest first. A parked message keeps only this and Unanswered.
	History []FailedAttempt `json:"history,omitempty"`
	// Unanswered says that an attempt ended with no answer, so the backend may have the message.
	Unanswered bool `json:"unanswered,omitempty"`
	// Actions has an entry for each kind of action that has failed. The one that failed last is last.
	Actions []FailedAction `json:"actions,omitempty"`
	// Activation names the processor's activation in which the last failure came, by its time.
	Activation time.Time `json:"activation,omitzero"`
	// Decision is what the processor made of the last failure, if it has been asked, and Wait the wait before that.
	Decision *sdk.Decision `json:"decision,omitempty"`
	Wait     Wait          `json:"wait,omitzero"`
	// Settings tells the parameters under which those two were chosen from others.
	Settings string `json:"settings,omitempty"`
}

// FailedAttempt is one line of a message's history.
type FailedAttempt struct {
	At     time.Time `json:"at"`
	Status int       `json:"status,omitempty"`
	Error  string    `json:"error"`
}

// FailedAction is how often one kind of action has failed, and how it did so last. It holds the whole
// [sdk.Outcome] until the processor has decided on it.
type FailedAction struct {
	Action     sdk.Action      `json:"action"`
	Count      int             `json:"count"`
	At         time.Time       `json:"at"`
	Code       sdk.FailureCode `json:"code"`
	Status     int             `json:"status,omitempty"`
	Error      string          `json:"error"`
	RetryAfter time.Duration   `json:"retryAfter,omitempty"`
	Reply      []byte          `json:"reply,omitempty"`
	Header     sdk.Headers     `json:"header,omitempty"`
}

// Wait is a wait between attempts.
type Wait struct {
	Until time.Time `json:"until"`
	// For bounds what is left of it, whatever the clock says.
	For time.Duration `json:"for"`
	// Deferred says that the store measures it.
	Deferred bool `json:"deferred,omitempty"`
}

type storedAttempts struct {
	Version int `json:"version"`
	Attempts
}

// AttemptsOf returns a record's attempts. Any that cannot be read count as none, which costs the
// message nothing.
func AttemptsOf(r *sdk.Record) Attempts {
	text := r.Attempts()
	if text == "" {
		return Attempts{}
	}
	var stored storedAttempts
	err := json.Unmarshal([]byte(text), &stored)
	if err != nil || stored.Version != attemptsVersion {
		return Attempts{}
	}
	return stored.Attempts
}

// Encode returns the text for [sdk.Record.WithAttempts], which is "" for the zero value.
func (a Attempts) Encode() string {
	if len(a.History) == 0 && len(a.Actions) == 0 && a.Wait.Until.IsZero() && !a.Unanswered {
		return ""
	}
	// Only a year beyond 9999 cannot be encoded, and no wait is that long.
	text, _ := json.Marshal(storedAttempts{attemptsVersion, a})
	return string(text)
}

// EncodeHistory is Encode with no count, no decision and no wait.
func (a Attempts) EncodeHistory() string {
	return Attempts{History: a.History, Unanswered: a.Unanswered}.Encode()
}

// With returns the attempts after one more failure, and with no decision.
func (a Attempts) With(at time.Time, o sdk.Outcome) Attempts {
	at = at.UTC()
	latest := FailedAction{
		Action: o.Action, Count: a.Of(o.Action).Count + 1, At: at,
		Code: o.Code, Status: o.Status, Error: o.Error, RetryAfter: o.RetryAfter, Reply: o.Reply, Header: o.Header,
	}
	others := slices.DeleteFunc(slices.Clone(a.Actions), func(f FailedAction) bool { return f.Action == o.Action })
	next := Attempts{History: a.History, Unanswered: a.Unanswered, Actions: append(others, latest)}
	if o.Action == sdk.ActionMove && a.Tries() > 0 {
		return next // It was being parked, which is no attempt to deliver it.
	}

	line := FailedAttempt{At: at, Status: o.Status, Error: credential.Shorten(o.Error, maxHistoryError)}
	next.History = append(slices.Clone(a.History), line)
	if len(next.History) > maxHistory {
		next.History = slices.Delete(next.History, 1, 2)
	}
	return next
}

// Decided returns the attempts with a decision, and with at most keep bytes of the reply that led to it.
// A million deferred messages must not hold a backend's error page each.
func (a Attempts) Decided(d sdk.Decision, settings string, keep int) Attempts {
	d.Reason = credential.MaskSecrets(d.Reason)
	a.Decision = &d
	a.Settings = settings
	if reply := a.Last().Reply; len(reply) > keep {
		a.Actions = slices.Clone(a.Actions)
		a.Actions[len(a.Actions)-1].Reply = slices.Clone(reply[:keep])
	}
	return a
}

// Of returns the failures of one kind of action, or the zero value.
func (a Attempts) Of(action sdk.Action) FailedAction {
	for _, f := range a.Actions {
		if f.Action == action {
			return f
		}
	}
	return FailedAction{}
}

// Tries counts the failed sends and injects.
func (a Attempts) Tries() int { return a.Of(sdk.ActionSend).Count + a.Of(sdk.ActionInject).Count }

// Count is the attempts to deliver, which for a processor that only moves are its moves.
func (a Attempts) Count() int { return cmp.Or(a.Tries(), a.Of(sdk.ActionMove).Count) }

// Failures counts the failed actions of every kind.
func (a Attempts) Failures() int { return a.Tries() + a.Of(sdk.ActionMove).Count }

// Last returns the latest failure, or the zero value.
func (a Attempts) Last() FailedAction {
	if len(a.Actions) == 0 {
		return FailedAction{}
	}
	return a.Actions[len(a.Actions)-1]
}

// LastTry returns the latest failed send or inject, or the zero value.
func (a Attempts) LastTry() FailedAction {
	for _, f := range slices.Backward(a.Actions) {
		if f.Action != sdk.ActionMove {
			return f
		}
	}
	return FailedAction{}
}

// Size is about the memory that the attempts take.
func (a Attempts) Size() (bytes int) {
	const fixed = 64
	for _, h := range a.History {
		bytes += fixed + len(h.Error)
	}
	for _, f := range a.Actions {
		bytes += fixed + len(f.Error) + len(f.Reply)
		for name, values := range f.Header {
			bytes += fixed + len(name) + len(strings.Join(values, ""))
		}
	}
	return bytes
}

// Outcome is the failure as a processor is told it.
func (f FailedAction) Outcome() sdk.Outcome {
	return sdk.Outcome{
		Action: f.Action, Code: f.Code, Status: f.Status, Error: f.Error, RetryAfter: f.RetryAfter, Reply: f.Reply, Header: f.Header,
	}
}

// Story is the failure as a parked message shows it, after so many attempts.
func (f FailedAction) Story(store, processor string, attempts int) *sdk.Failure {
	return &sdk.Failure{
		Store: store, Processor: processor, At: f.At, Attempts: attempts,
		Status: f.Status, Error: f.Error, Reply: f.Reply[:min(len(f.Reply), ReplyStart)],
	}
}
