package openwire

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/test/broker/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

func connect(t testing.TB, clientID string) *Conn {
	t.Helper()
	return dial(t, Config{Address: brokertest.SharedActiveMQ(t).Addr, ClientID: clientID, OneQueue: true})
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func numbered(n int) []*Message {
	messages := make([]*Message, n)
	for i := range messages {
		messages[i] = &Message{Kind: Text, Body: []byte(strconv.Itoa(i)), Priority: 4}
	}
	return messages
}

func consume(t *testing.T, c *Conn, s Subscription) (*Consumer, chan *Message) {
	t.Helper()
	arrived := make(chan *Message, 1000)
	consumer, err := c.Consume(t.Context(), s, func(m *Message) { arrived <- m })
	must(t, err)
	return consumer, arrived
}

// receive wants these numbered messages next, none of them redelivered.
func receive(t *testing.T, arrived chan *Message, numbers ...int) (messages []*Message) {
	t.Helper()
	for _, n := range numbers {
		m := wait(t, arrived)
		if string(m.Body) != strconv.Itoa(n) || m.Redeliveries != 0 {
			t.Fatalf("got %q with %d redeliveries, want %d", m.Body, m.Redeliveries, n)
		}
		messages = append(messages, m)
	}
	return messages
}

func TestEveryKindComesBackAsSent(t *testing.T) {
	c, queue := connect(t, ""), Destination{Name: rand.Text()}
	now := time.UnixMilli(time.Now().UnixMilli())
	sent := []*Message{
		{
			Kind: Text, Body: []byte("a\x00é😀"), Properties: everyType(), CorrelationID: "c😀", Type: "t", GroupID: "g",
			ReplyTo: Destination{"r", true}, Priority: 7, Timestamp: now, Expiration: now.Add(time.Hour),
		},
		{Kind: Empty}, {Kind: Bytes}, {Kind: Map, Map: everyType()},
		{Kind: Bytes, Body: bytes.Repeat([]byte{0, 255, 7}, 1<<20)},
		{Kind: Object, Body: unhex("aced0005 70")}, {Kind: Stream, Body: unhex("01 01")},
		{Kind: Blob, Body: []byte("urn:blob")},
	}
	must(t, c.Send(t.Context(), queue, sent)...)
	_, arrived := consume(t, c, Subscription{Destination: queue, Prefetch: 100})
	for i, want := range sent {
		got := wait(t, arrived)
		if !strings.HasPrefix(got.ID, "ID:esb-") {
			t.Errorf("the id is %q", got.ID)
		}
		want.ID, want.Sequence, want.receipt, want.Persistent, want.Destination = got.ID, got.Sequence, got.receipt, true, queue
		if want.Kind == Map {
			want.Body, _ = encodeMap(want.Map)
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("message %d came back as %.500s", i, fmt.Sprintf("%+v", got))
		}
	}
}

func TestOnlyAcknowledgedMessagesGo(t *testing.T) {
	for name, s := range map[string]Subscription{
		"queue":   {Destination: Destination{Name: rand.Text()}, Prefetch: 10, Exclusive: true},
		"durable": {Destination: Destination{rand.Text(), true}, Prefetch: 10, Durable: "d"},
	} {
		t.Run(name, func(t *testing.T) {
			id := rand.Text()
			c := connect(t, id)
			consumer, arrived := consume(t, c, s)
			must(t, c.Send(t.Context(), s.Destination, numbered(5))...)
			got := receive(t, arrived, 0, 1, 2, 3, 4)
			got[3].Body = nil
			must(t, consumer.Ack(t.Context(), []*Message{got[3], got[1]}), c.Close(), c.Close())

			must(t, connect(t, "").Send(t.Context(), s.Destination, numbered(6)[5:])...)
			consumer, arrived = consume(t, connect(t, id), s)
			receive(t, arrived, 0, 2, 4, 5)
			wantError(t, consumer.Ack(t.Context(), got[:1]), "not delivered to this consumer")
		})
	}
}

func TestARangeOfAcknowledgementsEndsAtTheFirstGap(t *testing.T) {
	c, queue := connect(t, ""), Destination{Name: rand.Text()}
	must(t, c.Send(t.Context(), queue, numbered(10))...)
	consumer, arrived := consume(t, c, Subscription{Destination: queue, Prefetch: 10})
	got := receive(t, arrived, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
	must(t, consumer.Ack(t.Context(), []*Message{got[4], got[1], got[0], got[8]}))
	// This range spans 4, which has gone.
	must(t, consumer.Ack(t.Context(), []*Message{got[2], got[3], got[5], got[7]}), c.Close())
	c = connect(t, "")
	must(t, c.Send(t.Context(), queue, numbered(11)[10:])...)
	_, arrived = consume(t, c, Subscription{Destination: queue, Prefetch: 10})
	receive(t, arrived, 6, 9, 10)
}

func TestRaisingThePrefetchBringsMoreWithoutAnAck(t *testing.T) {
	for name, s := range map[string]Subscription{
		"queue":   {Destination: Destination{Name: rand.Text()}, Prefetch: 2},
		"durable": {Destination: Destination{rand.Text(), true}, Prefetch: 2, Durable: "d"},
		"topic":   {Destination: Destination{rand.Text(), true}, Prefetch: 2},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, "")
			consumer, arrived := consume(t, c, s)
			must(t, c.Send(t.Context(), s.Destination, numbered(10))...)
			got := receive(t, arrived, 0, 1)
			must(t, consumer.SetPrefetch(t.Context(), 5))
			receive(t, arrived, 2, 3, 4)
			select {
			case m := <-arrived:
				t.Fatalf("%s came beyond the prefetch", m.Body)
			case <-time.After(200 * time.Millisecond):
			}
			must(t, consumer.Ack(t.Context(), got), consumer.SetPrefetch(t.Context(), 8))
			receive(t, arrived, 5, 6, 7, 8, 9)
		})
	}
}

func TestBrowsingShowsAllInOrderAndRemovesNothing(t *testing.T) {
	c, queue := connect(t, ""), Destination{Name: rand.Text()}
	must(t, c.Browse(t.Context(), queue.Name, "", func(*Message) bool { t.Error("the queue is empty"); return true }))
	must(t, c.Send(t.Context(), queue, numbered(150))...)
	results := make(chan error)
	limits := []int{1, 40, 1000, 1000}
	for _, limit := range limits {
		go func() {
			seen := 0
			err := c.Browse(t.Context(), queue.Name, "", func(m *Message) bool {
				if string(m.Body) != strconv.Itoa(seen) {
					t.Errorf("message %d is %s", seen, m.Body)
				}
				seen++
				return seen < limit
			})
			if seen != min(limit, 150) {
				t.Errorf("saw %d with a limit of %d", seen, limit)
			}
			results <- err
		}()
	}
	for range limits {
		must(t, wait(t, results))
	}
	_, arrived := consume(t, c, Subscription{Destination: queue, Prefetch: 3})
	receive(t, arrived, 0, 1, 2)
}

func TestRefusalsAreTheBrokersOwn(t *testing.T) {
	id, queue := rand.Text(), Destination{Name: rand.Text()}
	c := connect(t, id)
	_, err := Dial(t.Context(), Config{Address: brokertest.SharedActiveMQ(t).Addr, ClientID: id})
	if e, ok := errors.AsType[*Exception](err); !ok || !strings.HasSuffix(e.Class, "InvalidClientIDException") {
		t.Errorf("a duplicate client id: %v", err)
	}
	_, err = c.Consume(t.Context(), Subscription{Destination: queue, Selector: "a = = 1"}, nil)
	wantError(t, err, "InvalidSelectorException")

	messages := numbered(2)
	messages[1].Properties = map[string]any{"a": int32(1)}
	must(t, c.Send(t.Context(), queue, messages)...)
	_, arrived := consume(t, c, Subscription{Destination: queue, Selector: "a = 1", Prefetch: 2})
	receive(t, arrived, 1)
}

func TestAdvisoriesAreReadable(t *testing.T) {
	c, queue := connect(t, ""), rand.Text()
	topics := "ActiveMQ.Advisory.Connection,ActiveMQ.Advisory.Queue,ActiveMQ.Advisory.Consumer.Queue." + queue
	_, arrived := consume(t, c, Subscription{Destination: Destination{topics, true}, Prefetch: 500})
	other := connect(t, "")
	consume(t, other, Subscription{Destination: Destination{Name: queue}})
	must(t, other.Close())
	for {
		m := wait(t, arrived)
		must(t, m.Damage)
		if m.Properties["consumerCount"] == int32(0) {
			return
		}
	}
}

func TestAnIdleConnectionStaysUp(t *testing.T) {
	t.Parallel()
	c := dial(t, Config{Address: brokertest.SharedActiveMQ(t).Addr, Inactivity: 1500 * time.Millisecond})
	select {
	case <-c.Done():
		t.Fatal(c.Err())
	case <-time.After(5 * time.Second):
	}
}

// BenchmarkSend compares Send's transactions with plain pipelining.
func BenchmarkSend(b *testing.B) {
	c := connect(b, "")
	for _, n := range []int{fewestTogether, chunkMessages} {
		messages := slices.Repeat([]*Message{{Kind: Bytes, Body: make([]byte, 1024)}}, n)
		run := func(name string, send func(Destination) []error) {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				queue := Destination{Name: rand.Text()}
				for b.Loop() {
					must(b, send(queue)...)
				}
				b.ReportMetric(float64(n*b.N)/b.Elapsed().Seconds(), "msg/s")
			})
		}
		run("Send", func(to Destination) []error { return c.Send(b.Context(), to, messages) })
		run("pipelined", func(to Destination) []error {
			results, queue := make([]error, n), make([]outgoing, n)
			for i, m := range messages {
				queue[i] = outgoing{payload{Message: m, content: m.Body}, &results[i]}
			}
			c.pipeline(b.Context(), to, queue, 0)
			return results
		})
	}
}
