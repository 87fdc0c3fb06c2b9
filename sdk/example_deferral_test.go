package sdk_test

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/memory"
)

// These are the calls that esb makes on a store when a message is deferred. Errors are left out.
func ExampleDeferrer() {
	ctx := context.Background()
	plugin := memory.Plugin()
	params, _ := plugin.Resolve(nil)
	store, _ := plugin.OpenStore(ctx, sdk.StoreConfig{Name: "orders", Params: params, Logger: slog.Default()})
	defer store.Close()
	store.Append(ctx, []*sdk.Record{{ID: "first"}, {ID: "second"}})

	// The first message fails, and makes way for the second.
	queue, _ := store.Consume(ctx, sdk.ConsumerConfig{})
	leases, _ := queue.Receive(ctx, 1)
	_ = queue.(sdk.DeferringConsumer).Defer(ctx, []sdk.Deferral{{
		LeaseAttempts: sdk.LeaseAttempts{Receipt: leases[0].Receipt, Attempts: "one failure"},
		Wait:          sdk.Wait{For: time.Millisecond},
	}})
	leases, _ = queue.Receive(ctx, 1)
	fmt.Println(leases[0].Record.ID)

	// Another consumer gets it once it is due, with its attempts.
	due, _ := store.Consume(ctx, sdk.ConsumerConfig{Takes: sdk.TakesDue})
	leases, _ = due.Receive(ctx, 1)
	fmt.Println(leases[0].Record.ID, "after", leases[0].Record.Attempts())
	// Output:
	// second
	// first after one failure
}
