package delivery

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/internal/cron"
	"github.com/esb/esb/internal/decision"
	"github.com/esb/esb/sdk"
)

const (
	// MaxWorkers is the most messages that one processor has in flight.
	MaxWorkers = 10_000
	// MaxAckWindow is the largest ack.window.
	MaxAckWindow = 100_000
	maxLookAhead = 1_000_000

	defaultBreakerFailures = 20
)

const (
	paramActive          = "is.active"
	paramAckWindow       = "ack.window"
	paramConnectAttempts = "max.store.connection.attempts"
	paramConnectInterval = "store.connection.retry.interval"
	paramCron            = "cronExpression"
	paramRateLimit       = "rate.limit"
	paramLookAhead       = "look.ahead"
	paramReactivate      = "reactivate.after"
	paramBreaker         = "breaker.failures"

	// ParamOrderingKey is the expression behind [Config].Key.
	ParamOrderingKey = "ordering.key"
	// ParamRetryMode says whether a failing message waits in its place or is deferred.
	ParamRetryMode = "retry.mode"
	modeInOrder    = "in-order"
	modeDeferred   = "deferred"
)

// Params is what the core takes for every processor, whatever its class.
var Params = []sdk.Param{
	{Name: paramActive, Type: sdk.Bool, Default: "true", Help: "whether the processor starts active; a saved state beats it"},
	{Name: paramAckWindow, Type: sdk.Int, Default: "64", Help: "how many delivered messages may wait for the store to confirm their removal, and so repeat after a crash"},
	{Name: paramConnectAttempts, Type: sdk.Int, Default: "-1", Help: "failed tries in a row to reach the store before the processor deactivates; -1 is no limit"},
	{Name: paramConnectInterval, Type: sdk.Duration, Default: "1000", Help: "the wait between tries to reach the store"},
	{Name: "message.processor.deactivate.sequence", Type: sdk.SequenceName, Help: "runs when the processor deactivates itself"},
	{Name: paramRateLimit, Help: "the most attempts a second, over all workers"},
	{Name: ParamOrderingKey, Type: sdk.Expression, Help: "messages with one key go in order, and a key that fails holds up no other"},
	{Name: paramLookAhead, Type: sdk.Int, Default: "10000", Help: "how many messages may wait in memory behind keys that fail"},
	{Name: ParamRetryMode, Default: modeInOrder, Help: "in-order: a failing message blocks those behind it; deferred: it waits in its store, and they go on"},
	// A Default would hide whether it was written.
	{Name: paramBreaker, Type: sdk.Int, Help: "with retry.mode deferred, so many failures in a row that say that the endpoint is down let one probe go at a time; 0 is off (default: 20)"},
	{Name: paramReactivate, Type: sdk.Duration, Help: "a processor that deactivated itself tries again after this long"},

	{Name: "throttle", Ignored: true, Help: "interval alone sets the pace"},
	{Name: "throttle.interval", Ignored: true, Help: "interval alone sets the pace"},
	{Name: "cron.expression", Ignored: true, Help: "the schedule is read from cronExpression"},
	{Name: "axis2.repo", Ignored: true, Help: "esb does not use Axis2"},
	{Name: "axis2.config", Ignored: true, Help: "esb does not use Axis2"},
	{Name: "pinnedServers", Ignored: true, Help: "a processor runs on every node that is configured with it"},
	{Name: "bind.processor.server", Ignored: true, Help: "a processor runs on every node that is configured with it"},
}

// Check finds what is wrong with the values of [Params] and with a processor's plan.
func Check(params sdk.Params, plan sdk.Plan) []sdk.Finding {
	var findings []sdk.Finding
	report := func(param string, code sdk.Code, format string, args ...any) {
		findings = append(findings, sdk.Finding{Param: param, Code: code, Message: fmt.Sprintf(format, args...)})
	}

	params = withDefaults(params)
	if n := params.Int(paramAckWindow); n < 0 || n > MaxAckWindow {
		report(paramAckWindow, sdk.Invalid, "parameter %q is %d: write a number from 0 to %d", paramAckWindow, n, MaxAckWindow)
	}
	if n := params.Int(paramConnectAttempts); n < 1 && n != -1 {
		report(paramConnectAttempts, sdk.Invalid, "parameter %q is %d: write 1 or more, or -1 for no limit", paramConnectAttempts, n)
	}
	if text := params[paramRateLimit]; text != "" && attemptRate(params) == 0 {
		report(paramRateLimit, sdk.Invalid, "parameter %q is %q: write attempts a second, from 0.0001 to 1000000", paramRateLimit, clip(text))
	}
	if n := params.Int(paramLookAhead); n < 1 || n > maxLookAhead {
		report(paramLookAhead, sdk.Invalid, "parameter %q is %d: write a number from 1 to %d", paramLookAhead, n, maxLookAhead)
	} else if params[ParamOrderingKey] == "" && params[paramLookAhead] != withDefaults(nil)[paramLookAhead] {
		report(paramLookAhead, sdk.Ignored, "parameter %q has no effect without %s", paramLookAhead, ParamOrderingKey)
	}
	if params[paramReactivate] != "" && params.Duration(paramReactivate) == 0 {
		report(paramReactivate, sdk.Invalid, "parameter %q is 0: write a time such as 5m, or remove it", paramReactivate)
	}
	if mode := params[ParamRetryMode]; !defersRetries(params) && !strings.EqualFold(mode, modeInOrder) {
		report(ParamRetryMode, sdk.Invalid, "parameter %q is %q: write %s or %s", ParamRetryMode, clip(mode), modeInOrder, modeDeferred)
	}
	if n := params.Int(paramBreaker); n < 0 {
		report(paramBreaker, sdk.Invalid, "parameter %q is %d: write 1 or more, or 0 for no breaker", paramBreaker, n)
	} else if n > 0 && !defersRetries(params) {
		report(paramBreaker, sdk.Invalid, "parameter %q needs %s %s; set that, or remove it", paramBreaker, ParamRetryMode, modeDeferred)
	}

	if plan.Batch < 0 || plan.Batch > sdk.MaxBatch {
		report("", sdk.Invalid, "the processor asks for batches of %d messages, and may have from 1 to %d", plan.Batch, sdk.MaxBatch)
	}
	if n := params.Int(paramLookAhead); params[ParamOrderingKey] != "" && n >= 1 && n < plan.Batch {
		report(paramLookAhead, sdk.Invalid, "parameter %q is %d, so no batch of %d would fill; raise it", paramLookAhead, n, plan.Batch)
	}
	if plan.BatchWait < 0 || plan.BatchWait > 0 && plan.Batch < 2 {
		report("", sdk.Invalid, "the processor's plan waits %v for a batch; that needs a batch of 2 or more, and cannot be negative", plan.BatchWait)
	}
	if plan.Workers < 0 || plan.Workers > MaxWorkers {
		report("", sdk.Invalid, "the processor asks for %d messages in flight, and may have from 1 to %d; see member.count and concurrency", plan.Workers, MaxWorkers)
	}
	if plan.Interval < 0 || plan.Pause < 0 {
		report("", sdk.Invalid, "the processor's plan has a negative interval or pause")
	}
	if plan.Pause > 0 && !plan.Drain {
		report("", sdk.Ignored, "the pause in the processor's plan has no effect, since the plan does not drain")
	}
	if plan.Cron != "" {
		if schedule, err := cron.Parse(plan.Cron); err != nil {
			report(paramCron, sdk.Invalid, "parameter %q is %q: %v", paramCron, clip(plan.Cron), err)
		} else if schedule.Next(time.Now()).IsZero() {
			// Only a warning, since the passing of time must not keep a server from starting.
			report(paramCron, sdk.Risk, "parameter %q is %q, which never fires again, so no message will be delivered", paramCron, plan.Cron)
		}
	}
	if !reflect.ValueOf(plan.First).IsZero() {
		if err := decision.Check(plan.First); err != nil {
			report("", sdk.Invalid, "the first decision in the processor's plan cannot be carried out: %v", err)
		} else if plan.First.Action == sdk.ActionDrop {
			report("", sdk.Risk, "the processor drops every message")
		}
	}
	return findings
}

// Defers reports whether a processor is known to defer messages. Any may do so by a decision.
func Defers(params sdk.Params, plan sdk.Plan) bool {
	return defersRetries(params) || plan.First.Deferred
}

func defersRetries(params sdk.Params) bool {
	return strings.EqualFold(params[ParamRetryMode], modeDeferred)
}

// attemptRate is the attempts a second that rate.limit asks for, or 0 if it is no rate.
func attemptRate(params sdk.Params) float64 {
	n, err := strconv.ParseFloat(params[paramRateLimit], 64)
	if err == nil && n >= 0.0001 && n <= 1e6 {
		return n
	}
	return 0
}

// schedulerConfig refuses what [Check] does.
func schedulerConfig(c Config, plan sdk.Plan) (scheduler.Config, error) {
	for _, f := range Check(c.Params, plan) {
		if f.Code == sdk.Invalid || f.Code == sdk.Unsupported {
			return scheduler.Config{}, errors.New(f.Message)
		}
	}
	params := withDefaults(c.Params)
	config := scheduler.Config{
		Plan: plan, Window: params.Int(paramAckWindow), Rate: attemptRate(params),
		Keyed: c.Key != nil, LookAhead: params.Int(paramLookAhead),
		CanDefer: c.Deferred != nil, DefersRetries: defersRetries(params),
		TTL: c.TTL, Settings: c.Settings, MemoryIsFull: c.Memory.StoredIsFull,
	}
	if config.DefersRetries {
		if !config.CanDefer {
			return config, errors.New("its source cannot defer messages")
		}
		config.BreakerFailures = defaultBreakerFailures
		if params[paramBreaker] != "" {
			config.BreakerFailures = params.Int(paramBreaker)
		}
	}
	if plan.Cron == "" {
		return config, nil
	}
	schedule, err := cron.Parse(plan.Cron)
	config.Cron = &schedule
	return config, err
}

// withDefaults returns the values of [Params] alone, so that an absent one never reads as zero.
func withDefaults(given sdk.Params) sdk.Params {
	params := sdk.Params{}
	for _, p := range Params {
		if params[p.Name] = given[p.Name]; params[p.Name] == "" {
			params[p.Name] = p.Default
		}
	}
	return params
}
