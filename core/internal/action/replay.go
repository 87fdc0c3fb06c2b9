package action

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/esb/esb/core/internal/credential"
	"github.com/esb/esb/core/internal/failure"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const (
	// RepliesSuffix ends the name of the store in which a processor parks replies.
	RepliesSuffix = ".replies"
	// replySequence is the stored property that names the sequence which failed on a parked reply.
	replySequence = "reply-sequence"
)

// ReplySequence returns the sequence that a parked reply was meant for, or "" if the record is none.
func ReplySequence(r *sdk.Record) string {
	if i := slices.IndexFunc(r.Properties, func(p sdk.Property) bool { return p.Scope == message.OwnScope && p.Name == replySequence }); i >= 0 {
		return r.Properties[i].Value
	}
	return ""
}

// Replay mediates a parked message again: in an inbound endpoint's sequence if one is given, and
// else in its reply sequence.
func Replay(ctx context.Context, enter store.Enter, in Inbound, r *sdk.Record) error {
	env, leave := enter()
	defer leave()
	start := startOf(env, r, 1, flow.Named(ReplySequence(r)))
	if in.Name != "" {
		start.Sequence = flow.Named(in.Sequence)
		in.prepare(&start)
	} else if failure.PredatesCodes(r) {
		// The first release parked a reply with its request's credentials, which were for one backend.
		maps.DeleteFunc(start.Message.Header, func(name string, _ []string) bool { return credential.IsHeader(name) })
	}
	outcome := env.Run(ctx, start)
	defer outcome.Release()
	switch {
	case in.Name != "" && outcome.RolledBack:
		return fmt.Errorf("its sequence failed again: %w", errRolledBack)
	case outcome.Fault != nil:
		return fmt.Errorf("its sequence failed again: %w", outcome.Fault)
	case outcome.Dropped != "":
		env.Counters.Dropped.Add(1)
		env.Logger.Warn("replayed message dropped", "id", r.ID, "reason", outcome.Dropped)
	}
	return nil
}
