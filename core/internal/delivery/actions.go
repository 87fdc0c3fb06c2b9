package delivery

import (
	"context"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

// Actions carries out decisions. Its methods are called concurrently and never change a record.
// A panic in one counts as its failure.
type Actions interface {
	// Perform carries out a send, an inject or a move, with its reply or fault sequence.
	Perform(context.Context, Attempt) Result
	// SendBatch sends, in one request, as many of the first attempts as can share one, and returns how
	// many those are: at least 1. All have the same decision, a send with no reply sequence.
	SendBatch(context.Context, []Attempt) (sent int, result Result)
	// Park writes a record that is unreadable or damaged to where an operator will find it.
	Park(context.Context, *sdk.Record) error
	// Deactivated runs the deactivate sequence after the processor has switched itself off. The
	// record is nil if no message was the cause.
	Deactivated(ctx context.Context, r *sdk.Record, reason string)
}

// Attempt is one action on one message.
type Attempt struct {
	Decision sdk.Decision
	// Record is the stored one. For a move after failed attempts it is a copy with Failure set.
	Record *sdk.Record
	// Number counts from 1. Moves are numbered apart from sends and injects.
	Number int
	// Failure tells of the failed sends before an inject, so that a sequence which stores the
	// message parks it with its story.
	Failure *sdk.Failure
	// Reserve is how much memory to set aside first.
	Reserve int64
}

// Result is how an attempt ended. The zero value says that the message was handed off.
type Result struct {
	// Failure is set if the message must stay in its store. The other fields then have no meaning.
	Failure *Failure
	// Dropped says that the flow let the message go on purpose, and Reason says why.
	Dropped bool
	Reason  string
	// Status is that of the backend's answer to a send.
	Status int
	// StoredAgain says that the flow has put the message itself in a store.
	StoredAgain bool
}

func (r Result) shortage() *flow.Shortage {
	if r.Failure == nil {
		return nil
	}
	return r.Failure.Shortage
}

// Failure is how an attempt failed. An empty Code stands for [sdk.FailedAttempt].
type Failure struct {
	sdk.Outcome
	// Down says that the endpoint could not be reached, timed out, or answered 502 to 504.
	Down bool
	// Unanswered says that the backend may have the message all the same.
	Unanswered bool
	// Singly says that a request with several messages was refused, perhaps for only one of them. It
	// counts as no attempt, and each is sent by itself.
	Singly bool
	// Stuck means that the decision names nothing that exists, so no retry can help.
	Stuck bool
	// Shortage is set if the attempt failed only for lack of esb's own resources.
	Shortage *flow.Shortage
}
