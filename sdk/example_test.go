//go:build !wasip1

package sdk_test

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

// policy is a processor that sends each message to the shop, and calls a function after a failure.
type policy func(sdk.Delivery) sdk.Decision

func (policy) Plan() sdk.Plan { return sdk.Plan{First: sdk.Send("shop")} }

func (p policy) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) { return p(d), nil }

// printDecisions prints what a policy decides after each failure of one message.
func printDecisions(p policy, failures ...sdk.Outcome) {
	plugin := sdk.Plugin{
		Description:  sdk.Description{Name: "example", Kind: sdk.KindProcessor},
		NewProcessor: func(sdk.Params) (sdk.Processor, error) { return p, nil },
	}
	decisions, err := sdktest.Decide(plugin, nil, sdk.Record{}, failures...)
	if err != nil {
		panic(err)
	}
	for _, d := range decisions[1:] {
		switch {
		case d.Action == sdk.ActionDeactivate:
			fmt.Println(d.Action, "because", d.Reason)
		case d.Deferred:
			fmt.Println(d.Action, d.Target, "deferred for", d.Delay)
		default:
			fmt.Println(d.Action, d.Target, "after", d.Delay)
		}
	}
}

// A short wait keeps the message's place. For a long one, it makes way for those behind it.
func ExampleDecision_Defer() {
	decide := func(d sdk.Delivery) sdk.Decision {
		if d.Failures == 1 {
			return sdk.Send("shop").After(time.Second)
		}
		return sdk.Send("shop").Defer(time.Hour)
	}

	printDecisions(decide, sdk.Outcome{Status: 500}, sdk.Outcome{Status: 500})
	// Output:
	// send shop after 1s
	// send shop deferred for 1h0m0s
}

// A refusal's body and headers tell apart what its status does not.
func ExampleOutcome() {
	decide := func(d sdk.Delivery) sdk.Decision {
		switch {
		case bytes.Contains(d.Last.Reply, []byte("period locked")):
			return sdk.Send("shop").Defer(time.Hour)
		case d.Last.Header.Get("X-Reason") == "moved":
			return sdk.Send("new-shop")
		}
		return sdk.MoveTo("rejected")
	}

	printDecisions(decide,
		sdk.Outcome{Status: 422, Reply: []byte("period locked")},
		sdk.Outcome{Status: 422, Header: sdk.Headers{"x-reason": {"moved"}}},
		sdk.Outcome{Status: 422, Reply: []byte("negative amount")})
	// Output:
	// send shop deferred for 1h0m0s
	// send new-shop after 0s
	// move rejected after 0s
}

// Each kind of action has its own count of failures.
func ExampleDelivery() {
	decide := func(d sdk.Delivery) sdk.Decision {
		switch {
		case d.FailedSends < 2:
			return sdk.Send("shop").After(time.Second)
		case d.FailedMoves < 2:
			return sdk.MoveTo("failed")
		}
		return sdk.Deactivate("neither the shop nor the store takes it")
	}

	refused, full := sdk.Outcome{Status: 500}, sdk.Outcome{Error: "the store is full"}
	printDecisions(decide, refused, refused, full, full)
	// Output:
	// send shop after 1s
	// move failed after 0s
	// move failed after 0s
	// deactivate because neither the shop nor the store takes it
}

// bulk is a processor that asks for batches.
type bulk struct{}

func (bulk) Plan() sdk.Plan {
	return sdk.Plan{First: sdk.Send("warehouse"), Batch: 100, BatchWait: 50 * time.Millisecond}
}

// Decide is asked about each message of a batch that has failed.
func (bulk) Decide(context.Context, sdk.Delivery) (sdk.Decision, error) {
	return sdk.Send("warehouse").After(time.Second), nil
}

// A plan asks for batches, and esb puts neighbours with the same decision into one request.
func ExamplePlan_batches() {
	plugin := sdk.Plugin{
		Description:  sdk.Description{Name: "bulk", Kind: sdk.KindProcessor},
		NewProcessor: func(sdk.Params) (sdk.Processor, error) { return bulk{}, nil },
	}

	plan, err := sdktest.Plan(plugin, nil)
	fmt.Println(plan.Batch, plan.BatchWait, err)
	// Output: 100 50ms <nil>
}
