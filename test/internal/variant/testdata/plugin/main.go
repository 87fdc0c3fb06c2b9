// Command plugin is the Badger store or the forwarding processor, with the version and the flaw that
// the end of its own file names.
package main

import (
	"context"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
	"github.com/esb/esb/test/internal/variant"
)

// With the flaw CrashesSoon, a store's process lasts for storeLife, and a processor's for so many decisions.
const (
	storeLife     = 400 * time.Millisecond
	processorLife = 200
)

var (
	self      variant.Variant
	decisions atomic.Int64
	// crashing lets only one goroutine add to the tally.
	crashing sync.Mutex
)

func main() {
	var err error
	self, err = variant.OfProcess(os.Getpid())
	if err != nil {
		log.Fatal(err)
	}
	var plugin sdk.Plugin
	switch self.Plugin {
	case variant.Store:
		plugin = badger.Plugin()
		plugin.OpenStore = openStore
	case variant.Processor:
		plugin = forwarding.Plugin()
		plugin.NewProcessor = newProcessor
	default:
		log.Fatalf("there is no variant of %q", self.Plugin)
	}
	plugin.Version = self.Version
	sdk.Serve(plugin)
}

func openStore(ctx context.Context, config sdk.StoreConfig) (sdk.Store, error) {
	if self.Flaw == variant.Hangs {
		hang()
	}
	store, err := badger.Plugin().OpenStore(ctx, config)
	if err != nil {
		return nil, err
	}
	switch self.Flaw {
	case variant.HangsWithLock:
		hang()
	case variant.Crashes:
		crash()
	case variant.CrashesSoon:
		time.AfterFunc(storeLife, crash)
	}
	return store, nil
}

func newProcessor(params sdk.Params) (sdk.Processor, error) {
	switch self.Flaw {
	case variant.Hangs:
		hang()
	case variant.Crashes:
		crash()
	}
	processor, err := forwarding.Plugin().NewProcessor(params)
	if err == nil && self.Flaw == variant.CrashesSoon {
		return shortLived{processor}, nil
	}
	return processor, err
}

type shortLived struct{ sdk.Processor }

// Plan has no first decision, so that every message comes to Decide.
func (p shortLived) Plan() sdk.Plan {
	plan := p.Processor.Plan()
	plan.First = sdk.Decision{}
	return plan
}

func (p shortLived) Decide(ctx context.Context, d sdk.Delivery) (sdk.Decision, error) {
	if decisions.Add(1) == processorLife {
		crash()
	}
	return p.Processor.Decide(ctx, d)
}

func hang() {
	noteFlaw()
	select {}
}

// crash panics in a goroutine of its own, where the sdk cannot recover.
func crash() {
	crashing.Lock()
	noteFlaw()
	go func() { panic("this version crashes") }()
	select {}
}

func noteFlaw() {
	if err := self.NoteFlaw(); err != nil {
		log.Fatal(err)
	}
}
