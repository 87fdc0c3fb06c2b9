package e2e

import "testing"

func TestAStoreWithNoClassKeepsItsMessagesAcrossAStop(t *testing.T) {
	t.Parallel()
	b := startBus(t, `<messageStore name="orders"/>`, intake)
	b.post(numbered(20)...)
	b.stop()
	b.start()
	b.awaitStored("orders", numbered(20)...)
}

func TestAStopLogsHowManyMessagesAMemoryStoreLoses(t *testing.T) {
	t.Parallel()
	b := startBus(t, `<messageStore name="orders" class="org.apache.synapse.message.store.impl.memory.InMemoryStore"/>`, intake)
	b.post(numbered(20)...)
	b.stop()
	b.awaitLog(`its messages are lost with this stop" store=orders class=memory lost=20`)
}
