package openwire

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/esb/esb/test/broker/brokertest"
)

func TestOnlyArtemisIsTakenForArtemis(t *testing.T) {
	const uuid = "0b5c1d52-d51e-11f0-9b3a-0242ac110002"
	for info, want := range map[[2]string]bool{
		{uuid, "tcp:///127.0.0.1:61616"}:                       true,
		{uuid, "tcp://mq/10.0.0.1:61616"}:                      true,
		{uuid, "tcp:///[0:0:0:0:0:0:0:1]:61616"}:               true,
		{uuid, "tcp://mq:61616"}:                               false,
		{"ID:mq-40123-1767066122000-0:1", "tcp://mq:61616"}:    false,
		{"ID:mq-40123-1767066122000-0:1", "tcp://mq/mq:61616"}: false,
	} {
		var e encoder
		e.object(typeBrokerID)
		e.string("id", info[0])
		e.string("URL", info[1])
		if describesArtemis(decoder{buf: e.buf}) != want || describesArtemis(decoder{buf: e.buf[:len(e.buf)-1]}) {
			t.Errorf("%q: want %t, and false if it is cut", info, want)
		}
	}
}

func TestAWindowGrowsAndShrinksOnArtemis(t *testing.T) {
	t.Parallel()
	// Artemis sends a keep-alive every two seconds at best, so this also needs the client's own.
	c := dial(t, Config{Address: brokertest.SharedArtemis(t).Addr, Inactivity: 1500 * time.Millisecond})
	queue := Destination{Name: rand.Text()}
	must(t, c.Send(t.Context(), queue, numbered(20))...)
	consumer, arrived := consume(t, c, Subscription{Destination: queue, Prefetch: 4})
	noMore := func() {
		t.Helper()
		select {
		case m := <-arrived:
			t.Fatalf("%s came beyond the prefetch", m.Body)
		case <-time.After(time.Second):
		}
	}
	got := receive(t, arrived, 0, 1, 2, 3)
	noMore()

	// It may hold one more than was asked for.
	must(t, consumer.SetPrefetch(t.Context(), 6))
	got = append(got, receive(t, arrived, 4, 5)...)
	time.Sleep(500 * time.Millisecond)
	if len(arrived) > 0 {
		got = append(got, receive(t, arrived, 6)...)
	}
	noMore()

	must(t, consumer.SetPrefetch(t.Context(), 2), consumer.Ack(t.Context(), got[:3]))
	noMore()
	must(t, consumer.Ack(t.Context(), got[3:]))
	receive(t, arrived, len(got), len(got)+1)
}
