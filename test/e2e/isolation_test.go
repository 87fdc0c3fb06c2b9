package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

func TestMessageThatEndsAProcessorsProgramStopsNoOtherProcessor(t *testing.T) {
	need.Slow(t, "waits out five failed decisions")
	t.Parallel()
	shop := upBackend(t, nil)
	b := newBus(t, badgerStore, intake, endpoint("shop", shop.URL()), processor("deliver", "guest", "orders"),
		store("poison", "badger"), proxy("Poison", `<store messageStore="poison"/>`), processor("poisoned", "guest", "poison"))
	program, err := build.Program(t.TempDir(), "test/e2e/testdata/guest", "-ldflags=-X main.kind=processor")
	check(t, err)
	b.run(0, "plugin", "install", program)
	b.start()

	b.request(http.StatusAccepted, http.MethodPost, "/services/Poison", "P", "X-Do", "exit")
	var sent []string
	for i := range 200 {
		sent = append(sent, fmt.Sprint(i))
		b.request(http.StatusAccepted, http.MethodPost, ordersPath, sent[i], "X-Do", "send")
	}
	shop.awaitBodies(sent...)
	contains(t, b.awaitState("poisoned", "deactivated").Reason, "cannot decide on this message", "exit status 7")
	b.awaitStored("poison", "P")
	if deaths := strings.Count(b.Log(), "plugin died"); deaths != 1 {
		t.Errorf("the shared process died %d times", deaths)
	}
}

func TestWaitingForAnInstanceCostsAMessageNoAttempt(t *testing.T) {
	need.Slow(t, "queues calls for longer than their time-out")
	t.Parallel()
	shop := upBackend(t, nil)
	b := newWasmBus(t, badgerStore, intake, endpoint("shop", shop.URL()),
		`<sequence name="onward"><class name="guest"/><send><endpoint key="shop"/></send></sequence>`,
		processor("deliver", "sampling", "orders", "sequence=onward", "interval=0", "concurrency=100", "max.delivery.attempts=1", inactive))
	b.run(0, "plugin", "install", guest(t, "mediator", "1"))
	b.Env = append(b.Env, "GOMAXPROCS=2")
	b.start("--wasm-timeout", "2s")
	for i := range 80 {
		b.request(http.StatusAccepted, http.MethodPost, ordersPath, fmt.Sprint(i), "X-Do", "nap")
	}
	b.control("deliver", "activate")
	b.awaitDepth("orders", 0)
	if n := len(shop.Requests()); n != 80 {
		t.Errorf("%d of 80 messages were delivered", n)
	}
}

func TestLoopingMediatorGets503AndHoldsUpNoReloadAndNoOtherProxy(t *testing.T) {
	need.Slow(t, "runs loops until their time-out")
	t.Parallel()
	const mediate = `<class name="guest"/><respond/>`
	b := newWasmBus(t, proxy("Loops", mediate), proxy("Other", mediate))
	b.run(0, "plugin", "install", guest(t, "mediator", "1"))
	b.Env = append(b.Env, "GOMAXPROCS=2")
	b.start("--wasm-timeout", "3s")

	// Four at a time, at most twelve get a turn within twice the time-out.
	var statuses sync.Map
	var loops sync.WaitGroup
	for range 24 {
		loops.Go(func() {
			r, _ := b.try(http.MethodPost, "http://"+b.HTTP+"/services/Loops", "x", "X-Do", "loop")
			statuses.Store(r.status, true)
		})
	}
	b.awaitLog("ran out of time")
	b.request(http.StatusOK, http.MethodPost, "/services/Other", "x")
	b.hangUp("msg=reloaded")
	loops.Wait()
	if _, refused := statuses.Load(http.StatusServiceUnavailable); !refused {
		t.Error("no call that waited in vain got 503")
	}
}

func TestWasmMemoryIsCountedAndComesBack(t *testing.T) {
	b := newCappedBus(t, proxy("Orders", `<class name="guest"/><respond/>`))
	t.Parallel()
	b.run(0, "plugin", "install", guest(t, "mediator", "1"))
	b.startCapped(350, "--wasm-timeout", "1m")
	var calls sync.WaitGroup
	for range 4 {
		calls.Go(func() { _, _ = b.try(http.MethodPost, "http://"+b.HTTP+ordersPath, "x", "X-Do", "recurse") })
	}
	calls.Wait()
	b.awaitLog("ran out of stack: the limit is 8 MiB")

	b.request(http.StatusOK, http.MethodPost, ordersPath, strings.Repeat("x", 30*mib), "X-Do", "copy")
	if held := b.memoryInUse(); held < 30*mib {
		t.Errorf("the account holds %d bytes, so not the idle instance", held)
	}
	await(t, "the memory to come back", func() bool {
		b.request(http.StatusOK, http.MethodPost, ordersPath, "x")
		memory, err := b.AnonymousMemory()
		return err == nil && memory < 80*mib && b.memoryInUse() < 30*mib
	})
}

func TestUnusedModulesTakeNoMemory(t *testing.T) {
	need.Slow(t, "runs twenty modules")
	t.Parallel()
	needLinux(t)
	b := newWasmBus(t, proxy("Orders", `<respond/>`))
	module := []byte(readFile(t, guest(t, "mediator", "1")))
	for i := range 20 {
		// Each has a name and a class of its own, of the same length.
		renamed := bytes.ReplaceAll(module, []byte("com.example.Guest"), fmt.Appendf(nil, "com.example.Gu%03d", i))
		renamed = bytes.ReplaceAll(renamed, []byte("guest"), fmt.Appendf(nil, "gu%03d", i))
		b.write(fmt.Sprintf(".esb/plugins/%d.wasm", i), string(renamed), 0o644)
	}
	for _, start := range []string{"first", "second"} {
		b.start()
		if memory := b.ResidentMemory(); memory > 80<<20 || strings.Contains(b.Log(), "warning") {
			t.Errorf("the %s start takes %d MiB:\n%s", start, memory>>20, b.Log())
		}
		b.stop()
	}
	contains(t, b.run(0, "plugin", "ls").Stdout, "gu000", "gu019")
}
