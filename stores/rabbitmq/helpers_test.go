package rabbitmq_test

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/rabbitmq"
	"github.com/esb/esb/test/broker/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// queue has its test's name.
type queue struct {
	t      *testing.T
	broker *brokertest.Broker
	name   string
	log    *logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// newQueue lets its test run beside others, since the first write to a new queue waits.
func newQueue(t *testing.T) *queue {
	t.Parallel()
	return queueOn(t, brokertest.SharedRabbitMQ(t))
}

func queueOn(t *testing.T, broker *brokertest.Broker) *queue {
	return &queue{t: t, broker: broker, name: t.Name(), log: new(logBuffer)}
}

// channel is another program's.
func (q *queue) channel() *amqp091.Channel {
	q.t.Helper()
	conn, err := amqp091.Dial("amqp://" + q.broker.Addr)
	must(q.t, err)
	q.t.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	must(q.t, err)
	return channel
}

func (q *queue) declare(args amqp091.Table) {
	q.t.Helper()
	_, err := q.channel().QueueDeclare(q.name, true, false, false, false, args)
	must(q.t, err)
}

// browsable is what the tests ask of a store.
type browsable interface {
	sdk.Store
	sdk.Counter
	sdk.Browser
}

// open takes parameters as name=value.
func (q *queue) open(params ...string) browsable {
	q.t.Helper()
	all := maps.Clone(storeParams(q.broker))
	for _, param := range params {
		name, value, _ := strings.Cut(param, "=")
		all[name] = value
	}
	plugin := rabbitmq.Plugin()
	resolved, _ := plugin.Resolve(all)
	logger := slog.New(slog.NewTextHandler(q.log, nil))
	store, err := plugin.OpenStore(q.t.Context(), sdk.StoreConfig{Name: q.name, Params: resolved, Dir: q.t.TempDir(), Logger: logger})
	must(q.t, err)
	q.t.Cleanup(func() { must(q.t, store.Close()) })
	return store.(browsable)
}

func numbers(from, to int) (ids []string) {
	for n := from; n < to; n++ {
		ids = append(ids, strconv.Itoa(n))
	}
	return ids
}

func (q *queue) write(store sdk.Store, ids ...string) {
	q.t.Helper()
	var records []*sdk.Record
	for _, id := range ids {
		records = append(records, &sdk.Record{ID: id})
	}
	for _, err := range store.Append(q.t.Context(), records) {
		must(q.t, err)
	}
}

func (q *queue) consume(store sdk.Store) sdk.Consumer {
	q.t.Helper()
	consumer, err := store.Consume(q.t.Context(), sdk.ConsumerConfig{Ordered: true})
	must(q.t, err)
	return consumer
}

// lease fails unless the next records are those with the IDs.
func (q *queue) lease(consumer sdk.Consumer, want ...string) (receipts []sdk.Receipt) {
	q.t.Helper()
	ctx, cancel := context.WithTimeout(q.t.Context(), patience)
	defer cancel()
	var got []string
	for len(got) < len(want) {
		leases, err := consumer.Receive(ctx, len(want)-len(got))
		if err != nil {
			q.t.Fatalf("after %v: %v", got, err)
		}
		for _, lease := range leases {
			got = append(got, lease.Record.ID)
			receipts = append(receipts, lease.Receipt)
		}
	}
	if !slices.Equal(got, want) {
		q.t.Fatalf("got %v, want %v", got, want)
	}
	return receipts
}

// look fails unless the store shows the IDs first.
func (q *queue) look(store sdk.Browser, want ...string) {
	q.t.Helper()
	page, err := store.Browse(q.t.Context(), "", len(want))
	must(q.t, err)
	var got []string
	for _, r := range page.Records {
		got = append(got, r.ID)
	}
	if !slices.Equal(got, want) {
		q.t.Fatalf("the store shows %v, want %v", got, want)
	}
}

func (q *queue) depth(store sdk.Counter) sdk.Depth {
	q.t.Helper()
	depth, err := store.Count(q.t.Context())
	must(q.t, err)
	return depth
}

// giveBack has another program take the first n messages and leave. It returns how often each had been delivered.
func (q *queue) giveBack(n int) (counts []int64) {
	q.t.Helper()
	channel := q.channel()
	must(q.t, channel.Qos(n, 0, false))
	deliveries, err := channel.Consume(q.name, "", false, false, false, false, nil)
	must(q.t, err)
	for range n {
		count, _ := (<-deliveries).Headers["x-delivery-count"].(int64)
		counts = append(counts, count)
	}
	must(q.t, channel.Close())
	return counts
}

func (q *queue) await(what string, done func() bool) {
	q.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			q.t.Fatalf("gave up waiting for %s; the log has:\n%s", what, q.log)
		}
	}
}

const patience = time.Minute

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}
