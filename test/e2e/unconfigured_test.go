package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

// awaitUnconfigured waits until just these stores are listed as not configured.
func (b *bus) awaitUnconfigured(want ...string) {
	b.t.Helper()
	var got []string
	harness.Until(func() bool {
		stores, err := b.Stores()
		check(b.t, err)
		got = nil
		for _, s := range stores {
			if s.Unconfigured {
				got = append(got, s.Name)
			}
		}
		return fmt.Sprint(got) == fmt.Sprint(want)
	})
	same(b.t, "the unconfigured stores", got, want)
}

func (b *bus) refused(cause string, args ...string) {
	b.t.Helper()
	r := b.run(1, append(args, "--admin", b.Admin)...)
	contains(b.t, r.Stdout+r.Stderr, cause)
}

func TestARenamedStoresMessagesStayListedThroughAKillAndAreMovedInOrder(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, nil)
	b := startBus(t, badgerStore, intake)
	bodies := numbered(20)
	b.post(bodies...)
	b.configure(strings.ReplaceAll(badgerStore+intake+forwarder(shop), `"orders"`, `"sales"`))
	b.hangUp("msg=reloaded", "store=orders class=badger messages=20")
	b.kill()
	b.start()

	b.awaitLog("store=orders class=badger messages=20")
	contains(t, b.ask("store", "ls"), "orders  badger  20     not configured")
	metrics, err := b.try(http.MethodGet, "http://"+b.Admin+"/metrics", "")
	check(t, err)
	contains(t, metrics.body, `esb_store_unconfigured{store="orders"} 1`, `esb_store_unconfigured{store="sales"} 0`, `esb_store_depth{store="orders"} 20`)
	first := b.awaitStored("orders", bodies...)[0]
	b.refused("takes no messages", "store", "move", "sales", "--to", "orders")
	b.refused("no message store", "store", "move", "orders", "--to", "orders.failed")
	b.refused("move it instead", "store", "replay", "orders", first.ID, "--body", "esb.xml")
	b.refused("move or purge them", "store", "forget", "orders", "--yes")
	b.refused("the configuration uses it", "store", "forget", "sales")

	b.ask("store", "move", "orders", "--to", "sales")
	shop.awaitBodies(bodies...)
	b.awaitUnconfigured()
}

func TestAStoreThatChangedItsClassBetweenStartsHasBothNames(t *testing.T) {
	t.Parallel()
	b := startBus(t, badgerStore, intake)
	b.post("parked")
	b.ask("store", "move", "orders", "--to", "orders.failed")
	b.post("unwanted", "waiting")
	b.stop()
	b.configure(store("orders", "memory"), intake)
	b.start()
	b.post("new")
	b.awaitUnconfigured("orders.failed@badger", "orders@badger")

	b.ask("store", "rm", "orders@badger", b.awaitStored("orders@badger", "unwanted", "waiting")[0].ID, "--yes")
	b.ask("store", "move", "orders@badger", "--to", "orders")
	b.ask("store", "replay", "orders.failed@badger")
	b.awaitStored("orders", "new", "waiting", "parked")
	b.awaitUnconfigured()
	if listed := b.ask("store", "browse", "orders"); strings.Contains(listed, "FAILURE") {
		t.Errorf("the messages are still parked:\n%s", listed)
	}
}

func TestAStoreWhosePluginIsGoneIsListedUntilItIsForgotten(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	b.write(".esb/data/format", "1\n", 0o600)
	b.write(".esb/data/stores.json", `{"format": 1, "stores": [{"name": "old", "class": "kafka"}]}`, 0o600)
	b.start()
	contains(t, b.ask("store", "ls"), "not configured  its plugin kafka is not installed")
	b.refused("not installed", "store", "browse", "old")
	b.refused("not installed", "store", "purge", "old", "--yes")
	b.run(2, "store", "forget", "old", "--admin", b.Admin)
	b.ask("store", "forget", "old", "--yes")
	b.kill()
	b.start()
	b.awaitUnconfigured()
}

func TestAStartAfterTheStoresFolderWasRemovedIsRefusedWithTheWayOut(t *testing.T) {
	t.Parallel()
	b := startBus(t, badgerStore, intake)
	b.post("A")
	b.kill()
	check(t, os.RemoveAll(filepath.Join(b.Dir, ".esb/data/stores/badger")))
	_, err := b.Start()
	if err == nil {
		t.Fatal("esb started")
	}
	contains(t, err.Error(), "stores/badger is missing", "esb data salvage", "accept-loss")
	b.write(".esb/data/accept-loss", "", 0o600)
	b.start()
	b.awaitLog("starting without lost data")
	b.awaitStored("orders")
}

func TestAPluginThatRestartsAfterItsFilesWereRemovedTakesNoMessageUntilTheyAreBack(t *testing.T) {
	t.Parallel()
	needLinux(t)
	b := startBus(t, badgerStore, intake)
	b.post("A")
	folder := filepath.Join(b.Dir, ".esb/data/stores/badger")
	aside := filepath.Join(b.Dir, "aside")
	check(t, os.Rename(folder, aside))
	check(t, os.Mkdir(folder, 0o700))
	pid, err := b.PluginPID("badger")
	check(t, err)
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	b.awaitLog("stores/badger is missing or empty")
	if b.offer("B") {
		t.Error("a message was accepted")
	}
	// Unlike os.Rename, this replaces an empty folder.
	check(t, syscall.Rename(aside, folder))
	b.awaitStored("orders", "A")
}

func TestARenamedStoreOnABrokerIsReopenedAfterAKill(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) {
		b := startWith(t, q.plugin, q.store("orders"), intake)
		b.post("A", "B")
		b.kill()
		b.configure(q.store("renamed"))
		b.start()
		b.awaitUnconfigured("orders")
		b.awaitStored("orders", "A", "B")
		b.refused("seem to be one queue", "store", "purge", "orders", "--yes")
		b.ask("store", "forget", "orders", "--yes")

		b.configure(newQueue(q.plugin, q.Broker).store("sales"))
		b.hangUp("msg=reloaded")
		b.awaitUnconfigured("renamed")
		b.ask("store", "move", "renamed", "--to", "sales")
		b.awaitStored("sales", "A", "B")
		b.awaitUnconfigured()
	})
}

func TestConsoleMovesAndForgetsStoresThatAreNoLongerConfigured(t *testing.T) {
	b := newBus(t, badgerStore, intake)
	b.write(".esb/data/format", "1\n", 0o600)
	b.write(".esb/data/stores.json", `{"format": 1, "stores": [{"name": "old", "class": "kafka"}]}`, 0o600)
	b.start()
	b.post("first", "second")
	b.configure(store("archive", "badger"), store("sales", "badger"))
	b.hangUp("messages=2")

	p := b.openConsole()
	p.see("Needs attention", "orders is no longer configured", "2 messages", "old is no longer configured", "kafka is not installed")
	p.click("Forget…")
	p.click("Forget the store")
	p.see("Forgot old.")
	b.awaitUnconfigured("orders")
	p.visit("/stores/orders")
	p.see("This store is no longer configured.", "1–2, oldest first")
	p.click("Move all…")
	p.holds(`document.activeElement.name === 'to' && !document.activeElement.checkValidity()`)
	p.press("sales")
	p.click("Continue")
	p.click("Move")
	p.see("Moved 2 messages to sales.", "goes once it is empty")
	b.awaitStored("sales", "first", "second")
	p.click("Overview")
	p.see("sales: no processor")
	p.seeNo("no longer configured")
}
