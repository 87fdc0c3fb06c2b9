package wasm

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/wasmabi"
	"github.com/esb/esb/sdk"
)

func mediating(code string) []byte {
	return assemble(func(m *tiny) { m.functions["esb_mediate"] = function{typeHandle, code} })
}

// stops is a module whose one act is a change, at which a test can hold the call.
func stops() []byte { return mediating(invoke(importChange, wasmabi.Stop, 0, 0, 0, 0) + push(0)) }

// grows is a module that grows its memory by a page for each byte of the message's ID, and copes with a refusal.
func grows() []byte {
	return mediating(invoke(importGet, wasmabi.GetID, 0, 0) + "\x40\x00\x1a" + push(0))
}

type withID struct {
	sdk.Message
	length int
}

func (m withID) ID() string { return string(make([]byte, m.length)) }

func growBy(bytes int) sdk.Message { return withID{length: bytes / pageSize} }

// occupy holds all the turns of a mediator of the module stops, until the test calls release.
func occupy(t *testing.T, of sdk.Mediator) (release func()) {
	held := make(chan struct{})
	var calls sync.WaitGroup
	for range cap(newTurns()) {
		m := do("")
		m.changed = func() { <-held }
		calls.Go(func() { _ = of.Mediate(t.Context(), m) })
	}
	synctest.Wait()
	return func() {
		close(held)
		calls.Wait()
	}
}

func TestBusyMediatorDelaysNoLoadAndNoOtherMediator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := load(t, stops(), Options{})
		defer occupy(t, configure(t, m, nil))()
		began := time.Now()
		run(t, configure(t, m, nil), do(""))
		wantEqual(t, time.Since(began), 0)
	})
}

func TestWaitForAnInstanceEndsAsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy := configure(t, load(t, stops(), Options{Timeout: time.Second}), nil)
		defer occupy(t, busy)()
		began := time.Now()
		err := busy.Mediate(t.Context(), do(""))
		wantEqual(t, errors.Is(err, budget.ErrBusy), true)
		wantEqual(t, time.Since(began), 2*time.Second)
	})
}

func TestCallersDeadlineDuringTheWaitForAnInstanceIsBusyToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy := configure(t, load(t, stops(), Options{Timeout: time.Minute}), nil)
		defer occupy(t, busy)()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantEqual(t, errors.Is(busy.Mediate(ctx, do("")), budget.ErrBusy), true)
	})
}

func TestIdleInstancesAreRetired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := budget.NewAccount(1<<30, 1<<20)
		m := load(t, stops(), Options{Account: account})
		mediator := configure(t, m, nil)
		occupy(t, mediator)()
		all := account.Stats().InUse

		// One instance is enough for one call a second.
		for range (idleTime + sweepEvery) / time.Second {
			time.Sleep(time.Second)
			run(t, mediator, do(""))
		}
		wantEqual(t, account.Stats().InUse, all/int64(cap(newTurns())))

		time.Sleep(idleTime + sweepEvery)
		synctest.Wait()
		wantEqual(t, account.Stats().InUse, 0)
		wantEqual(t, len(m.forLoads), 0)
		run(t, mediator, do(""))
	})
}

func TestSmallMessagesDoNotKeepAnInstanceThatALargeOneGrew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := budget.NewAccount(1<<30, 1<<20)
		mediator := configure(t, load(t, grows(), Options{Account: account}), nil)
		must(t, mediator.Mediate(t.Context(), growBy(100<<20)))
		wantEqual(t, account.Stats().InUse>>20, 100)
		for range idleTime/time.Second + 1 {
			time.Sleep(time.Second)
			must(t, mediator.Mediate(t.Context(), growBy(0)))
		}
		wantEqual(t, account.Stats().InUse>>20, 0)
	})
}

func TestInstancesShareTheAccountWithMessages(t *testing.T) {
	account := budget.NewAccount(64<<20, 1<<20)
	m := load(t, grows(), Options{Account: account})
	mediator := configure(t, m, nil)
	must(t, mediator.Mediate(t.Context(), growBy(30<<20)))

	// An idle instance gives way.
	body := account.NewClaim()
	must(t, body.Take(30<<20))
	wantEqual(t, errors.Is(mediator.Mediate(t.Context(), growBy(30<<20)), budget.ErrBusy), true)

	// With nothing left, no instance starts, and a configuration still loads.
	rest := account.NewClaim()
	for rest.Take(pageSize) == nil {
	}
	for account.NewClaim().Take(pageSize) == nil {
	}
	wantEqual(t, errors.Is(mediator.Mediate(t.Context(), growBy(0)), budget.ErrBusy), true)
	configure(t, m, sdk.Params{"new": "1"})

	body.Release()
	rest.Release()
	before := account.Stats().InUse
	must(t, mediator.Mediate(t.Context(), growBy(30<<20)))
	must(t, m.Close())
	wantEqual(t, account.Stats().InUse, before)
}

type holding struct {
	sdk.Message
	claim *budget.Claim
}

func (m holding) MemoryHeld() int64 { return m.claim.Held() }

func TestMessageThatNeverFitsWithItsInstanceIsNotToldToTryAgain(t *testing.T) {
	account := budget.NewAccount(64<<20, 1<<20)
	mediator := configure(t, load(t, grows(), Options{Account: account}), nil)
	large := account.NewClaim()
	must(t, large.Take(25<<20))
	wantEqual(t, errors.Is(mediator.Mediate(t.Context(), holding{growBy(25 << 20), large}), budget.ErrTooLarge), true)

	// Another message only has to wait for that one, and needs nothing set aside.
	err := mediator.Mediate(t.Context(), holding{growBy(25 << 20), account.NewClaim()})
	refusal, _ := errors.AsType[*budget.LimitError](err)
	wantEqual(t, errors.Is(err, budget.ErrBusy), true)
	wantEqual(t, refusal.Needed, 0)
}

func TestEndlessRecursionIsStoppedEarlyAndCharged(t *testing.T) {
	recurses := mediating(invoke(firstFunction+3, 0))
	mediator := configure(t, load(t, recurses, Options{Timeout: time.Minute}), nil)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	wantError(t, mediator.Mediate(t.Context(), do("")), "ran out of stack")
	runtime.ReadMemStats(&after)
	// The stacks that it outgrew add up to the size of the last. Left to wazero, they come to 168 MB.
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4*maxStack {
		t.Errorf("the call allocated %d MiB", allocated>>20)
	}

	small := budget.NewAccount(maxStack, 1<<20)
	mediator = configure(t, load(t, recurses, Options{Timeout: time.Minute, Account: small}), nil)
	wantEqual(t, errors.Is(mediator.Mediate(t.Context(), do("")), budget.ErrTooLarge), true)
	wantEqual(t, small.Stats().InUse, 0)
}

func TestDeepRecursionThatEndsIsAllowedAgainAndAgain(t *testing.T) {
	mediator := configure(t, load(t, goGuest(), Options{Timeout: time.Minute}), nil)
	for range 10 {
		wantEqual(t, run(t, mediator, do("deep")).changes, []string{"header Depth 20000"})
	}
}

func FuzzCountingTheStackKeepsAPluginValid(f *testing.F) {
	f.Add(stops())
	f.Add(grows())
	f.Fuzz(func(t *testing.T, module []byte) {
		confinedModule, err := confine(module)
		if err != nil {
			return
		}
		counted := countStack(confinedModule)
		_, err = Describe(module, Options{Timeout: 10 * time.Millisecond})
		if err != nil {
			return
		}
		m := &Module{}
		must(t, m.compile(counted, ""))
		must(t, m.runtime.Close(context.Background()))
	})
}
