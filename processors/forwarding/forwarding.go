// Package forwarding is the processor that sends each stored message to an endpoint, and retries
// until it is delivered or its attempts run out.
//
// To change what happens then, wrap it: take the Params, Check and NewProcessor of [Plugin], and
// replace the decisions that are marked Exhausted.
package forwarding

import (
	"slices"
	"strconv"
	"strings"

	"github.com/esb/esb/processors/internal/policy"
	"github.com/esb/esb/sdk"
)

const (
	endpoint      = "target.endpoint"
	replySequence = "message.processor.reply.sequence"
	nonRetryCodes = "non.retry.status.codes"
	retryCodes    = "retry.http.status.codes"
	failCodes     = "fail.status.codes"
	consumeAll    = "consume.all"
)

// Plugin returns the processor of class "forwarding".
func Plugin() sdk.Plugin {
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
			{Name: failCodes, Help: "HTTP statuses, separated by commas, that send a message to the fail store at once"},
		},
		Attempts: 4,
		Read: func(r *policy.Reader) (sdk.Plan, sdk.Decision) {
			plan, delivered := pace(r), accepted(r)
			r.FailCodes = rejected(r, delivered)
			return plan, sdk.Send(r.Params[endpoint]).Accept(delivered...).OnReply(r.Params[replySequence])
		},
	}.Plugin()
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

// accepted returns the statuses beyond 2xx that count as delivered.
func accepted(r *policy.Reader) []int {
	codes, retried := statuses(r, nonRetryCodes), statuses(r, retryCodes)
	for _, code := range codes {
		if slices.Contains(retried, code) {
			r.Report(retryCodes, sdk.Invalid, "retries %d, which %s counts as delivered; remove it from one", code, nonRetryCodes)
		}
	}
	if len(codes) > 0 && !slices.ContainsFunc(codes, failure) {
		r.Report(nonRetryCodes, sdk.Ignored, "has no effect: a 2xx status always counts as delivered")
	}
	if i := slices.IndexFunc(retried, success); i >= 0 {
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
	return slices.DeleteFunc(slices.Compact(codes), success)
}

// rejected returns the statuses that park a message at once.
func rejected(r *policy.Reader, delivered []int) []int {
	codes := statuses(r, failCodes)
	if len(codes) > 0 && r.Params[policy.FailStore.Name] == "" {
		r.Report(failCodes, sdk.Invalid, "needs a fail store; name one in %s", policy.FailStore.Name)
	}
	for _, code := range codes {
		if success(code) {
			r.Report(failCodes, sdk.Invalid, "holds %d, but a 2xx status always counts as delivered; remove it", code)
		} else if slices.Contains(delivered, code) {
			r.Report(failCodes, sdk.Invalid, "holds %d, which counts as delivered since %s lists it or %s leaves it out; change one", code, nonRetryCodes, retryCodes)
		}
	}
	return codes
}

func success(code int) bool { return code/100 == 2 }
func failure(code int) bool { return !success(code) }

// statuses reads a list of HTTP statuses, each once.
func statuses(r *policy.Reader, param string) []int {
	var codes []int
	for _, text := range strings.Fields(strings.ReplaceAll(r.Params[param], ",", " ")) {
		code, err := strconv.Atoi(text)
		if err != nil || code < 100 || code > 599 {
			r.Report(param, sdk.Invalid, "holds %q: write HTTP statuses from 100 to 599, separated by commas", text)
			return nil
		}
		if !slices.Contains(codes, code) {
			codes = append(codes, code)
		}
	}
	return codes
}
