package sdktest

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/esb/esb/internal/decision"
	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

// Decide returns what a processor decides for a record: its first decision, which is Plan.First if
// that is set, and then one after each failure. It ends early at a drop or a deactivation, which
// cannot fail. It performs nothing and waits for no delay.
//
// Params are as a user would write them; any that would stop esb from starting are an error. A
// failure needs only its Status or Error, since its Action is that of the decision before it, and its
// Code is [sdk.FailedAttempt] unless it says otherwise.
func Decide(plugin sdk.Plugin, params map[string]string, record sdk.Record, failures ...sdk.Outcome) ([]sdk.Decision, error) {
	if plugin.Kind != sdk.KindProcessor || plugin.NewProcessor == nil {
		return nil, fmt.Errorf("plugin %q is no processor: its Kind must be sdk.KindProcessor, and NewProcessor must be set", plugin.Name)
	}
	resolved, err := resolve(plugin, params)
	if err != nil {
		return nil, err
	}
	p, err := plugin.NewProcessor(resolved)
	if err != nil {
		return nil, err
	}
	if closer, ok := p.(io.Closer); ok {
		defer closer.Close()
	}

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
	if failure.Error == "" && failure.Status != 0 {
		d.Last.Error = fmt.Sprintf("the backend answered %d", failure.Status)
	}
	return d
}
