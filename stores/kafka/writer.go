package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

// batchOverhead is more than Kafka adds to a record that travels alone.
const batchOverhead = 128

// byKey picks the partition that Java's client would. It keeps no state for a message with a key.
var byKey = sarama.NewMurmur2Partitioner("")

// writer is one idempotent producer. Its first failure ends it: after one, its sequence numbers
// may differ from the broker's, which could then take a new batch for a repeat and confirm it unwritten.
type writer struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	input    sync.RWMutex // keeps the producer's channel open
	producer sarama.AsyncProducer
}

// outcome is Kafka's answer to one message of a write.
type outcome struct {
	index int
	err   error
}

type ticket struct {
	index int
	reply chan<- outcome
}

func (s *store) Append(ctx context.Context, records []*sdk.Record) []error {
	if len(records) == 0 {
		return nil
	}
	bounded, cancel := context.WithTimeoutCause(ctx, callTimeout, errSlow)
	defer cancel()
	if s.inbound {
		return slices.Repeat([]error{errors.New("an inbound endpoint's topics are only read")}, len(records))
	}
	l, err := s.connected(bounded)
	if err != nil {
		return slices.Repeat([]error{s.result(ctx, err)}, len(records))
	}
	partitions, unkeyed := (*l.layout.Load())[s.topic], l.nextPartition()
	messages := make([]*sarama.ProducerMessage, len(records))
	for i, r := range records {
		m := encode(s.topic, r)
		if m.Partition = unkeyed; m.Key != nil {
			m.Partition, _ = byKey.Partition(m, partitions) // a string key cannot fail
		}
		messages[i] = m
	}
	results := l.write(bounded, messages)
	for i, err := range results {
		results[i] = s.result(ctx, err)
	}
	return results
}

func (l *link) nextPartition() int32 {
	writable, _ := l.client.WritablePartitions(l.topic)
	if len(writable) == 0 {
		return 0
	}
	return writable[l.turn.Add(1)%uint32(len(writable))]
}

// write returns a result for each message, by the time ctx ends.
func (l *link) write(ctx context.Context, messages []*sarama.ProducerMessage) []error {
	w, err := l.currentWriter(ctx)
	if err != nil {
		return slices.Repeat([]error{err}, len(messages))
	}
	unanswered := errors.New("unanswered")
	results := slices.Repeat([]error{unanswered}, len(messages))
	replies, waiting := make(chan outcome, len(messages)), 0
	w.input.RLock()
	for i, m := range messages {
		if size, limit := int64(m.ByteSize(2)+batchOverhead), l.maxBytes.Load(); size > limit {
			results[i] = fmt.Errorf("%w for the Kafka topic %q: it needs %d bytes, and the limit (max.message.bytes) is %d", errTooLarge, m.Topic, size, limit)
			continue
		}
		if w.ctx.Err() != nil || ctx.Err() != nil {
			break
		}
		m.Metadata = ticket{i, replies}
		select {
		case w.producer.Input() <- m:
			waiting++
		case <-w.ctx.Done():
		case <-ctx.Done():
		}
	}
	w.input.RUnlock()
	for waiting > 0 && (len(replies) > 0 || w.ctx.Err() == nil && ctx.Err() == nil) {
		select {
		case o := <-replies:
			results[o.index] = o.err
			waiting--
		case <-w.ctx.Done():
		case <-ctx.Done():
		}
	}
	for i, err := range results {
		switch {
		case isAny(err, sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge):
			results[i] = fmt.Errorf("%w for the Kafka topic %q; see its max.message.bytes: %w", errTooLarge, messages[i].Topic, err)
		case !errors.Is(err, unanswered):
		case ctx.Err() == nil:
			results[i] = context.Cause(w.ctx)
		default:
			// What esb has given up on must not pile up in the producer.
			if results[i] = context.Cause(ctx); errors.Is(results[i], errSlow) {
				w.end(errSlow)
			}
		}
	}
	return results
}

func (l *link) currentWriter(ctx context.Context) (*writer, error) {
	if l.writerMu.TryLock() {
		w := l.writer
		l.writerMu.Unlock()
		if w != nil && w.ctx.Err() == nil {
			return w, nil
		}
	}
	return within(ctx, func() (*writer, error) {
		l.writerMu.Lock()
		defer l.writerMu.Unlock()
		if l.writer != nil && l.writer.ctx.Err() == nil {
			return l.writer, nil
		}
		err := retry(ctx, func() error {
			if l.ctx.Err() != nil || ctx.Err() != nil {
				return errors.Join(context.Cause(l.ctx), context.Cause(ctx))
			}
			w, err := l.newWriter()
			if err == nil {
				l.writer = w
			}
			return err
		})
		return l.writer, err
	})
}

func (l *link) newWriter() (_ *writer, err error) {
	// The limit may have changed, and be why the last writer failed.
	config, err := l.topicConfig(l.topic)
	if err != nil {
		return nil, err
	}
	l.learnLimit(config)
	w := &writer{}
	w.ctx, w.end = context.WithCancelCause(l.ctx)
	c := l.config(w.ctx)
	c.Net.MaxOpenRequests = 1
	p := &c.Producer
	p.RequiredAcks, p.Idempotent, p.Timeout = sarama.WaitForAll, true, callTimeout-time.Second
	p.Return.Successes, p.Partitioner = true, sarama.NewManualPartitioner
	p.MaxMessageBytes = max(1, int(l.maxBytes.Load())-batchOverhead/2)
	p.Retry.Max = int(callTimeout / retryPause)
	p.Retry.BackoffFunc = func(int, int) time.Duration {
		sleep(w.ctx, retryPause)
		return 0
	}
	p.Transaction.Retry.Max = 0
	client, err := sarama.NewClient(l.brokers, c)
	if err != nil {
		w.end(err)
		return nil, err
	}
	if err = client.RefreshMetadata(l.topic, l.stateTopic()); err == nil {
		w.producer, err = sarama.NewAsyncProducerFromClient(client)
	}
	if err != nil {
		w.end(err)
		_ = client.Close()
		return nil, err
	}
	go func() {
		for m := range w.producer.Successes() {
			t := m.Metadata.(ticket)
			t.reply <- outcome{t.index, context.Cause(w.ctx)}
		}
		_ = client.Close()
	}()
	go func() {
		for e := range w.producer.Errors() {
			if t, ok := e.Msg.Metadata.(ticket); ok && w.ctx.Err() == nil {
				t.reply <- outcome{t.index, e.Err}
			}
			w.end(e.Err)
		}
	}()
	context.AfterFunc(w.ctx, func() {
		w.input.Lock()
		defer w.input.Unlock()
		w.producer.AsyncClose()
	})
	return w, nil
}
