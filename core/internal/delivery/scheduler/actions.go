package scheduler

import (
	"time"

	"github.com/esb/esb/sdk"
)

// Action is a [*Receive], an [*Ask], a [*Perform], a [*Write] or a [*Notice]. Actions may be carried out
// at the same time, and each but the last is answered by an event.
type Action interface{ isAction() }

// Receive asks a consumer for leases, and is answered by [Scheduler.Received]. A pause must cut it short.
type Receive struct {
	From  Origin
	Limit int
	// UntilEmpty asks to be told, by [Scheduler.FoundEmpty], if the store has no more.
	UntilEmpty bool
}

// Ask asks the processor about some messages, and is answered by [Scheduler.Decided]. Where there is
// no answer to be had, the caller ends the scheduler instead.
type Ask struct {
	Messages []*Message

	worker *worker
}

// Perform carries out a decision, and is answered by [Scheduler.Performed].
type Perform struct {
	// Park, unless it is Fit, takes the place of the Decision.
	Park     Unfit
	Decision sdk.Decision
	// Messages has one message, or with Batch those that may share a request.
	Messages []*Message
	Batch    bool

	worker *worker
	// triedBefore is how many of the first Messages had been tried when it began.
	triedBefore int
	route       route
	probe       bool
}

// Result is how a [Perform] ended.
type Result struct {
	// Count is how many of its first messages it was about.
	Count int
	// Cut says that it had no outcome, because the scheduler is being ended. Stuck says that this is
	// for a decision that cannot be carried out.
	Cut, Stuck bool
	// Again says that it had none for lack of esb's own resources, and can now be started again.
	Again bool
	// Failure is nil if the messages may leave their store.
	Failure *sdk.Outcome
	// Unanswered says that the backend may have the messages despite the failure.
	Unanswered bool
	// Down says that the failure was the endpoint's, and Singly that it may have been one message's.
	Down, Singly bool
}

// Write is calls on the store, of which there is one at a time. All the Acks come first, and
// HasDeferred last. The rest go in the order of their fields. It is answered by [Scheduler.Written].
type Write struct {
	To   [OriginCount]Changes
	Keys []string

	saved, deferred [OriginCount][]*Message
	checked         int
}

// OnlyAcks reports whether there is nothing else to do.
func (w *Write) OnlyAcks() bool {
	for _, c := range w.To {
		if len(c.Saves)+len(c.Deferrals)+len(c.Releases) > 0 {
			return false
		}
	}
	return len(w.Keys) == 0
}

// Changes is what a [Write] asks of one consumer.
type Changes struct {
	Acks      []sdk.Receipt
	Saves     []sdk.LeaseAttempts
	Deferrals []sdk.Deferral
	Releases  []sdk.Receipt
}

// WriteResult is how a [Write] ended.
type WriteResult struct {
	// Failed says that the consumers can no longer be used.
	Failed bool
	// These are set for a call that was refused for lack of room.
	SavesRefused, DeferralsRefused [OriginCount]bool
	// HasDeferred has an answer for each of the Keys.
	HasDeferred []bool
}

// Notice is a line for the log.
type Notice struct {
	Warning bool
	Text    string
	// Attrs alternate between names and values.
	Attrs []any
}

func (*Receive) isAction() {}
func (*Ask) isAction()     {}
func (*Perform) isAction() {}
func (*Write) isAction()   {}
func (*Notice) isAction()  {}

func (s *Scheduler) warn(text string, attrs ...any) {
	s.emit(&Notice{Warning: true, Text: text, Attrs: attrs})
}

func (s *Scheduler) inform(text string, attrs ...any) { s.emit(&Notice{Text: text, Attrs: attrs}) }

// shown is a time as a log line gives it.
func shown(t time.Time) string { return t.UTC().Format(time.RFC3339) }
