package action

import (
	"context"
	"time"

	"github.com/esb/esb/core/internal/failure"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// Parking a reply is tried for a bounded time. To try for ever would hold a delivered message in
// its store, and on a full disk only its removal makes room.
const (
	parkTries = 5
	parkPause = time.Second
)

// runReplySequence never fails the attempt, since the backend has the message. A reply that the
// sequence cannot finish is parked as it came.
func (a *Actions) runReplySequence(ctx context.Context, m *flow.Context, sequence string, reply *flow.Reply, call flow.Call) {
	// As in Synapse, the sequence sees the request's headers unless it asks for the reply's.
	if keep, set := m.Property(message.Default, "BLOCKING_SENDER_PRESERVE_REQ_HEADERS"); !set || keep.Text != "false" {
		for name, values := range m.Header {
			if name != "Content-Type" && name != "Content-Encoding" && reply.Header[name] == nil {
				reply.Header[name] = values
			}
		}
	}
	m.Sent()
	m.TakeReply(reply, call)
	setAttempt(m)
	record, _ := m.Record("") // a reply as it came needs no conversion, which is all that can fail
	var fault *flow.Fault
	code := sdk.FailedAttempt
	if reply.Cut != nil {
		code = sdk.CutOffReply
		fault = flow.Faultf(flow.CodeReceiveFailed, "the reply is not whole: %w", reply.Cut)
	} else if fault = m.Run(ctx, flow.Named(sequence), nil); fault == nil {
		return
	}
	record = failure.With(record, code, &sdk.Failure{
		Store: a.Store, Processor: a.Processor, At: time.Now().UTC(), Attempts: m.Attempt, Status: reply.Status, Error: fault.Error(),
	})
	record.Properties = append(record.Properties, sdk.Property{Scope: message.OwnScope, Name: replySequence, Value: sequence})
	name := a.Processor + RepliesSuffix
	if err := a.parkReply(ctx, name, record); err != nil {
		m.Logger.Error("reply lost: its sequence failed and it could not be parked",
			"processor", a.Processor, "id", m.ID, "fault", fault.Err, "error", err)
		return
	}
	a.logFault("reply sequence failed; the reply is parked in "+name, m, fault)
}

func (a *Actions) parkReply(ctx context.Context, name string, r *sdk.Record) error {
	for try := 1; ; try++ {
		// A stop may be what cut the sequence short, and the reply is still worth one write.
		err := a.Stores.Park(context.WithoutCancel(ctx), name, a.Store, r)
		if err == nil || try == parkTries {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(parkPause):
		}
	}
}
