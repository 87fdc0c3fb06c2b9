package delivery

import (
	"context"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/internal/logging"
	"github.com/esb/esb/sdk"
)

// Parking a reply is tried for a bounded time. To try for ever would hold a delivered message in
// its store, and on a full disk only its removal makes room.
const (
	parkTries = 5
	parkPause = time.Second
)

// replyID is the ID of the reply to a message, which a backend must not take for a repeat of that.
func replyID(m *message.Message) string { return flow.DeriveID(m.ID, "reply") }

// runReplySequence never fails the attempt, since the backend has the message. A reply that the
// sequence cannot finish is parked as it came, less any secret. start is that of the flow which sent the message.
func (a *FlowActions) runReplySequence(ctx context.Context, env *flow.Env, start flow.Start, sequence string, reply *flow.Reply) {
	m := start.Message
	// As in Synapse, the sequence sees the request's headers unless it asks for the reply's.
	if keep, set := m.Property(message.Default, "BLOCKING_SENDER_PRESERVE_REQ_HEADERS"); !set || keep.Text != "false" {
		m.InheritHeaders(reply.Header)
	}
	m.BecomeReply(reply.Status, reply.Header, reply.Body)
	start.Sequence = flow.Named(sequence)
	start.Size += len(reply.Body)
	start.Store = ""
	start.Favoured = true
	// A replay has the parked reply's ID, and so gives the sequence's hand-offs the same ones.
	start.HandOffID = replyID(m)
	record, _ := m.Record(start.HandOffID, "") // a reply as it came needs no conversion, which is all that can fail

	var fault *flow.Fault
	code := sdk.FailedAttempt
	if reply.Cut != nil {
		code = sdk.CutOffReply
		fault = flow.Faultf(flow.CodeReceiveFailed, "the reply is not whole: %w", reply.Cut)
	} else {
		outcome := env.RunPatiently(ctx, start)
		defer outcome.Release()
		fault = outcome.Fault
	}
	if fault == nil {
		return
	}
	reason := fault.Error()
	if hideSecrets(record) {
		reason += "; the reply quoted a secret, and is parked with stars in its place"
	}
	record = message.WithFailure(record, code, &sdk.Failure{
		Store: a.Store, Processor: a.Processor, At: time.Now().UTC(), Attempts: start.Attempt, Status: reply.Status, Error: reason,
	})
	record.Properties = append(record.Properties, sdk.Property{Scope: message.OwnScope, Name: replySequence, Value: sequence})
	name := a.Processor + RepliesSuffix
	if err := a.parkReply(ctx, name, record); err != nil {
		env.Logger.ErrorContext(logging.Unlimited, "reply lost: its sequence failed and it could not be parked",
			"processor", a.Processor, "id", m.ID, "fault", fault.Err, "error", err)
		return
	}
	a.Stores.Track.Record(record, track.Event{
		At: record.Failure.At, Kind: track.Parked, Store: name, Processor: a.Processor, Status: reply.Status,
		Error: "the sequence failed on this reply: " + record.Failure.Error, Origin: m.ID,
	})
	logFault(ctx, env, a.Processor, "reply sequence failed; the reply is parked in "+name, m.ID, fault)
}

func (a *FlowActions) parkReply(ctx context.Context, name string, r *sdk.Record) error {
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
