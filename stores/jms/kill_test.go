package jms_test

import (
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
)

// The bound on repeats rests on this. Artemis shares the code, and the crash test kills it too.
func TestAKilledActiveMQForgetsNoAcknowledgementThatWasConfirmed(t *testing.T) {
	t.Parallel()
	broker := brokertest.ActiveMQ(t)
	store := openQueue(t, broker.Addr, "orders")
	fill(t, store, 0, 100, 0)
	consumer := consume(t, store, false)
	must(t, consumer.Ack(t.Context(), receive(t, consumer, 0, 100)[:80]))
	broker.Kill()
	broker.Start()
	wantDepth(t, store, 20)
}
