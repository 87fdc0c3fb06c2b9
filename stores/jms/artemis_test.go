package jms_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/broker/brokertest"
)

// kills is more than Artemis's default max-delivery-attempts.
const kills = 11

func wantNoDeadLetter(t *testing.T, addr string) {
	t.Helper()
	wantDepth(t, openQueue(t, addr, "DLQ"), 0)
}

func TestKillsDeadLetterNothingOnArtemisAndKeepTheOrder(t *testing.T) {
	t.Parallel()
	broker := brokertest.SharedArtemis(t)
	cable := newCable(t, broker.Addr)
	store := openQueue(t, cable.addr, rand.Text())
	fill(t, store, 0, 600, 0)
	for range kills {
		consumer := consume(t, store, true)
		receive(t, consumer, 0, 100)
		cable.kill(t, consumer)
	}
	consumer := consume(t, store, true)
	receipts := receive(t, consumer, 0, 600)
	wantDepth(t, store, 600)
	page, err := store.(sdk.Browser).Browse(t.Context(), "", 1000)
	must(t, err)
	for i, r := range page.Records {
		if r.ID != fmt.Sprint(i) || len(page.Records) != 600 {
			t.Fatalf("a browse shows %d, with %s in place %d", len(page.Records), r.ID, i)
		}
	}
	must(t, consumer.Ack(t.Context(), receipts))
	must(t, consumer.Close())
	wantDepth(t, store, 0)
	wantNoDeadLetter(t, broker.Addr)
}

func TestAMessageThatOutlastsManyKillsOnArtemisHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	broker := brokertest.SharedArtemis(t)
	cable := newCable(t, broker.Addr)
	store := openQueue(t, cable.addr, rand.Text())
	fill(t, store, 0, 1, 0)
	for round := range kills {
		consumer := consume(t, store, true)
		receive(t, consumer, 0, 1)
		from := 1 + 20*round
		fill(t, store, from, from+20, 0)
		must(t, consumer.Ack(t.Context(), receive(t, consumer, from, from+20)))
		cable.kill(t, consumer)
	}
	wantDepth(t, store, 1)
	wantNoDeadLetter(t, broker.Addr)
}

func TestADurableSubscriptionOnArtemisKeepsItsBacklogThroughKills(t *testing.T) {
	t.Parallel()
	broker := brokertest.SharedArtemis(t)
	cable := newCable(t, broker.Addr)
	topic := params{"transport.jms.Destination": rand.Text(), "transport.jms.DestinationType": "topic"}
	publisher := openSink(t, "tcp://"+broker.Addr, topic)
	topic["transport.jms.SubscriptionDurable"] = "true"
	topic["transport.jms.DurableSubscriberName"] = "sub"
	topic["transport.jms.DurableSubscriberClientID"] = rand.Text()
	topic["transport.jms.PubSubNoLocal"] = "true"
	subscriber := openSource(t, "tcp://"+cable.addr, topic)
	must(t, consume(t, subscriber, true).Close())
	fill(t, publisher, 0, 5, 0)
	for range kills {
		consumer := consume(t, subscriber, true)
		receive(t, consumer, 0, 1)
		cable.kill(t, consumer)
	}
	consumer := consume(t, subscriber, true)
	fill(t, publisher, 5, 10, 0)
	drain(t, consumer, 0, 10)
	wantNoDeadLetter(t, broker.Addr)
}

// A group is bound to one consumer, so the message that is aside cannot be taken beside that one.
func TestAWornMessageOfAGroupIsAcknowledgedOnArtemis(t *testing.T) {
	t.Parallel()
	broker := brokertest.SharedArtemis(t)
	cable := newCable(t, broker.Addr)
	queue := rand.Text()
	sender := openSink(t, "tcp://"+broker.Addr, params{"transport.jms.Destination": queue})
	group := sdk.Header{Name: "JMSXGroupID", Value: "g"}
	store := openQueue(t, cable.addr, queue)
	fill(t, sender, 0, 1, 0, group)
	for range 4 {
		consumer := consume(t, store, true)
		receive(t, consumer, 0, 1)
		cable.kill(t, consumer)
	}
	consumer := consume(t, store, true)
	fill(t, sender, 1, 4, 0, group)
	for _, receipt := range receive(t, consumer, 0, 4) {
		must(t, consumer.Ack(t.Context(), []sdk.Receipt{receipt}))
	}
	fill(t, sender, 4, 5, 0, group)
	must(t, consumer.Ack(t.Context(), receive(t, consumer, 4, 5)))
	wantDepth(t, store, 0)
}

func TestPausesAndLooksUseUpNoDeliveryOnArtemis(t *testing.T) {
	t.Parallel()
	broker := brokertest.SharedArtemis(t)
	queue := rand.Text()
	store := openQueue(t, broker.Addr, queue)
	fill(t, store, 0, 5, 0)
	for range kills {
		consumer := consume(t, store, false)
		receive(t, consumer, 0, 5)
		must(t, consumer.Close())
		wantDepth(t, store, 5)
	}
	inbound := openSource(t, "tcp://"+broker.Addr, params{"transport.jms.Destination": queue})
	leases, err := consume(t, inbound, true).Receive(t.Context(), 1)
	must(t, err)
	if got := fmt.Sprint(leases[0].Record.Properties); !strings.Contains(got, "jms.message.delivery.count INTEGER 1}") {
		t.Errorf("the first message has the properties %s", got)
	}
}

func TestASecondOrderedNodeStandsByOnArtemisAndSaysThatItSeesOnlyAPart(t *testing.T) {
	t.Parallel()
	addr, queue := brokertest.SharedArtemis(t).Addr, rand.Text()
	first, second := openQueue(t, addr, queue), openQueue(t, addr, queue)
	owner := consume(t, first, true)
	standby := consume(t, second, true)
	fill(t, second, 0, 20, 0)
	must(t, owner.Ack(t.Context(), receive(t, owner, 0, 20)[:5]))
	if depth, err := second.(sdk.Counter).Count(t.Context()); err != nil || !depth.AtLeast || depth.PartitionsElsewhere != 1 {
		t.Errorf("the node that stands by counts %+v, %v", depth, err)
	}
	must(t, owner.Close())
	receive(t, standby, 5, 20)
}

func TestHeadersTooLargeForArtemisAreRefusedAlone(t *testing.T) {
	t.Parallel()
	store := openQueue(t, brokertest.SharedArtemis(t).Addr, rand.Text())
	results := store.Append(t.Context(), []*sdk.Record{{ID: "a"}, {ID: "b", To: strings.Repeat("x", 1<<20)}, {ID: "c"}})
	tooLarge, _ := errors.AsType[*sdk.TooLargeError](results[1])
	if results[0] != nil || results[2] != nil || tooLarge == nil || tooLarge.Limit == 0 || !strings.Contains(results[1].Error(), "journal-buffer-size") {
		t.Errorf("got %.300v", results)
	}
	wantDepth(t, store, 2)
}

func TestArtemisWithOtherSettingsDropsNoConfirmedMessage(t *testing.T) {
	t.Parallel()
	addr := brokertest.Artemis(t,
		"addressSettings.absent.autoCreateQueues=false", "addressSettings.absent.autoCreateAddresses=false",
		"addressSettings.short.maxSizeMessages=5", "addressSettings.short.addressFullMessagePolicy=FAIL",
		"addressSettings.paged.maxSizeMessages=20", "addressSettings.single.defaultMaxConsumers=1",
	).Addr

	t.Run("a queue that does not exist", func(t *testing.T) {
		err := openQueue(t, addr, "absent").Append(t.Context(), []*sdk.Record{{ID: "a"}})[0]
		if !errors.Is(err, sdk.ErrUnavailable) || !strings.Contains(err.Error(), "create it") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a queue that is full", func(t *testing.T) {
		store := openQueue(t, addr, "short")
		var accepted int64
		for range 20 {
			err := store.Append(t.Context(), []*sdk.Record{{ID: "a"}})[0]
			if err == nil {
				accepted++
			} else if !errors.Is(err, sdk.ErrFull) {
				t.Errorf("got %v", err)
			}
		}
		if accepted == 20 {
			t.Error("it took all")
		}
		wantDepth(t, store, accepted)
	})
	for _, queue := range []string{"paged", "single"} {
		t.Run("kills on a queue that is "+queue, func(t *testing.T) {
			t.Parallel()
			cable := newCable(t, addr)
			store := openQueue(t, cable.addr, queue)
			fill(t, store, 0, 200, 0)
			for range 5 {
				consumer := consume(t, store, true)
				receive(t, consumer, 0, 40)
				cable.kill(t, consumer)
			}
			drain(t, consume(t, store, true), 0, 200)
			wantDepth(t, store, 0)
		})
	}
}
