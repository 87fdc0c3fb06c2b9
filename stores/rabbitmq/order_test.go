package rabbitmq_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/broker/brokertest"
)

func TestOrderHoldsOverPausesRestartsCrashesAndLooks(t *testing.T) {
	q := newQueue(t)
	random := rand.New(rand.NewPCG(1, 1))
	store := q.open()
	left := numbers(0, 1500)
	q.write(store, left...)
	some := func() []string { return left[:1+random.IntN(1<<random.IntN(9))] }
	// More rounds than the 20 deliveries that a quorum queue allows by default.
	for range 60 {
		switch random.IntN(5) {
		case 0:
			must(t, store.Close())
			store = q.open()
		case 1:
			q.look(store, some()...)
		case 2:
			// This is a node that is killed before it has taken all that was returned.
			q.giveBack(len(some()))
		default:
			consumer := q.consume(store)
			receipts := q.lease(consumer, some()...)
			q.look(store, some()...)
			if i := random.IntN(len(receipts)); i > 0 {
				must(t, consumer.Ack(t.Context(), receipts[i:i+1]))
				left = slices.Delete(left, i, i+1)
			}
			must(t, consumer.Close())
		}
	}
	q.lease(q.consume(store), left...)
}

func TestOrderHoldsWhileTheWindowChangesUnderLoad(t *testing.T) {
	q := newQueue(t)
	store := q.open()
	left := numbers(0, 3000)
	q.write(store, left...)
	for step := 1; len(left) > 500; step += 7 {
		consumer := q.consume(store)
		for range 5 {
			must(t, consumer.Ack(t.Context(), q.lease(consumer, left[:step]...)))
			left = left[step:]
		}
		must(t, consumer.Close())
	}
	q.lease(q.consume(store), left...)
}

func TestMessagesKeepComingPastLeasesThatAreNeverAcknowledged(t *testing.T) {
	q := newQueue(t)
	q.declare(nil)
	store := q.open()
	q.write(store, numbers(0, 40)...)
	consumer := q.consume(store)
	leaseSingly := func(from, to int) (receipts []sdk.Receipt) {
		for _, id := range numbers(from, to) {
			receipts = append(receipts, q.lease(consumer, id)...)
		}
		return receipts
	}
	// The window has grown, and only the first prefetch is acknowledged. That makes no room in the second.
	must(t, consumer.Ack(t.Context(), leaseSingly(0, 13)[:8]))
	leaseSingly(13, 40)
}

func TestOrderHoldsWhenTheQueueNoticesAConsumersEndLate(t *testing.T) {
	q := newQueue(t)
	store := q.open()
	q.write(store, numbers(0, 40)...)
	dead := q.channel()
	must(t, dead.Qos(5, 0, false))
	_, err := dead.Consume(q.name, "", false, false, false, false, nil)
	must(t, err)
	watcher := q.channel()
	waiting := func() int {
		state, err := watcher.QueueDeclarePassive(q.name, true, false, false, false, nil)
		must(t, err)
		return state.Messages
	}
	q.await("the first consumer to be served", func() bool { return waiting() == 35 })
	consumer := q.consume(store)
	q.await("the second consumer to be served", func() bool { return waiting() < 35 })
	must(t, dead.Close())
	q.lease(consumer, numbers(0, 40)...)
}

func TestRepeatedLooksTakeNoMoreOfAQueue(t *testing.T) {
	q := newQueue(t)
	store := q.open()
	q.write(store, numbers(0, 200)...)
	for range 10 {
		q.look(store, numbers(0, 5)...)
	}
	if counts := q.giveBack(20); counts[19] != 0 {
		t.Errorf("the messages have been delivered %v times", counts)
	}
}

func TestLookingUsesUpNoDeliveryOfAQueueThatLimitsThem(t *testing.T) {
	q := newQueue(t)
	q.declare(amqp091.Table{"x-queue-type": "quorum"})
	store := q.open()
	q.write(store, numbers(0, 100)...)
	_, err := store.Browse(t.Context(), "", 10)
	contains(t, fmt.Sprint(err), "count as a delivery", "x-delivery-limit -1")
	if !q.depth(store).BrowsingDisturbs {
		t.Error("metrics would browse")
	}

	consumer := q.consume(store)
	q.lease(consumer, "0")
	for range 25 {
		q.look(store, "0")
		_, err := store.Find(t.Context(), "99")
		contains(t, fmt.Sprint(err), "count as a delivery")
	}
	must(t, consumer.Close())
	if counts := q.giveBack(100); slices.Max(counts) != 1 || counts[99] != 0 {
		t.Errorf("after one consumer, the messages have been delivered %v times", counts)
	}
}

func TestAQuorumQueueDoesNotDropAMessageThatIsOftenGivenBack(t *testing.T) {
	for _, limit := range []int{20, 3} {
		t.Run(fmt.Sprint("limit ", limit), func(t *testing.T) {
			q := newQueue(t)
			q.declare(amqp091.Table{"x-queue-type": "quorum", "x-delivery-limit": limit})
			store := q.open()
			q.write(store, "stuck")
			for range limit + 5 {
				consumer := q.consume(store)
				q.lease(consumer, "stuck")
				must(t, consumer.Close())
			}
			if depth := q.depth(store); depth.Messages != 1 {
				t.Errorf("the depth is %+v", depth)
			}
		})
	}
}

func TestABrokerThatIsKilledTimesConsumersOutAndRaisesADiskAlarm(t *testing.T) {
	t.Parallel()
	const timeout = 3 * time.Second
	broker := brokertest.RabbitMQ(t, fmt.Sprint("consumer_timeout = ", timeout.Milliseconds()))
	t.Run("the first message of a new queue outlasts a kill", func(t *testing.T) {
		q := queueOn(t, broker)
		store := q.open()
		q.write(store, "first")
		broker.Kill()
		broker.Start()
		q.lease(q.consume(store), "first")
	})
	t.Run("leases outlast the time-out", func(t *testing.T) { leasesOutlastTheTimeOut(t, broker) })
	for _, kind := range []string{"classic", "quorum"} {
		t.Run("a lease outlasts it while others flow on a "+kind+" queue", func(t *testing.T) { leaseOutlastsTheTimeOutInAFlow(queueOn(t, broker), kind) })
	}

	worn := queueOn(t, broker)
	worn.declare(amqp091.Table{"x-queue-type": "quorum"})
	worn.write(worn.open(), numbers(0, 20)...)
	for range 12 {
		worn.giveBack(20)
	}
	broker.RestartRabbitMQ("disk_free_limit.absolute = 900000GB")
	store := worn.open()
	consumer := worn.consume(store)
	must(t, consumer.Ack(t.Context(), worn.lease(consumer, numbers(0, 20)...)))
	must(t, consumer.Close())
	if depth := worn.depth(store); depth.Messages != 0 {
		t.Errorf("the depth is %+v", depth)
	}
	contains(t, worn.log.String(), "blocks producers")
}

func leasesOutlastTheTimeOut(t *testing.T, broker *brokertest.Broker) {
	type holder struct {
		*queue
		store    browsable
		consumer sdk.Consumer
		receipts []sdk.Receipt
	}
	var holders []holder
	for name, args := range map[string]amqp091.Table{"own": nil, "classic": {"x-queue-type": "classic"}, "quorum": {"x-queue-type": "quorum"}} {
		h := holder{queue: queueOn(t, broker)}
		h.name += name
		if args != nil {
			h.declare(args)
		}
		h.store = h.open()
		h.write(h.store, numbers(0, 20)...)
		h.consumer = h.consume(h.store)
		h.receipts = h.lease(h.consumer, "0", "1", "2")
		holders = append(holders, h)
	}
	clock := queueOn(t, broker)
	clock.declare(nil)
	clock.write(clock.open(), "tick")
	awaitTimeOut := func() {
		channel := clock.channel()
		closed := channel.NotifyClose(make(chan *amqp091.Error, 1))
		_, err := channel.Consume(clock.name, "", false, false, false, false, nil)
		must(t, err)
		contains(t, fmt.Sprint(<-closed), "timed out")
	}

	awaitTimeOut()
	for _, h := range holders {
		must(t, h.consumer.Ack(t.Context(), h.receipts[1:2]))
	}
	awaitTimeOut()
	for _, h := range holders {
		must(t, h.consumer.(sdk.LeaseChecker).CheckLeases(t.Context()))
		must(t, h.consumer.Close())
		// Only the one that was acknowledged has gone.
		h.lease(h.consume(h.store), slices.Delete(numbers(0, 20), 1, 2)...)
	}
}

// The more acknowledgements there are, the sooner the time-out strikes during one.
func leaseOutlastsTheTimeOutInAFlow(q *queue, kind string) {
	q.declare(amqp091.Table{"x-queue-type": kind})
	store := q.open()
	q.write(store, "stuck", "behind")
	consumer := q.consume(store)
	held := q.lease(consumer, "stuck", "behind")
	next := 0
	q.await("the time-out", func() bool {
		ids := numbers(next, next+100)
		next += len(ids)
		q.write(store, ids...)
		for _, receipt := range q.lease(consumer, ids...) {
			must(q.t, consumer.Ack(q.t.Context(), []sdk.Receipt{receipt}))
		}
		return strings.Contains(q.log.String(), "esb has them again")
	})
	contains(q.t, q.log.String(), "consumer_timeout")
	must(q.t, consumer.Ack(q.t.Context(), held[:1]))
	must(q.t, consumer.Close())
	q.write(store, "last")
	q.lease(q.consume(store), "behind", "last")
}
