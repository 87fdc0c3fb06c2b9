package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
	broker "github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
)

//go:embed JavaRates.java
var javaRates string

// drainBatch is the most that a consumer takes before it acknowledges.
const drainBatch = 256

// jmsClient fills a new queue with count messages, and then drains it.
type jmsClient func(ctx context.Context, queue string, count int) (write, drain result, err error)

// compareJMS measures the JMS store, across its process boundary, beside ActiveMQ's Java client.
// Where the broker cannot be run, it returns [broker.ErrUnavailable].
func (b *bench) compareJMS(ctx context.Context, sc scenario) error {
	server, err := broker.ActiveMQ(ctx, filepath.Join(b.work, "activemq"), broker.ActiveMQConfig{FullJIT: true})
	if err != nil {
		return err
	}
	defer server.Close()
	if err := server.Start(ctx); err != nil {
		return err
	}
	jvm, err := server.StartClient(ctx, "JavaRates", javaRates)
	if err != nil {
		return err
	}
	defer jvm.Close()
	program, err := build.Plain(filepath.Join(b.work, "built"), "cmd/esb-store-jms")
	if err != nil {
		return err
	}
	plugin, err := host.Open(program, slog.New(slog.NewTextHandler(b.progress, &slog.HandlerOptions{Level: slog.LevelWarn})))
	if err != nil {
		return err
	}
	defer plugin.Close()

	clients := []jmsClient{b.javaClient(jvm), b.storeClient(plugin.Plugin, server.Addr)}
	writes, drains := make([][]result, len(clients)), make([][]result, len(clients))
	// Round 0 only warms the two JVMs.
	for round := range b.rounds + 1 {
		for turn := range clients {
			i := (round + turn) % len(clients)
			ctx, cancel := context.WithTimeoutCause(ctx, b.timeout, errors.New("the run took longer than -timeout"))
			write, drain, err := clients[i](ctx, "bench-"+rand.Text(), max(b.messages/5, 20))
			cancel()
			if err != nil {
				return fmt.Errorf("%s: %w", sc.subjects[i].name, err)
			}
			fmt.Fprintf(b.progress, "%s, %s, round %d: %.0f written and %.0f drained a second\n", sc.name, sc.subjects[i].name, round, write.rate(), drain.rate())
			if round > 0 {
				writes[i], drains[i] = append(writes[i], write), append(drains[i], drain)
			}
		}
	}
	writeRows(b.out, scenario{name: sc.name + "-write", subjects: sc.subjects}, writes)
	writeRows(b.out, scenario{name: sc.name + "-drain", subjects: sc.subjects}, drains)
	return nil
}

func (b *bench) javaClient(jvm *broker.JVM) jmsClient {
	return func(ctx context.Context, queue string, count int) (write, drain result, err error) {
		write.messages, drain.messages = count, count
		answer, err := jvm.Call(ctx, fmt.Appendf(nil, "%s %d %d %d %d", queue, count, b.size, b.connections, drainBatch))
		if err == nil {
			_, err = fmt.Sscan(string(answer), &write.elapsed, &drain.elapsed, &drain.repeats)
		}
		return write, drain, err
	}
}

func (b *bench) storeClient(plugin sdk.Plugin, addr string) jmsClient {
	return func(ctx context.Context, queue string, count int) (write, drain result, err error) {
		// What is wrong with them shows as an error of the store.
		params, _ := plugin.Resolve(map[string]string{"java.naming.provider.url": "tcp://" + addr, "store.jms.destination": queue})
		store, err := plugin.OpenStore(ctx, sdk.StoreConfig{Name: queue, Params: params, Dir: b.work, Logger: slog.Default()})
		if err != nil {
			return write, drain, err
		}
		defer store.Close()
		messages := newPayloads(flat, b.size)
		if write, err = fillStore(ctx, store, messages, count, b.connections); err == nil {
			drain, err = drainStore(ctx, store, messages, count)
		}
		return write, drain, err
	}
}

func fillStore(ctx context.Context, store sdk.Store, messages payloads, count, writers int) (result, error) {
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for range writers {
		group.Go(func() error {
			for n := int(taken.Add(1)) - 1; n < count; n = int(taken.Add(1)) - 1 {
				record := &sdk.Record{
					ID: rand.Text(), StoredAt: time.Now(), Method: "POST", To: intakePath,
					Headers: []sdk.Header{{Name: "Content-Type", Value: messages.contentType}},
					Body:    messages.append(make([]byte, 0, messages.size), n),
				}
				if err := store.Append(ctx, []*sdk.Record{record})[0]; err != nil {
					return fmt.Errorf("write message %d: %w", n, err)
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return result{messages: count, elapsed: time.Since(began)}, err
}

func drainStore(ctx context.Context, store sdk.Store, messages payloads, count int) (result, error) {
	r := result{messages: count}
	seen, scratch := make([]bool, count), make([]byte, 0, messages.size)
	began := time.Now()
	consumer, err := store.Consume(ctx, sdk.ConsumerConfig{Name: "bench"})
	if err != nil {
		return r, err
	}
	defer consumer.Close()
	for missing := count; missing > 0; {
		wait, cancel := context.WithTimeout(ctx, harness.Patience)
		leases, err := consumer.Receive(wait, drainBatch)
		cancel()
		if err != nil {
			return r, fmt.Errorf("%d of %d accepted messages never arrived: %w", missing, count, err)
		}
		receipts := make([]sdk.Receipt, len(leases))
		for i, lease := range leases {
			switch n, unchanged := messages.number(lease.Record.Body, scratch); {
			case !unchanged || n >= count:
				return r, errors.New("a message arrived that was never sent")
			case seen[n]:
				r.repeats++
			default:
				seen[n] = true
				missing--
			}
			receipts[i] = lease.Receipt
		}
		if err := consumer.Ack(ctx, receipts); err != nil {
			return r, err
		}
	}
	r.elapsed = time.Since(began)
	return r, nil
}
