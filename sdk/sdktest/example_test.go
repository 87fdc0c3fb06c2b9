package sdktest_test

import (
	"context"
	"fmt"

	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

func ExampleMediate() {
	plugin := sdk.Plugin{
		Description: sdk.Description{Name: "tag", Kind: sdk.KindMediator, Params: []sdk.Param{{Name: "path", Required: true}}},
		NewMediator: func(p sdk.Params) (sdk.Mediator, error) {
			return sdk.MediatorFunc(func(_ context.Context, m sdk.Message) error {
				tag, err := m.JSONPath(p["path"])
				m.SetHeader("X-Tag", tag)
				return err
			}), nil
		},
	}

	got, err := sdktest.Mediate(plugin, map[string]string{"path": "$.item"}, sdk.Record{
		Headers: []sdk.Header{{Name: "Content-Type", Value: "application/json"}},
		Body:    []byte(`{"item": "teapot"}`),
	})
	fmt.Println(got.Header("X-Tag"), got.Stopped, err)
	// Output: teapot false <nil>
}

func ExampleDecide() {
	params := map[string]string{"target.endpoint": "shop", "max.delivery.attempts": "2"}
	refused := sdk.Outcome{Status: 503}

	decisions, err := sdktest.Decide(forwarding.Plugin(), params, sdk.Record{}, refused, refused)
	for _, d := range decisions {
		fmt.Println(d.Action, "after", d.Delay)
	}
	fmt.Println(err)
	// Output:
	// send after 0s
	// send after 1s
	// deactivate after 0s
	// <nil>
}

func ExamplePlan() {
	params := map[string]string{"target.endpoint": "shop", "batch.size": "100", "batch.wait": "50ms"}

	plan, err := sdktest.Plan(forwarding.Plugin(), params)
	fmt.Println(plan.First.Target, plan.Batch, plan.BatchWait, err)
	// Output: shop 100 50ms <nil>
}
