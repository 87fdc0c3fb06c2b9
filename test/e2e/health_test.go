package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/need"
)

// awaitShown waits until `esb processor show deliver` has a text.
func (b *bus) awaitShown(text string) (shown string) {
	b.t.Helper()
	await(b.t, "the processor to show "+text, func() bool {
		shown = b.ask("processor", "show", "deliver")
		return strings.Contains(shown, text)
	})
	return shown
}

func (b *bus) freezePlugin(name string) (thaw func()) {
	b.t.Helper()
	pid, err := b.PluginPID(name)
	check(b.t, err)
	check(b.t, syscall.Kill(pid, syscall.SIGSTOP))
	return func() { check(b.t, syscall.Kill(pid, syscall.SIGCONT)) }
}

func TestAFrozenPluginIsNamedAsTheCause(t *testing.T) {
	need.Slow(t, "waits for frozen plugins' pings")
	needLinux(t)
	t.Parallel()
	shop := upBackend(t, statuses(http.StatusServiceUnavailable, http.StatusOK))
	b := startBus(t, badgerStore, intake, forwarder(shop))

	thaw := b.freezePlugin("forwarding")
	b.post("A")
	shown := b.awaitShown("plugin forwarding does not answer")
	contains(t, shown, "Plugin away", "A message has waited", "the processor deactivates")
	contains(t, b.ask("processor", "ls"), "HEALTH", "plugin away")
	thaw()
	shop.awaitBodies("A", "A")
	b.awaitDepth("orders", 0)

	thaw = b.freezePlugin("badger")
	b.awaitShown("Store away")
	await(t, "the store to name its plugin", func() bool { return strings.Contains(b.ask("store", "ls"), "plugin away") })
	thaw()
	b.awaitShown("Active")
}

func TestAKafkaNodeWithNoPartitionStandsBy(t *testing.T) {
	t.Parallel()
	topic := newTopic(t, brokertest.SharedKafka(t))
	config := []string{topic.store("orders", "partitions=1"), intake, forwarder(upBackend(t, nil))}
	a := startWith(t, "kafka", config...)
	b := startWith(t, "kafka", config...)
	await(t, "one node to stand by while the other is active", func() bool {
		both := a.ask("processor", "show", "deliver") + b.ask("processor", "show", "deliver")
		return strings.Count(both, "Standing by") == 1 && strings.Count(both, "Active") == 1
	})
}
