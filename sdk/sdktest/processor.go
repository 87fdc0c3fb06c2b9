package sdktest

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/esb/esb/internal/decision"
	"github.com/esb/esb/internal/refusal"
	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

// Plan returns a processor's plan: its pace, its batches and its first decision. Params are as a
// user would write them; any that would stop esb from starting are an error.
func Plan(plugin sdk.Plugin, params map[string]string) (sdk.Plan, error) {
	p, err := newProcessor(plugin, params)
	if err != nil {
		return sdk.Plan{}, err
	}
	defer closeProcessor(p)
	return p.Plan(), nil
}

// Decide returns what a processor decides for a record: its first decision, which is Plan.First if
// that is set, and then one after each failure. It ends early at a drop or a deactivation, which
// cannot fail. It performs nothing and waits for no delay, deferred or not.
//
// Params are as for [Plan]. A failure needs only its Status or Error, since its Action is that of
// the decision before it, and its Code is [sdk.FailedAttempt] unless it says otherwise. Its Reply and
// Header are as the backend would send them. As in the server, the processor gets the start of the
// reply, unpacked, no credential or cookie, and a RetryAfter from the header of that name.
func Decide(plugin sdk.Plugin, params map[string]string, record sdk.Record, failures ...sdk.Outcome) ([]sdk.Decision, error) {
	p, err := newProcessor(plugin, params)
	if err != nil {
		return nil, err
	}
	defer closeProcessor(p)

	var decisions []sdk.Decision
	delivery := sdk.Delivery{Message: view.Of(&record)}
	for n, d := 0, p.Plan().First; ; n++ {
		if n > 0 || d.Action == "" {
			if d, err = p.Decide(context.Background(), delivery); err != nil {
				return decisions, err
			}
		}
		if err := decision.Check(d); err != nil {
			return decisions, err
		}
		decisions = append(decisions, d)
		if n == len(failures) || d.Action == sdk.ActionDrop || d.Action == sdk.ActionDeactivate {
			return decisions, nil
		}
		delivery = afterFailure(delivery, d.Action, failures[n])
	}
}

func newProcessor(plugin sdk.Plugin, params map[string]string) (sdk.Processor, error) {
	if plugin.Kind != sdk.KindProcessor || plugin.NewProcessor == nil {
		return nil, fmt.Errorf("plugin %q is no processor: its Kind must be sdk.KindProcessor, and NewProcessor must be set", plugin.Name)
	}
	resolved, err := resolve(plugin, params)
	if err != nil {
		return nil, err
	}
	return plugin.NewProcessor(resolved)
}

func closeProcessor(p sdk.Processor) {
	if closer, ok := p.(io.Closer); ok {
		_ = closer.Close()
	}
}

// afterFailure returns what esb tells a processor once an action has failed.
func afterFailure(d sdk.Delivery, action sdk.Action, failure sdk.Outcome) sdk.Delivery {
	d.Failures++
	switch action {
	case sdk.ActionSend:
		d.FailedSends++
	case sdk.ActionInject:
		d.FailedInjects++
	case sdk.ActionMove:
		d.FailedMoves++
	}
	d.Last = failure
	d.Last.Action = action
	d.Last.Code = cmp.Or(failure.Code, sdk.FailedAttempt)
	d.Last.Reply = refusal.Body(failure.Reply, failure.Header.Get("Content-Encoding"))
	d.Last.Header = refusal.Header(failure.Header)
	d.Last.RetryAfter = cmp.Or(failure.RetryAfter, refusal.RetryAfter(failure.Header))
	if failure.Error == "" && failure.Status != 0 {
		d.Last.Error = fmt.Sprintf("the backend answered %d", failure.Status)
	}
	return d
}
