package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// logsAfter does something, and waits until all the texts have been logged since.
func (b *bus) logsAfter(do func(), texts ...string) {
	b.t.Helper()
	before := len(b.Log())
	do()
	for _, text := range texts {
		await(b.t, fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(b.Log()[before:], text) })
	}
}

func (b *bus) reloadsAfter(do func(), summary string) {
	b.t.Helper()
	b.logsAfter(do, "msg=reloaded", summary)
}

func (b *bus) hangUp(texts ...string) {
	b.t.Helper()
	b.logsAfter(func() { check(b.t, syscall.Kill(b.PID(), syscall.SIGHUP)) }, texts...)
}

func TestReloadsUnderLoadRefuseLoseReorderAndRepeatNothing(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, nil)
	b := startBus(t, badgerStore, intake, forwarder(shop, unlimited))
	l := startLoad(b, shop, false)
	for round := range 6 {
		l.flows(shop)
		// In turn the processor changes, the store does, and nothing does.
		limit, window := fmt.Sprint("max.messages=", 1_000_000+(round+1)/3), fmt.Sprint("ack.window=", 10+round/3)
		b.configure(store("orders", "badger", limit), intake, forwarder(shop, unlimited, window))
		b.hangUp("msg=reloaded")
	}
	l.flows(shop)
	if repeats := l.audit(b, shop); repeats > 0 {
		t.Errorf("%d messages were repeated", repeats)
	}
	if log := b.Log(); strings.Count(log, "plugin started") != 2 || strings.Contains(log, "request failed") {
		t.Error("a plugin was started again, or a request was refused")
	}
}

func TestARequestInProgressFinishesUnderTheOldConfiguration(t *testing.T) {
	t.Parallel()
	gate := newGate(t)
	slow := upBackend(t, func(http.ResponseWriter, harness.Request) { gate.wait() })
	old := []string{store("old", "badger"), endpoint("slow", slow.URL()), `<sequence name="keep"><store messageStore="old"/></sequence>`,
		proxy("Orders", `<property name="OUT_ONLY" value="true"/><call><endpoint key="slow"/></call><sequence key="keep"/>`)}
	b := startBus(t, old...)
	answered := make(chan reply, 1)
	go func() {
		r, _ := b.try(http.MethodPost, "http://"+b.HTTP+ordersPath, "early")
		answered <- r
	}()
	slow.await(1)
	b.configure(badgerStore, intake)
	b.hangUp("msg=reloaded")
	b.post("late")
	b.logsAfter(gate.open, "no longer in the configuration")
	if r := <-answered; r.status != http.StatusAccepted {
		t.Fatalf("the early request got %+v", r)
	}
	b.awaitStored("orders", "late")
	b.configure(old...)
	b.hangUp("msg=reloaded")
	b.awaitStored("old", "early")
}

func TestABadReloadChangesNothing(t *testing.T) {
	need.Slow(t, "builds and installs several plugins")
	t.Parallel()
	shop := downBackend(t)
	good := []string{badgerStore, store("volatile", "memory"), intake, proxy("Volatile", `<store messageStore="volatile"/>`), forwarder(shop, unlimited)}
	b := newBus(t, good...)
	b.install("spool")
	b.start("--watch")
	b.post("A")
	b.request(http.StatusAccepted, http.MethodPost, "/services/Volatile", "V")
	b.write("file", "", 0o600)
	for cause, artifacts := range map[string][]string{
		"esb.xml:2:":    {`<proxy`},
		"would be lost": {badgerStore, intake},
		// This one fails only after the Badger store and its processor have been stopped for the change.
		"not a directory": append([]string{store("orders", "badger", "max.messages=1"), store("new", "spool", "folder="+b.Dir+"/file/x")}, good[1:]...),
	} {
		b.logsAfter(func() { b.configure(artifacts...) }, "not reloaded", cause)
	}
	b.post("B")
	shop.up(nil)
	shop.awaitBodies("A", "B")
	b.reloadsAfter(func() {
		b.configure(append([]string{store("volatile", "memory", "max.messages=5"), badgerStore}, good[2:]...)...)
	}, "")
	b.awaitStored("volatile", "V")
}

func TestAStorePluginIsReplacedWhileItHoldsMessages(t *testing.T) {
	t.Parallel()
	needLinux(t)
	shop := downBackend(t)
	b := startBus(t, badgerStore, intake, forwarder(shop, unlimited))
	b.post("A", "B")
	bundled, err := b.PluginPID("badger")
	check(t, err)
	program, err := build.Program(t.TempDir(), "cmd/esb-store-badger")
	check(t, err)
	b.run(0, "plugin", "install", program)
	b.hangUp("class=badger origin=installed", "msg=reloaded")
	b.post("C")
	shop.up(nil)
	shop.awaitBodies("A", "B", "C")
	await(t, "the old plugin to end", func() bool { return !harness.Alive(bundled) })
}

func TestParkedRepliesBecomeDurableWithTheirProcessorsStore(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) { fmt.Fprint(w, "re ", r.Body) })
	rest := intake + `<sequence name="broken"><sequence key="absent"/></sequence>` + forwarder(shop, "message.processor.reply.sequence=broken")
	b := startBus(t, store("orders", "memory"), rest)
	b.post("A")
	b.awaitStored("deliver.replies", "re A")
	b.awaitDepth("orders", 0)
	b.configure(badgerStore, rest)
	b.hangUp("msg=reloaded")
	b.post("B")
	b.awaitDepth("orders", 0)
	b.stop()
	b.start()
	b.awaitStored("deliver.replies", "re A", "re B")
}

func TestAWatchNoticesTheFileThatARefusedConfigurationLacked(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	b.start("--watch")
	b.logsAfter(func() { b.configure(`<localEntry key="k" src="file:k.txt"/>`) }, "not reloaded")
	b.reloadsAfter(func() { b.write("k.txt", "v", 0o600) }, "1 local entry")
}
