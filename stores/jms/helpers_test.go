package jms_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/jms"
	"github.com/esb/esb/test/broker/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

const patience = time.Minute

type params = map[string]string

// open takes a store's parameters, or with config.Inbound or Outbound those of an endpoint.
// opener opens a source or a sink with the parameters that a protocol declares.
func opener[T io.Closer](t *testing.T, open func(context.Context, sdk.TransportConfig) (T, error), declared []sdk.Param, url string, given params) T {
	t.Helper()
	all := params{"java.naming.provider.url": url}
	maps.Copy(all, given)
	resolved, _ := sdk.Description{Params: declared}.Resolve(all)
	opened, err := open(t.Context(), sdk.TransportConfig{Name: rand.Text(), Params: resolved, Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { opened.Close() })
	return opened
}

func openSource(t *testing.T, url string, given params) sdk.Source {
	t.Helper()
	return opener(t, jms.Plugin().OpenSource, jms.Plugin().Inbound.Params, url, given)
}

func openSink(t *testing.T, url string, given params) sdk.Sink {
	t.Helper()
	return opener(t, jms.Plugin().OpenSink, jms.Plugin().Outbound.Params, url, given)
}

func openStore(t *testing.T, addr string, given params) sdk.Store {
	t.Helper()
	plugin := jms.Plugin()
	open := func(ctx context.Context, c sdk.TransportConfig) (sdk.Store, error) {
		return plugin.OpenStore(ctx, sdk.StoreConfig{Name: c.Name, Params: c.Params, Dir: c.Dir, Logger: c.Logger})
	}
	return opener(t, open, plugin.Params, "tcp://"+addr, given)
}

func openQueue(t *testing.T, addr, queue string) sdk.Store {
	t.Helper()
	return openStore(t, addr, params{"store.jms.destination": queue})
}

// fill appends the records from one number up to another. Each body starts with its number.
func fill(t *testing.T, store sdk.Sink, from, to, size int, headers ...sdk.Header) {
	t.Helper()
	for from < to {
		var batch []*sdk.Record
		for ; from < to && len(batch)*max(size, 1<<14) < sdk.MaxBatchBytes; from++ {
			body := append([]byte(strconv.Itoa(from)+" "), bytes.Repeat([]byte("x"), size)...)
			batch = append(batch, &sdk.Record{ID: strconv.Itoa(from), Headers: headers, Body: body})
		}
		must(t, errors.Join(store.Append(t.Context(), batch)...))
	}
}

func consume(t *testing.T, store sdk.Source, ordered bool) sdk.Consumer {
	t.Helper()
	consumer, err := store.Consume(t.Context(), sdk.ConsumerConfig{Ordered: ordered})
	must(t, err)
	t.Cleanup(func() { consumer.Close() })
	return consumer
}

// receive wants the records from one number up to another, in order.
func receive(t *testing.T, consumer sdk.Consumer, from, to int) (receipts []sdk.Receipt) {
	t.Helper()
	for from+len(receipts) < to {
		receipts = append(receipts, receiveSome(t, consumer, from+len(receipts), to)...)
	}
	return receipts
}

// drain is a receive that acknowledges a few at a time.
func drain(t *testing.T, consumer sdk.Consumer, from, to int) {
	t.Helper()
	for from < to {
		receipts := receiveSome(t, consumer, from, min(from+10, to))
		must(t, consumer.Ack(t.Context(), receipts))
		from += len(receipts)
	}
}

func receiveSome(t *testing.T, consumer sdk.Consumer, from, to int) (receipts []sdk.Receipt) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	leases, err := consumer.Receive(ctx, to-from)
	if err != nil {
		t.Fatalf("waiting for %d: %v", from, err)
	}
	for i, lease := range leases {
		if !bytes.HasPrefix(lease.Record.Body, []byte(strconv.Itoa(from+i)+" ")) {
			t.Fatalf("got %.8q in place %d", lease.Record.Body, from+i)
		}
		receipts = append(receipts, lease.Receipt)
	}
	return receipts
}

func wantDepth(t *testing.T, store sdk.Store, want int64) {
	t.Helper()
	depth, err := store.(sdk.Counter).Count(t.Context())
	if err != nil || depth.Messages != want {
		t.Fatalf("the depth is %+v, %v; want %d", depth, err, want)
	}
}

// cable leads to a broker. To cut it is what the broker sees of a kill.
type cable struct {
	addr    string
	mu      sync.Mutex
	sockets []net.Conn
	passed  atomic.Int64
	slow    atomic.Pointer[slowMessages]
}

// slowMessages take long to come through a cable, as large ones do on a slow network.
type slowMessages struct {
	numbers []int
	each    time.Duration
}

func newCable(t *testing.T, to string) *cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	c := &cable{addr: listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		c.cut()
	})
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(io.MultiWriter(c, to), from) // Either end may be cut.
		to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			c.mu.Lock()
			c.sockets = append(c.sockets, near, far)
			c.mu.Unlock()
			go pass(near, far)
			go pass(far, near)
		}
	}()
	return c
}

// Write counts what passes, and holds up the slow messages.
func (c *cable) Write(p []byte) (int, error) {
	starts := func(number int) bool { return bytes.Contains(p, []byte(strconv.Itoa(number)+" xxxx")) }
	if slow := c.slow.Load(); slow != nil && slices.ContainsFunc(slow.numbers, starts) {
		time.Sleep(slow.each)
	}
	c.passed.Add(int64(len(p)))
	return len(p), nil
}

// awaitQuiet returns once the broker has sent all that it will.
func (c *cable) awaitQuiet() {
	for before := int64(-1); before != c.passed.Load(); time.Sleep(500 * time.Millisecond) {
		before = c.passed.Load()
	}
}

func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, socket := range c.sockets {
		socket.Close()
	}
	c.sockets = nil
}

// kill cuts the cable under a consumer.
func (c *cable) kill(t *testing.T, consumer sdk.Consumer) {
	t.Helper()
	c.cut()
	select {
	case <-consumer.(sdk.Revocable).Revoked():
	case <-time.After(patience):
		t.Fatal("the consumer outlived its connection")
	}
	must(t, consumer.Close())
}
