package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

var guests sync.Map

var buildESBForWasm = sync.OnceValues(func() (string, error) { return build.Plain(filepath.Join(binDir, "for-wasm"), "cmd/esb") })

// newWasmBus is newBus for a test that compiles modules. Package wasm runs them under the race detector.
func newWasmBus(t *testing.T, artifacts ...string) *bus {
	t.Helper()
	b := newBus(t, artifacts...)
	if build.Race {
		var err error
		b.Program, err = buildESBForWasm()
		check(t, err)
	}
	return b
}

// guest builds testdata/guest as a kind of plugin, once for each version.
func guest(t *testing.T, kind, version string) string {
	t.Helper()
	once, _ := guests.LoadOrStore(kind+version, sync.OnceValues(func() (string, error) {
		module := filepath.Join(binDir, kind+version+".wasm")
		return module, build.Wasm(module, "test/e2e/testdata/guest", "-ldflags=-X main.kind="+kind+" -X main.version="+version)
	}))
	module, err := once.(func() (string, error))()
	check(t, err)
	return module
}

func proxy(name, mediators string) string {
	return `<proxy name="` + name + `"><target><inSequence>` + mediators + `</inSequence></target></proxy>`
}

func TestFailedQueueIsInstalledIntoARunningServerAndSetsAsideWhatFails(t *testing.T) {
	need.Slow(t, "builds the example as Wasm")
	t.Parallel()
	const queue, failed = "stock_message_queue", "failed_stock_message_queue"
	shop := upBackend(t, refusing("B"))
	b := newWasmBus(t, store(queue, "badger"))
	b.start("--watch")
	b.run(0, "plugin", "install", "--wasm", checkout(t, "examples/failed-queue"))
	byStore := replace(t, readFile(t, checkout(t, "examples/failed-queue/esb.xml")), "127.0.0.1:9000", shop.Addr)
	byStore = replace(t, byStore, ">500<", ">20<")
	bySequence := replace(t, byStore, `"failed.store">`+failed, `"exhausted.sequence">park`)
	bySequence = replace(t, bySequence, "</definitions>", `<sequence name="park"><store messageStore="`+failed+`"/></sequence></definitions>`)
	post := func(bodies ...string) {
		for _, body := range bodies {
			b.request(http.StatusAccepted, http.MethodPost, "/services/Stock", body)
		}
	}

	var sent, parked []string
	for _, xml := range []string{byStore, bySequence} {
		b.reloadsAfter(func() { b.write("esb.xml", xml, 0o600) }, "1 message processor")
		post("A", "B", "C")
		sent, parked = append(sent, "A", "B", "B", "B", "C"), append(parked, "B")
		requests := shop.awaitBodies(sent...)
		m := b.awaitStored(failed, parked...)[len(parked)-1]
		if f := m.Failure; f == nil || f.Attempts != 3 || f.Status != 500 || f.Store != queue || m.ID != requests[len(sent)-2].Header.Get("ESB-Message-Id") {
			t.Fatalf("parked %+v with %+v", m, f)
		}
		b.awaitDepth(queue, 0)
		b.awaitState("forward_stock", "active")
	}

	for _, xml := range []string{bySequence, byStore} {
		full := replace(t, xml, `name="`+failed+`" class="badger"/>`, `name="`+failed+`" class="badger">`+parameters("max.messages=2")+`</messageStore>`)
		b.reloadsAfter(func() { b.write("esb.xml", full, 0o600) }, "")
		if b.control("forward_stock", "activate"); xml == bySequence {
			post("B")
		}
		b.awaitState("forward_stock", "deactivated")
		b.awaitStored(queue, "B")
		b.awaitDepth(failed, 2)
	}
}

func TestAMediatorIsReplacedUnderLoadWithNoFailureAndNoGrowth(t *testing.T) {
	need.Slow(t, "is a long run under load")
	t.Parallel()
	needLinux(t)
	versions := []string{"1", "2"}
	b := newWasmBus(t, proxy("Orders", `<class name="com.example.Guest"/><respond/>`))
	b.run(0, "plugin", "install", guest(t, "mediator", "1"))
	b.start()
	var stop atomic.Bool
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop.Store(true)
	for range 4 {
		clients.Go(func() {
			for n := 0; n < 1_000_000 && !stop.Load(); n++ {
				if r, err := b.try(http.MethodPost, "http://"+b.HTTP+ordersPath, "x"); err != nil || r.status != http.StatusOK {
					t.Errorf("a request failed: %+v, %v", r, err)
					return
				}
			}
		})
	}
	// The least of several readings leaves out garbage that is only waiting to be collected.
	var memory [4]int64
	for round := range 20 {
		version := versions[(round+1)%2]
		b.run(0, "plugin", "install", guest(t, "mediator", version))
		b.hangUp("msg=reloaded")
		if got := b.request(http.StatusOK, http.MethodPost, ordersPath, "x").header.Get("X-Version"); got != version {
			t.Fatalf("version %s answered, want %s", got, version)
		}
		now, err := b.AnonymousMemory()
		check(t, err)
		if least := &memory[round/5]; *least == 0 || now < *least {
			*least = now
		}
	}
	t.Logf("least anonymous memory in each five replacements: %v", memory)
	// Go gives a replaced module's memory back over some seconds, and a leak's never.
	await(t, "the memory of ten replacements before, and a third more at most", func() bool {
		now, err := b.AnonymousMemory()
		check(t, err)
		return now <= memory[1]+memory[1]/3
	})
}

func TestABadGuestFailsOneCallAndLosesNothing(t *testing.T) {
	need.Slow(t, "builds a module, and waits for its time-outs")
	t.Parallel()
	shop := upBackend(t, nil)
	b := newWasmBus(t, badgerStore, store("kept", "badger"), store("undecided", "badger"), endpoint("shop", shop.URL()),
		proxy("Direct", `<class name="guest"/><respond/>`),
		`<proxy name="Rescued"><target><inSequence><class name="guest"/></inSequence>
			<faultSequence><store messageStore="kept"/></faultSequence></target></proxy>`,
		intake, `<sequence name="onward"><class name="guest"/><send><endpoint key="shop"/></send></sequence>`,
		processor("deliver", "sampling", "orders", "sequence=onward", "interval=0", "client.retry.interval=10"),
		proxy("Undecided", `<store messageStore="undecided"/>`), processor("decide", "guest", "undecided"))
	b.run(0, "plugin", "install", guest(t, "mediator", "1"))
	b.run(0, "plugin", "install", guest(t, "processor", "1"))
	b.start("--wasm-timeout", "3s", "--wasm-memory", "32MiB")
	b.request(http.StatusAccepted, http.MethodPost, "/services/Undecided", "U")

	for do, cause := range map[string]string{"loop": "--wasm-timeout", "hoard": "--wasm-memory", "panic": "out of tea", "fail": "no tea"} {
		b.request(http.StatusInternalServerError, http.MethodPost, "/services/Direct", "x", "X-Do", do)
		b.awaitLog(cause)
		b.request(http.StatusOK, http.MethodPost, "/services/Direct", "x")
	}
	b.request(http.StatusAccepted, http.MethodPost, "/services/Rescued", "whole", "X-Do", "panic")
	b.awaitStored("kept", "whole")

	b.post("A")
	b.request(http.StatusAccepted, http.MethodPost, ordersPath, "B", "X-Do", "panic")
	b.awaitState("deliver", "deactivated")
	b.awaitStored("orders", "B")
	shop.awaitBodies("A")
	contains(t, b.awaitState("decide", "deactivated").Reason, "failed to decide")
	b.awaitStored("undecided", "U")
}

func TestABadModuleIsRefusedAtInstallAtLoadAndAtReload(t *testing.T) {
	t.Parallel()
	good := guest(t, "mediator", "1")
	b := newWasmBus(t, proxy("Orders", `<class name="guest"><property name="times" value="many"/></class><respond/>`))
	b.run(0, "plugin", "install", good)
	contains(t, b.run(2, "validate").Stderr, "esb.xml:2:", `"times" is "many"`)
	b.configure(proxy("Orders", `<class name="guest"/><respond/>`))
	b.start()

	const installed = ".esb/plugins/esb-mediator-guest.wasm"
	for name, content := range map[string]string{"cut.wasm": readFile(t, good)[:100_000], "text.wasm": "hello", "empty.wasm": "\x00asm\x01\x00\x00\x00"} {
		b.write(name, content, 0o600)
		contains(t, b.run(1, "plugin", "install", name).Stderr, name, "not an esb plugin")
		check(t, os.Rename(filepath.Join(b.Dir, name), filepath.Join(b.Dir, installed)))
		contains(t, b.run(2, "validate").Stderr, "esb-mediator-guest.wasm is not an esb plugin")
		b.hangUp("not reloaded")
		b.request(http.StatusOK, http.MethodPost, ordersPath, "x")
	}
	if strings.Contains(b.Log(), "msg=reloaded") {
		t.Error("a bad module was loaded")
	}
}
