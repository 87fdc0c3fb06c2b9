package policy

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/esb/esb/sdk"
)

// This file reads the parameters of a [Retry].

func (r *Reader) retry(c Class) Retry {
	retry := Retry{
		Attempts: c.Attempts, Limit: attempts,
		Interval: r.Params.Duration(retryInterval), MaxWait: r.Params.Duration(maxWait),
	}
	r.readSchedule(&retry)
	r.readLimit(&retry)
	r.readDrop(&retry)
	if c.SetAside == nil {
		r.readFailStore(&retry)
	} else {
		r.readOwnEnd(&retry, c)
	}
	r.readMultiplier(&retry)
	if retry.Schedule != nil {
		r.checkSchedule(retry)
	} else {
		r.checkInterval(retry)
	}
	return retry
}

func (r *Reader) readSchedule(retry *Retry) {
	if r.Params[schedule] == "" {
		return
	}
	waits, err := parseSchedule(r.Params[schedule])
	if err != nil {
		r.Report(schedule, sdk.Invalid, "%v", err)
		return
	}
	retry.Schedule = waits
	retry.Attempts, retry.Limit = len(waits)+1, schedule
	// Whoever schedules a wait of hours will wait as long when a backend asks.
	retry.MaxWait = max(retry.MaxWait, slices.Max(waits))
}

func (r *Reader) readLimit(retry *Retry) {
	p := r.Params
	if p[attempts] != "" {
		retry.Attempts, retry.Limit = max(p.Int(attempts), 0), attempts
	}
	if p[apacheAttempts] != "" {
		n := p.Int(apacheAttempts)
		if p[attempts] != "" && (n == 0 || max(n, 0) != retry.Attempts) {
			r.Report(apacheAttempts, sdk.Invalid, "sets the same limit as %q but differs; remove one", attempts)
		}
		retry.Attempts, retry.Limit = max(n, 0), apacheAttempts
	}
}

func (r *Reader) readDrop(retry *Retry) {
	switch strings.ToLower(r.Params[drop]) {
	case "enabled", "true":
		retry.Drop = true
	case "disabled", "false", "":
	default:
		r.Report(drop, sdk.Invalid, "is %q: write Enabled or Disabled", r.Params[drop])
	}
}

func (r *Reader) readFailStore(retry *Retry) {
	store := r.Params[failStore]
	if store != "" {
		retry.SetAside = sdk.MoveTo(store)
	}
	retry.FailCodes = r.failCodes(store != "")
	onlyWhenExhausted := store != "" && len(retry.FailCodes) == 0

	switch {
	case retry.Attempts == 0:
		const endless = "has no effect unless %s is 1 or more"
		if retry.Drop {
			r.Report(drop, sdk.Ignored, endless, retry.Limit)
		}
		if onlyWhenExhausted {
			r.Report(failStore, sdk.Ignored, endless, retry.Limit)
		}
	case retry.Drop && onlyWhenExhausted:
		r.Report(drop, sdk.Risk, "discards a message whose attempts run out, and beats %s, so nothing reaches %q; remove it to keep such messages there", failStore, store)
	case retry.Drop:
		r.Report(drop, sdk.Risk, "discards a message whose attempts run out; remove it to keep such messages")
	}
}

// readOwnEnd is readFailStore for a class that says itself what becomes of a message.
func (r *Reader) readOwnEnd(retry *Retry, c Class) {
	retry.SetAside = c.SetAside(r.Params)
	retry.FailCodes = r.failCodes(true)
	// The failures of a send could not be told from failed attempts.
	if action := retry.SetAside.Action; action != sdk.ActionMove && action != sdk.ActionInject {
		message := fmt.Sprintf("%s must move or inject a message to set it aside, and its action is %q", c.Name, action)
		r.findings = append(r.findings, sdk.Finding{Code: sdk.Invalid, Message: message})
	}
	if r.Params[failStore] != "" {
		r.Report(failStore, sdk.Invalid, "cannot be used: %s sets a message aside itself, in place of a fail store; remove it", c.Name)
	}
	if retry.Drop {
		r.Report(drop, sdk.Invalid, "cannot be on: %s never drops a message; remove %s", c.Name, drop)
	}
	if retry.Attempts == 0 && len(retry.FailCodes) == 0 {
		r.Report(retry.Limit, sdk.Ignored, "sets no limit, so nothing is set aside; write 1 or more")
	}
}

func (r *Reader) readMultiplier(retry *Retry) {
	text := r.Params[multiplier]
	if text == "" {
		return
	}
	m, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(m) || math.IsInf(m, 0) || m < 1 {
		r.Report(multiplier, sdk.Invalid, "is %q: write a number that is 1 or more, such as 2 or 1.5", text)
		return
	}
	retry.Multiplier = m
}

// checkSchedule reports what contradicts a schedule, or makes a part of it useless.
func (r *Reader) checkSchedule(retry Retry) {
	const contradicts = "gives every wait, and so contradicts %s; remove one"
	if retry.Multiplier > 1 {
		r.Report(schedule, sdk.Invalid, contradicts, multiplier)
	}
	if r.isChanged(retryInterval, DefaultInterval) {
		r.Report(schedule, sdk.Invalid, contradicts, retryInterval)
	}
	if r.isChanged(maxWait, defaultMaxWait) && r.Params.Duration(maxWait) < retry.MaxWait {
		r.Report(maxWait, sdk.Ignored, "has no effect: it cuts no wait of %s, and a backend may ask for the longest of those", schedule)
	}
	if retry.Attempts > 0 && retry.Attempts <= len(retry.Schedule) {
		r.Report(schedule, sdk.Ignored, "has waits for %d attempts, but %s allows only %d; remove that to use them all", len(retry.Schedule)+1, retry.Limit, retry.Attempts)
	}
}

// checkInterval reports the settings of waits that have no effect, where there is no schedule.
func (r *Reader) checkInterval(retry Retry) {
	if retry.Attempts == 1 {
		r.IgnoreChanged(retryInterval, "with one attempt there is no retry")
	}
	switch {
	case retry.Multiplier <= 1:
	case retry.Attempts == 1:
		r.Report(multiplier, sdk.Ignored, "has no effect: with one attempt there is no retry")
	case retry.Interval == 0 || retry.Interval >= retry.MaxWait:
		r.Report(multiplier, sdk.Ignored, "has no effect unless %s is above 0 and below %s", retryInterval, maxWait)
	}
}
