package policy

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/esb/esb/sdk"
)

const version = "1.0.0"

// Names of the shared parameters.
const (
	Interval      = "interval"
	Cron          = "cronExpression"
	NonRetryCodes = "non.retry.status.codes"
	RetryCodes    = "retry.http.status.codes"
	members       = "member.count"
	retryInterval = "client.retry.interval"
	schedule      = "retry.schedule"
	multiplier    = "retry.backoff.multiplier"
	maxWait       = "retry.backoff.max"
	attempts      = "max.delivery.attempts"
	// apacheAttempts is no alias, since 0 means another thing there.
	apacheAttempts = "max.deliver.attempts"
	drop           = "max.delivery.drop"
	failStore      = "message.processor.failMessagesStore"
	faultSequence  = "message.processor.fault.sequence"

	// DefaultInterval is the default of both interval and client.retry.interval.
	DefaultInterval = "1000"
	defaultMaxWait  = "5m"
)

// The parameters of the processors that can park a message.
var (
	FailStore = sdk.Param{Name: failStore, Type: sdk.StoreName, Help: "takes a message whose attempts have run out"}
	FailCodes = sdk.Param{Name: "fail.status.codes", Help: "HTTP statuses, separated by commas, that send a message to the fail store at once"}
)

// Class is one kind of processor.
type Class struct {
	Name, Summary string
	Classes       []string
	// Params are the class's own.
	Params []sdk.Param
	// Attempts is the default limit; 0 is none.
	Attempts int
	// Read returns the pace and the action.
	Read func(*Reader) (sdk.Plan, sdk.Decision)
	// Check, if set, finds more.
	Check func(sdk.Params) []sdk.Finding
	// SetAside, if set, returns what is done in place of a move to the fail store.
	SetAside func(sdk.Params) sdk.Decision
}

// Plugin adds the shared parameters to the class. Check and NewProcessor read them the same way, so
// nothing that one refuses is let through by the other.
func (c Class) Plugin() sdk.Plugin {
	limit := "no limit"
	if c.Attempts > 0 {
		limit = fmt.Sprint(c.Attempts)
	}
	params := slices.Concat(c.Params, []sdk.Param{
		{Name: Interval, Type: sdk.Duration, Default: DefaultInterval, Help: "a worker starts a message at most this often"},
		{Name: Cron, Help: "a Quartz cron expression that says when messages go"},
		{Name: members, Type: sdk.Int, Default: "1", Help: "how many work in parallel; above 1, order is not kept"},
		{Name: retryInterval, Aliases: []string{"retry.interval"}, Type: sdk.Duration, Default: DefaultInterval, Help: "the wait after a failed attempt"},
		{Name: schedule, Help: "the waits after failed attempts, such as 5s, 5m, 2h, 1d; they set the number of attempts unless " + attempts + " does, and the last repeats"},
		// A Default would hide whether both spellings were written.
		{Name: attempts, Type: sdk.Int, Help: "attempts for a message, counting the first; 0 or less is no limit (default: " + limit + ")"},
		{Name: apacheAttempts, Type: sdk.Int, Help: "Apache Synapse's " + attempts + ", in which 0 deactivates at the first message"},
		{Name: drop, Aliases: []string{"max.deliver.drop"}, Default: "Disabled", Help: "Enabled or true discards a message whose attempts have run out"},
		{Name: faultSequence, Type: sdk.SequenceName, Help: "runs after each failed attempt"},
		{Name: multiplier, Help: "above 1, each wait is about so many times the last, starting from " + retryInterval + " (default: 1)"},
		{Name: maxWait, Type: sdk.Duration, Default: defaultMaxWait, Help: "the longest wait that " + multiplier + " or a backend's Retry-After can bring about"},
	})
	read := func(given sdk.Params) (Policy, []sdk.Finding) {
		r := &Reader{Params: given}
		pace, action := c.Read(r)
		p := Policy{Pace: pace, Action: action.OnFault(given[faultSequence]), Retry: r.retry(c)}
		for _, code := range p.Retry.FailCodes {
			if slices.Contains(action.Accepted, code) {
				r.Report(FailCodes.Name, sdk.Invalid, "holds %d, which counts as delivered since %s lists it or %s leaves it out; change one", code, NonRetryCodes, RetryCodes)
			}
		}
		if given[apacheAttempts] != "" && given.Int(apacheAttempts) == 0 {
			p.Action = sdk.Deactivate(apacheAttempts + " is 0")
		}
		if c.Check != nil {
			return p, append(r.findings, c.Check(given)...)
		}
		return p, r.findings
	}
	return sdk.Plugin{
		Description: sdk.Description{
			Name: c.Name, Kind: sdk.KindProcessor, Version: version, Summary: c.Summary,
			Classes: c.Classes, Params: slices.Clone(params),
		},
		Check: func(given sdk.Params) []sdk.Finding {
			_, findings := read(given)
			return findings
		},
		NewProcessor: func(given sdk.Params) (sdk.Processor, error) {
			p, findings := read(given)
			for _, f := range findings {
				if f.Code == sdk.Invalid {
					return nil, errors.New(f.Message)
				}
			}
			return p, nil
		},
	}
}

// Reader reads parameters and gathers findings.
type Reader struct {
	Params   sdk.Params
	findings []sdk.Finding
}

// Report adds a finding, whose text follows the parameter's name.
func (r *Reader) Report(param string, code sdk.Code, format string, args ...any) {
	message := fmt.Sprintf("parameter %q ", param) + fmt.Sprintf(format, args...)
	r.findings = append(r.findings, sdk.Finding{Param: param, Code: code, Message: message})
}

// Count reads a number of workers. It is capped where two can still be multiplied, which is above
// what esb allows.
func (r *Reader) Count(param string) int {
	n := r.Params.Int(param)
	if n < 1 && r.Params[param] != "" {
		r.Report(param, sdk.Invalid, "is %d: write 1 or more", n)
	}
	return min(max(n, 1), math.MaxInt16)
}

// Pace returns a plan of one message a tick.
func (r *Reader) Pace() sdk.Plan {
	plan := sdk.Plan{Workers: r.Count(members), Cron: r.Params[Cron]}
	if plan.Cron == "" {
		plan.Interval = r.Params.Duration(Interval)
	}
	return plan
}

// Drain makes each of a plan's ticks empty the store. Under a cron, interval follows each message.
func (r *Reader) Drain(plan sdk.Plan) sdk.Plan {
	if plan.Drain = true; plan.Cron != "" {
		plan.Pause = r.Params.Duration(Interval)
	}
	return plan
}

// IgnoreChanged reports a time that has no effect, unless it has the default that editors write out.
func (r *Reader) IgnoreChanged(param, why string) {
	if r.isChanged(param, DefaultInterval) {
		r.Report(param, sdk.Ignored, "has no effect: %s", why)
	}
}

// isChanged reports whether a time is given, and is not its default.
func (r *Reader) isChanged(param, byDefault string) bool {
	return r.Params[param] != "" && r.Params.Duration(param) != (sdk.Params{param: byDefault}).Duration(param)
}
