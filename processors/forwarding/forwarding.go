// Package forwarding is the processor that sends each stored message to an endpoint, and retries
// until it is delivered or its attempts run out.
//
// To change what happens then, make a [Variant]. To change any other decision, wrap the processor:
// take the Params, Check and NewProcessor of [Plugin].
package forwarding

import (
	"slices"
	"time"

	"github.com/esb/esb/processors/internal/policy"
	"github.com/esb/esb/sdk"
)

const (
	endpoint      = "target.endpoint"
	replySequence = "message.processor.reply.sequence"
	nonRetryCodes = policy.NonRetryCodes
	retryCodes    = policy.RetryCodes
	batchSize     = "batch.size"
	batchWait     = "batch.wait"
	consumeAll    = "consume.all"
)

// Plugin returns the processor of class "forwarding".
func Plugin() sdk.Plugin { return class().Plugin() }

func class() policy.Class {
	return policy.Class{
		Name:    "forwarding",
		Summary: "Sends each stored message to an endpoint, with retries",
		Classes: []string{
			"org.apache.synapse.message.processor.impl.forwarder.ScheduledMessageForwardingProcessor",
			"org.apache.synapse.message.processors.forward.ScheduledMessageForwardingProcessor",
		},
		Params: []sdk.Param{
			{Name: endpoint, Type: sdk.EndpointName, Help: "where messages go; without it, each message's target.endpoint property says"},
			{Name: replySequence, Type: sdk.SequenceName, Help: "runs on the reply to a two-way message"},
			policy.FailStore,
			{Name: nonRetryCodes, Help: "HTTP statuses, separated by commas, that count as delivered"},
			{Name: retryCodes, Help: "the only 4xx and 5xx statuses that are retried; the others count as delivered"},
			{Name: consumeAll, Type: sdk.Bool, Help: "whether a tick empties the store or takes one message (default: true with a cron, else false)"},
			policy.FailCodes,
			{Name: batchSize, Type: sdk.Int, Default: "1", Help: "above 1, up to so many messages go in one request, as a JSON array or the children of <batch>"},
			{Name: batchWait, Type: sdk.Duration, Help: "the longest wait for a batch to fill (default: 0)"},
		},
		Attempts: 4,
		Read: func(r *policy.Reader) (sdk.Plan, sdk.Decision) {
			plan := pace(r)
			plan.Batch, plan.BatchWait = batch(r)
			return plan, sdk.Send(r.Params[endpoint]).Accept(accepted(r)...).OnReply(r.Params[replySequence])
		},
	}
}

func pace(r *policy.Reader) sdk.Plan {
	plan := r.Pace()
	switch {
	case r.Params.Bool(consumeAll), plan.Cron != "" && r.Params[consumeAll] == "":
		return r.Drain(plan)
	case plan.Cron != "":
		r.IgnoreChanged(policy.Interval, "with consume.all false, each firing of the cron takes one message")
	}
	return plan
}

// batch returns a size of 0 if messages go singly.
func batch(r *policy.Reader) (size int, wait time.Duration) {
	size, wait = r.Params.Int(batchSize), r.Params.Duration(batchWait)
	switch {
	case r.Params[batchSize] != "" && (size < 1 || size > sdk.MaxBatch):
		r.Report(batchSize, sdk.Invalid, "is %d: write a number from 1 to %d", size, sdk.MaxBatch)
	case size > 1 && r.Params[replySequence] != "":
		r.Report(batchSize, sdk.Invalid, "cannot be above 1 with %s, since a batch gets one reply for all its messages; remove one", replySequence)
	case size > 1:
		return size, wait
	case wait > 0:
		r.Report(batchWait, sdk.Invalid, "needs a batch; set %s to 2 or more, or remove it", batchSize)
	}
	return 0, 0
}

// accepted returns the statuses beyond 2xx that count as delivered.
func accepted(r *policy.Reader) []int {
	codes, retried := r.Statuses(nonRetryCodes), r.Statuses(retryCodes)
	for _, code := range codes {
		if slices.Contains(retried, code) {
			r.Report(retryCodes, sdk.Invalid, "retries %d, which %s counts as delivered; remove it from one", code, nonRetryCodes)
		}
	}
	if len(codes) > 0 && !slices.ContainsFunc(codes, failure) {
		r.Report(nonRetryCodes, sdk.Ignored, "has no effect: a 2xx status always counts as delivered")
	}
	if i := slices.IndexFunc(retried, policy.IsSuccess); i >= 0 {
		r.Report(retryCodes, sdk.Ignored, "has no effect on %d: a 2xx status always counts as delivered", retried[i])
	}
	if len(retried) > 0 {
		r.Report(retryCodes, sdk.Risk, "makes every other 4xx and 5xx status count as delivered, so a message that gets one is discarded")
		for code := 400; code < 600; code++ {
			if !slices.Contains(retried, code) {
				codes = append(codes, code)
			}
		}
	}
	slices.Sort(codes)
	return slices.DeleteFunc(slices.Compact(codes), policy.IsSuccess)
}

func failure(code int) bool { return !policy.IsSuccess(code) }
