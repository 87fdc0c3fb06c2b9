package jms_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/esb/esb/test/broker/brokertest"
)

func TestWornMessagesThatAreSlowToComeAreAcknowledgedOnArtemis(t *testing.T) {
	t.Parallel()
	cable := newCable(t, brokertest.SharedArtemis(t).Addr)
	store := openQueue(t, cable.addr, rand.Text())
	fill(t, store, 0, 100, 8<<10)
	for range 3 {
		consumer := consume(t, store, true)
		receive(t, consumer, 0, 100)
		cable.kill(t, consumer)
	}
	consumer := consume(t, store, true)
	receipts := receive(t, consumer, 0, 100)
	// One for the search by selector, and one for that from the head.
	cable.slow.Store(&slowMessages{[]int{40, 99}, 3300 * time.Millisecond})
	must(t, consumer.Ack(t.Context(), receipts))
	wantDepth(t, store, 0)
}

func TestAMessageThatIsSlowToComeKeepsTheOrderOnClassic(t *testing.T) {
	t.Parallel()
	cable := newCable(t, brokertest.SharedActiveMQ(t).Addr)
	store := openQueue(t, cable.addr, rand.Text())
	fill(t, store, 0, 60, 10)
	// Classic puts the few that the second gives back behind the others.
	for _, n := range []int{60, 1} {
		consumer := consume(t, store, true)
		receive(t, consumer, 0, n)
		must(t, consumer.Close())
	}
	cable.slow.Store(&slowMessages{[]int{59}, 1500 * time.Millisecond})
	drain(t, consume(t, store, true), 0, 60)
}
