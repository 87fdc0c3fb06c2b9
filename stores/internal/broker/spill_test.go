package broker

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"testing"

	"github.com/esb/esb/sdk"
)

// burstLink hands a test the function that takes its deliveries.
type burstLink struct {
	Link
	deliver func(*Message)
}

func (l *burstLink) Subscribe(_ context.Context, _ bool, _ int, deliver func(*Message)) error {
	l.deliver = deliver
	return nil
}

func (*burstLink) SetWindow(context.Context, int) error { return nil }
func (*burstLink) Ack(context.Context, []any) error     { return nil }
func (*burstLink) Done() <-chan struct{}                { return nil }
func (*burstLink) Close()                               {}

func (*burstLink) WhyNotLook() error     { return nil }
func (*burstLink) CountsDelivered() bool { return false }

func (*burstLink) AwaitReturns(context.Context) (bool, error)  { return false, nil }
func (*burstLink) TakeMore(context.Context, int) (bool, error) { return false, nil }

func heapInUse() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAWindowOfLargeMessagesIsNotHeldInMemory(t *testing.T) {
	const count, size = 120, 1 << 20
	link := new(burstLink)
	dir := t.TempDir()
	s := Open(Config{
		Dial:      func(context.Context, bool) (Link, error) { return link, nil },
		Decode:    func(m *Message) (*sdk.Record, error) { return &sdk.Record{ID: m.ID, Body: m.Body}, nil },
		Exclusive: func(sdk.ConsumerConfig) bool { return true },
		Dir:       dir, Logger: slog.New(slog.DiscardHandler),
	})
	defer s.Close()
	c, err := s.Consume(t.Context(), sdk.ConsumerConfig{})
	if err != nil {
		t.Fatal(err)
	}
	body := func(n int) []byte { return bytes.Repeat([]byte{byte(n)}, size) }
	before := heapInUse()
	for n := range count {
		link.deliver(&Message{ID: fmt.Sprint(n), Body: body(n)})
	}
	if held := heapInUse() - before; held > maxReadyBytes+2*size {
		t.Errorf("%d MiB are in memory", held>>20)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("a crash would leave %v", left)
	}
	if last, err := s.Find(t.Context(), fmt.Sprint(count-1)); err != nil || !bytes.Equal(last.Body, body(count-1)) {
		t.Errorf("the last is not shown as it came: %v", err)
	}
	for n := range count {
		leases, err := c.Receive(t.Context(), 1)
		if err != nil || leases[0].Record.ID != fmt.Sprint(n) || !bytes.Equal(leases[0].Record.Body, body(n)) {
			t.Fatalf("message %d did not come as it was: %v", n, err)
		}
		if err := c.Ack(t.Context(), []sdk.Receipt{leases[0].Receipt}); err != nil {
			t.Fatal(err)
		}
	}
}
