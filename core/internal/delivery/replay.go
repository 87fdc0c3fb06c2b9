package delivery

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/credential"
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

// ReplayReply runs a parked reply through its reply sequence again.
func ReplayReply(ctx context.Context, enter store.Enter, r *sdk.Record) (Result, error) {
	env, leave := enter()
	defer leave()
	start := startOf(env, r, 1, flow.Named(ReplySequence(r)))
	if message.PredatesFailureCodes(r) {
		// The first release parked a reply with its request's credentials, which were for one backend.
		maps.DeleteFunc(start.Message.Header, func(name string, _ []string) bool { return credential.IsHeader(name) })
	}
	var processor string
	if r.Failure != nil {
		processor = r.Failure.Processor
	}
	outcome := runReplay(ctx, env, processor, r, start)
	defer outcome.Release()
	return replayed(env, r, outcome)
}

// replayed returns no error if a replay lets its message go.
func replayed(env *flow.Env, r *sdk.Record, outcome flow.Outcome) (Result, error) {
	switch {
	case outcome.Fault != nil:
		return Result{}, fmt.Errorf("its sequence failed again: %w", outcome.Fault)
	case outcome.Dropped != "":
		env.Counters.Dropped.Add(1)
		env.Logger.Warn("replayed message dropped", "id", r.ID, "reason", outcome.Dropped)
	}
	return Result{Dropped: outcome.Dropped != "", Reason: outcome.Dropped, StoredAgain: outcome.StoredAgain}, nil
}
