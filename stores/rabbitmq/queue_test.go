package rabbitmq_test

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/rabbitmq"
)

// unlimited is how another program declares a queue that loses nothing.
var unlimited = amqp091.Table{"x-queue-type": "quorum", "x-delivery-limit": -1, "x-consumer-timeout": int64(31536000000)}

func TestOnlyAQueueOfEsbsOwnIsDeclaredAsAQuorumQueue(t *testing.T) {
	plugin := rabbitmq.Plugin()
	store := func(derived, inbound bool) func(sdk.TransportConfig) (io.Closer, error) {
		return func(c sdk.TransportConfig) (io.Closer, error) {
			return plugin.OpenStore(t.Context(), sdk.StoreConfig{Name: c.Name, Params: c.Params, Logger: c.Logger, Derived: derived, Inbound: inbound})
		}
	}
	source := func(c sdk.TransportConfig) (io.Closer, error) { return plugin.OpenSource(t.Context(), c) }
	sink := func(c sdk.TransportConfig) (io.Closer, error) { return plugin.OpenSink(t.Context(), c) }
	for name, c := range map[string]struct {
		open        func(sdk.TransportConfig) (io.Closer, error)
		storeParams bool
		args        amqp091.Table
	}{
		"a store":                          {store(false, false), true, unlimited},
		"a fail store":                     {store(true, false), true, unlimited},
		"an inbound endpoint's fail store": {store(true, true), false, unlimited},
		"an inbound endpoint":              {source, false, nil},
		"an address":                       {sink, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			q := newQueue(t)
			params, _ := plugin.Resolve(storeParams(q.broker))
			if !c.storeParams {
				host, port, _ := net.SplitHostPort(q.broker.Addr)
				params, _ = sdk.Description{Params: plugin.Inbound.Params}.Resolve(map[string]string{
					"rabbitmq.server.host.name": host, "rabbitmq.server.port": port, "rabbitmq.queue.name": q.name,
				})
			}
			opened, err := c.open(sdk.TransportConfig{Name: q.name, Params: params, Logger: slog.New(slog.NewTextHandler(q.log, nil))})
			must(t, err)
			defer opened.Close()
			if name == "an inbound endpoint" {
				consumer, err := opened.(sdk.Source).Consume(t.Context(), sdk.ConsumerConfig{Name: "in"})
				must(t, err)
				defer consumer.Close()
			} else {
				must(t, opened.(sdk.Sink).Append(t.Context(), []*sdk.Record{{ID: "a", Body: []byte("a")}})[0])
			}
			// The broker refuses a declaration that differs.
			q.declare(c.args)
			if warned := strings.Contains(q.log.String(), "can lose"); warned != (c.args == nil) {
				t.Errorf("the log has: %s", q.log)
			}
		})
	}
}

func TestAnExistingQueueThatCanLoseMessagesIsReportedAndLeftAsItIs(t *testing.T) {
	quorumWith := func(more ...any) amqp091.Table {
		args := amqp091.Table{"x-queue-type": "quorum", "x-delivery-limit": -1}
		for i := 0; i < len(more); i += 2 {
			args[more[i].(string)] = more[i+1]
		}
		return args
	}
	for name, c := range map[string]struct {
		transient, autoDelete bool
		args                  amqp091.Table
		want                  []string
	}{
		"classic":       {want: []string{"classic queue", "quorum queue"}},
		"transient":     {transient: true, want: []string{"classic queue", "not durable"}},
		"auto-delete":   {autoDelete: true, want: []string{"auto-delete"}},
		"stream":        {args: amqp091.Table{"x-queue-type": "stream"}, want: []string{"a stream"}},
		"default limit": {args: amqp091.Table{"x-queue-type": "quorum"}, want: []string{"after 20 redeliveries", "x-delivery-limit -1"}},
		"limit":         {args: quorumWith("x-delivery-limit", int32(5)), want: []string{"after 5 redeliveries"}},
		"length":        {args: quorumWith("x-max-length", 10), want: []string{"x-max-length is 10", "reject-publish"}},
		"bytes":         {args: quorumWith("x-max-length-bytes", 9000, "x-overflow", "drop-head"), want: []string{"x-max-length-bytes is 9000"}},
		"times":         {args: quorumWith("x-message-ttl", 600000, "x-expires", 900000), want: []string{"after 600000 ms", "after 900000 ms"}},
		"safe": {args: quorumWith("x-max-length", 10, "x-overflow", "reject-publish", "x-dead-letter-exchange", "it's 7",
			"x-dead-letter-routing-key", "7", "x-single-active-consumer", true)},
		// The broker cuts the values from its errors.
		strings.Repeat("a", 160): {want: []string{"classic queue"}},
		strings.Repeat("b", 160): {args: amqp091.Table{"x-message-ttl": 600000}, want: []string{"cannot read all", "x-message-ttl"}},
	} {
		t.Run(name, func(t *testing.T) {
			q := newQueue(t)
			declare := func() {
				_, err := q.channel().QueueDeclare(q.name, !c.transient, c.autoDelete, false, false, c.args)
				must(t, err)
			}
			declare()
			store := q.open()
			if c.want != nil {
				q.await("a warning before any use", func() bool { return strings.Contains(q.log.String(), c.want[0]) })
			}
			q.write(store, "a")
			warning := q.depth(store).Warning
			contains(t, warning, c.want...)
			if n := strings.Count(q.log.String(), "level=WARN"); n != min(len(c.want), 1) || c.want == nil && warning != "" {
				t.Errorf("the warning is %q, and the log has: %s", warning, q.log)
			}
			declare()
			q.await("the message to be counted", func() bool { return q.depth(store).Messages == 1 })
		})
	}
}

func TestAUserWhoMayNotConfigureAQueueIsToldItsTypeAndCanLook(t *testing.T) {
	q := newQueue(t)
	q.declare(nil)
	store := q.open("store.rabbitmq.username=no-configure")
	q.write(store, "a", "b")
	contains(t, q.depth(store).Warning, "classic queue", "grant the user the configure permission")
	q.look(store, "a", "b")
}

func TestOpeningAStoreDeclaresNothing(t *testing.T) {
	q := newQueue(t)
	q.open()
	q.await("the store to ask for its queue", func() bool { return strings.Contains(q.broker.Log(), "no queue '"+q.name+"'") })
	q.declare(amqp091.Table{"x-queue-type": "classic"})
}

func TestALookLeavesAnAutoDeleteQueueInPlace(t *testing.T) {
	q := newQueue(t)
	_, err := q.channel().QueueDeclare(q.name, true, true, false, false, nil)
	must(t, err)
	store := q.open()
	q.write(store, "a", "b")
	_, err = store.Browse(t.Context(), "", 10)
	contains(t, fmt.Sprint(err), "auto-delete")
	if depth := q.depth(store); depth.Messages != 2 {
		t.Fatalf("the depth is %+v", depth)
	}
	q.lease(q.consume(store), "a", "b")
	q.look(store, "a", "b")
}

func TestAQuorumQueueInPlaceOfAClassicOneIsSavedBeforeItsFirstWrite(t *testing.T) {
	q := newQueue(t)
	q.declare(nil)
	store := q.open()
	q.write(store, "before")
	_, err := q.channel().QueueDelete(q.name, false, false, false)
	must(t, err)
	deleted := time.Now()
	// This declares the queue anew, on another connection than the one that writes.
	q.depth(store)
	q.write(store, "after")
	if waited := time.Since(deleted); waited < time.Second {
		t.Errorf("the write was confirmed after %v", waited)
	}
}

func TestAStreamDeliversWhatIsWrittenWhileItIsConsumed(t *testing.T) {
	q := newQueue(t)
	q.declare(amqp091.Table{"x-queue-type": "stream"})
	store := q.open()
	consumer := q.consume(store)
	// These are more than one prefetch.
	for from := 0; from < 600; from += 100 {
		q.write(store, numbers(from, from+100)...)
		must(t, consumer.Ack(t.Context(), q.lease(consumer, numbers(from, from+100)...)))
	}
}
